//! Drops the bytes of a slot that nothing accesses: at its ends, and in gaps between.

use crate::analysis::scan::{Kind, ObjectData, Scan};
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
    data.is_named && data.escape.is_none() && !data.is_compared
}

/// Records in `moves` how far each slot's addresses shift.
pub(super) fn run(unit: &mut Unit, moves: &mut [(StackSlot, i64)]) {
    let scan = &*unit.scan;
    if !scan.slots().any(|it| is_fully_known(it.1) && i64::from(it.1.readable) > LEAST_ALIGNMENT) {
        return;
    }
    if scan.slots().any(|it| is_fully_known(it.1) && it.1.is_indexed) {
        bound_indexes(unit);
    }
    let scan = &*unit.scan;
    let accesses = scan.ops.iter().enumerate().filter_map(|(at, op)| {
        let slot =
            scan.slot_of(op).filter(|&it| is_fully_known(&scan.objects[Scan::slot_object(it)]))?;
        (op.kind != Kind::Reset).then_some((slot, i64::from(op.origin.offset()?), at))
    });
    let mut accesses: Vec<(StackSlot, i64, usize)> = accesses.collect();
    accesses.sort_unstable();
    let mut rest = &accesses[..];
    for slot in unit.func.sized_stack_slots.keys() {
        let own;
        (own, rest) = rest.split_at(rest.iter().take_while(|it| it.0 == slot).count());
        if is_fully_known(&unit.scan.objects[Scan::slot_object(slot)]) {
            moves[slot.index()].1 = trim(unit, slot, own);
        }
    }
}

/// Counts all that an access without a constant range may reach as accessed.
fn bound_indexes(unit: &mut Unit) {
    unit.need_places();
    let scan = &mut *unit.scan;
    for (op, place) in scan
        .ops
        .iter()
        .zip(&scan.places)
        .filter(|it| it.0.origin.offset().is_none() || !it.1.is_sized())
    {
        if let Some(object) = op.origin.object().filter(|&it| scan.objects[it].slot().is_some()) {
            let data = &mut scan.objects[object];
            let (start, end) = place
                .bounds_in(object)
                .filter(|it| it.1 <= data.readable)
                .unwrap_or((0, data.readable));
            data.accessed.include(start.into(), end.into());
        }
    }
}

/// Returns the shift of the slot's first bytes. Accesses beyond a gap are moved one by one.
fn trim(unit: &mut Unit, slot: StackSlot, accesses: &[(StackSlot, i64, usize)]) -> i64 {
    let (data, old) =
        (unit.scan.objects[Scan::slot_object(slot)], &unit.func.sized_stack_slots[slot]);
    let alignment = (1 << old.align_shift.min(8)).clamp(LEAST_ALIGNMENT, MOST_ALIGNMENT);
    let (first, last) =
        if data.accessed.is_empty() { (0, 1) } else { (data.accessed.start, data.accessed.end) };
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
    unit.func.sized_stack_slots[slot].size = size;
    // A call may both read and write through one operand.
    let key = |it: &(usize, i64)| (unit.scan.ops[it.0].inst, unit.scan.ops[it.0].operand);
    gaps.sort_unstable_by_key(key);
    gaps.dedup_by_key(|it| key(it));
    for (at, by) in gaps {
        let op = unit.scan.ops[at];
        redirect(unit.func, &op, op.address(), i64::from(op.offset) - by);
    }
    -head
}
