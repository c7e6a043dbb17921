//! Volatile accesses, by Cranelift's flag where it has one and by our mark.

use crate::support::*;
use clif_memopt::{Config, Rule};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AliasRegionData, Function, InstBuilder, MemFlagsData, Opcode};
use cranelift_codegen::isa::CallConv;

type Mark = fn(&mut Function) -> MemFlagsData;

/// Each way to say `notrap volatile`.
const MARKS: &[Mark] = &[
    |func| clif_memopt::volatile(func, flags("notrap")),
    |func| {
        let mark = AliasRegionData { user_id: 7, description: "volatile".into() };
        flags("notrap").with_alias_region(Some(func.dfg.alias_regions.insert(mark)))
    },
    #[cfg(cranelift_since = "0.138")]
    |_| flags("notrap volatile"),
];

/// How many loads and stores are left after Cranelift's passes too.
fn accesses(func: Function) -> [usize; 2] {
    let (func, _) = compile(func);
    [Opcode::Load, Opcode::Store].map(|opcode| count(&func, opcode))
}

#[test]
fn repeats_stay_in_the_heap_and_in_a_slot() {
    for (mark, is_slot) in MARKS.iter().flat_map(|mark| [(mark, false), (mark, true)]) {
        let func = function(|b, [p, _, x]| {
            let (volatile, p) = (mark(b.func), if is_slot { slot(b, 8) } else { p });
            b.ins().store(volatile, x, p, 0);
            b.ins().store(volatile, x, p, 0);
            let [first, second] = [(); 2].map(|()| b.ins().load(I64, volatile, p, 0));
            b.ins().iadd(first, second)
        });
        assert_eq!(accesses(ours(func)), [2, 2]);
    }
}

#[test]
fn neighbours_are_not_merged() {
    for mark in MARKS {
        let func = function(|b, [p, _, x]| {
            let (volatile, one) = (mark(b.func), b.ins().iconst(I32, 1));
            for offset in [0, 4, 8, 12] {
                b.ins().store(volatile, one, p, offset);
            }
            x
        });
        assert_eq!(accesses(ours(func)), [0, 4]);
    }
}

#[test]
fn an_unused_load_reaches_the_machine_code() {
    for mark in MARKS {
        let func = function(|b, [p, _, x]| {
            let volatile = mark(b.func);
            b.ins().load(I64, volatile, p, 0x1234);
            // Promotion leaves unused values, so that they are looked for.
            let local = slot(b, 8);
            b.ins().store(flags("notrap"), x, local, 0);
            b.ins().load(I64, flags("notrap"), local, 0)
        });
        let (_, code) = compile(ours(func));
        assert!(code.contains("0x1234("), "{code}");
    }
}

#[test]
fn a_callees_accesses_outlive_its_summary_and_its_inlining() {
    for (mark, inlining) in MARKS.iter().flat_map(|mark| [(mark, false), (mark, true)]) {
        let callee = numbered(1, CallConv::Tail, |b, [p, _, _]| {
            let volatile = mark(b.func);
            b.ins().load(I64, volatile, p, 0)
        });
        let caller = function(|b, args| {
            call(b, 1, args);
            call(b, 1, args)
        });
        let (caller, stats) = optimize([caller, callee], Config::default().inlining(inlining));
        if inlining {
            assert_eq!(stats.count(Rule::InlineCall), 2);
            assert_eq!(accesses(caller), [2, 0]);
        } else {
            assert_eq!(count(&caller, Opcode::Call), 2);
        }
    }
}
