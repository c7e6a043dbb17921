//! Withdraws `readonly` once memory has been given a second use.
//!
//! The flag may say only that an object is not written again. When another object takes its
//! space, Cranelift would let a load from the first stand for one from the second.
//!
//! # Soundness
//!
//! A load without the flag promises less.

use super::view::accesses;
use crate::model::release;
use crate::rule::Rule;
use crate::unit::Unit;

pub(crate) fn withdraw_readonly(unit: &mut Unit) {
    let reusing = [Rule::ShareSlot, Rule::OverlaySlots, Rule::FuseSlots, Rule::BuildInPlace];
    if !release::MERGES_READONLY_LOADS || reusing.iter().all(|&it| unit.gate.stats.count(it) == 0) {
        return;
    }
    // With `can_move` the bytes never change, so they are no object's that we have moved.
    for (inst, load) in accesses(unit.func, |it| it.flags.is_readonly() && !it.flags.can_move()) {
        load.flags.outside_its_call().set_on(unit.func.change(inst), inst);
    }
}
