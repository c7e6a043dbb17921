//! Each fault is worked around on the releases that have it. A test here fails for a release that
//! has mended one, so that its workaround is turned off.

use crate::support::*;
use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I64, I128};
use cranelift_codegen::ir::{Function, InstBuilder, MemFlagsData, Opcode};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Checks that we add a `defence` exactly if stock Cranelift loses an `opcode`, and that it helps.
fn check_kept(func: Function, opcode: Opcode, defence: Opcode) {
    let (written, ours) = (count(&func, opcode), ours(func.clone()));
    let is_faulty = count(&compile(func).0, opcode) < written;
    assert_eq!(count(&ours, defence) > 0, is_faulty, "{ours}");
    assert_eq!(count(&compile(ours).0, opcode), written);
}

#[test]
fn equal_atomic_stores() {
    let func = function(|b, [p, _, x]| {
        b.ins().atomic_store(flags("notrap"), x, p);
        b.ins().atomic_store(flags("notrap"), x, p);
        x
    });
    check_kept(func, Opcode::AtomicStore, Opcode::SequencePoint);
}

#[test]
fn a_trapping_store_before_a_loop() {
    let func = function(|b, [p, q, x]| {
        let (again, done) = (b.create_block(), b.create_block());
        b.ins().store(MemFlagsData::new(), q, p, 0);
        b.ins().jump(again, &[x.into()]);
        b.switch_to_block(again);
        let left = b.append_block_param(again, I64);
        let next = b.ins().isub(left, q);
        b.ins().brif(next, again, &[next.into()], done, &[]);
        b.switch_to_block(done);
        b.ins().store(MemFlagsData::new(), x, p, 0);
        x
    });
    check_kept(func, Opcode::Store, Opcode::Trapz);
}

#[test]
fn a_trapping_store_of_what_was_loaded() {
    let func = function(|b, [p, _, _]| {
        let value = b.ins().load(I64, MemFlagsData::new(), p, 0);
        b.ins().store(MemFlagsData::new(), value, p, 0);
        value
    });
    check_kept(func, Opcode::Store, Opcode::SequencePoint);
}

#[cfg(cranelift_since = "0.138")]
#[test]
fn a_tagged_load_after_an_interrupt_poll() {
    let func = numbered(0, cranelift_codegen::isa::CallConv::Tail, |b, [p, q, x]| {
        let heap = tagged(b);
        b.ins().store(heap, x, p, 0);
        b.ins().interrupt_poll(q, q, cranelift_codegen::ir::TrapCode::unwrap_user(1));
        b.ins().load(I64, heap, p, 0)
    });
    check_kept(func, Opcode::Load, Opcode::SequencePoint);
}

/// A store, a path on which a call may read it, and an exit that makes the store again. Some
/// releases overlook the call only if another path `joins` before it, and some only if none does.
fn overwritten_store(joins: bool, is_endless: bool) -> Function {
    function(|b, [p, q, x]| {
        let [header, writing, calling, endless, done] = [(); 5].map(|()| b.create_block());
        b.ins().jump(header, &[x.into()]);
        b.switch_to_block(header);
        let state = b.append_block_param(header, I64);
        let is_odd = b.ins().band_imm_u(state, 1);
        match joins {
            true => b.ins().brif(is_odd, writing, &[], calling, &[]),
            false => b.ins().jump(writing, &[]),
        };
        b.switch_to_block(writing);
        let half = b.ins().ushr_imm_u(state, 1);
        b.ins().store(flags("notrap"), half, p, 0);
        b.ins().brif(half, calling, &[], done, &[]);
        b.switch_to_block(calling);
        let next = call(b, 1, [p, q, x]);
        if is_endless {
            b.ins().jump(endless, &[]);
            b.switch_to_block(endless);
            b.ins().jump(endless, &[]);
        } else {
            b.ins().jump(header, &[next.into()]);
        }
        b.switch_to_block(done);
        b.ins().store(flags("notrap"), x, p, 0);
        x
    })
}

#[test]
fn a_store_in_a_loop_or_before_an_endless_one() {
    let stores = |func| count(&compile(func).0, Opcode::Store);
    for is_endless in [false, true] {
        let shapes = [false, true].map(|joins| overwritten_store(joins, is_endless));
        assert!(shapes.iter().any(|func| stores(func.clone()) < 2), "the fault is mended");
        for func in shapes.map(ours) {
            let written = count(&func, Opcode::Store);
            assert!(written >= 2 && stores(func.clone()) == written, "{func}");
        }
    }
}

fn compiles(func: &Function) -> bool {
    ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].iter().all(|triple| {
        let mut context = Context::for_function(func.clone());
        let compile = || context.compile(&*isa_for(triple), &mut Default::default()).is_ok();
        catch_unwind(AssertUnwindSafe(compile)).unwrap_or(false)
    })
}

/// The same for a `shape`, with or without a slot for us to remove, that `isplit` hides.
fn check_compiles(shape: impl Fn(bool) -> Function) {
    let ours = ours(shape(true));
    assert!(compiles(&ours), "{ours}");
    assert_eq!(count(&ours, Opcode::Isplit) > 0, !compiles(&shape(false)), "{ours}");
}

#[test]
fn the_minimum_and_maximum_of_i128() {
    use IntCC::*;
    for condition in [SignedLessThan, SignedGreaterThan, UnsignedLessThan, UnsignedGreaterThan] {
        let shape = |has_slot: bool| {
            function(|b, [p, q, x]| {
                let [left, right] = [p, q].map(|it| b.ins().load(I128, flags("notrap"), it, 0));
                let test = b.ins().icmp(condition, left, right);
                let chosen = b.ins().select(test, left, right);
                b.ins().store(flags("notrap"), chosen, p, 16);
                _ = has_slot.then(|| slot(b, 8));
                x
            })
        };
        check_compiles(shape);
    }
}

#[test]
fn a_bit_test_with_a_count_of_i128() {
    let shape = |has_slot: bool| {
        function(|b, [p, q, x]| {
            let (count, one) = (b.ins().load(I128, flags("notrap"), p, 0), b.ins().iconst(I64, 1));
            let bit = b.ins().ishl(one, count);
            let test = b.ins().band(x, bit);
            _ = has_slot.then(|| slot(b, 8));
            b.ins().select(test, p, q)
        })
    };
    check_compiles(shape);
}
