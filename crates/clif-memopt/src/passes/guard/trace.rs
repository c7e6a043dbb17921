//! What each block of a loop does to the fields.

use super::Loop;
use super::fields::{Fields, Mask};
use super::overlap::Operands;
use crate::analysis::cfg::Node;
use crate::analysis::scan::Kind;
use crate::unit::Unit;
use alloc::vec::Vec;
use core::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Load,
    Store,
    /// A write that may change the fields, and that no test follows.
    Clobber,
    /// Stores that may change them, to the bytes between these offsets from the last one's address.
    Test {
        start: i64,
        end: i64,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    /// The position of the op.
    pub(super) at: usize,
    pub(super) action: Action,
    pub(super) fields: Mask,
}

/// Stores through one pointer share a test if they lie this close together.
const NEIGHBOURHOOD: u64 = 64;

#[derive(Default)]
pub(super) struct Trace {
    pub(super) events: Vec<Event>,
    /// For each node, counted from the header, its events.
    spans: Vec<Range<usize>>,
}

impl Trace {
    /// Fails if there is no store to test.
    pub(super) fn record(&mut self, unit: &mut Unit, body: Loop, fields: &Fields) -> Option<()> {
        self.events.clear();
        self.spans.clear();
        for &node in body.nodes {
            let first = self.events.len();
            for at in unit.scan.ops_in(node) {
                self.note(unit, body, fields, at);
            }
            self.spans.resize(node - body.header, 0..0);
            self.spans.push(first..self.events.len());
        }
        let has_test = self.events.iter().any(|it| matches!(it.action, Action::Test { .. }));
        (unit.gate.spend(self.events.len() * fields.list.len()) && has_test).then_some(())
    }

    pub(super) fn events_in(&self, body: Loop, node: Node) -> Range<usize> {
        self.spans[node - body.header].clone()
    }

    fn note(&mut self, unit: &Unit, body: Loop, fields: &Fields, at: usize) {
        let (scan, op) = (&*unit.scan, &unit.scan.ops[at]);
        let is_plain = matches!(op.kind, Kind::Load | Kind::Store);
        let own = is_plain.then(|| fields.at(&scan.places[at])).flatten().map_or(0, |it| 1 << it);
        if own != 0 {
            let action = if op.kind == Kind::Load { Action::Load } else { Action::Store };
            self.events.push(Event { at, action, fields: own });
        }
        if !op.is_writer() && !op.may_unmap() {
            return;
        }
        let written = fields.select(|it| op.may_unmap() || scan.may_write(at, &it.place)) & !own;
        if written == 0 {
            return;
        }
        if op.kind == Kind::Store && is_worth_testing(unit, body, fields, at, written) {
            self.test(unit, at, written);
        } else {
            self.events.push(Event { at, action: Action::Clobber, fields: written });
        }
    }

    fn test(&mut self, unit: &Unit, at: usize, mut fields: Mask) {
        let (scan, op) = (&*unit.scan, &unit.scan.ops[at]);
        let (mut start, mut end) =
            (i64::from(op.offset), i64::from(op.offset) + i64::from(op.size));
        if let Some(&last) = self.events.last()
            && let Action::Test { start: last_start, end: last_end } = last.action
            && scan.ops[last.at].node() == op.node()
            && let Some(distance) = scan.places[at].distance_to(&scan.places[last.at])
            && distance.unsigned_abs() <= NEIGHBOURHOOD
        {
            let shift = start + distance - i64::from(scan.ops[last.at].offset);
            (start, end) = (start.min(last_start + shift), end.max(last_end + shift));
            fields |= last.fields;
            self.events.pop();
        }
        self.events.push(Event { at, action: Action::Test { start, end }, fields });
    }
}

/// Reloading is better after a store that is likely to hit, or that an inner loop repeats.
fn is_worth_testing(unit: &Unit, body: Loop, fields: &Fields, at: usize, written: Mask) -> bool {
    let op = &unit.scan.ops[at];
    let is_inside = |offset: i64| {
        let (start, end) = fields.span(written);
        (start..end).contains(&offset.wrapping_add(op.offset.into()))
    };
    unit.scan.places[at].base != fields.list[0].place.base
        && unit.loops.innermost(op.node()) == Some(body.header)
        && !unit.loops.is_cold(op.node())
        && !Operands::of(&unit.func.dfg, op.address(), fields.address)
            .array_offset(&unit.func.dfg)
            .is_some_and(is_inside)
}
