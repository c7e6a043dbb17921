//! Drops the bytes of a slot that nothing accesses: at its ends, and in gaps between.

use crate::analysis::index::OpIndex;
use crate::analysis::scan::{Hull, Kind, ObjectData, Scan, UNKNOWN_SIZE};
use crate::rewrite::slots::{can_redirect, redirect};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::StackSlot;
use cranelift_entity::EntityRef;

/// Cranelift aligns every slot to a word at least, and none beyond this.
const LEAST_ALIGNMENT: i64 = 8;
const MOST_ALIGNMENT: i64 = 16;

fn is_fully_known(data: &ObjectData) -> bool {
    data.is_named() && data.escape.is_none() && !data.is_compared
}

/// Records in `moves` how far each slot's addresses shift.
pub(super) fn run(unit: &mut Unit, moves: &mut [(StackSlot, i64)]) {
    let scan = &*unit.scan;
    if !scan.slots().any(|it| is_fully_known(it.1) && i64::from(it.1.readable) > LEAST_ALIGNMENT) {
        return;
    }
    let hulls = hulls(unit);
    let scan = &*unit.scan;
    let accesses = scan.ops.keyed().filter_map(|(at, op)| {
        let slot =
            scan.slot_of(op).filter(|&it| is_fully_known(&scan.objects[Scan::slot_object(it)]))?;
        (op.kind != Kind::Reset).then_some((slot, i64::from(op.origin.offset()?), at))
    });
    let mut accesses: Vec<(StackSlot, i64, OpIndex)> = accesses.collect();
    accesses.sort_unstable();
    let mut rest = &accesses[..];
    for slot in unit.func.sized_stack_slots.keys() {
        let own;
        (own, rest) = rest.split_at(rest.iter().take_while(|it| it.0 == slot).count());
        if is_fully_known(&unit.scan.objects[Scan::slot_object(slot)]) {
            moves[slot.index()].1 = trim(unit, slot, hulls[slot.index()], own);
        }
    }
}

/// For each slot, the hull of all that its accesses may reach.
fn hulls(unit: &mut Unit) -> Vec<Hull> {
    let mut hulls: Vec<Hull> = unit.scan.slots().map(|it| it.1.accessed).collect();
    if !unit.scan.slots().any(|it| is_fully_known(it.1) && it.1.is_indexed) {
        return hulls;
    }
    for at in unit.scan.ops.keys() {
        let op = &unit.scan.ops[at];
        let Some(object) = op.origin.object().filter(|it| it.index() < hulls.len()) else {
            continue;
        };
        let data = unit.scan.objects[object];
        if is_fully_known(&data) && (op.origin.offset().is_none() || op.size == UNKNOWN_SIZE) {
            let bounds = unit.locate(at).bounds_in(object).filter(|it| it.1 <= data.readable);
            let (start, end) = bounds.unwrap_or((0, data.readable));
            hulls[object.index()].include(start.into(), end.into());
        }
    }
    hulls
}

/// Returns the shift of the slot's first bytes. Accesses beyond a gap are moved one by one.
fn trim(
    unit: &mut Unit,
    slot: StackSlot,
    hull: Hull,
    accesses: &[(StackSlot, i64, OpIndex)],
) -> i64 {
    let (data, old) =
        (unit.scan.objects[Scan::slot_object(slot)], &unit.func.sized_stack_slots[slot]);
    let alignment = (1 << old.align_shift.min(8)).clamp(LEAST_ALIGNMENT, MOST_ALIGNMENT);
    let (first, last) = if hull.is_empty() { (0, 1) } else { (hull.start, hull.end) };
    let head = first / alignment * alignment;
    let mut gaps = Vec::new();
    let (mut end, mut closed) = (first, 0);
    if data.chosen.is_empty()
        && !data.is_indexed
        && accesses.iter().all(|it| can_redirect(unit.func, unit.scan, &unit.scan.ops[it.2]))
    {
        for &(_, start, at) in accesses {
            closed += (start - end).max(0) / alignment * alignment;
            end = end.max(start + i64::from(unit.scan.ops[at].size));
            gaps.extend((closed > 0).then_some((at, closed)));
        }
    }
    let size = (last - head - closed).max(1) as u32;
    if size.div_ceil(8) >= old.size.div_ceil(8) || !unit.allow(Rule::ShrinkSlot, slot) {
        return 0;
    }
    unit.func.instructions_mut().sized_stack_slots[slot].size = size;
    // A call may both read and write through one operand.
    let key = |it: &(OpIndex, i64)| (unit.scan.ops[it.0].inst, unit.scan.ops[it.0].operand);
    gaps.sort_unstable_by_key(key);
    gaps.dedup_by_key(|it| key(it));
    for (at, by) in gaps {
        let op = unit.scan.ops[at];
        redirect(unit.func, &op, op.address(), i64::from(op.offset) - by);
    }
    -head
}
