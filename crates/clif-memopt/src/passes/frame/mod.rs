//! Makes the frame smaller. Cranelift gives every slot its own space, even one that is never used.
//!
//! Unused slots get size zero, the others lose the bytes that are never accessed, and slots whose
//! lives do not overlap become one. No slot changes its number, and pinned slots stay as they are.
//!
//! # Soundness
//!
//! Bytes are dropped only from a slot whose accesses we can all list, and whose address is never
//! compared. Offsets keep their alignment. Two slots share space only if no path uses one between
//! two uses of the other; a slot whose address has escaped counts as in use on every path from
//! there on. Slots that no path uses together may overlap. Slots that are compared, or accessed under a region, are not shared.

mod lives;
mod overlay;
mod trim;

use crate::analysis::index::OpIndex;
use crate::analysis::scan::Scan;
use crate::rewrite::slots::{Moves, readdress, reset_moves};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::collections::{BTreeSet, BinaryHeap};
use core::cmp::Reverse;
use cranelift_codegen::ir::StackSlot;
use cranelift_entity::EntityRef;

#[derive(Default)]
pub(crate) struct Scratch {
    moves: Moves,
    lives: lives::Lives,
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) {
    // A slot that was unused at the latest scan has stayed so.
    let census = *unit.census();
    let may_be_used = census.slot_addresses > 0
        || census.has_pinned_slot
        || census.slots as usize != unit.func.sized_stack_slots.len();
    if may_be_used {
        unit.need_scan();
    }
    let mut used = 0;
    for slot in unit.func.sized_stack_slots.keys() {
        let data = may_be_used.then(|| &unit.scan.objects[Scan::slot_object(slot)]);
        if data.is_some_and(|it| it.is_named() || it.is_pinned) {
            used += 1;
        } else if unit.func.sized_stack_slots[slot].size > 0 && unit.allow(Rule::RemoveSlot, slot) {
            empty(unit, slot);
        }
    }
    if used == 0 {
        return;
    }

    reset_moves(&mut scratch.moves, unit.func);
    trim::run(unit, &mut scratch.moves);
    if used > 1 && !unit.is_fast() {
        share(unit, scratch);
        overlay::run(unit, scratch.lives.sharable(), &mut scratch.moves);
    }
    readdress(unit.func, unit.cfg, &scratch.moves);
}

fn empty(unit: &mut Unit, slot: StackSlot) {
    let data = &mut unit.func.instructions_mut().sized_stack_slots[slot];
    (data.size, data.align_shift) = (0, 0);
}

/// Takes the slots in the order that their lives begin, and gives each the free space that fits best.
fn share(unit: &mut Unit, scratch: &mut Scratch) {
    let mut busy = BinaryHeap::<Reverse<(OpIndex, StackSlot)>>::new();
    let mut free = BTreeSet::<(u32, StackSlot)>::new();
    for &(start, end, slot) in scratch.lives.compute(unit) {
        while let Some(&Reverse((_, host))) = busy.peek().filter(|it| it.0.0 <= start) {
            free.insert((unit.func.sized_stack_slots[host].size, host));
            busy.pop();
        }
        let guest = unit.func.sized_stack_slots[slot].clone();
        let best = free.range((guest.size, StackSlot::new(0))..).next().or(free.last()).copied();
        let mut host = slot;
        if let Some(best) = best.filter(|_| unit.allow(Rule::ShareSlot, slot)) {
            free.remove(&best);
            host = best.1;
            let data = &mut unit.func.instructions_mut().sized_stack_slots[host];
            (data.size, data.align_shift) =
                (data.size.max(guest.size), data.align_shift.max(guest.align_shift));
            scratch.moves[slot.index()].0 = host;
            empty(unit, slot);
        }
        busy.push(Reverse((end, host)));
    }
}
