//! A dump replays to what the embedder got.

use crate::sandbox::{IDENTITY, Sandbox};
use clif_memopt::facts::{Access, Extent, FunctionFacts, Inline, Memory, RefCounting};
use clif_memopt::{
    Config, Definition, Emit, Facts, Level, Optimizer, OptimizingModule, ReadableWriter,
};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Block, Function, SigRef, StackSlot, UserExternalName, types};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::{DataDescription, FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeMap;

/// No name in CLIF text could be this.
const ODD_NAME: &str = "_ZN4core$LT$\"a\\b\" é.llvm.1";

/// As a frontend makes it: without a name, and calling `callee` by number with a slot's address.
fn caller(callee: u32) -> Function {
    let mut func = parse(&format!(
        "function u0:0(i64) -> i64 system_v {{
            ss0 = explicit_slot 8
            gv0 = symbol u1:0
            fn0 = u0:{callee}(i64) -> i64 system_v
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            store v0, v1
            v2 = call fn0(v1)
            v3 = load.i64 v1
            v4 = symbol_value.i64 gv0
            v5 = atomic_rmw.i64 notrap add v4, v3
            v6 = iadd v2, v5
            return v6
        }}"
    ));
    // Frontends leave entities behind that the text does not show.
    let unused = func.dfg.make_block();
    func.dfg.append_block_param(unused, types::I64);
    func
}

fn reader() -> Function {
    parse(
        "function u0:0(i64) -> i64 system_v {\nblock0(v0: i64):\n v1 = load.i64 v0\n return v1\n}",
    )
}

fn parse(text: &str) -> Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

fn isa(triple: &str, opt_level: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", opt_level).unwrap();
    isa::lookup_by_name(triple).unwrap().finish(settings::Flags::new(flags)).unwrap()
}

fn reads_argument() -> FunctionFacts {
    FunctionFacts::pure().borrows(0, Access::Read, Extent::Bytes(8))
}

/// Uses most of a module's interface, and returns the object file.
fn build(sandbox: &Sandbox, isa: OwnedTargetIsa, config: Config) -> Vec<u8> {
    let builder = ObjectBuilder::new(isa, "test", default_libcall_names()).unwrap();
    let mut module = OptimizingModule::with_config(ObjectModule::new(builder), config.clone());
    module.dump_to(sandbox.path("in.clif")).unwrap();
    let signature = reader().signature.clone();
    let mut declare = |name, linkage| module.declare_function(name, linkage, &signature).unwrap();
    let [by_name, by_id, elsewhere] =
        [ODD_NAME, "by_id", "elsewhere"].map(|it| declare(it, Linkage::Import));
    let [early, late, held] = ["early", "late", "held"].map(|it| declare(it, Linkage::Local));
    let weak = declare("weak", Linkage::Preemptible);

    let table = module.declare_data("table", Linkage::Hidden, true, false).unwrap();
    let mut data = DataDescription::new();
    data.define((0..16).collect());
    let pointer = module.declare_func_in_data(early, &mut data);
    data.write_function_addr(8, pointer);
    module.define_data(table, &data).unwrap();
    module.describe(by_id, reads_argument());
    module.import_body(elsewhere, reader());

    let define = |module: &mut dyn Module, id, func| {
        module.define_function(id, &mut Context::for_function(func)).unwrap();
    };
    let define_caller = |module: &mut dyn Module, callee: FuncId| {
        let id = module.declare_function(&format!("calls_{callee}"), Linkage::Export, &signature);
        define(module, id.unwrap(), caller(callee.as_u32()));
    };
    define(&mut module, early, reader());
    define(&mut module, weak, reader());
    module.set_config(config.facts(Facts::default().libc().function(ODD_NAME, reads_argument())));
    for callee in [by_name, by_id, elsewhere, early, weak, late] {
        define_caller(&mut module, callee);
    }
    define(&mut module, late, reader());
    let mut module = module.deferred();
    define_caller(&mut module, held);
    define(&mut module, held, reader());
    module.keep(held);
    module.flush_reachable().unwrap();
    module.into_inner().unwrap().finish().emit().unwrap()
}

/// Each definition's linkage and bytes, and the symbols that they refer to.
fn definitions(bytes: &[u8]) -> BTreeMap<String, String> {
    let file = object::File::parse(bytes).unwrap();
    let describe = |symbol: object::Symbol| {
        let section = file.section_by_index(symbol.section_index()?).unwrap();
        let range = symbol.address()..symbol.address() + symbol.size();
        let target = |(_, it): (_, object::Relocation)| match it.target() {
            object::RelocationTarget::Symbol(it) => file.symbol_by_index(it).unwrap().name().ok(),
            _ => None,
        };
        let targets: Vec<_> =
            section.relocations().filter(|it| range.contains(&it.0)).map(target).collect();
        let bytes = section.data_range(range.start, symbol.size()).unwrap();
        let text = format!("{:?} {} {bytes:x?} {targets:?}", symbol.scope(), symbol.is_weak());
        Some((symbol.name().unwrap().into(), text))
    };
    file.symbols().filter(|it| it.size() > 0).filter_map(describe).collect()
}

#[test]
fn a_module_replays_to_the_same_object_code() {
    for (isa, config) in [
        (isa("x86_64-unknown-linux-gnu", "speed"), Config::default()),
        (isa("x86_64-unknown-linux-gnu", "none"), Config::default().level(Level::Fast)),
        (isa("x86_64-unknown-linux-gnu", "speed"), Config::default().inlining(true).fuel(7)),
        (isa("aarch64-unknown-linux-gnu", "speed"), Config::default().inlining(true)),
    ] {
        let sandbox = Sandbox::with("");
        let expected = definitions(&build(&sandbox, isa, config));
        assert_eq!(expected.len(), 12);
        assert_eq!(sandbox.memopt("compile in.clif -o out.o").exits(0).stderr, "");
        assert_eq!(definitions(&sandbox.read("out.o")), expected);

        sandbox.memopt("compile in.clif -o out.o --passes none --no-inline").exits(0);
        assert_ne!(definitions(&sandbox.read("out.o")), expected);
    }
}

#[test]
fn every_command_takes_a_dump() {
    let sandbox = Sandbox::with("");
    build(&sandbox, isa("x86_64-unknown-linux-gnu", "speed"), Config::default());
    sandbox
        .memopt("opt in.clif -o out.clif --stats --explain=json")
        .exits(0)
        .says("%calls_funcid0");
    sandbox.memopt("opt out.clif").exits(0);
    sandbox.memopt("report in.clif -o out.html").exits(0);
    sandbox.memopt("check in.clif --inputs 4").exits(0);
    sandbox.memopt("opt in.clif --export early").exits(1).says("has its own linkage");
}

#[test]
fn an_optimizer_replays_to_the_same_text() {
    let (sandbox, isa) = (Sandbox::with(""), isa("x86_64", "speed"));
    let everything = FunctionFacts::default()
        .reads(Memory::Regions(vec![1]))
        .borrows(0, Access::ReadWrite, Extent::Param(1))
        .no_alias(0)
        .writable(0, 8)
        .inline(Inline::Never)
        .call_site(SigRef::from_u32(1), FunctionFacts::default().clones(1, 8))
        .call_site(SigRef::from_u32(2), FunctionFacts::default().drops(1, 8))
        .slot_life(StackSlot::from_u32(0), Block::from_u32(1), [Block::from_u32(2)]);
    let facts = Facts::default()
        .function("named", reads_argument())
        .function("unused", everything)
        .constant("text", *b"a\n")
        .ref_counting(RefCounting::new("up", "down").store_strong("assign"))
        .objc()
        .volatile_region(3)
        .memory_stays_mapped();
    let mut optimizer = Optimizer::new(Config::default().inlining(true).facts(facts));
    optimizer.dump_to(sandbox.path("in.clif")).unwrap();
    optimizer.bind_name(UserExternalName::new(0, 1), "named");

    let mut functions = [caller(1), caller(1), caller(2), reader()];
    let [first, second, rest @ ..] = &mut functions;
    optimizer.run(first, &*isa).unwrap();
    optimizer.run_with_facts(second, &FunctionFacts::default().do_not_optimize(), &*isa).unwrap();
    let mut batch = rest.each_mut().map(Definition::new);
    (batch[1].symbol, batch[1].emit) = (UserExternalName::new(0, 2).into(), Emit::IfReached);
    optimizer.run_batch(&mut batch, &*isa).unwrap();
    assert_eq!(batch[1].emit, Emit::Never);

    functions.iter_mut().for_each(|it| it.dfg.resolve_all_aliases());
    let expected: Vec<_> = functions[..3].iter().map(ReadableWriter::print).collect();
    let printed = sandbox.memopt("opt in.clif").exits(0).stdout;
    let without_names = printed.split_inclusive('\n').filter(|it| !it.starts_with("    ; %"));
    assert_eq!(without_names.collect::<String>(), expected.join("\n"));
    sandbox.memopt("compile in.clif -o out.o").exits(0);

    optimizer.run(&mut reader(), &*self::isa("x86_64", "none")).unwrap();
    sandbox.memopt("opt in.clif").exits(1).says("a dump can have only one");
}

#[test]
fn a_later_releases_cpu_feature_is_refused_only_if_it_is_on() {
    let sandbox = Sandbox::with("");
    build(&sandbox, isa("x86_64-unknown-linux-gnu", "speed"), Config::default());
    let dump = String::from_utf8(sandbox.read("in.clif")).unwrap();
    let with = |flag| Sandbox::with(dump.replacen(" has_avx=", &format!(" {flag} has_avx="), 1));
    with("has_apx=0").memopt("opt in.clif").exits(0);
    with("has_apx=1").memopt("opt in.clif").exits(1).says("has_apx");
}

#[test]
fn a_damaged_dump_names_its_line() {
    let sandbox = Sandbox::with("");
    build(&sandbox, isa("x86_64-unknown-linux-gnu", "speed"), Config::default());
    let dump = String::from_utf8(sandbox.read("in.clif")).unwrap();
    for (old, new, says) in [
        ("version = 1", "version = 2, novelty = 1", "in.clif:1: this memopt reads version 1"),
        ("--level=full", "--facts=in.clif", "in.clif:2: in a dump, `--facts` takes only presets"),
        ("--level=full", "--levle", "in.clif:2: unexpected argument '--levle'"),
        ("id = 0, name = \"table", "id = 5, name = \"table", "the next is number 0"),
        (";! body", "; body", "a `;! body` line precedes each function"),
        ("of = \"u0:3\"", "of = \"u0:300\"", "u0:300 is not declared"),
        ("entities = [", "entities = [99999999999", "too large"),
        (";! run = \"reachable\"", "", "cut short"),
    ] {
        assert!(dump.contains(old), "{old}");
        Sandbox::with(dump.replacen(old, new, 1)).memopt("opt in.clif").exits(1).says(says);
    }
}

#[test]
fn repeated_names_are_reported_if_they_cost_anything() {
    let displayed = format!("{}{}", reader(), caller(1));
    let outcome = Sandbox::with(displayed).memopt("opt in.clif").exits(0);
    outcome.says("2 functions are called u0:0, so calls cannot find them").says("`dump_to`");
    assert_eq!(Sandbox::with(IDENTITY.repeat(2)).memopt("opt in.clif").exits(0).stderr, "");
}
