//! Optimizes functions that call each other: callees first, and independent ones side by side.

mod index;
pub(crate) mod reach;
mod schedule;

use crate::facts::FunctionFacts;
use crate::model::program::{Defined, Program};
use crate::optimizer::{Job, Workspace};
use crate::{Config, Obstacle, Optimizer, Pass, Stats, Symbol};
use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use index::Index;
use reach::Reach;

/// One function of a batch.
#[non_exhaustive]
pub struct Definition<'a> {
    /// The body, which is optimized in place.
    pub func: &'a mut Function,
    /// How calls name it. By default this is the function's own name.
    pub symbol: Symbol,
    /// Whether calls surely reach this body. Otherwise it is neither summarized nor inlined.
    pub is_final: bool,
    /// Whether you will compile it. After the batch this is [`Emit::Always`] or [`Emit::Never`].
    pub emit: Emit,
    /// Facts about it, for its body and its callers, in place of any in the configuration.
    pub facts: Option<&'a FunctionFacts>,
}

impl<'a> Definition<'a> {
    /// A final definition that must exist, known by the function's own name.
    pub fn new(func: &'a mut Function) -> Self {
        let symbol = Symbol::from(&func.name);
        Self { symbol, func, is_final: true, emit: Emit::Always, facts: None }
    }
}

/// Whether a [`Definition`] is to be compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit {
    /// It must exist: it is exported, data or a libcall refers to it, or you may ask for it.
    Always,
    /// Only if, after inlining, a compiled function of the batch calls it or takes its address.
    /// One that could not be reached to begin with is not optimized or checked either.
    IfReached,
    /// It is compiled elsewhere, and given only to be inlined and summarized.
    Never,
}

/// A function of a batch that was refused. Others may have been optimized by then.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchError {
    /// Its position in the batch.
    pub index: usize,
    /// Why it was refused.
    pub error: CodegenError,
}

impl fmt::Display for BatchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "function {} of the batch: {}", self.index, self.error)
    }
}

impl core::error::Error for BatchError {}

/// A definition's turn.
struct Turn<'a, 'b> {
    /// Functions of one level call only those of lower levels, apart from recursion.
    level: u32,
    index: usize,
    is_exported: bool,
    definition: &'a mut Definition<'b>,
    stats: &'a mut Stats,
}

/// What a function adds to the program: itself, why it cannot be inlined, and the code that was inlined into it.
type Addition = (Option<Box<Defined>>, Option<Obstacle>, u64);

impl Turn<'_, '_> {
    fn take(
        &mut self,
        workspace: &mut Workspace,
        (config, program): (&Config, &Program),
        isa: &dyn TargetIsa,
        growth: u64,
    ) -> Result<Addition, BatchError> {
        let Definition { func, symbol, emit, facts, .. } = self.definition;
        let mut config = Cow::Borrowed(config);
        if *emit == Emit::Never {
            // The summary is for the copy that runs, which may keep a store that changes nothing.
            let passes = Pass::ALL.iter().copied().filter(|&it| it != Pass::Dse && config.runs(it));
            config = Cow::Owned(Config::clone(&config).passes(passes));
        }
        let is_exported = self.is_exported;
        let job = Job { symbol: symbol.borrowed(), facts: *facts, is_exported, growth };
        let outcome = workspace.optimize(&config, program, func, isa, &job);
        let outcome = outcome.map_err(|error| BatchError { index: self.index, error })?;
        *self.stats = outcome.stats;
        Ok((outcome.defined, outcome.refusal, outcome.growth))
    }
}

impl Optimizer {
    /// Optimizes functions that call each other, given in any order, so that each benefits from
    /// what is learnt about its callees. The statistics are in the same order. A name that
    /// several functions share is neither summarized nor inlined.
    ///
    /// With the `parallel` feature this uses rayon's current thread pool. The output is the same.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn run_batch(
        &mut self,
        batch: &mut [Definition<'_>],
        isa: &dyn TargetIsa,
    ) -> Result<Vec<Stats>, BatchError> {
        #[cfg(feature = "std")]
        if let Some(dump) = self.dump.as_mut().filter(|_| !batch.is_empty()) {
            batch.iter().for_each(|it| dump.body(isa, it));
            dump.run(crate::dump::Run::Batch).map_err(|error| BatchError { index: 0, error })?;
        }
        let stats = self.define_batch(batch, isa, false);
        self.program.forget_definitions();
        stats
    }

    /// Leaves what was learnt in the program. If `all_exported`, that covers uncalled functions too.
    pub(crate) fn define_batch(
        &mut self,
        batch: &mut [Definition<'_>],
        isa: &dyn TargetIsa,
        all_exported: bool,
    ) -> Result<Vec<Stats>, BatchError> {
        let plan = self.plan(batch, all_exported);
        let mut stats = vec![Stats::default(); batch.len()];
        let turns = batch.iter_mut().zip(&mut stats).zip(plan).enumerate();
        let turns = turns.filter_map(|(index, ((definition, stats), place))| {
            let (level, is_exported) = place?;
            Some(Turn { level, index, is_exported, definition, stats })
        });
        let mut turns: Vec<Turn> = turns.collect();
        turns.sort_by_key(|it| it.level);
        let mut levels = turns.chunk_by_mut(|a, b| a.level == b.level);
        let optimized = levels.try_for_each(|level| self.run_level(level, isa));
        self.program.call_sites.clear();
        optimized?;
        drop_unreached(batch, &mut stats);
        Ok(stats)
    }

    /// Tells the program about the batch. Returns each definition's level and whether others may
    /// use what is learnt about it, unless it is not to be optimized.
    fn plan(&mut self, batch: &[Definition], all_exported: bool) -> Vec<Option<(u32, bool)>> {
        let (names, learns) = (Index::new(batch), self.config.learns_from_callees());
        let reach = match batch.iter().all(|it| it.emit == Emit::Always) {
            true => Reach::everything(batch),
            false => Reach::of(batch, &names, |_| true),
        };
        let schedule = match learns {
            true => schedule::schedule(batch, &names, &reach.is_reached, &self.program),
            false => vec![(0, false); batch.len()],
        };
        let program = &mut self.program;
        let sites = batch.iter().zip(&reach.call_sites);
        program.call_sites.extend(sites.filter_map(|(it, &n)| Some((it.symbol.clone(), n?))));
        program.defined.extend(batch.iter().map(|it| (it.symbol.clone(), None)));
        let place = |((it, (level, is_called)), is_reached): ((&Definition, _), bool)| {
            let is_unique = names.only(it.symbol.borrowed()).is_some();
            if let Some(facts) = it.facts.filter(|_| is_unique) {
                program.handed_facts.insert(it.symbol.clone(), facts.clone());
            }
            if self.config.remarks {
                // A caller that comes before a trusted callee is in a cycle with it.
                let is_trusted = is_unique && it.is_final;
                let refusal = if is_trusted { Obstacle::Recursive } else { Obstacle::Replaceable };
                program.note_refusal(&it.symbol, Some(refusal));
            }
            let is_exported = is_called || (all_exported && learns && is_unique && it.is_final);
            let is_of_use = if it.emit == Emit::Never { is_exported } else { is_reached };
            is_of_use.then_some((level, is_exported))
        };
        batch.iter().zip(schedule).zip(reach.is_reached).map(place).collect()
    }

    fn run_level(&mut self, level: &mut [Turn], isa: &dyn TargetIsa) -> Result<(), BatchError> {
        if self.config.inlines() {
            level.iter().for_each(|it| self.program.grant_growth(it.definition.func));
        }
        // Equal shares do not depend on which thread gets there first.
        let growth = self.program.spare_growth / level.len() as u64;
        let additions = self.take_turns(level, isa, growth);
        for (turn, addition) in level.iter().zip(additions) {
            let (defined, refusal, growth) = addition?;
            if self.config.remarks && turn.is_exported {
                self.program.note_refusal(&turn.definition.symbol, refusal);
            }
            self.program.spare_growth -= growth;
            self.program.define(&turn.definition.symbol, defined);
        }
        Ok(())
    }

    fn take_turns(
        &mut self,
        level: &mut [Turn],
        isa: &dyn TargetIsa,
        growth: u64,
    ) -> Vec<Result<Addition, BatchError>> {
        // Fuel is spent in order.
        #[cfg(feature = "parallel")]
        if level.len() > 1 && self.config.fuel.is_none() && rayon::current_num_threads() > 1 {
            use rayon::prelude::*;
            let known = (&self.config, &self.program);
            let take =
                |workspace: &mut _, turn: &mut Turn| turn.take(workspace, known, isa, growth);
            let additions = level.par_iter_mut().map_init(Workspace::default, take).collect();
            level.iter().for_each(|turn| self.spend_fuel(turn.stats));
            return additions;
        }
        let each = level.iter_mut().map(|turn| {
            let known = (&self.config, &self.program);
            let addition = turn.take(&mut self.workspace, known, isa, growth);
            self.spend_fuel(turn.stats);
            addition
        });
        each.collect()
    }
}

/// Decides each [`Emit::IfReached`].
fn drop_unreached(batch: &mut [Definition], stats: &mut [Stats]) {
    if batch.iter().all(|it| it.emit != Emit::IfReached) {
        return;
    }
    let reach = Reach::of(batch, &Index::new(batch), |it| it.emit != Emit::Never);
    for ((it, stats), is_reached) in batch.iter_mut().zip(stats).zip(reach.is_reached) {
        if it.emit == Emit::IfReached {
            it.emit = if is_reached { Emit::Always } else { Emit::Never };
            stats.dropped_functions = u32::from(!is_reached);
        }
    }
}
