//! `OptimizingModule`, round a JIT and round an object file.

use crate::support::{
    ADD, CALLER, SAMPLE, call, count, declare, define, jit, loads_and_calls, object_module,
};
use clif_memopt::facts::{Access, Extent, FunctionFacts};
use clif_memopt::{Config, Facts, Obstacle, RemarkKind, Rule, Symbol};
use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::{Opcode, UserExternalName};
use cranelift_module::{Linkage, Module, ModuleError};
use object::{Object, ObjectSymbol};

const ZEROED_BLOCK: &str = "
function %zeroed(i64, i64) -> i64 {
    fn0 = %malloc(i64) -> i64
    fn1 = %memset(i64, i32, i64) -> i64
block0(v0: i64, v1: i64):
    v2 = call fn0(v0)
    v3 = iconst.i32 0
    v4 = call fn1(v2, v3, v0)
    return v2
}";

extern "C" fn add(pair: &[i64; 2]) -> i64 {
    pair[0] + pair[1]
}

/// Only the signature of this matters.
const CALLOC: &str = "function %calloc(i64, i64) -> i64 {}";

fn reads_pair(symbol: impl Into<Symbol>) -> Config {
    let facts = FunctionFacts::pure().borrows(0, Access::Read, Extent::Bytes(16));
    Config::default().facts(Facts::default().function(symbol, facts))
}

#[test]
fn a_callee_that_is_defined_first_is_summarized() {
    let mut module = jit(Config::default().inlining(false), &[]);
    define(&mut module, ADD);
    assert_eq!(loads_and_calls(&define(&mut module, CALLER).func), [0, 1]);
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
}

#[test]
fn a_callee_that_is_defined_later_may_do_anything() {
    let mut module = jit(Config::default().inlining(true), &[]);
    assert_eq!(loads_and_calls(&define(&mut module, CALLER).func), [1, 1]);
    define(&mut module, ADD);
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
}

#[test]
fn inlining_leaves_the_compiled_code_in_the_context() {
    let mut module = jit(Config::default().inlining(true), &[]);
    let callee = define(&mut module, ADD);
    let caller = define(&mut module, CALLER);
    assert_eq!(loads_and_calls(&caller.func), [0, 0]);
    for context in [callee, caller] {
        let code = context.compiled_code().unwrap();
        assert!(!code.code_buffer().is_empty() && code.buffer.relocs().is_empty());
    }
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
    assert_eq!(module.take_stats().count(Rule::InlineCall), 1);
    assert_eq!(module.stats().rewrites(), 0);
}

#[test]
fn several_functions_are_defined_in_any_order() {
    let mut module = jit(Config::default().inlining(true), &[]);
    let mut functions = [CALLER, ADD].map(|text| declare(&mut module, Linkage::Local, text));
    module.define_functions(&mut functions.each_mut().map(|(id, it)| (*id, it))).unwrap();
    assert_eq!(loads_and_calls(&functions[0].1.func), [0, 0]);
    assert!(functions.iter().all(|it| it.1.compiled_code().is_some()));
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
}

#[test]
fn a_preemptible_callee_is_not_trusted() {
    let mut module = object_module(Config::default().inlining(true));
    let (id, mut context) = declare(&mut module, Linkage::Preemptible, ADD);
    module.define_function(id, &mut context).unwrap();
    assert_eq!(loads_and_calls(&define(&mut module, CALLER).func), [1, 1]);
}

#[test]
fn a_refused_definition_does_not_replace_the_first() {
    let mut module = jit(Config::default().inlining(true), &[]);
    define(&mut module, ADD);
    let (id, mut context) = declare(&mut module, Linkage::Export, &ADD.replace("iadd", "imul"));
    let refusal = module.define_function(id, &mut context);
    assert!(matches!(refusal, Err(ModuleError::DuplicateDefinition(_))));
    define(&mut module, CALLER);
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
}

#[test]
fn invalid_input_gets_the_verifiers_error() {
    let mut module = object_module(Config::default());
    let (id, mut context) = declare(&mut module, Linkage::Export, &SAMPLE.replace("> i64", "> i8"));
    let refusal = module.define_function(id, &mut context);
    assert!(matches!(refusal, Err(ModuleError::Compilation(CodegenError::Verifier(_)))));
}

#[test]
fn a_context_may_hold_a_flow_graph() {
    let text = "function %f(i64, i64) -> i64 {
            ss0 = explicit_slot 8
        block0(v0: i64, v1: i64):
            v2 = stack_addr.i64 ss0
            store v1, v2
            jump block1
        block1:
            v3 = load.i64 v2
            return v3
        }";
    let mut module = jit(Config::default(), &[]);
    let (id, mut context) = declare(&mut module, Linkage::Export, text);
    context.flowgraph();
    module.define_function(id, &mut context).unwrap();
    assert_eq!(module.stats().count(Rule::JoinBlocks), 1);
    assert_eq!(call(&mut module, "f", 1, 2), 2);
}

#[test]
fn facts_go_by_name() {
    let mut module = jit(reads_pair("add"), &[("add", add as *const u8)]);
    assert_eq!(loads_and_calls(&define(&mut module, CALLER).func), [0, 1]);
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
}

#[test]
fn facts_go_by_id() {
    let mut module = jit(Config::default(), &[("add", add as *const u8)]);
    let (id, _) = declare(&mut module, Linkage::Import, ADD);
    module.set_config(reads_pair(id));
    assert_eq!(loads_and_calls(&define(&mut module, CALLER).func), [0, 1]);
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
}

#[test]
fn facts_go_by_address() {
    let address = add as *const u8 as u64;
    let indirect = format!("v6 = iconst.i64 {address}\n v3 = call_indirect sig0, v6");
    let text = CALLER.replace("fn0 = %add", "sig0 = ").replace("v3 = call fn0", &indirect);
    let mut module = jit(reads_pair(Symbol::Address(address)), &[]);
    assert_eq!(count(&define(&mut module, &text).func, Opcode::Load), 0);
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
}

#[test]
fn a_declared_helper_is_called_from_the_object_file() {
    let mut module = object_module(Config::default().facts(Facts::default().libc()));
    declare(&mut module, Linkage::Import, CALLOC);
    assert_eq!(loads_and_calls(&define(&mut module, ZEROED_BLOCK).func), [0, 1]);
    let bytes = module.into_inner().finish().emit().unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    assert!(file.symbol_by_name("calloc").unwrap().is_undefined());
    assert!(file.symbol_by_name("zeroed").unwrap().is_definition());
}

#[test]
fn a_declared_helper_is_linked_by_the_jit() {
    unsafe extern "C" {
        fn free(block: *mut [u8; 1000]);
    }
    let mut module = jit(Config::default().facts(Facts::default().libc()), &[]);
    declare(&mut module, Linkage::Import, CALLOC);
    define(&mut module, ZEROED_BLOCK);
    assert_eq!(module.stats().count(Rule::AllocateZeroed), 1);
    let block = call(&mut module, "zeroed", 1000, 0) as *mut [u8; 1000];
    // SAFETY: it is a block of that size from the C library.
    unsafe {
        assert_eq!(block.as_ref(), Some(&[0; 1000]));
        free(block);
    }
}

#[test]
fn a_preset_yields_to_a_definition() {
    let mut module = object_module(Config::default().facts(Facts::default().libc()));
    declare(&mut module, Linkage::Local, &ADD.replace("%add", "%malloc"));
    declare(&mut module, Linkage::Import, CALLOC);
    assert_eq!(loads_and_calls(&define(&mut module, ZEROED_BLOCK).func), [0, 2]);
}

#[test]
fn a_helper_that_is_declared_otherwise_is_not_called() {
    let mut module = object_module(Config::default().facts(Facts::default().libc()));
    declare(&mut module, Linkage::Import, &ADD.replace("%add", "%calloc"));
    assert_eq!(loads_and_calls(&define(&mut module, ZEROED_BLOCK).func), [0, 2]);
}

#[test]
fn a_helper_that_the_module_defines_is_not_called() {
    let mut module = object_module(Config::default().facts(Facts::default().libc()));
    declare(&mut module, Linkage::Local, &SAMPLE.replace("%sample", "%calloc"));
    assert_eq!(loads_and_calls(&define(&mut module, ZEROED_BLOCK).func), [0, 2]);
}

#[test]
fn a_helpers_name_stays_free_for_the_embedder() {
    let stores: String = (0..128).map(|it| format!("store notrap v2, v0+{}\n", 8 * it)).collect();
    let clears = format!(
        "function %clears(i64) {{\nblock0(v0: i64):\n v2 = iconst.i64 0\n {stores} return\n}}"
    );
    for name in ["calloc", "memset"] {
        for linkage in [Some(Linkage::Import), Some(Linkage::Local), None] {
            let mut module = object_module(Config::default().facts(Facts::default().libc()));
            let user = if name == "calloc" { ZEROED_BLOCK } else { &clears };
            define(&mut module, user);
            assert_eq!(module.stats().count(Rule::FillForStores), u32::from(name == "memset"));
            let Some(linkage) = linkage else {
                module.declare_data(name, Linkage::Local, true, false).unwrap();
                continue;
            };
            let id = module.declare_function(name, linkage, &module.make_signature()).unwrap();
            assert_eq!(module.declarations().get_function_decl(id).linkage, linkage);
        }
    }
}

#[test]
fn a_callee_that_becomes_preemptible_is_no_longer_trusted() {
    let relay = "function %relay(i64) -> i64 {
            fn0 = %add(i64) -> i64
        block0(v0: i64):
            v1 = call fn0(v0)
            return v1
        }";
    for (inlining, callee) in [(true, "%add"), (false, "%add"), (false, "%relay")] {
        let mut module = object_module(Config::default().inlining(inlining));
        let (id, mut context) = declare(&mut module, Linkage::Hidden, ADD);
        module.define_function(id, &mut context).unwrap();
        define(&mut module, relay);
        let caller = CALLER.replace("%add", callee);
        assert_eq!(
            loads_and_calls(&define(&mut module, &caller.replace("%caller", "%early")).func)[0],
            0
        );
        if inlining {
            declare(module.inner_mut(), Linkage::Preemptible, ADD);
        } else {
            declare(&mut module, Linkage::Preemptible, ADD);
        }
        assert_eq!(loads_and_calls(&define(&mut module, &caller).func), [1, 1]);
    }
}

#[test]
fn an_unused_import_need_not_be_declared() {
    let mut module = jit(Config::default().inlining(true), &[]);
    let text = "function %f(i64, i64) -> i64 {
            gv0 = symbol u1:900
            fn0 = u0:900()
            fn1 = u7:1()
        block0(v0: i64, v1: i64):
            return v1
        }";
    let (id, mut context) = declare(&mut module, Linkage::Export, text);
    context.func.declare_imported_user_function(UserExternalName::new(0, u32::MAX));
    module.define_reachable(&mut [(id, &mut context)]).unwrap();
    define(&mut module, &text.replace("%f", "%g"));
    assert_eq!([call(&mut module, "f", 1, 2), call(&mut module, "g", 3, 4)], [2, 4]);
}

#[test]
fn facts_come_with_one_function_and_outlast_the_configuration() {
    let mut module = jit(Config::default(), &[("add", add as *const u8)]);
    let (id, _) = declare(&mut module, Linkage::Import, ADD);
    module.describe(id, FunctionFacts::pure().borrows(0, Access::Read, Extent::Bytes(16)));
    module.set_config(Config::default());
    assert_eq!(loads_and_calls(&define(&mut module, CALLER).func), [0, 1]);
    assert_eq!(call(&mut module, "caller", 10, 1), 21);
}

#[test]
fn an_imported_body_is_inlined_or_summarized_but_not_defined() {
    for (inlining, calls) in [(true, 0), (false, 1)] {
        let mut module = jit(Config::default().inlining(inlining), &[("add", add as *const u8)]);
        let (id, context) = declare(&mut module, Linkage::Import, ADD);
        module.import_body(id, context.func);
        assert_eq!(loads_and_calls(&define(&mut module, CALLER).func), [0, calls]);
        assert_eq!(call(&mut module, "caller", 10, 1), 21);
        assert_eq!(module.get_address(&id.into()), add as *const u8);
    }
}

#[test]
fn a_dump_cannot_begin_late() {
    let (mut module, folder) = (jit(Config::default(), &[]), tempfile::tempdir().unwrap());
    let error = module.dump_to(folder.path().join("no/dump.clif")).unwrap_err();
    assert!(error.to_string().contains("no/dump.clif"), "{error}");
    define(&mut module, ADD);
    assert!(module.dump_to(folder.path().join("dump.clif")).is_err());
}

#[test]
fn remarks_use_the_declared_names() {
    let mut module = jit(Config::default().inlining(true).remarks(true), &[]);
    declare(&mut module, Linkage::Local, ADD);
    define(&mut module, CALLER);
    let late = RemarkKind::Kept { obstacle: Obstacle::DefinedLater, blocker: None };
    let remark = module.stats().remarks().iter().find(|it| it.kind == late).unwrap();
    assert_eq!((&remark.function, &remark.callee), (&"caller".into(), &Some("add".into())));
}
