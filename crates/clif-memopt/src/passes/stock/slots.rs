//! The alignment that stock Cranelift gives every slot.

use crate::unit::Unit;
use cranelift_entity::EntityRef;

/// The size of a pointer, to which Cranelift aligns every slot.
const WORD: u32 = 8;
/// The alignment of a frame.
const FRAME_ALIGNMENT: u32 = 16;

/// Declares the alignment that the first `count` slots have by their position, where the program
/// can tell. No slot may have changed its size yet.
pub(crate) fn keep_alignment(unit: &mut Unit, count: usize) {
    let scan = &*unit.scan;
    let mut is_relied_on: alloc::vec::Vec<bool> =
        scan.slots().map(|(_, data)| !data.is_private() || data.is_compared).collect();
    for op in scan.ops.iter().filter(|op| u32::from(op.alignment) > WORD) {
        if let Some(slot) = scan.slot_of(op) {
            is_relied_on[slot.index()] = true;
        }
    }
    let mut end = 0_u64;
    for (slot, is_relied_on) in unit.func.sized_stack_slots.keys().zip(is_relied_on).take(count) {
        let data = &unit.func.sized_stack_slots[slot];
        let start = end.next_multiple_of(u64::from(WORD).max(1 << data.align_shift.min(31)));
        end = start + u64::from(data.size);
        if is_relied_on && start.is_multiple_of(FRAME_ALIGNMENT.into()) {
            unit.func.align(slot, FRAME_ALIGNMENT.ilog2() as u8);
        }
    }
}
