//! One function on its way through the passes, with the analyses that they share.

use crate::analysis::address::Base;
use crate::analysis::alias::Place;
use crate::analysis::cfg::{Cfg, Node};
use crate::analysis::conflicts::{Conflict, Move};
use crate::analysis::dominators::{Dominators, Frontiers};
use crate::analysis::loops::Loops;
use crate::analysis::polls::Polls;
use crate::analysis::pressure::Pressure;
use crate::analysis::scan::{Kind, Scan, Surroundings};
use crate::config::{Config, Level};
use crate::facts::Role;
use crate::gate::Gate;
use crate::model::access::Extension;
use crate::model::target::Target;
use crate::pass::Pass;
use crate::remark::Obstacle;
use crate::rewrite::assemble::assemble;
use crate::rewrite::edges::remove_unreachable;
use crate::rewrite::imports::Helper;
use crate::rule::Rule;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, Inst, Type, Value};
use smallvec::SmallVec;

/// The analyses' tables, which are kept from one function to the next.
#[derive(Default)]
pub(crate) struct Analyses {
    cfg: Cfg,
    dominators: Dominators,
    frontiers: Frontiers,
    loops: Loops,
    polls: Polls,
    pressure: Pressure,
    scan: Scan,
}

/// Which analyses describe the function as it is now.
#[derive(Default)]
struct Fresh {
    cfg: bool,
    dominators: bool,
    frontiers: Option<bool>,
    loops: bool,
    scan: bool,
    bounds: bool,
    places: bool,
    polls: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wakes {
    IfRewritten,
    /// Its rewrites have only left unused values behind.
    OnlyDce,
    /// It has made work without a rewrite.
    Anyway,
}

/// An analysis may be read only after the `need_` method for it.
pub(crate) struct Unit<'a> {
    pub(crate) func: &'a mut Function,
    pub(crate) config: &'a Config,
    pub(crate) target: Target,
    pub(crate) around: Surroundings<'a>,
    pub(crate) gate: &'a mut Gate,
    pub(crate) cfg: &'a mut Cfg,
    pub(crate) dominators: &'a mut Dominators,
    pub(crate) frontiers: &'a mut Frontiers,
    pub(crate) loops: &'a mut Loops,
    polls: &'a mut Polls,
    pub(crate) pressure: &'a mut Pressure,
    pub(crate) scan: &'a mut Scan,
    pub(crate) placeholders: Placeholders,
    /// The narrow operands of calls and returns whose upper bits the input leaves extended.
    pub(crate) extended_operands: Vec<(Inst, usize, Extension)>,
    /// What the running step's changes mean for the steps that it can wake.
    pub(crate) wakes: Wakes,
    /// The cost of the bodies that have been inlined.
    pub(crate) inlined_cost: u32,
    /// While long copies are left whole for `copies` to remove, whether there has been one.
    pub(crate) deferred_copies: Option<bool>,
    /// Whether the function has been seen to call the libcall for a copy or a fill.
    has_libcalls: bool,
    fresh: Fresh,
}

impl<'a> Unit<'a> {
    pub(crate) fn new(
        func: &'a mut Function,
        config: &'a Config,
        target: Target,
        around: Surroundings<'a>,
        gate: &'a mut Gate,
        analyses: &'a mut Analyses,
    ) -> Self {
        let Analyses { cfg, dominators, frontiers, loops, polls, pressure, scan } = analyses;
        let (placeholders, fresh) = Default::default();
        Self {
            func,
            config,
            target,
            around,
            gate,
            cfg,
            dominators,
            frontiers,
            loops,
            polls,
            pressure,
            scan,
            placeholders,
            extended_operands: Vec::new(),
            wakes: Wakes::IfRewritten,
            inlined_cost: 0,
            deferred_copies: (config.runs(Pass::Copies) && config.level != Level::Fast)
                .then_some(false),
            has_libcalls: false,
            fresh,
        }
    }

    /// Whether work must stay within single blocks.
    pub(crate) fn is_fast(&self) -> bool {
        self.config.level == Level::Fast
    }

    /// Asks whether one complete rewrite may be made, and counts it if so.
    pub(crate) fn allow(&mut self, rule: Rule, subject: impl Into<AnyEntity>) -> bool {
        self.gate.allow(self.func, rule, subject)
    }

    /// Call this after adding, removing or changing instructions.
    pub(crate) fn instructions_changed(&mut self) {
        (self.fresh.scan, self.fresh.places, self.fresh.polls) = (false, false, false);
        self.fresh.bounds = false;
    }

    /// Call this in its place if the scan has been kept up to date.
    pub(crate) fn instructions_removed(&mut self) {
        self.fresh.polls = false;
    }

    /// Call this after marking blocks as cold.
    pub(crate) fn frequencies_changed(&mut self) {
        self.fresh.loops = false;
    }

    pub(crate) fn has_cfg(&self) -> bool {
        self.fresh.cfg
    }

    pub(crate) fn has_scan(&self) -> bool {
        self.fresh.scan
    }

    /// Call this after adding or removing blocks or edges.
    pub(crate) fn graph_changed(&mut self) {
        self.fresh = Fresh::default();
    }

    pub(crate) fn need_cfg(&mut self) {
        if !core::mem::replace(&mut self.fresh.cfg, true) {
            self.cfg.compute(self.func);
        }
    }

    /// Brings the graph up to date after edges were removed, and drops what it no longer reaches.
    pub(crate) fn prune_graph(&mut self) {
        self.graph_changed();
        self.need_cfg();
        remove_unreachable(self.func, self.cfg);
    }

    pub(crate) fn need_dominators(&mut self) {
        self.need_cfg();
        if !core::mem::replace(&mut self.fresh.dominators, true) {
            self.dominators.compute(self.func, self.cfg);
        }
    }

    /// Fails, and says so in the statistics, if they would not be of linear size.
    pub(crate) fn need_frontiers(&mut self) -> bool {
        self.need_dominators();
        let limit = 16 * self.cfg.edge_count() + 1024;
        let compute = || self.frontiers.compute(self.cfg, self.dominators, limit);
        let fits = *self.fresh.frontiers.get_or_insert_with(compute);
        self.gate.stats.over_budget |= !fits;
        fits
    }

    /// For a rewrite that cannot be given up any more.
    pub(crate) fn need_all_frontiers(&mut self) {
        self.need_dominators();
        if self.fresh.frontiers.replace(true) != Some(true) {
            self.frontiers.compute(self.cfg, self.dominators, usize::MAX);
        }
    }

    pub(crate) fn need_loops(&mut self) {
        self.need_dominators();
        if !core::mem::replace(&mut self.fresh.loops, true) {
            self.loops.compute(self.func, self.cfg, self.dominators);
        }
    }

    pub(crate) fn need_scan(&mut self) {
        self.need_cfg();
        if !core::mem::replace(&mut self.fresh.scan, true) {
            self.around.callees.update(self.func);
            self.scan.compute(self.func, self.cfg, &self.around);
            self.has_libcalls |= self.scan.census.has_libcall;
        }
    }

    /// Takes the slots that may be a collector's roots out of the passes' reach, for good.
    pub(crate) fn pin_roots(&mut self) {
        self.need_scan();
        let found = self.scan.roots(&self.func.dfg, self.cfg);
        if !found.is_empty() {
            self.around.roots.extend(found);
            self.around.roots.sort_unstable();
            self.around.roots.dedup();
            self.instructions_changed();
        }
    }

    /// Bounds the variable offsets into slots by the tests that lead to them.
    pub(crate) fn need_bounds(&mut self) {
        self.need_scan();
        if !core::mem::replace(&mut self.fresh.bounds, true)
            && !self.is_fast()
            && self.scan.slots().any(|it| it.1.is_indexed)
        {
            self.need_dominators();
            self.scan.bound_indexes(self.func, (self.cfg, self.dominators));
        }
    }

    pub(crate) fn need_places(&mut self) {
        self.need_bounds();
        if !core::mem::replace(&mut self.fresh.places, true) {
            self.scan.locate(self.func, self.cfg, &self.config.facts);
            self.find_waits();
        }
    }

    fn need_polls(&mut self) {
        if !core::mem::replace(&mut self.fresh.polls, true) {
            self.need_loops();
            self.polls.reset(self.func, self.cfg);
        }
    }

    /// The header of the loop that may be waiting for another thread to change what the op at `at`
    /// reads. Needs places.
    pub(crate) fn loop_waiting_on(&mut self, at: usize) -> Option<Node> {
        let op = &self.scan.ops[at];
        let may_wait = op.is_reader() && (op.is_volatile || !self.config.facts.is_never_polled);
        if !may_wait || self.cfg.cycle_span(op.node()).is_empty() {
            return None;
        }
        let node = op.node();
        self.need_polls();
        let depth = self.polls.waiting_depth(self.func, (self.cfg, self.loops), self.scan, at);
        let innermost = self.loops.innermost(node).filter(|_| depth > 0);
        core::iter::successors(innermost, |&it| self.loops.outer(it))
            .find(|&it| self.loops.depth(it) == depth)
    }

    /// Notes the blocks that are entered from a waiting loop, and its header, since a later round may
    /// use what the wait was for. Any cycle with several entries may be such a loop.
    fn find_waits(&mut self) {
        self.scan.follows_wait.clear();
        if !self.cfg.has_cycles {
            return;
        }
        let mut is_waiting = alloc::vec![false; self.cfg.len()];
        for at in 0..self.scan.ops.len() {
            if let Some(header) = self.loop_waiting_on(at) {
                is_waiting[header] = true;
            }
        }
        self.need_loops();
        let is_tangled = !self.dominators.is_reducible && !self.config.facts.is_never_polled;
        if !is_tangled && !is_waiting.contains(&true) {
            return;
        }
        self.scan.follows_wait.clone_from(&is_waiting);
        for node in self.cfg.nodes().filter(|&it| !self.cfg.cycle_span(it).is_empty()) {
            for next in self.cfg.successors(node) {
                let around =
                    core::iter::successors(self.loops.innermost(node), |&it| self.loops.outer(it));
                let mut left = around.take_while(|&it| !self.loops.contains(it, next));
                self.scan.follows_wait[next] |= left.any(|it| is_waiting[it])
                    || (is_tangled && next <= node && !self.dominators.dominates(next, node));
            }
        }
    }

    /// Takes a register for a `ty` from the op at `ops.start` to that at `ops.end`, if there is one.
    /// If they lie in different blocks, this needs dominators.
    pub(crate) fn hold_register(&mut self, ops: Range<usize>, ty: Type) -> bool {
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

    /// Whether the value of the load at `at` may be reused round a loop that lies `depth` deep.
    pub(crate) fn may_carry(&mut self, at: usize, depth: u32) -> bool {
        // No other thread can know of a slot that has not escaped yet.
        if self.config.facts.is_never_polled || !self.scan.is_visible(at, &self.scan.places[at]) {
            return true;
        }
        self.need_polls();
        let load = &self.scan.ops[at];
        self.polls.search(self.func, (self.cfg, self.loops), self.scan, load.node());
        self.polls.may_be_carried(load.value(), depth)
    }

    /// Whether a loop that lies `depth` deep may be waiting on the load at `at`.
    pub(crate) fn is_poll(&mut self, at: usize, depth: u32) -> bool {
        self.scan.is_probe(&self.scan.ops[at]) || !self.may_carry(at, depth)
    }

    /// Whether the op at `at` may trap, unwind or never finish. Needs places and dominators.
    pub(crate) fn may_leave(&mut self, at: usize) -> bool {
        self.scan.may_leave((self.cfg, self.dominators), at)
    }

    /// Whether a move past the op at `other` could be noticed. Needs places and dominators.
    #[inline]
    pub(crate) fn conflicts(&mut self, moved: &Move, other: usize) -> bool {
        self.settle(self.scan.conflict(moved, other), other)
    }

    /// The same, for a pass that has accounted for the bytes which the two share.
    #[inline]
    pub(crate) fn traps_conflict(&mut self, moved: &Move, other: usize) -> bool {
        self.settle(self.scan.trap_conflict(moved, other), other)
    }

    #[inline]
    fn settle(&mut self, conflict: Conflict, other: usize) -> bool {
        conflict == Conflict::Yes || (conflict == Conflict::IfItLeaves && self.may_leave(other))
    }

    /// Notes that the op at `by` may touch the bytes of the one at `at`, and so keeps it there.
    #[inline]
    pub(crate) fn blocked_by(&mut self, at: usize, by: usize) {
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
            return self.func.is_effectively_cold(self.cfg.block(0));
        }
        self.need_loops();
        self.loops.is_cold(0)
    }

    /// Whether the function may be among its own callers, as far as can be told.
    pub(crate) fn may_recurse(&self) -> bool {
        self.scan.census.has_indirect_call || self.around.callees.may_recurse(self.func)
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

/// The zeros that edges pass for bytes that were never written. Any other value would do as well.
#[derive(Default)]
pub(crate) struct Placeholders(SmallVec<[Value; 4]>);

impl Placeholders {
    pub(crate) fn of_type(&mut self, func: &mut Function, ty: Type) -> Value {
        let is_present =
            |value| func.dfg.value_def(value).inst().and_then(|it| func.layout.inst_block(it));
        self.0.retain(|it| is_present(*it).is_some());
        self.0.iter().copied().find(|&it| func.dfg.value_type(it) == ty).unwrap_or_else(|| {
            let entry = func.layout.entry_block().expect("a function has an entry");
            let zero = assemble(&mut FuncCursor::new(func).at_first_inst(entry), ty, &[]);
            self.0.push(zero);
            zero
        })
    }

    pub(crate) fn contains(&self, value: Value) -> bool {
        self.0.contains(&value)
    }
}
