//! Moves loads and stores to where they run less often, or are written fewer times.
//!
//! | File | Moves |
//! |---|---|
//! | `arms` | Matching stores out of the arms of a branch to their join, and matching loads to its head |
//! | `sink` | A load, or a store to a private slot, into the only branch that needs it |
//! | `exits` | A loop's stores to one location to its exits |
//! | `invariants` | Arithmetic that is the same on every round to before its loop |
//!
//! Each file says why it is sound. None adds a store to visible memory on a path that had none.

mod arms;
mod exits;
mod invariants;

mod sink;

use crate::passes::Changed;
use crate::unit::Unit;

#[derive(Default)]
pub(crate) struct Scratch {
    sink: sink::Scratch,
    invariants: invariants::Scratch,
}

pub(crate) fn hoist(unit: &mut Unit, scratch: &mut Scratch) {
    invariants::run(unit, &mut scratch.invariants);
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) -> Changed {
    let steps: [fn(&mut Unit, &mut Scratch); 3] = [
        |unit, _| exits::run(unit),
        |unit, scratch| sink::run(unit, &mut scratch.sink),
        |unit, _| arms::run(unit),
    ];
    let slots = unit.func.sized_stack_slots.len();
    for step in steps {
        unit.need_places();
        unit.need_loops();
        step(unit, scratch);
        unit.commit();
    }
    Changed::USES.and_if(unit.func.sized_stack_slots.len() > slots, Changed::SLOTS)
}
