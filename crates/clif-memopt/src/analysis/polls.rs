//! Finds the loads by which a loop may be waiting for another thread.
//!
//! A load is a poll of a loop if it feeds a branch or trap there whose other inputs may stay the
//! same from one round to the next. We err towards polls: only a counter that steps, or a pointer
//! that follows a link, on every path round the innermost loop counts as change.

use super::cfg::{Cfg, NEAR_PARAMS};
use super::dominators::Dominators;
use super::index::{Node, OpIndex, Table};
use super::loops::Loops;
use super::progress::{Changes, Progress, may_stay};
use super::reset;
use super::scan::{Kind, Op, Scan};
use crate::facts::Facts;
use crate::limits;
use crate::model::value::{operands, resolve};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, InstructionData, Value, ValueDef};
use cranelift_entity::EntityRef;

#[derive(Default)]
pub(crate) struct Polls {
    /// For each value, the depth of the deepest loop that waits on it.
    floors: Vec<u32>,
    /// For the first node of each span of cycles, whether its floors are known.
    is_searched: Table<Node, bool>,
    tests: Vec<(u32, Value)>,
    /// The values stored in loops and not yet followed, by the first word of their place.
    stored: Vec<((u32, i64), Option<Value>)>,
    pending: Vec<Value>,
    changes: Vec<Changes>,
}

impl Polls {
    pub(crate) fn reset(&mut self, func: &Function, cfg: &Cfg) {
        reset(&mut self.floors, func.dfg.num_values(), 0);
        self.changes.clear();
        self.is_searched.reset(cfg.len(), false);
    }

    /// Finds the polls of the loops around a node. The scan must have been located.
    pub(crate) fn search(
        &mut self,
        func: &Function,
        (cfg, loops): (&Cfg, &Loops),
        scan: &Scan,
        around: Node,
    ) {
        let span = cfg.cycle_span(around);
        if span.is_empty() || core::mem::replace(&mut self.is_searched[span.start], true) {
            return;
        }
        self.floors.resize(func.dfg.num_values(), 0);
        let mut known = core::mem::take(&mut self.changes);
        known.resize(func.dfg.num_values(), None);
        self.tests.clear();
        self.stored.clear();
        for node in span.clone().filter(|&node| loops.depth(node) > 0) {
            self.find_tests(Progress { func, cfg, loops, node, steps: 0, known: &mut known }, scan);
        }
        self.changes = known;
        self.stored.sort_unstable();
        // With the deepest first, each value is marked once.
        self.tests.sort_unstable();
        while let Some((floor, test)) = self.tests.pop() {
            self.pending.push(test);
            while let Some(value) = self.pending.pop() {
                let value = resolve(&func.dfg, value);
                if self.floors[value.index()] == 0
                    && let Some(node) = cfg.node_defining(func, value)
                    && span.contains(node)
                    && loops.depth(node) > 0
                {
                    self.mark(func, cfg, scan, (value, node), floor);
                }
            }
        }
    }

    /// The header of the deepest loop that may be waiting for another thread to change what the op
    /// at `at` reads, at an address that may stay the same.
    #[inline]
    pub(crate) fn loop_waiting_on(
        &mut self,
        func: &Function,
        (cfg, loops): (&Cfg, &Loops),
        scan: &Scan,
        (at, facts): (OpIndex, &Facts),
    ) -> Option<Node> {
        let (op, place) = (&scan.ops[at], &scan.places[at]);
        let header = loops.innermost(op.node()).filter(|&it| {
            op.may_be_polled(facts)
                && scan.is_visible(at, place)
                && (scan.def_node(place) < it
                    || op.address.expand().is_some_and(|address| may_stay(func, cfg, it, address)))
        })?;
        self.search(func, (cfg, loops), scan, header);
        let floors = func.dfg.inst_results(op.inst).iter().map(|it| self.floors[it.index()]);
        let depth = floors.max().filter(|&it| it > 0)?;
        loops.around(header).find(|&it| loops.depth(it) <= depth)
    }

    /// For each node, whether it heads a waiting loop or is entered from one, since a later round may
    /// use what the wait was for. Any cycle with several entries may be such a loop. Empty if none is.
    pub(crate) fn find_waits(
        &mut self,
        func: &Function,
        (cfg, dominators, loops): (&Cfg, &Dominators, &Loops),
        scan: &Scan,
        facts: &Facts,
    ) -> Table<Node, bool> {
        let mut is_waiting = cfg.table(false);
        for at in cfg.nodes().filter(|&it| loops.depth(it) > 0).flat_map(|it| scan.ops_in(it)) {
            if let Some(header) = self.loop_waiting_on(func, (cfg, loops), scan, (at, facts)) {
                is_waiting[header] = true;
            }
        }
        let is_irreducible = !dominators.is_reducible && !facts.is_never_polled;
        if !is_irreducible && !is_waiting.iter().any(|&it| it) {
            return Table::default();
        }
        let mut follows_wait = is_waiting.clone();
        for node in cfg.nodes().filter(|&it| !cfg.cycle_span(it).is_empty()) {
            for next in cfg.successors(node) {
                let mut left = loops.around(node).take_while(|&it| !loops.contains(it, next));
                follows_wait[next] |= left.any(|it| is_waiting[it])
                    || (is_irreducible && next <= node && !dominators.dominates(next, node));
            }
        }
        follows_wait
    }

    /// Whether a test in `node` depends on something that changes on every round of its loop.
    pub(crate) fn makes_progress(
        &mut self,
        func: &Function,
        (cfg, loops): (&Cfg, &Loops),
        node: Node,
        test: Value,
    ) -> bool {
        self.changes.resize(func.dfg.num_values(), None);
        let known = &mut self.changes;
        Progress { func, cfg, loops, node, steps: limits::POLL_STEPS, known }.changes(test)
    }

    /// Whether a loaded value may be reused round a loop that lies `depth` deep.
    pub(crate) fn may_be_carried(&self, loaded: Value, depth: u32) -> bool {
        self.floors.get(loaded.index()).is_some_and(|&floor| floor < depth)
    }

    fn find_tests(&mut self, mut progress: Progress, scan: &Scan) {
        let Progress { func, cfg, loops, node, .. } = progress;
        let depth = loops.depth(node);
        let mut decide_by = |inputs: &[Value]| {
            progress.steps = limits::POLL_STEPS;
            let floor = depth - u32::from(inputs.iter().any(|&it| progress.changes(it)));
            self.tests.extend(inputs.iter().filter(|_| floor > 0).map(|&it| (floor, it)));
        };
        if let InstructionData::Brif { arg, .. } | InstructionData::BranchTable { arg, .. } =
            func.dfg.insts[cfg.terminator(node)]
        {
            decide_by(&[arg]);
        }
        for at in scan.ops_in(node) {
            let op = &scan.ops[at];
            match op.kind {
                Kind::Trap => decide_by(func.dfg.inst_args(op.inst)),
                Kind::Load if scan.is_probe(op) => {
                    decide_by(&[op.address()]);
                }
                Kind::Store => self.stored.push((word_of(scan, at), Some(op.value()))),
                _ => {}
            }
        }
    }

    fn mark(
        &mut self,
        func: &Function,
        cfg: &Cfg,
        scan: &Scan,
        (value, node): (Value, Node),
        floor: u32,
    ) {
        self.floors[value.index()] = floor;
        match func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => {
                operands(&func.dfg, inst).iter().for_each(|&it| self.pending.push(it))
            }
            // Taking all of a long list for polls is quicker than finding each one's inputs.
            ValueDef::Param(block, NEAR_PARAMS..) => {
                let others = func.dfg.block_params(block).iter().map(|it| it.index());
                others.for_each(|it| self.floors[it] = self.floors[it].max(floor));
                self.pending.extend(cfg.arguments(&func.dfg, node).into_iter().flatten());
            }
            ValueDef::Param(_, index) => {
                let edges = cfg.predecessors(node).iter();
                self.pending.extend(edges.filter_map(|edge| edge.arg(&func.dfg, index)));
            }
            ValueDef::Union(..) => {}
        }
        // The polled value may have been parked in memory on its way to the branch.
        if let Some(word) = scan.load_of(value).map(|at| word_of(scan, at)) {
            let first = self.stored.partition_point(|it| it.0 < word);
            let same = self.stored[first..].iter_mut().take_while(|it| it.0 == word);
            self.pending.extend(same.map_while(|it| it.1.take()));
        }
    }
}

impl Op {
    pub(crate) fn may_be_polled(&self, facts: &Facts) -> bool {
        self.is_reader() && (self.is_volatile || !facts.is_never_polled)
    }
}

fn word_of(scan: &Scan, at: OpIndex) -> (u32, i64) {
    (scan.places[at].base.as_u32(), scan.places[at].offset >> 3)
}
