//! Dead store elimination: removes and trims writes that nobody can observe.
//!
//! ```text
//! store v1, v0
//! store v2, v0+8         =>      store v2, v0+8
//! store v3, v0                   store v3, v0
//! ```
//!
//! # Soundness
//!
//! A byte is dead if every path overwrites it, or ends its object's life, before anything can
//! read it. A call that may leave and anything that may trap read all visible memory. Outside
//! private slots no path may take a back edge, since the loop might never end, or wait for another
//! thread, and the address might change. Zeros may wipe a secret, so death does not make them dead
//! unless nothing else is written there.
//! A store that can itself trap goes only if the next effect on every path is a store
//! that traps in the same way. A store that changes nothing goes only if it cannot trap.

mod dead;
mod unchanged;

use crate::analysis::index::OpIndex;
use crate::analysis::reset;
use crate::analysis::scan::Kind;
use crate::analysis::traffic::Traffic;
use crate::model::constant::is_zero;
use crate::passes::Changed;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_entity::EntityRef;

#[derive(Default)]
pub(crate) struct Scratch {
    /// For each object, how many ops read it.
    readers: Vec<u32>,
    /// For each object, how many ops write something other than zeros to it.
    fillers: Vec<u32>,
    search: dead::Search,
    traffic: Traffic,
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) -> Changed {
    unit.need_places();
    unit.need_dominators();
    reset(&mut scratch.readers, unit.scan.objects.len(), 0);
    for object in
        unit.scan.ops.iter().filter(|op| op.is_reader()).filter_map(|op| op.origin.object())
    {
        scratch.readers[object.index()] += 1;
    }
    reset(&mut scratch.fillers, unit.scan.objects.len(), 0);
    for (at, op) in unit.scan.ops.keyed() {
        if let Some(object) = op.origin.object().filter(|_| may_leave_secret(unit, at)) {
            scratch.fillers[object.index()] += 1;
        }
    }
    let mut unread_zeros = Vec::new();
    scratch.search.reset();
    let is_removable = |unit: &Unit, at: OpIndex| {
        matches!(unit.scan.ops[at].kind, Kind::Store | Kind::Fill | Kind::CopyTo)
    };
    // Going backwards, a dead copy no longer keeps the stores to its source alive.
    scratch.traffic.reset(unit.scan);
    for at in unit.scan.ops.keys().rev() {
        let (op, place) = (&unit.scan.ops[at], &unit.scan.places[at]);
        let may_die =
            op.is_writer() && (scratch.traffic.note(place) || unit.scan.may_go_unseen(place));
        if may_die && is_removable(unit, at) && unit.gate.spend(1) {
            let op = &unit.scan.ops[at];
            let is_unread = op.origin.object().is_some_and(|it| scratch.readers[it.index()] == 0);
            let rule = if is_unread
                && unit.scan.is_private(&unit.scan.places[at])
                && !unit.may_leave(at)
            {
                if writes_zeros(unit, at) {
                    unread_zeros.push(at);
                    continue;
                }
                Some(Rule::RemoveUnreadStore)
            } else {
                scratch.search.examine(unit, at)
            };
            let source =
                (unit.scan.ops[at].kind == Kind::CopyTo).then(|| unit.scan.ops[at - 1].origin);
            let filled = unit.scan.ops[at].origin.object().filter(|_| may_leave_secret(unit, at));
            if rule.is_some_and(|rule| delete(unit, at, rule)) {
                source.and_then(|it| it.object()).inspect(|it| scratch.readers[it.index()] -= 1);
                filled.inspect(|it| scratch.fillers[it.index()] -= 1);
            }
        }
    }
    for at in unread_zeros {
        if unit.scan.ops[at].origin.object().is_some_and(|it| scratch.fillers[it.index()] == 0) {
            delete(unit, at, Rule::RemoveUnreadStore);
        }
    }
    scratch.traffic.reset(unit.scan);
    for at in unit.scan.ops.keys() {
        if scratch.traffic.note(&unit.scan.places[at])
            && is_removable(unit, at)
            && let Some(rule) = unchanged::examine(unit, at)
        {
            delete(unit, at, rule);
        }
    }
    Changed::USES.and_if(unit.scan.census.allocations > 0, Changed::CALLS)
}

fn writes_zeros(unit: &Unit, at: OpIndex) -> bool {
    let op = &unit.scan.ops[at];
    matches!(op.kind, Kind::Store | Kind::Fill) && is_zero(&unit.func.dfg, op.value())
}

fn may_leave_secret(unit: &Unit, at: OpIndex) -> bool {
    let op = &unit.scan.ops[at];
    matches!(op.kind, Kind::Store | Kind::Fill | Kind::CopyTo | Kind::Write)
        && op.origin.object().is_some_and(|it| unit.scan.objects[it].is_distinct())
        && !writes_zeros(unit, at)
}

fn delete(unit: &mut Unit, at: OpIndex, rule: Rule) -> bool {
    let is_allowed = unit.allow(rule, unit.scan.ops[at].inst);
    if is_allowed {
        unit.remove_op(at);
    }
    is_allowed
}
