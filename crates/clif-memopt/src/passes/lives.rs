//! Marks where the embedder says that slots' lives begin and end, as the inliner does for its own.
//!
//! # Soundness
//!
//! The facts promise that a slot's contents are arbitrary at each of these points. A marker that
//! begins a life also lets the slot share space up to there, which is worked out from the order of
//! the blocks. So it is one only if every access is seen to come after such a point.

use crate::analysis::scan::{Marker, Scan};
use crate::limits;
use crate::rewrite::values::before;
use crate::unit::Unit;
use cranelift_codegen::ir::{Block, InstBuilder, StackSlot};
use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

pub(crate) fn mark(unit: &mut Unit) {
    let Some(own) = unit.around.own.filter(|it| !it.slot_lives.is_empty()) else { return };
    if unit.around.callees.program.may_repeat {
        return;
    }
    unit.need_scan();
    unit.need_dominators();
    let mut nodes = SecondaryMap::<Block, _>::new();
    unit.cfg.nodes().for_each(|node| nodes[unit.cfg.block(node)] = Some(node));
    let mut births = SecondaryMap::<StackSlot, SmallVec<[_; 1]>>::new();
    own.slot_lives.iter().for_each(|it| births[it.slot].extend(nodes[it.begins]));
    let mut unproved = EntitySet::new();
    for op in &unit.scan.ops {
        if let Some(slot) = unit.scan.slot_of(op)
            && !births[slot]
                .iter()
                .take(limits::LIVES_PER_SLOT)
                .any(|&it| unit.dominators.dominates(it, op.node()))
        {
            unproved.insert(slot);
        }
    }

    // Each goes first in its block, so where one life ends and the next begins, the end is earlier.
    let begins = own.slot_lives.iter().map(|it| (it.slot, it.begins, true));
    let ends =
        own.slot_lives.iter().flat_map(|it| it.ends.iter().map(|&end| (it.slot, end, false)));
    for (slot, block, begins) in begins.chain(ends).filter(|it| nodes[it.1].is_some()) {
        let data = &unit.scan.objects[Scan::slot_object(slot)];
        if data.is_pinned || unit.around.roots.binary_search(&slot).is_ok() {
            continue;
        }
        // The accesses through a choice of slots are not among the slot's ops.
        let begins = begins && !unproved.contains(slot) && !data.is_chosen;
        let first = unit.func.layout.first_inst(block).expect("a block has a terminator");
        let marker = before(unit.func, first).ins().nop();
        unit.around.lifetimes.insert(marker, Marker { slot, begins });
    }
}
