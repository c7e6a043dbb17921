//! Finds the accesses that Cranelift would wrongly take for repeats of earlier ones.

use super::view::{access_of, is_fence, repeated_shapes, shape, track};
use crate::Set;
use crate::analysis::scan::{Kind, Op, Scan};
use crate::model::release;
use crate::remark::Obstacle;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, Opcode};

pub(super) fn find_untagged_after_tagged(unit: &Unit, fences: &mut Vec<Inst>) {
    find_after_other_kind(unit, false, |op| !unit.scan.can_load_untagged(op), fences);
}

/// A copy or fill writes bytes of any region, but the stores that stand for it have none.
pub(super) fn find_tagged_after_untagged(unit: &Unit, fences: &mut Vec<Inst>) {
    let stores = unit.scan.ops.iter().filter(|op| op.is_writer() && op.region.is_none());
    let private_slot = |op: &Op| {
        unit.scan.slot_of(op).filter(|&it| unit.scan.objects[Scan::slot_object(it)].is_private())
    };
    let written: Set<_> =
        stores.filter(|op| access_of(unit, op).is_some()).map(private_slot).collect();
    find_after_other_kind(unit, true, |op| written.contains(&private_slot(op)), fences);
}

/// Finds the accesses with a region, or those without, that must see a store of the other kind.
fn find_after_other_kind(
    unit: &Unit,
    is_tagged: bool,
    may_be_written: impl Fn(&Op) -> bool,
    fences: &mut Vec<Inst>,
) {
    let repeated = repeated_shapes(unit, |_| true);
    let is_other_store = |op: &Op| op.region.is_some() != is_tagged && op.is_writer();
    let may_delete_store = !repeated_shapes(unit, is_other_store).is_empty();
    let is_at_risk = |op: &Op| {
        let may_mislead =
            repeated.binary_search(&shape(op)).is_ok() || (may_delete_store && op.is_reader());
        may_mislead && may_be_written(op)
    };
    let at_start = |node, arriving| arriving || unit.cfg.is_header(node);
    track(unit, at_start, |op, follows_store| match access_of(unit, op) {
        _ if is_fence(unit, op) => false,
        Some(access) if access.flags.region().is_some() != is_tagged => {
            follows_store || access.is_store
        }
        Some(access) if access.flags.is_pure() => follows_store,
        Some(_) if follows_store && is_at_risk(op) => {
            fences.push(op.inst);
            false
        }
        Some(access) => follows_store && (!access.is_store || release::UNTAGGED_IS_A_REGION),
        None => follows_store,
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

/// Any atomic store but the first may repeat an earlier one.
pub(super) fn find_atomic_stores(unit: &Unit, fences: &mut Vec<Inst>) {
    let barriers = unit.scan.ops.iter().filter(|op| op.kind == Kind::Opaque).map(|op| op.inst);
    let stores = barriers.filter(|&it| unit.func.dfg.insts[it].opcode() == Opcode::AtomicStore);
    fences.extend(stores.skip(1));
}

/// Cranelift takes an `interrupt_poll` for a store without a region, though a collector that runs
/// there reads and writes any memory.
pub(super) fn find_interrupt_polls(unit: &Unit, fences: &mut Vec<Inst>) {
    let barriers = unit.scan.ops.iter().filter(|op| op.kind == Kind::Opaque).map(|op| op.inst);
    let polls = barriers.filter(|&it| release::is_interrupt_poll(unit.func.dfg.insts[it].opcode()));
    fences.extend(polls.filter_map(|it| unit.func.layout.next_inst(it)));
}
