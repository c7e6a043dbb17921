//! Facts about single calls and about slots' lives, and a module's constant data.

use crate::support::{
    ADD, call, count, declare, define, jit, loads_and_calls, object_module, optimize_batch, parse,
    x64,
};
use clif_memopt::facts::{Access, Extent, FunctionFacts};
use clif_memopt::{Config, Facts, Optimizer, Rule};
use cranelift_codegen::ir::{Block, Function, Opcode, SigRef, StackSlot};
use cranelift_module::{DataDescription, DataId, Linkage, Module};

/// Lends a slot to two callees through pointers, and reads its second word after each.
const TWO_SITES: &str = "function %f(i64, i64) -> i64 {
        ss0 = explicit_slot 16
        sig0 = (i64)
        sig1 = (i64)
    block0(v0: i64, v1: i64):
        v2 = stack_addr.i64 ss0
        store v1, v2+8
        call_indirect sig0, v0(v2)
        v3 = load.i64 v2+8
        call_indirect sig1, v0(v2)
        v4 = load.i64 v2+8
        v5 = imul v3, v4
        return v5
    }";

fn writes(bytes: u32) -> FunctionFacts {
    FunctionFacts::default().borrows(0, Access::Write, Extent::Bytes(bytes))
}

fn run(text: &str, facts: &FunctionFacts) -> Result<Function, String> {
    let (mut func, config) = (parse(text), Config::default().verify_passes(true));
    let stats = Optimizer::new(config).run_with_facts(&mut func, facts, &*x64());
    stats.map(|_| func).map_err(|error| error.to_string())
}

#[test]
fn each_call_site_has_its_own_facts() {
    let [first, second] = [0, 1].map(SigRef::from_u32);
    let one = FunctionFacts::default().call_site(first, writes(8));
    for (facts, loads) in [
        (FunctionFacts::default(), 2),
        (one.clone(), 1),
        (one.clone().call_site(second, writes(16)), 1),
        (one.call_site(second, writes(8)), 0),
    ] {
        assert_eq!(count(&run(TWO_SITES, &facts).unwrap(), Opcode::Load), loads);
    }
}

#[test]
fn a_call_sites_facts_go_with_it_when_it_is_inlined() {
    let relay = "function %relay(i64, i64) {
            sig0 = (i64)
        block0(v0: i64, v1: i64):
            call_indirect sig0, v0(v1)
            return
        }";
    let caller = TWO_SITES
        .replace("sig1 = (i64)", "sig1 = (i64)\n fn0 = %relay(i64, i64)")
        .replace("call_indirect sig0, v0(v2)", "call fn0(v0, v2)");
    let relays = FunctionFacts::default().call_site(SigRef::from_u32(0), writes(8));
    let config = Config::default().inlining(true).summaries(false);
    let mut functions = [&*caller, relay].map(parse);
    optimize_batch(&mut functions, config.facts(Facts::default().function("relay", relays)));
    // The load after the caller's own call, whose signature is the same, must stay.
    assert_eq!(loads_and_calls(&functions[0]), [1, 0]);
}

#[test]
fn facts_about_a_body_must_fit_it() {
    let (slot, block, own) = (StackSlot::from_u32, Block::from_u32, FunctionFacts::default);
    for (facts, cause) in [
        (own().call_site(SigRef::from_u32(7), own()), "sig7, which it lacks"),
        (own().call_site(SigRef::from_u32(1), own().clones(0, 8)), "for calls with sig1"),
        (own().slot_life(slot(3), block(0), []), "a stack slot that it lacks"),
        (own().slot_life(slot(0), block(0), [block(9)]), "block9, which it lacks"),
        (own().drops(0, 8), "has no result"),
    ] {
        let error = run(TWO_SITES, &facts).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn escaped_slots_share_space_only_if_their_lives_are_apart() {
    let text = "function %f(i64) {
            ss0 = explicit_slot 64
            ss1 = explicit_slot 64
            fn0 = %keep(i64)
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = stack_addr.i64 ss1
            call fn0(v1)
            jump block1
        block1:
            call fn0(v2)
            store v0, v2
            jump block2
        block2:
            call fn0(v0)
            return
        }";
    let (slot, block) = (StackSlot::from_u32, Block::from_u32);
    let lives = |first_ends| {
        let first = FunctionFacts::default().slot_life(slot(0), block(0), [block(first_ends)]);
        first.slot_life(slot(1), block(1), [block(2)])
    };
    for (facts, frame, stores) in
        [(FunctionFacts::default(), 128, 1), (lives(2), 128, 0), (lives(1), 64, 0)]
    {
        let func = run(text, &facts).unwrap();
        assert_eq!((func.fixed_stack_size(), count(&func, Opcode::Store)), (frame, stores));
    }
}

/// Follows `u1:1` to the table `u1:0`, and calls its second word on a pair. Adds the first word.
const THROUGH_TABLE: &str = "function %f(i64, i64) -> i64 {
        ss0 = explicit_slot 16
        gv0 = symbol u1:0
        gv1 = symbol u1:1
        sig0 = (i64) -> i64
    block0(v0: i64, v1: i64):
        v2 = stack_addr.i64 ss0
        store v0, v2
        store v1, v2+8
        v3 = symbol_value.i64 gv1
        v4 = load.i64 notrap v3
        v5 = load.i64 notrap v4+8
        v6 = call_indirect sig0, v5(v2)
        v7 = symbol_value.i64 gv0
        v8 = load.i64 notrap v7
        v9 = iadd v6, v8
        return v9
    }";

fn define_tables(module: &mut impl Module, linkage: Linkage, writable: bool) -> DataId {
    let (add, _) = declare(module, Linkage::Export, ADD);
    let table = module.declare_data("table", linkage, writable, false).unwrap();
    let pointer = module.declare_anonymous_data(false, false).unwrap();
    let mut data = [[100, 0].as_slice(), &[0]].map(|words| {
        let mut data = DataDescription::new();
        data.define(words.iter().flat_map(|&it: &u64| it.to_le_bytes()).collect());
        data.set_align(8);
        data
    });
    let callee = module.declare_func_in_data(add, &mut data[0]);
    data[0].write_function_addr(8, callee);
    let target = module.declare_data_in_data(table, &mut data[1]);
    data[1].write_data_addr(0, target, 0);
    module.define_data(table, &data[0]).unwrap();
    module.define_data(pointer, &data[1]).unwrap();
    table
}

#[test]
fn a_call_through_a_constant_table_is_made_direct_and_inlined() {
    for writable in [false, true] {
        let mut module = jit(Config::default().inlining(true), &[]);
        define_tables(&mut module, Linkage::Local, writable);
        let mut functions =
            [THROUGH_TABLE, ADD].map(|it| declare(&mut module, Linkage::Export, it));
        module.define_functions(&mut functions.each_mut().map(|(id, it)| (*id, it))).unwrap();
        let func = &functions[0].1.func;
        assert_eq!(count(func, Opcode::CallIndirect), usize::from(writable));
        assert_eq!(loads_and_calls(func), [if writable { 3 } else { 0 }, 0]);
        assert_eq!(call(&mut module, "f", 20, 3), 123);
    }
}

#[test]
fn data_that_may_be_replaced_is_not_constant() {
    for is_redeclared in [false, true] {
        let mut module = object_module(Config::default());
        define_tables(
            &mut module,
            if is_redeclared { Linkage::Hidden } else { Linkage::Preemptible },
            false,
        );
        module.declare_data("table", Linkage::Preemptible, false, false).unwrap();
        let func = define(&mut module, THROUGH_TABLE).func;
        assert_eq!([Opcode::Load, Opcode::CallIndirect].map(|it| count(&func, it)), [3, 1]);
    }
}

#[test]
fn the_bytes_under_a_relocation_are_not_constant() {
    let text = "function %f(i64, i64) -> i64 {
            gv0 = symbol u1:0
        block0(v0: i64, v1: i64):
            v2 = symbol_value.i64 gv0
            v3 = load.i64 v2+4
            return v3
        }";
    let mut module = jit(Config::default(), &[]);
    let table = define_tables(&mut module, Linkage::Local, false);
    define(&mut module, ADD);
    define(&mut module, text);
    let loaded = call(&mut module, "f", 0, 0);
    // SAFETY: the table has 16 bytes.
    let expected =
        unsafe { module.get_finalized_data(table).0.add(4).cast::<i64>().read_unaligned() };
    assert!(loaded == expected && loaded != 0);
}

/// How often `%f` passes the original in place of its copy, to a `%get` that loads with `flags`.
fn originals_passed(flags: &str, facts: Facts) -> u32 {
    let get = format!(
        "function %get(i64) -> i32x4 {{
        block0(v0: i64):
            v1 = load.i32x4 {flags} v0
            return v1
        }}"
    );
    let f = "function %f(i64) -> i32x4 {
            ss0 = explicit_slot 512
            sig0 = (i64) -> i32x4
            fn0 = %get sig0
            fn1 = %Memcpy(i64, i64, i64) -> i64
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            v2 = iconst.i64 256
            v3 = call fn1(v1, v0, v2)
            v4 = call fn0(v1)
            return v4
        }";
    let config = Config::default().inlining(false).facts(facts);
    optimize_batch(&mut [f, &get].map(parse), config)[0].count(Rule::PassOriginal)
}

#[test]
fn facts_do_not_hide_what_a_body_counts_on() {
    let reads = || FunctionFacts::pure().borrows(0, Access::Read, Extent::Bytes(16));
    let site = FunctionFacts::default().call_site(SigRef::from_u32(0), reads());
    let at_site = Facts::default().function("f", site);
    for facts in [at_site.clone(), Facts::default().function("get", reads())] {
        assert_eq!(originals_passed("notrap", facts.clone()), 1);
        assert_eq!(originals_passed("notrap aligned", facts), 0);
    }
    let promised = at_site.function("get", FunctionFacts::default().readable(0, 512));
    assert_eq!(originals_passed("notrap", promised), 0);
}
