//! The stores and the alignment that stock Cranelift gives every slot.

use crate::analysis::scan::{Kind, Scan};
use crate::unit::Unit;
use alloc::vec;
use cranelift_entity::EntityRef;

/// The size of a pointer, to which Cranelift aligns every slot.
const WORD: u32 = 8;
/// The alignment of a frame.
const FRAME_ALIGNMENT: u32 = 16;

/// Notes the pointer-sized slots that are never read, and are written before an unknown call.
/// Nothing but a collector that scans the stack can be meant to see them.
pub(crate) fn find_roots(unit: &mut Unit) {
    let (scan, dfg) = (&*unit.scan, &unit.func.dfg);
    let last_call = scan
        .ops
        .iter()
        .rfind(|op| op.kind == Kind::Opaque && dfg.insts[op.inst].opcode().is_call());
    let Some(last_call) = last_call.filter(|_| scan.census.slot_addresses > 0) else { return };
    let mut is_read = vec![false; scan.objects.len()];
    for object in scan.ops.iter().filter(|op| op.is_reader()).filter_map(|op| op.origin.object()) {
        is_read[object.index()] = true;
    }
    // In a cycle the call may come round again after any write.
    let cycle = unit.cfg.cycle_span(last_call.node());
    let earlier = scan.ops.iter().take_while(|op| !core::ptr::eq(*op, last_call));
    let around = cycle.flat_map(|node| &scan.ops[scan.ops_in(node)]);
    let written = earlier.chain(around).filter(|op| op.is_writer() && op.size == WORD);
    let roots = written.filter_map(|op| scan.slot_of(op)).filter(|&slot| {
        let data = &scan.objects[Scan::slot_object(slot)];
        data.readable == WORD && data.is_private() && !is_read[slot.index()]
    });
    unit.around.roots.extend(roots);
    unit.around.roots.sort_unstable();
    unit.around.roots.dedup();
}

/// Declares the alignment that the first `count` slots have by their position, where the program
/// can tell. No slot may have changed its size yet.
pub(crate) fn keep_alignment(unit: &mut Unit, count: usize) {
    if unit.scan.census.slot_addresses == 0 {
        return;
    }
    unit.need_scan();
    let scan = &*unit.scan;
    let mut is_relied_on: alloc::vec::Vec<bool> =
        scan.slots().map(|(_, data)| !data.is_private() || data.is_compared).collect();
    for op in scan.ops.iter().filter(|op| u32::from(op.alignment) > WORD) {
        if let Some(slot) = scan.slot_of(op) {
            is_relied_on[slot.index()] = true;
        }
    }
    let mut end = 0_u64;
    for (data, is_relied_on) in
        unit.func.sized_stack_slots.values_mut().zip(is_relied_on).take(count)
    {
        let start = end.next_multiple_of(u64::from(WORD).max(1 << data.align_shift.min(31)));
        end = start + u64::from(data.size);
        if is_relied_on && start.is_multiple_of(FRAME_ALIGNMENT.into()) {
            data.align_shift = data.align_shift.max(FRAME_ALIGNMENT.ilog2() as u8);
        }
    }
}
