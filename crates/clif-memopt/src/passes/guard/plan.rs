//! Where the shadow is valid, and where it is needed.

use super::Loop;
use super::fields::{Fields, MOST, Mask, members};
use super::trace::{Action, Trace};
use crate::analysis::cfg::Node;
use crate::analysis::reset;
use crate::unit::Unit;
use alloc::vec::Vec;

/// A join has a field if no more than this share of its executions must load it on the way in.
const MOST_LACKING: f32 = 0.5;

#[derive(Clone, Copy, Default)]
struct Ends {
    valid_at_start: Mask,
    valid_at_end: Mask,
    needed_at_start: Mask,
}

/// The state of the shadow around one event.
#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    /// The fields whose shadow is valid just before it.
    pub(super) valid: Mask,
    /// Those whose shadow is read later.
    pub(super) needed: Mask,
}

#[derive(Default)]
pub(super) struct Plan {
    /// For each node, counted from the header.
    ends: Vec<Ends>,
    /// For each event.
    pub(super) moments: Vec<Moment>,
}

impl Plan {
    /// Plans a shadow of the `kept` fields. Fails if the budget runs out.
    pub(super) fn compute(
        &mut self,
        unit: &mut Unit,
        body: Loop,
        fields: &Fields,
        trace: &Trace,
        kept: Mask,
    ) -> Option<()> {
        let span = body.nodes.last()? - body.header + 1;
        let hopeful = Ends { valid_at_start: kept, valid_at_end: kept, needed_at_start: 0 };
        reset(&mut self.ends, span, hopeful);
        reset(&mut self.moments, trace.events.len(), Moment::default());
        while self.shrink_valid(unit, body, fields, trace, kept) {
            unit.gate.spend(span + trace.events.len()).then_some(())?;
        }
        while self.grow_needed(unit, body, trace) {
            unit.gate.spend(span + trace.events.len()).then_some(())?;
        }
        Some(())
    }

    fn valid_after(&self, body: Loop, node: Node) -> Mask {
        node.checked_sub(body.header).map_or(0, |it| self.ends[it].valid_at_end)
    }

    /// The fields to load on the edge from `from` to `node`.
    pub(super) fn loads_between(&self, body: Loop, from: Node, node: Node) -> Mask {
        self.ends[node - body.header].needed_at_start & !self.valid_after(body, from)
    }

    /// One pass forwards. Says whether another is needed.
    fn shrink_valid(
        &mut self,
        unit: &Unit,
        body: Loop,
        fields: &Fields,
        trace: &Trace,
        kept: Mask,
    ) -> bool {
        let mut has_changed = false;
        for &node in body.nodes {
            let valid_at_start = self.valid_on_arrival(unit, body, fields, node);
            let mut valid = valid_at_start;
            for index in trace.events_in(body, node) {
                let event = &trace.events[index];
                self.moments[index].valid = valid;
                match event.action {
                    Action::Load | Action::Store => valid |= event.fields & kept,
                    Action::Clobber => valid &= !event.fields,
                    Action::Test { .. } => {}
                }
            }
            let ends = &mut self.ends[node - body.header];
            has_changed |= (ends.valid_at_start, ends.valid_at_end) != (valid_at_start, valid);
            (ends.valid_at_start, ends.valid_at_end) = (valid_at_start, valid);
        }
        has_changed
    }

    fn valid_on_arrival(&self, unit: &Unit, body: Loop, fields: &Fields, node: Node) -> Mask {
        let mut valid = self.ends[node - body.header].valid_at_start;
        let mut edges = unit.cfg.predecessors(node);
        if let [only] = edges {
            return valid & self.valid_after(body, only.from());
        } else if node == body.header {
            valid &= fields.readable_before | fields.loaded_first(unit, body, valid);
            edges = &edges[1..];
        }
        let mut allowance = [MOST_LACKING * unit.loops.frequency(node); MOST];
        for edge in edges {
            let lacking = valid & !self.valid_after(body, edge.from());
            valid &= !lacking | fields.readable_inside;
            for field in members(lacking & valid) {
                allowance[field] -= unit.loops.edge_frequency(unit.cfg, edge.from(), node);
                valid &= !(Mask::from(allowance[field] < 0.0) << field);
            }
        }
        valid
    }

    /// One pass backwards. Says whether another is needed.
    fn grow_needed(&mut self, unit: &Unit, body: Loop, trace: &Trace) -> bool {
        let mut has_changed = false;
        for &node in body.nodes.iter().rev() {
            let next = unit.cfg.successors(node);
            let next = next.filter_map(|it| self.ends.get(it.checked_sub(body.header)?));
            let mut needed = next.fold(0, |all, it| all | it.needed_at_start);
            needed &= self.valid_after(body, node);
            for index in trace.events_in(body, node).rev() {
                let (event, moment) = (&trace.events[index], &mut self.moments[index]);
                moment.needed = needed;
                match event.action {
                    Action::Load if moment.valid & event.fields != 0 => needed |= event.fields,
                    Action::Test { .. } => {}
                    _ => needed &= !event.fields,
                }
            }
            let ends = &mut self.ends[node - body.header];
            has_changed |= core::mem::replace(&mut ends.needed_at_start, needed) != needed;
        }
        has_changed
    }
}
