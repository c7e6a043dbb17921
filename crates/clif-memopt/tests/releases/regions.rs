//! A copy or fill reaches every region, though the accesses that stand for it have none.

use crate::support::*;
use clif_memopt::{Config, Rule};
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{Function, InstBuilder, Opcode};

fn expanded(func: Function) -> Function {
    let (func, _) = optimize([func], Config::default());
    assert_eq!(count(&func, Opcode::Call), 0, "{func}");
    func
}

#[test]
fn a_tagged_load_sees_a_copy() {
    let func = function(|b, [p, q, x]| {
        let heap = tagged(b);
        let before = b.ins().load(I64, heap, p, 0);
        let to = b.ins().iadd(p, x);
        copy(b, to, q, 8);
        let after = b.ins().load(I64, heap, p, 0);
        b.ins().isub(after, before)
    });
    assert_eq!(run(expanded(func), &mut [2], &mut [7], 0), 5);
}

#[test]
fn a_tagged_store_is_made_again_after_a_fill() {
    let func = function(|b, [p, _, x]| {
        let (heap, one) = (tagged(b), b.ins().iconst(I64, 1));
        let old = b.ins().load(I64, heap, p, 0);
        let (to, byte, size) = (b.ins().iadd(p, x), b.ins().iconst(I8, 9), b.ins().iconst(I64, 8));
        b.call_memset(x64().frontend_config(), to, byte, size);
        b.ins().store(heap, old, p, 0);
        one
    });
    let mut memory = [2];
    run(expanded(func), &mut memory, &mut [], 0);
    assert_eq!(memory, [2]);
}

#[test]
fn a_copy_that_only_a_tagged_load_reads_is_made() {
    let func = function(|b, [p, q, x]| {
        let (heap, second) = (tagged(b), b.ins().iadd_imm_u(q, 8));
        copy(b, p, q, 8);
        let from = b.ins().iadd(p, x);
        let between = b.ins().load(I64, heap, from, 0);
        let local = slot(b, 8);
        b.ins().store(flags("notrap"), second, local, 0);
        copy(b, p, local, 8);
        between
    });
    assert_eq!(run(expanded(func), &mut [2], &mut [7], 0), 7);
}

#[test]
fn accesses_that_the_frontend_keeps_apart_get_no_fence() {
    let func = function(|b, [p, q, x]| {
        let heap = tagged(b);
        let before = b.ins().load(I64, heap, p, 0);
        b.ins().store(flags("notrap"), x, q, 0);
        let after = b.ins().load(I64, heap, p, 0);
        b.ins().iadd(before, after)
    });
    assert_eq!(count(&ours(func), Opcode::SequencePoint), 0);
}

#[test]
fn a_tagged_poll_stays_in_a_loop_with_an_untagged_store() {
    let func = function(|b, [p, q, x]| {
        let (heap, waiting, done) = (tagged(b), b.create_block(), b.create_block());
        let first = b.ins().load(I64, heap, p, 0);
        b.ins().jump(waiting, &[]);
        b.switch_to_block(waiting);
        let flag = b.ins().load(I64, heap, p, 0);
        let local = slot(b, 64);
        let cell = b.ins().iadd(local, x);
        b.ins().store(flags("notrap"), q, cell, 0);
        b.ins().brif(flag, done, &[], waiting, &[]);
        b.switch_to_block(done);
        let kept = b.ins().load(I64, flags("notrap"), local, 0);
        b.ins().iadd(first, kept)
    });
    let (func, stats) = optimize([func], Config::default());
    assert_eq!(stats.count(Rule::ReuseLoad), 0);
    assert_eq!(count(&compile(func).0, Opcode::Load), 3);
}
