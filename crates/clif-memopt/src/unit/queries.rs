//! What a pass can ask that takes several analyses, or whose answer is kept.

use super::Unit;
use crate::analysis::address::Base;
use crate::analysis::alias::Place;
use crate::analysis::cfg::Cfg;
use crate::analysis::conflicts::{Conflict, Move};
use crate::analysis::contents::Search;
use crate::analysis::dominators::Dominators;
use crate::analysis::index::{Node, OpIndex, Span};
use crate::analysis::scan::Kind;
use crate::facts::Role;
use crate::remark::Obstacle;
use crate::rewrite::imports::Helper;
use cranelift_codegen::ir::{Type, Value};

impl<'a> Unit<'a> {
    /// Needs dominators.
    pub(crate) fn graph(&self) -> (&Cfg, &Dominators) {
        (self.cfg, self.dominators)
    }

    /// The place of one op, for a pass that does not need them all. Needs the scan.
    pub(crate) fn locate(&mut self, at: OpIndex) -> Place {
        self.need_bounds();
        match self.scan.places.get(at) {
            Some(&place) => place,
            None => self.scan.get_mut().locate_one(self.func, self.cfg, at),
        }
    }

    /// Numbers an op's address again if a value in it has been replaced in this round.
    #[inline]
    pub(crate) fn relocate(&mut self, at: OpIndex) {
        self.scan.get_mut().relocate(self.func, self.cfg, at);
    }

    /// The place that the op at `at` would have if it went to `address + offset`.
    pub(crate) fn place_through(&mut self, at: OpIndex, address: Value, offset: i64) -> Place {
        self.scan.get_mut().place_through(self.func, self.cfg, address, offset, at)
    }

    /// A search for what some bytes hold. Needs places, and dominators except at the fast level.
    pub(crate) fn search(&mut self, steps: u32, must_prove: bool) -> Search<'_> {
        let (func, cfg, dominators) = (&*self.func, &*self.cfg, self.dominators.if_fresh());
        let scan = self.scan.get_mut();
        Search { func, cfg, dominators, scan, steps, must_prove, passed_join: None }
    }

    /// Whether a loop may write any of `place`. Needs places and dominators.
    pub(crate) fn may_write_in_loop(&mut self, header: Node, place: &Place) -> bool {
        !self.dominators.is_reducible
            || self.scan.get_mut().accesses_before((self.cfg, self.dominators), header, place).0
    }

    /// The header of the loop that may be waiting for another thread to change what the op at `at`
    /// reads. Needs places.
    pub(crate) fn loop_waiting_on(&mut self, at: OpIndex) -> Option<Node> {
        let (op, facts) = (&self.scan.ops[at], &self.config.facts);
        (op.may_be_polled(facts) && !self.cfg.cycle_span(op.node()).is_empty()).then_some(())?;
        self.need_polls();
        let polls = self.polls.get_mut();
        polls.loop_waiting_on(self.func, (self.cfg, self.loops), self.scan, (at, facts))
    }

    /// Whether a test in `node` depends on something that changes on every round of its loop.
    pub(crate) fn makes_progress(&mut self, node: Node, test: Value) -> bool {
        self.need_polls();
        self.polls.get_mut().makes_progress(self.func, (self.cfg, self.loops), node, test)
    }

    /// Whether the value of the load at `at` may be reused round a loop that lies `depth` deep.
    pub(crate) fn may_carry(&mut self, at: OpIndex, depth: u32) -> bool {
        // No other thread can know of a slot that has not escaped yet.
        if self.config.facts.is_never_polled || !self.scan.is_visible(at, &self.scan.places[at]) {
            return true;
        }
        self.need_polls();
        let (load, polls) = (&self.scan.ops[at], self.polls.get_mut());
        polls.search(self.func, (self.cfg, self.loops), self.scan, load.node());
        polls.may_be_carried(load.value(), depth)
    }

    /// Whether a loop that lies `depth` deep may be waiting on the load at `at`.
    pub(crate) fn is_poll(&mut self, at: OpIndex, depth: u32) -> bool {
        self.scan.is_probe(&self.scan.ops[at]) || !self.may_carry(at, depth)
    }

    /// Takes a register for a `ty` from the op at `ops.start` to that at `ops.end`, if there is one.
    /// If they lie in different blocks, this needs dominators.
    pub(crate) fn hold_register(&mut self, ops: Span<OpIndex>, ty: Type) -> bool {
        let last = self.scan.ops[ops.end].node();
        let is_on_way = |node| node == last || self.dominators.dominates(node, last);
        self.pressure.hold(self.scan, self.target, ops, ty, is_on_way)
    }

    /// How many registers for a `ty` the loop with this header has left. Needs loops.
    pub(crate) fn spare_registers(&mut self, header: Node, ty: Type) -> u32 {
        if !self.pressure.knows(header) && !self.gate.spend(8 * (self.loops.last(header) - header))
        {
            return 0;
        }
        self.pressure.spare(self.func, (self.cfg, self.loops), self.target, header, ty)
    }

    /// Notes that a loop keeps one more value.
    pub(crate) fn occupy_register(&mut self, header: Node, ty: Type) {
        self.pressure.occupy(header, ty);
    }

    /// Whether the op at `at` may trap, unwind or never finish. Needs places and dominators.
    pub(crate) fn may_leave(&mut self, at: OpIndex) -> bool {
        self.scan.get_mut().may_leave((self.cfg, self.dominators), at)
    }

    /// Whether a move past the op at `other` could be noticed. Needs places and dominators.
    #[inline]
    pub(crate) fn conflicts(&mut self, moved: &Move, other: OpIndex) -> bool {
        self.settle(self.scan.conflict(moved, other), other)
    }

    /// The same, for a pass that has accounted for the bytes which the two share.
    #[inline]
    pub(crate) fn traps_conflict(&mut self, moved: &Move, other: OpIndex) -> bool {
        self.settle(self.scan.trap_conflict(moved, other), other)
    }

    #[inline]
    fn settle(&mut self, conflict: Conflict, other: OpIndex) -> bool {
        conflict == Conflict::Yes || (conflict == Conflict::IfItLeaves && self.may_leave(other))
    }

    /// Notes that the op at `by` may touch the bytes of the one at `at`, and so keeps it there.
    #[inline]
    pub(crate) fn blocked_by(&mut self, at: OpIndex, by: OpIndex) {
        if self.gate.wants_remarks() {
            let (ops, places) = (&self.scan.ops, &self.scan.places);
            let obstacle = match ops[by].kind {
                _ if places[at].shared_with(&places[by]).is_some() => Obstacle::Needed,
                Kind::Load | Kind::Store | Kind::CopyFrom | Kind::CopyTo | Kind::Fill => {
                    Obstacle::MayAlias
                }
                _ if ops[by].is_volatile => Obstacle::Volatile,
                _ if self.func.dfg.insts[ops[by].inst].opcode().is_call() => Obstacle::Call,
                _ => Obstacle::Barrier,
            };
            self.gate.blocked(ops[at].inst, obstacle, Some(ops[by].inst));
        }
    }

    /// Whether every path through the function comes to a cold block or a trap.
    pub(crate) fn is_all_cold(&mut self) -> bool {
        self.need_cfg();
        if self.cfg.len() == 1 {
            return self.func.is_effectively_cold(self.cfg.block(Node::ENTRY));
        }
        self.need_loops();
        self.loops.is_cold(Node::ENTRY)
    }

    /// Whether the function may be among its own callers, as far as can be told.
    pub(crate) fn may_recurse(&self) -> bool {
        self.census().has_indirect_call || self.around.callees.may_recurse(self.func)
    }

    /// The C library's function for a job, if we may create a call to it.
    pub(crate) fn helper(&self, role: Role) -> Option<Helper> {
        let has_libcalls = self.config.libcalls || self.has_libcalls;
        Helper::for_role(
            self.func,
            &self.around.callees,
            self.around.symbol,
            role,
            self.target.convention,
            has_libcalls,
        )
    }

    /// The bytes of a place in data that the facts give.
    #[inline]
    pub(crate) fn constant_data(&self, place: &Place) -> Option<&'a [u8]> {
        let (callees, base) = (&self.around.callees, &self.scan.addresses.bases[place.base]);
        if !callees.has_constants() || !base.is_symbol || place.guard != Base::ZERO {
            return None;
        }
        let start = usize::try_from(place.offset).ok()?;
        let range = start..start.checked_add(place.size as usize)?;
        callees.constant_at(self.func, base.leaf.expand()?, range)
    }
}
