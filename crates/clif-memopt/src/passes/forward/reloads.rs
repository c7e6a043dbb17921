//! Decides on which edges a load can be made instead, and whether that pays.

use super::joins::{Arrival, JoinSearch, Offer, Query};
use crate::analysis::accessible::Permission;
use crate::analysis::conflicts::{Direction, Move};
use crate::analysis::index::{Node, OpIndex, Span};
use crate::model::access::Access;
use crate::rewrite::values::{available_in, can_recompute};
use crate::unit::Unit;
use cranelift_codegen::ir::ArgumentPurpose;

const MOST_RELOADS: usize = 3;
/// New loads may run this often for each time that the old one did.
const MOST_FREQUENT: f32 = 0.55;

impl JoinSearch {
    /// Settles which visits have the bytes, counting on loads on the edges that do not bring
    /// them. Gives the number of those loads, if the join has the bytes at a gain.
    pub(super) fn place_reloads(&mut self, unit: &mut Unit, query: Query) -> Option<usize> {
        self.order.clear();
        self.order.extend(0..self.visits.len());
        self.order.sort_unstable_by_key(|&it| self.visits[it].node);
        // Start from the visits that some source reaches; the load's own value is one.
        self.repeat(|this, index| {
            let brings = |it: &Arrival| it.offer == Offer::Entering(0) || this.has_value(it.offer);
            let is_fed = this.edges[this.visits[index].edges.clone()].iter().any(brings);
            is_fed && !core::mem::replace(&mut this.visits[index].is_available, true)
        });
        let mut has_anticipation = false;
        self.repeat(|this, index| {
            let is_lost = this.visits[0].is_available
                && this.visits[index].is_available
                && !this.can_complete(unit, query, index, &mut has_anticipation);
            this.visits[index].is_available &= !is_lost;
            is_lost
        });
        self.visits[0].is_needed = self.visits[0].is_available;
        self.order.reverse();
        self.repeat(|this, index| {
            let visit = &this.visits[index];
            let edges = if visit.is_needed { visit.edges.clone() } else { 0..0 };
            edges.fold(false, |changed, edge| match this.edges[edge].offer {
                Offer::Entering(above) if this.visits[above].is_available => {
                    !core::mem::replace(&mut this.visits[above].is_needed, true) | changed
                }
                _ => changed,
            })
        });
        self.order.reverse();
        let needed = (0..self.visits.len()).filter(|&it| self.visits[it].is_needed);
        let (count, frequency) =
            needed.map(|it| self.reloads(unit, it)).fold((0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        let node = unit.scan.ops[query.at].node();
        let pays = count == 0
            || (count <= MOST_RELOADS
                && !unit.loops.is_cold(node)
                && frequency <= MOST_FREQUENT * unit.loops.frequency(node));
        (self.visits[0].is_available && pays).then_some(count)
    }

    /// Whether the join could have the bytes if every edge that may yet bring them did.
    pub(super) fn may_pay(&mut self, unit: &Unit) -> bool {
        self.visits.iter_mut().for_each(|it| it.is_available = true);
        let may_pay = self.are_reloads_few(unit, 0);
        self.visits.iter_mut().for_each(|it| it.is_available = false);
        may_pay
    }

    fn are_reloads_few(&self, unit: &Unit, index: usize) -> bool {
        let (visit, (count, frequency)) = (&self.visits[index], self.reloads(unit, index));
        count <= MOST_RELOADS
            && frequency <= MOST_FREQUENT * unit.loops.frequency(visit.node)
            && self.edges[visit.edges.clone()].iter().all(|it| it.offer != Offer::Barred)
    }

    /// Applies `update` to the visits in order until none changes. Each changes at most once.
    fn repeat(&mut self, mut update: impl FnMut(&mut Self, usize) -> bool) {
        while (0..self.order.len())
            .fold(false, |changed, it| update(self, self.order[it]) | changed)
        {}
    }

    /// The edges into a visit that bring nothing, by their index among the node's.
    pub(super) fn empty_edges(&self, index: usize) -> impl Iterator<Item = usize> + Clone {
        let edges = self.edges[self.visits[index].edges.clone()].iter().enumerate();
        edges.filter(|it| !self.has_value(it.1.offer)).map(|it| it.0)
    }

    /// How many loads a visit needs, and how often they run.
    fn reloads(&self, unit: &Unit, index: usize) -> (usize, f32) {
        let node = self.visits[index].node;
        let frequency = |which: usize| {
            unit.loops.edge_frequency(unit.cfg, unit.cfg.predecessors(node)[which].from(), node)
        };
        self.empty_edges(index).fold((0, 0.0), |sum, which| (sum.0 + 1, sum.1 + frequency(which)))
    }

    /// Whether loads on its empty edges are both safe and rare enough.
    fn can_complete(
        &mut self,
        unit: &mut Unit,
        query: Query,
        index: usize,
        has_anticipation: &mut bool,
    ) -> bool {
        let (node, first) = (self.visits[index].node, self.visits[index].edges.start);
        if self.empty_edges(index).next().is_none() {
            return true;
        } else if !self.are_reloads_few(unit, index) {
            return false;
        }
        if !core::mem::replace(has_anticipation, true) {
            self.find_anticipation(unit, query);
        }
        let place = unit.scan.places[query.at];
        let access = Access::of(&unit.func.dfg, unit.scan.ops[query.at].inst);
        // Frontends put `can_move` on loads below a null test too. A VM's context is never null.
        let context = unit.func.special_param(ArgumentPurpose::VMContext);
        let is_movable = access.flags.can_move()
            && can_recompute(unit.func, access.address, &|func, it| {
                Some(func.dfg.resolve_aliases(it)) == context
            })
            && !can_recompute(unit.func, access.address, &|_, _| false);
        let anticipates = self.visits[index].anticipates && node >= self.earliest;
        self.empty_edges(index).all(|which| {
            let from = unit.cfg.predecessors(node)[which].from();
            if self.edges[first + which].address.is_some() {
                return anticipates;
            }
            let graph = unit.graph();
            let is_safe = anticipates
                || is_movable
                || unit.scan.is_accessible(graph, unit.scan.end_of(from), &place, Permission::Read);
            is_safe && can_recompute(unit.func, access.address, &available_in(graph, from))
        })
    }

    /// Whether the load could run before these ops without anyone telling.
    fn is_clear(&mut self, unit: &mut Unit, query: Query, mut ops: Span<OpIndex>) -> bool {
        let load = Move::read(unit.scan.places[query.at], Direction::Earlier)
            .trapping_at(query.must_prove.then_some(query.at));
        ops.all(|at| {
            self.earliest =
                self.moved_traps.get(&at).map_or(self.earliest, |&it| it.max(self.earliest));
            !unit.traps_conflict(&load, at)
        })
    }

    fn find_anticipation(&mut self, unit: &mut Unit, query: Query) {
        self.earliest = Node::ENTRY;
        let node = unit.scan.ops[query.at].node();
        let mut is_direct =
            self.is_clear(unit, query, unit.scan.ops_in(node).start.until(query.at));
        // No path from the join may turn back, end, or pass the load by.
        for above in query.join.until(node) {
            is_direct = is_direct
                && unit.cfg.successors(above).len() > 0
                && unit.cfg.successors(above).all(|it| (above + 1).through(node).contains(it))
                && unit.gate.spend(1 + unit.scan.ops_in(above).len())
                && self.is_clear(unit, query, unit.scan.ops_in(above));
            if !is_direct {
                break;
            }
        }
        self.visits[0].anticipates = is_direct;
        // A loop on the way might never end, so only the join itself may be reached backwards.
        // The order of nodes could not tell whether that overtakes a trap that was moved.
        let may_go_back = self.earliest == Node::ENTRY;
        for position in (0..self.order.len()).rev().filter(|_| is_direct) {
            let index = self.order[position];
            let node = self.visits[index].node;
            let goes_on = |next: Node| {
                (next > node || (next == query.join && may_go_back))
                    && self.visits.iter().any(|it| it.node == next && it.anticipates)
            };
            if index != 0 && unit.cfg.successors(node).all(goes_on) {
                self.visits[index].anticipates = self.is_clear(unit, query, unit.scan.ops_in(node));
            }
        }
    }
}
