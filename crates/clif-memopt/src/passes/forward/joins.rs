//! The search for a load's bytes beyond a join.

use super::{is_cheap, splits_update};
use crate::Map;
use crate::analysis::address::Base;
use crate::analysis::alias::Place;
use crate::analysis::cfg::Cfg;
use crate::analysis::contents::{Contents, Within};
use crate::analysis::index::{Node, OpIndex, Table};
use crate::analysis::pressure::room_at_join;
use crate::limits;
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part, Parts};
use crate::remark::Obstacle;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Value, ValueDef};

const UNSEEN: u8 = u8::MAX;

#[derive(Clone, Copy)]
pub(super) struct Query {
    /// The position of the load.
    pub(super) at: OpIndex,
    /// The nearest join above it, since which nothing has touched the bytes.
    pub(super) join: Node,
    pub(super) steps: u32,
    pub(super) must_prove: bool,
}

/// What a node's end, or an edge, offers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Offer {
    /// The bytes with this index.
    Found(usize),
    /// Whatever is there at the start of the visit with this index.
    Entering(usize),
    Nothing,
    /// Nothing, and no load may be put here.
    Barred,
}

/// A node through which the search went on.
pub(super) struct Visit {
    pub(super) node: Node,
    /// Its entries in [`JoinSearch::edges`], one for each predecessor.
    pub(super) edges: Range<usize>,
    /// Whether the bytes are to be had at its start.
    pub(super) is_available: bool,
    /// Whether every path from its start goes on to the load with nothing in the way.
    pub(super) anticipates: bool,
    pub(super) is_needed: bool,
}

pub(super) struct Arrival {
    pub(super) offer: Offer,
    /// The address on this edge, if the load's own is a parameter of the join.
    pub(super) address: Option<Value>,
    /// The depth of the loop round which it carries a value, if it does.
    depth: Option<u32>,
}

#[derive(Default)]
pub(super) struct JoinSearch {
    pub(super) visits: Vec<Visit>,
    pub(super) edges: Vec<Arrival>,
    pub(super) found: Vec<Parts>,
    /// The nodes whose ends were searched.
    ends: Vec<(Node, Offer, Option<u32>)>,
    end_of: Table<Node, u8>,
    /// The visits in the order of their nodes.
    pub(super) order: Vec<usize>,
    blocker: Option<OpIndex>,
    met_poll: bool,
    /// Whether some path waits for another thread. A frontend may have put its first test before
    /// the loop, so the load is then made anew on every path.
    met_wait: bool,

    /// For each removed load that may now trap on an edge, the last join that has such an edge.
    pub(super) moved_traps: Map<OpIndex, Node>,
    /// The first join from which the present load can be anticipated without overtaking one of those.
    pub(super) earliest: Node,
}

impl JoinSearch {
    pub(super) fn reset(&mut self, cfg: &Cfg) {
        self.end_of.reset(cfg.len(), UNSEEN);
        self.moved_traps.clear();
    }

    /// Makes the load's bytes available at the join, if that pays. Also gives the depth of the
    /// outermost loop round which they are then carried.
    pub(super) fn solve(
        &mut self,
        unit: &mut Unit,
        carried: &Map<OpIndex, u32>,
        mut query: Query,
    ) -> Option<(Parts, Option<u32>)> {
        unit.need_loops();
        let steps = query.steps;
        let is_promising = self.explore(unit, carried, &mut query);
        self.ends.drain(..).for_each(|it| self.end_of[it.0] = UNSEEN);
        unit.gate.spend((steps - query.steps) as usize + self.edges.len());
        let inst = unit.scan.ops[query.at].inst;
        let Some(reloads) = is_promising.then(|| self.place_reloads(unit, query)).flatten() else {
            match self.blocker {
                _ if self.met_poll => unit.gate.blocked(inst, Obstacle::Poll, None),
                Some(by) => unit.blocked_by(query.at, by),
                None if query.steps == 0 => unit.gate.blocked(inst, Obstacle::TooFar, None),
                None => {}
            }
            return None;
        };
        let needed = self.visits.iter().filter(|it| it.is_needed);
        let edges = needed.flat_map(|it| &self.edges[it.edges.clone()]);
        let depth = edges.filter(|it| self.has_value(it.offer)).filter_map(|it| it.depth).min();
        let ty = Access::of(&unit.func.dfg, inst).ty;
        let is_crowded = |it: &Visit| {
            it.is_needed
                && !unit.cfg.is_header(it.node)
                && room_at_join(unit.func, unit.cfg, unit.scan, unit.target, it.node) == 0
        };
        let from_join = unit.scan.ops_in(query.join).start.until(query.at);
        if depth.is_none()
            && (self.visits.iter().any(is_crowded) || !unit.hold_register(from_join, ty))
        {
            unit.gate.blocked(inst, Obstacle::Unprofitable, None);
            return None;
        }
        let rule = match (depth, reloads) {
            (Some(_), _) => Rule::CarryRoundLoop,
            (None, 0) => Rule::ForwardAcrossJoin,
            (None, _) => Rule::ReloadOnRarePath,
        };
        self.visits
            .iter()
            .filter(|it| it.is_needed)
            .for_each(|it| unit.occupy_register(it.node, ty));
        unit.allow(rule, inst).then(|| (self.materialize(unit, query), depth))
    }

    /// Fails early if the edges into the join alone rule out a gain.
    fn explore(&mut self, unit: &mut Unit, carried: &Map<OpIndex, u32>, query: &mut Query) -> bool {
        self.visits.clear();
        self.edges.clear();
        self.found.clear();
        (self.blocker, self.met_poll, self.met_wait) = (None, false, false);
        let place = unit.scan.places[query.at];
        self.visit(query.join);
        let mut next = 0;
        while let Some(&Visit { node, .. }) = self.visits.get(next) {
            let (first, count) = (self.edges.len(), unit.cfg.predecessors(node).len());
            let param = address_param(unit, &place, node);
            let is_open = node != unit.scan.def_node(&place) || param.is_some();
            for which in (0..count).filter(|_| is_open && first + count <= limits::JOIN_EDGES) {
                let arrival = match param {
                    Some(param) => self.translated(unit, query, carried, node, which, param),
                    None => self.arrival(unit, carried, query, next, which),
                };
                self.edges.push(arrival);
            }
            self.visits[next].edges = first..self.edges.len();
            if next == 0 && !self.may_pay(unit) {
                return false;
            }
            next += 1;
        }
        !self.met_wait
    }

    fn visit(&mut self, node: Node) -> Offer {
        let (is_available, anticipates, is_needed) = (false, false, false);
        self.visits.push(Visit { node, edges: 0..0, is_available, anticipates, is_needed });
        Offer::Entering(self.visits.len() - 1)
    }

    fn arrival(
        &mut self,
        unit: &mut Unit,
        carried: &Map<OpIndex, u32>,
        query: &mut Query,
        visit: usize,
        which: usize,
    ) -> Arrival {
        let node = self.visits[visit].node;
        let (from, load) = (unit.cfg.predecessors(node)[which].from(), unit.scan.ops[query.at]);
        let barred = Arrival { offer: Offer::Barred, address: None, depth: None };
        let mut depth = None;
        if from >= node {
            if !unit.target.licm || !unit.dominators.dominates(node, from) {
                return barred;
            }
            depth = unit.loops.contains(node, load.node()).then(|| unit.loops.depth(node));
        }
        if depth.is_some_and(|it| {
            !self.may_carry(unit, query.at, it) || !self.has_room(unit, query.at, node)
        }) {
            return barred;
        }
        let place = unit.scan.places[query.at];
        // A loop that does not write the bytes brings back what it was given, however large it is.
        if from >= node && !unit.may_write_in_loop(node, &place) {
            return Arrival { offer: Offer::Entering(visit), address: None, depth };
        }
        if self.end_of[from] == UNSEEN {
            let most = if node == query.join { limits::JOIN_ARMS } else { limits::JOIN_NODES };
            let (offer, depth) = match self.ends.len() < most {
                true => self.search_end(unit, carried, query, from, &place, Within::Block),
                false => return Arrival { offer: Offer::Nothing, ..barred },
            };
            self.end_of[from] = self.ends.len() as u8;
            self.ends.push((from, offer, depth));
        }
        let (_, offer, inherited) = self.ends[usize::from(self.end_of[from])];
        Arrival { offer, address: None, depth: depth.into_iter().chain(inherited).min() }
    }

    /// A load that Cranelift itself may move is typically a heap's base, which every access needs.
    fn has_room(&mut self, unit: &mut Unit, at: OpIndex, header: Node) -> bool {
        let access = Access::of(&unit.func.dfg, unit.scan.ops[at].inst);
        access.flags.can_move() || unit.spare_registers(header, access.ty) > 0
    }

    fn may_carry(&mut self, unit: &mut Unit, at: OpIndex, depth: u32) -> bool {
        let may = unit.may_carry(at, depth);
        self.met_poll |= !may;
        may
    }

    /// Each edge has its own address, which is followed only as far as the next join.
    fn translated(
        &mut self,
        unit: &mut Unit,
        query: &mut Query,
        carried: &Map<OpIndex, u32>,
        node: Node,
        which: usize,
        param: usize,
    ) -> Arrival {
        let edge = unit.cfg.predecessors(node)[which];
        let Some(address) = edge.arg(&unit.func.dfg, param) else {
            return Arrival { offer: Offer::Barred, address: None, depth: None };
        };
        let offset = unit.scan.places[query.at].offset;
        let place = unit.place_through(query.at, address, offset);
        let (offer, depth) =
            self.search_end(unit, carried, query, edge.from(), &place, Within::StraightLine);
        Arrival { offer, address: Some(address), depth }
    }

    fn search_end(
        &mut self,
        unit: &mut Unit,
        carried: &Map<OpIndex, u32>,
        query: &mut Query,
        node: Node,
        place: &Place,
        within: Within,
    ) -> (Offer, Option<u32>) {
        let Query { steps, must_prove, .. } = *query;
        let end = unit.scan.end_of(node);
        let mut search = unit.search(steps, must_prove);
        let contents = search.contents(end, place, within);
        query.steps = search.steps;
        let own =
            Part::whole(place.size, Bytes::Of { value: unit.scan.ops[query.at].value(), from: 0 });
        let holds_bytes = unit.scan.ops[query.at].holds_bytes(&unit.func.dfg);
        let offer = match contents {
            Contents::Known(parts, _)
                if matches!(within, Within::Block) && parts[..] == [own] && holds_bytes =>
            {
                Offer::Entering(0)
            }
            Contents::Known(parts, source)
                if is_cheap(&parts) && !splits_update(unit, source, query.at) =>
            {
                let depth = carried.get(&source).copied();
                if depth.is_some_and(|it| !self.may_carry(unit, query.at, it)) {
                    return (Offer::Barred, None);
                }
                let known = self.found.iter().position(|it| *it == parts);
                let index = known.unwrap_or(self.found.len());
                self.found.extend(known.is_none().then_some(parts));
                return (Offer::Found(index), depth);
            }
            Contents::Untouched(_) if matches!(within, Within::Block) && node == query.join => {
                Offer::Entering(0)
            }
            Contents::Untouched(_) if matches!(within, Within::Block) => self.visit(node),
            Contents::AfterWait => {
                (self.met_poll, self.met_wait) = (true, true);
                Offer::Barred
            }
            Contents::Clobbered(by) => {
                self.blocker.get_or_insert(by);
                Offer::Nothing
            }
            _ => Offer::Nothing,
        };
        (offer, None)
    }

    pub(super) fn has_value(&self, offer: Offer) -> bool {
        match offer {
            Offer::Found(_) => true,
            Offer::Entering(visit) => self.visits[visit].is_available,
            Offer::Nothing | Offer::Barred => false,
        }
    }
}

/// The parameter of a join that is the base of `place`, if one is.
fn address_param(unit: &Unit, place: &Place, node: Node) -> Option<usize> {
    let leaf = unit.scan.addresses.bases[place.base].leaf.expand()?;
    match unit.func.dfg.value_def(leaf) {
        ValueDef::Param(block, index)
            if block == unit.cfg.block(node) && unit.func.dfg.value_is_real(leaf) =>
        {
            (place.guard == Base::ZERO && !unit.cfg.is_header(node)).then_some(index)
        }
        _ => None,
    }
}
