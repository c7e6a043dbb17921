//! Grows a fill over the stores and fills next to it, and shrinks one that a copy overwrites.
//!
//! # Soundness
//!
//! Only the very next op is taken in, so nothing can tell that its bytes are written sooner, and
//! it must not be able to trap. A fill is moved past the copy that follows it only if the copy's
//! source lies apart from it.

use crate::analysis::index::OpIndex;
use crate::analysis::scan::{Kind, UNKNOWN_SIZE};
use crate::model::bytes::{Bytes, Part};
use crate::rewrite::transfer::Transfer;
use crate::rewrite::values::{before, offset_by};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I64;

pub(super) fn run(unit: &mut Unit) {
    for at in unit.scan.ops.keys() {
        if unit.scan.ops[at].kind == Kind::Fill {
            keep_tail(unit, at);
        }
        if unit.scan.ops[at].kind == Kind::Fill && unit.scan.places[at].is_sized() {
            grow(unit, at);
        }
    }
}

fn grow(unit: &mut Unit, fill: OpIndex) {
    let (op, mut range) = (unit.scan.ops[fill], unit.scan.places[fill]);
    let bytes = Bytes::filled_with(&unit.func.dfg, op.value());
    let mut call = Transfer::of(unit.func, op.inst);
    let block = unit.scan.ops_in(op.node());
    let mut after = (fill + 1).until(block.end);
    let mut before_it = block.start.until(fill).rev();
    for side in [&mut after as &mut dyn Iterator<Item = OpIndex>, &mut before_it] {
        for at in side {
            let (other, place, dfg) = (unit.scan.ops[at], unit.scan.places[at], &unit.func.dfg);
            let is_alike = match other.kind {
                Kind::Store => {
                    Part::whole(other.size, Bytes::of(dfg, other.value()))
                        == Part::whole(other.size, bytes)
                }
                Kind::Fill => place.is_sized() && Bytes::filled_with(dfg, other.value()) == bytes,
                _ => false,
            };
            let start = range
                .distance_to(&place)
                .filter(|it| (-i64::from(place.size)..=range.size.into()).contains(it));
            let is_plain = other.region.is_none()
                && place.guard == range.guard
                && dfg.value_type(call.length) == I64;
            let Some(start) =
                start.filter(|_| is_alike && is_plain && range.size.max(place.size) < 1 << 29)
            else {
                break;
            };
            if unit.may_leave(at) || !unit.allow(Rule::GrowFill, other.inst) {
                break;
            }
            unit.remove_op(at);
            let end = (start + i64::from(place.size)).max(range.size.into());
            range = range.slice(start.min(0), (end - start.min(0)) as u32);
        }
    }
    if range.size != op.size {
        let at = &mut before(unit.func, op.inst);
        call.to = offset_by(at, call.to, range.offset.wrapping_sub(unit.scan.places[fill].offset));
        call.length = at.ins().iconst(I64, i64::from(range.size));
        call.write_back(unit.func);
        unit.resize_op(fill, range);
    }
}

/// `memset(p, c, n); memcpy(p, q, m)` needs to fill only what lies beyond `m`. Dead store
/// elimination does the same where both lengths are constant.
fn keep_tail(unit: &mut Unit, fill: OpIndex) {
    let (scan, op) = (&*unit.scan, unit.scan.ops[fill]);
    let (read, write) = (fill + 1, fill + 2);
    let is_overwritten = write < scan.ops_in(op.node()).end
        && scan.ops[write].kind == Kind::CopyTo
        && !(scan.places[fill].is_sized() && scan.places[write].is_sized())
        && scan.places[fill].distance_to(&scan.places[write]) == Some(0)
        && !scan.may_alias(&scan.places[fill], &scan.places[read]);
    if !is_overwritten {
        return;
    }
    let (mut call, copy) =
        (Transfer::of(unit.func, op.inst), Transfer::of(unit.func, scan.ops[write].inst));
    let is_wide = [call.length, copy.length].iter().all(|&it| unit.func.dfg.value_type(it) == I64);
    if !is_wide || !unit.allow(Rule::FillOnlyTail, op.inst) {
        return;
    }
    // The copy's destination now stands for the fill as well.
    unit.func.change(copy.inst);
    unit.resize_op(write, unit.scan.places[write].slice(0, UNKNOWN_SIZE));
    if call.length == copy.length {
        return unit.remove_op(fill);
    }
    // Its result is its destination, which may be used before the copy.
    call.write_back(unit.func);
    let next = unit.func.layout.next_inst(copy.inst).expect("a terminator follows");
    unit.func.move_before(op.inst, next);
    unit.forget_op(fill);
    let at = &mut before(unit.func, op.inst);
    let copied = at.ins().umin(call.length, copy.length);
    (call.to, call.length) = (at.ins().iadd(call.to, copied), at.ins().isub(call.length, copied));
    call.write_back(unit.func);
}
