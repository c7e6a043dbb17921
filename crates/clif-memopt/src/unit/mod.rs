//! One function on its way through the passes, with the analyses that they share.
//!
//! A pass works in rounds. It asks for analyses with the `need_` methods, and then edits. Throughout a
//! round, nodes and ops keep their numbers. [`Unit::commit`] ends the round, as the pipeline does
//! after each step: what the edits have put out of date can no longer be read, and is brought up to
//! date when it is next needed.

mod edit;
mod queries;
mod walk;

pub(crate) use walk::{Ahead, Pending};

use crate::analysis::cfg::Cfg;
use crate::analysis::dominators::{Dominators, Frontiers};
use crate::analysis::loops::Loops;
use crate::analysis::polls::Polls;
use crate::analysis::pressure::Pressure;
use crate::analysis::scan::{Census, Scan, Surroundings};
use crate::config::{Config, Level};
use crate::gate::Gate;
use crate::limits;
use crate::model::access::Extension;
use crate::model::target::Target;
use crate::pass::Pass;
use crate::rewrite::edges::remove_unreachable;
use crate::rewrite::editor::Editor;
use crate::rewrite::values::Placeholders;
use crate::rule::Rule;
use alloc::vec::Vec;
use core::ops::Deref;
use cranelift_codegen::ir::Inst;
use cranelift_codegen::ir::entities::AnyEntity;

/// An analysis, which a pass can read while it is up to date, and cannot write.
#[derive(Default)]
pub(crate) struct Kept<T> {
    tables: T,
    is_fresh: bool,
}

impl<T> Deref for Kept<T> {
    type Target = T;

    #[inline(always)]
    #[track_caller]
    fn deref(&self) -> &T {
        debug_assert!(self.is_fresh, "a pass reads an analysis without its `need_` method");
        &self.tables
    }
}

impl<T> Kept<T> {
    pub(crate) fn if_fresh(&self) -> Option<&T> {
        self.is_fresh.then_some(&self.tables)
    }

    #[inline(always)]
    #[track_caller]
    fn get_mut(&mut self) -> &mut T {
        debug_assert!(self.is_fresh, "a pass reads an analysis without its `need_` method");
        &mut self.tables
    }

    /// The tables, if they must be filled.
    #[inline]
    fn refresh(&mut self) -> Option<&mut T> {
        (!core::mem::replace(&mut self.is_fresh, true)).then_some(&mut self.tables)
    }
}

/// The analyses' tables, which are kept from one function to the next.
#[derive(Default)]
pub(crate) struct Analyses {
    cfg: Kept<Cfg>,
    dominators: Kept<Dominators>,
    frontiers: Kept<Option<Frontiers>>,
    loops: Kept<Loops>,
    polls: Kept<Polls>,
    pressure: Pressure,
    scan: Kept<Scan>,
    paths: walk::Paths,
}

pub(crate) struct Unit<'a> {
    pub(crate) func: &'a mut Editor,
    pub(crate) config: &'a Config,
    pub(crate) target: Target,
    pub(crate) around: Surroundings<'a>,
    pub(crate) gate: &'a mut Gate,
    pub(crate) cfg: &'a mut Kept<Cfg>,
    pub(crate) dominators: &'a mut Kept<Dominators>,
    /// `None` if they would not be of linear size.
    pub(crate) frontiers: &'a mut Kept<Option<Frontiers>>,
    pub(crate) loops: &'a mut Kept<Loops>,
    pub(crate) scan: &'a mut Kept<Scan>,
    polls: &'a mut Kept<Polls>,
    pressure: &'a mut Pressure,
    paths: &'a mut walk::Paths,
    pub(crate) placeholders: Placeholders,
    /// The narrow operands of calls and returns whose upper bits the input leaves extended.
    pub(crate) extended_operands: Vec<(Inst, usize, Extension)>,
    /// While long copies are left whole for `copies` to remove, whether there has been one.
    pub(crate) deferred_copies: Option<bool>,
    /// Whether the function has been seen to call the libcall for a copy or a fill.
    has_libcalls: bool,
}

impl<'a> Unit<'a> {
    pub(crate) fn new(
        func: &'a mut Editor,
        config: &'a Config,
        target: Target,
        around: Surroundings<'a>,
        gate: &'a mut Gate,
        analyses: &'a mut Analyses,
    ) -> Self {
        let Analyses { cfg, dominators, frontiers, loops, polls, pressure, scan, paths } = analyses;
        let mut unit = Self {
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
            paths,
            placeholders: Placeholders::default(),
            extended_operands: Vec::new(),
            deferred_copies: (config.runs(Pass::Copies) && config.level != Level::Fast)
                .then_some(false),
            has_libcalls: false,
        };
        unit.forget_graph();
        unit
    }

    /// Whether work must stay within single blocks.
    pub(crate) fn is_fast(&self) -> bool {
        self.config.level == Level::Fast
    }

    /// Asks whether one complete rewrite may be made, and counts it if so.
    pub(crate) fn allow(&mut self, rule: Rule, subject: impl Into<AnyEntity>) -> bool {
        self.gate.allow(self.func, rule, subject)
    }

    /// The counts of the latest scan, which may have been made before some edits.
    pub(crate) fn census(&self) -> &Census {
        &self.scan.tables.census
    }

    /// Ends a round of edits.
    pub(crate) fn commit(&mut self) {
        let outdated = self.func.take_outdated();
        if outdated.graph {
            self.forget_graph();
        }
        self.scan.is_fresh &= !outdated.scan;
        self.polls.is_fresh &= !outdated.scan;
        self.loops.is_fresh &= !outdated.frequencies;
        self.pressure.forget();
    }

    fn forget_graph(&mut self) {
        (self.cfg.is_fresh, self.dominators.is_fresh, self.frontiers.is_fresh) =
            (false, false, false);
        (self.loops.is_fresh, self.polls.is_fresh, self.scan.is_fresh) = (false, false, false);
    }

    /// Ends a round that has removed edges, and drops the blocks that are no longer reached.
    pub(crate) fn prune_graph(&mut self) {
        self.commit();
        self.need_cfg();
        remove_unreachable(self.func, self.cfg);
    }

    pub(crate) fn need_cfg(&mut self) {
        if let Some(cfg) = self.cfg.refresh() {
            cfg.compute(self.func);
        }
    }

    pub(crate) fn need_dominators(&mut self) {
        self.need_cfg();
        if let Some(dominators) = self.dominators.refresh() {
            dominators.compute(self.func, self.cfg);
        }
    }

    /// Fails, and says so in the statistics, if they would not be of linear size.
    pub(crate) fn need_frontiers(&mut self) -> bool {
        self.need_dominators();
        if let Some(frontiers) = self.frontiers.refresh() {
            let limit = limits::FRONTIERS_PER_EDGE * (self.cfg.edge_count() + 64);
            if !frontiers.get_or_insert_default().compute(self.cfg, self.dominators, limit) {
                (*frontiers, self.gate.stats.over_budget) = (None, true);
            }
        }
        self.frontiers.is_some()
    }

    pub(crate) fn need_loops(&mut self) {
        self.need_dominators();
        if let Some(loops) = self.loops.refresh() {
            loops.compute(self.func, self.cfg, self.dominators);
        }
    }

    pub(crate) fn need_scan(&mut self) {
        self.need_cfg();
        let Some(scan) = self.scan.refresh() else { return };
        self.around.callees.update(self.func);
        let (func, cfg, around) = (&*self.func, &*self.cfg, &self.around);
        if func.log().and_then(|edits| scan.update(func, cfg, around, edits)).is_none() {
            scan.compute(func, cfg, around);
        }
        self.has_libcalls |= scan.census.has_libcall;
        self.func.start_log();
    }

    /// The scan as an update would leave it, unless a new one would be made. It changes nothing, so that
    /// the output is the same with and without `verify_passes`.
    pub(crate) fn preview_scan(&self, cfg: &Cfg) -> Option<Scan> {
        let (edits, mut scan) = (self.func.log()?, self.scan.tables.clone());
        if !self.scan.is_fresh {
            scan.update(self.func, cfg, &self.around, edits)?;
        }
        Some(scan)
    }

    /// Bounds the variable offsets into slots by the tests that lead to them.
    pub(crate) fn need_bounds(&mut self) {
        self.need_scan();
        if !core::mem::replace(&mut self.scan.tables.is_bounded, true)
            && !self.is_fast()
            && self.scan.slots().any(|it| it.1.is_indexed)
        {
            self.need_dominators();
            self.scan.tables.bound_indexes(self.func, (self.cfg, self.dominators));
        }
    }

    pub(crate) fn need_places(&mut self) {
        self.need_bounds();
        if self.scan.is_located {
            return;
        }
        let facts = &self.config.facts;
        self.scan.tables.locate(self.func, self.cfg, facts);
        if self.cfg.has_cycles {
            self.need_polls();
            let graph = (&**self.cfg, &**self.dominators, &**self.loops);
            self.scan.tables.follows_wait =
                self.polls.tables.find_waits(self.func, graph, self.scan, facts);
        }
    }

    fn need_polls(&mut self) {
        self.need_loops();
        if let Some(polls) = self.polls.refresh() {
            polls.reset(self.func, self.cfg);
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
            self.rescan();
        }
    }

    /// Ends a round, and has the next scan made from the start.
    pub(crate) fn rescan(&mut self) {
        self.func.instructions_mut();
        self.commit();
    }
}
