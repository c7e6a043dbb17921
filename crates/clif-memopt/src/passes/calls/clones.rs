//! Cancels a clone against the drop of the clone or of its original.
//!
//! ```text
//! call clone(to, from)         copy the bytes at `from` to `to`
//! v = load to            =>    v = load to
//! call drop(to)
//! ```
//!
//! # Soundness
//!
//! The facts promise that a value can be moved by copying its bytes, and that reading cannot tell
//! a clone from its original. While the program only reads what the two own, they can share it.
//! Once either is dropped the other is its only owner, as it was with the calls. So in between,
//! nothing may leave the function, write the dropped cell, or write where owned memory may lie.

use super::paths::stops;
use crate::analysis::alias::Place;
use crate::analysis::index::OpIndex;
use crate::analysis::scan::Kind;
use crate::facts::{FunctionFacts, Ownership};
use crate::limits;
use crate::model::call::{Call, is_observed};
use crate::model::volatile::real_regions;
use crate::rewrite::transfer::copy_inline;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;

pub(super) fn run(unit: &mut Unit) {
    let is_clone = |&at: &OpIndex| {
        matches!(unit.scan.ops[at].kind, Kind::Opaque | Kind::Call { .. })
            && matches!(helper(unit, at), Some((Ownership::Clones { .. }, _)))
    };
    let mut clones: Vec<OpIndex> = unit.scan.ops.keys().filter(is_clone).collect();
    // What a clone owns may be accessed under another region than what its original owns.
    if clones.is_empty() || real_regions(&unit.func.dfg).count() > 1 {
        return;
    }
    unit.need_places();
    unit.need_dominators();
    // Nested pairs go from the inside out, and a record's fields are dropped in the order cloned.
    for _ in 0..2 {
        clones.reverse();
        clones.retain(|&at| cancel(unit, at).is_none());
    }
}

/// What the call that has the op at `at` does with values, if that is known.
fn helper<'a>(unit: &Unit<'a>, at: OpIndex) -> Option<(Ownership, &'a FunctionFacts)> {
    let (func, inst) = (&*unit.func, unit.scan.ops[at].inst);
    let facts = unit.around.callees.of(func, &Call::decode(func, inst)?).facts?;
    let is_plain = || {
        !func.dfg.insts[inst].opcode().is_terminator()
            && !is_observed(func, inst)
            && unit.scan.ops[unit.scan.ops_of(at)].iter().all(|op| !op.is_volatile)
    };
    facts.ownership.filter(|_| is_plain()).map(|it| (it, facts))
}

/// The op by which the call that has the op at `at` reaches the cell behind an argument.
fn cell(unit: &Unit, at: OpIndex, argument: usize) -> Option<OpIndex> {
    let operand = Call::decode(unit.func, unit.scan.ops[at].inst)?.first_operand() + argument;
    unit.scan.ops_of(at).find(|&it| {
        unit.scan.ops[it].address.is_some() && usize::from(unit.scan.ops[it].operand) == operand
    })
}

fn cancel(unit: &mut Unit, clone: OpIndex) -> Option<()> {
    let (Ownership::Clones { kind, bytes }, facts) = helper(unit, clone)? else { return None };
    (!facts.may_trap && !facts.may_diverge).then_some(())?;
    let (write, read) = (cell(unit, clone, 0)?, cell(unit, clone, 1)?);
    (bytes <= limits::CLONED_BYTES && unit.scan.can_load_untagged(&unit.scan.ops[read]))
        .then_some(())?;
    let cells = [write, read].map(|it| unit.scan.places[it]);
    let last = unit.scan.ops_of(clone).end - 1;
    let drops = cells.iter().find_map(|dropped| {
        let found = stops(unit, last, |unit, at| can_pass(unit, at, dropped, &cells))?;
        let drops_it = |&at: &OpIndex| {
            helper(unit, at).is_some_and(|it| it.0 == Ownership::Drops { kind, bytes })
                && cell(unit, at, 0)
                    .is_some_and(|it| unit.scan.places[it].distance_to(dropped) == Some(0))
        };
        found.iter().all(drops_it).then_some(found)
    })?;

    let inst = unit.scan.ops[clone].inst;
    let &[to, from, ..] = Call::decode(unit.func, inst)?.args else { return None };
    unit.allow(Rule::CancelCloneDrop, inst).then_some(())?;
    copy_inline(&mut before(unit.func, inst), to, from, bytes);
    unit.func.remove(inst);
    // The copy still reads and writes the cells.
    for at in unit.scan.ops_of(clone) {
        if unit.scan.ops[at].address.is_none() {
            unit.forget_op(at);
        }
    }
    drops.into_iter().for_each(|drop| unit.remove_op(drop));
    Some(())
}

/// Whether the two `cells` can share what they own while the op at `at` happens.
fn can_pass(unit: &mut Unit, at: OpIndex, dropped: &Place, cells: &[Place; 2]) -> bool {
    let op = unit.scan.ops[at];
    let is_cancelled = unit.func.layout.inst_block(op.inst).is_none();
    let is_in_clone = op.kind != Kind::Gone
        && matches!(helper(unit, at), Some((Ownership::Clones { .. }, facts))
            if is_cancelled || !(facts.may_trap || facts.may_diverge));
    match op.kind {
        Kind::Gone => true,
        _ if is_in_clone && op.address.is_none() => true,
        Kind::Return | Kind::Opaque | Kind::Free => false,
        // A callee that changes a value in place may change what it owns.
        Kind::Write | Kind::Init if !is_in_clone => false,
        _ if op.is_volatile || unit.may_leave(at) => false,
        _ if op.is_writer() => {
            let place = &unit.scan.places[at];
            // In an arena, what a value owns may lie right beside its cell.
            let is_in_cell = cells.iter().any(|it| it.covers(place));
            (is_in_cell || unit.scan.is_in_slot(place)) && !unit.scan.may_write(at, dropped)
        }
        _ => true,
    }
}
