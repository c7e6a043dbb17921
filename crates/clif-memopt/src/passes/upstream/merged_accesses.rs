//! Finds the accesses that Cranelift would wrongly take for repeats of earlier ones.

use super::view::{access_of, is_fence, repeated_shapes, shape, track};
use crate::analysis::scan::{Kind, Op};
use crate::model::access::Access;
use crate::model::volatile::find_mark;
use crate::remark::Obstacle;
use crate::rewrite::values::{after, before};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode};

pub(super) fn find_untagged_after_tagged(unit: &Unit, fences: &mut Vec<Inst>) {
    let repeated = repeated_shapes(unit, |_| true);
    let may_delete_tagged =
        !repeated_shapes(unit, |op| op.region.is_some() && op.is_writer()).is_empty();
    let is_at_risk = |op: &Op| {
        let may_mislead =
            repeated.binary_search(&shape(op)).is_ok() || (may_delete_tagged && op.is_reader());
        may_mislead && !unit.scan.can_load_untagged(op)
    };
    let at_start = |node, arriving| arriving || unit.cfg.is_header(node);
    track(unit, at_start, |op, follows_tagged| match access_of(unit, op) {
        Some(access) if access.flags.region().is_some() => follows_tagged || access.is_store,
        Some(access) if access.flags.is_pure() => follows_tagged,
        Some(_) if follows_tagged && is_at_risk(op) => {
            fences.push(op.inst);
            false
        }
        Some(access) => follows_tagged && !access.is_store,
        None => follows_tagged && !is_fence(unit, op),
    });
}

pub(super) fn find_volatile(unit: &Unit, fences: &mut Vec<Inst>) {
    let repeated = repeated_shapes(unit, |op| op.is_volatile);
    let is_marked =
        |op: &Op| access_of(unit, op).is_some_and(|it| it.flags.is_volatile(&unit.func.dfg));
    // Cranelift knows that calls use the slots in stack maps, and that is all that they need.
    let is_pinned = |op: &Op| {
        op.origin
            .object()
            .is_some_and(|it| matches!(unit.scan.objects[it].escape, Some((Obstacle::Pinned, _))))
    };
    let ops = unit.scan.ops.iter().filter(|op| {
        op.is_volatile && access_of(unit, op).is_some() && !is_pinned(op) && !is_marked(op)
    });
    fences.extend(ops.filter(|op| repeated.binary_search(&shape(op)).is_ok()).map(|op| op.inst));
}

/// Cranelift takes the mark of a volatile access for a region. A fence on each side keeps it from
/// merging the access with another, and from concluding that two are apart.
pub(crate) fn fence_marked_accesses(func: &mut Function) {
    if find_mark(&func.dfg).is_none() {
        return;
    }
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    let is_marked = |&inst: &Inst| {
        Access::decode(&func.dfg, inst).is_some_and(|it| it.flags.is_volatile(&func.dfg))
    };
    for inst in insts.filter(is_marked).collect::<Vec<_>>() {
        let is_fence = |func: &Function, it: Option<Inst>| {
            it.is_some_and(|it| func.dfg.insts[it].opcode() == Opcode::SequencePoint)
        };
        if !is_fence(func, func.layout.prev_inst(inst)) {
            before(func, inst).ins().sequence_point();
        }
        if !is_fence(func, func.layout.next_inst(inst)) {
            after(func, inst).ins().sequence_point();
        }
    }
}

/// Any atomic store but the first may repeat an earlier one.
pub(super) fn find_atomic_stores(unit: &Unit, fences: &mut Vec<Inst>) {
    let barriers = unit.scan.ops.iter().filter(|op| op.kind == Kind::Opaque).map(|op| op.inst);
    let stores = barriers.filter(|&it| unit.func.dfg.insts[it].opcode() == Opcode::AtomicStore);
    fences.extend(stores.skip(1));
}
