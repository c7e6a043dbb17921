//! Optimizes functions that call each other: callees first, and independent ones side by side.

use crate::facts::SymbolRef;
use crate::model::call::symbol_of;
use crate::model::program::Defined;
use crate::optimizer::{Job, Outcome};
use crate::{Map, Optimizer, Stats, Symbol};
use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CodegenResult};

/// One function of a batch.
#[non_exhaustive]
pub struct Definition<'a> {
    /// The body, which is optimized in place.
    pub func: &'a mut Function,
    /// How calls name it. By default this is the function's own name.
    pub symbol: Symbol,
    /// Whether calls surely reach this body. Otherwise it is neither summarized nor inlined.
    pub is_final: bool,
}

impl<'a> Definition<'a> {
    /// A final definition, known by the function's own name.
    pub fn new(func: &'a mut Function) -> Self {
        Self { symbol: Symbol::from(&func.name), func, is_final: true }
    }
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

/// What a function adds to the program: itself, and the code that was inlined into it.
type Addition = (Option<Box<Defined>>, u64);

impl Turn<'_, '_> {
    fn take(
        &mut self,
        growth: u64,
        optimize: impl FnOnce(&mut Function, &Job) -> CodegenResult<Outcome>,
    ) -> Result<Addition, BatchError> {
        let Definition { func, symbol, .. } = self.definition;
        let job = Job { symbol: symbol.borrowed(), is_exported: self.is_exported, growth };
        let outcome =
            optimize(func, &job).map_err(|error| BatchError { index: self.index, error })?;
        *self.stats = outcome.stats;
        Ok((outcome.defined, outcome.growth))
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
        let schedule = match self.config.learns_from_callees() {
            true => schedule(batch, all_exported),
            false => vec![(0, false); batch.len()],
        };
        self.program.defined.extend(batch.iter().map(|it| (it.symbol.clone(), None)));
        let mut stats = vec![Stats::default(); batch.len()];
        let turns = batch.iter_mut().zip(&mut stats).zip(schedule).enumerate();
        let turns = turns.map(|(index, ((definition, stats), (level, is_exported)))| Turn {
            level,
            index,
            is_exported,
            definition,
            stats,
        });
        let mut turns: Vec<Turn> = turns.collect();
        turns.sort_by_key(|it| it.level);
        for level in turns.chunk_by_mut(|a, b| a.level == b.level) {
            let additions = self.run_level(level, isa);
            for (turn, addition) in level.iter().zip(additions) {
                let (defined, growth) = addition?;
                self.program.spare_growth -= growth;
                self.program.define(&turn.definition.symbol, defined);
            }
        }
        Ok(stats)
    }

    fn run_level(
        &mut self,
        level: &mut [Turn],
        isa: &dyn TargetIsa,
    ) -> Vec<Result<Addition, BatchError>> {
        if self.config.inlining {
            level.iter().for_each(|it| self.program.grant_growth(it.definition.func));
        }
        // Equal shares do not depend on which thread gets there first.
        let growth = self.program.spare_growth / level.len() as u64;
        // Fuel is spent in order.
        #[cfg(feature = "parallel")]
        if level.len() > 1 && self.config.fuel.is_none() && rayon::current_num_threads() > 1 {
            use rayon::prelude::*;
            let Self { config, program, .. } = &*self;
            let each = level.par_iter_mut().map_init(
                crate::optimizer::Workspace::default,
                |workspace, turn| {
                    turn.take(growth, |func, job| {
                        workspace.optimize(config, program, func, isa, job)
                    })
                },
            );
            return each.collect();
        }
        let each = level
            .iter_mut()
            .map(|turn| turn.take(growth, |func, job| self.run_job(func, isa, job)));
        each.collect()
    }
}

/// Each definition's level, and whether what is learnt about it is of use to others.
///
/// A depth-first walk ignores the calls that close a cycle. Those reach a function that has not
/// been optimized yet, and so assume the worst of it.
fn schedule(batch: &[Definition], all_exported: bool) -> Vec<(u32, bool)> {
    let mut by_symbol = Map::<SymbolRef, Option<usize>>::default();
    by_symbol.reserve(batch.len());
    for (index, it) in batch.iter().enumerate() {
        by_symbol
            .entry(it.symbol.borrowed())
            .and_modify(|it| *it = None)
            .or_insert(it.is_final.then_some(index));
    }
    let callees = |index: usize| {
        let func = &*batch[index].func;
        func.dfg.ext_funcs.values().filter_map(|it| *by_symbol.get(&symbol_of(func, &it.name)?)?)
    };
    let is_trusted = |it: &Definition| by_symbol[&it.symbol.borrowed()].is_some();
    let mut schedule: Vec<(u32, bool)> =
        batch.iter().map(|it| (0, all_exported && is_trusted(it))).collect();
    let (mut is_seen, mut is_done) = (vec![false; batch.len()], vec![false; batch.len()]);
    let mut stack = Vec::new();
    for root in 0..batch.len() {
        if !core::mem::replace(&mut is_seen[root], true) {
            stack.push((root, callees(root).peekable()));
        }
        while let Some((caller, rest)) = stack.last_mut() {
            let Some(&callee) = rest.peek() else {
                is_done[*caller] = true;
                stack.pop();
                continue;
            };
            if !core::mem::replace(&mut is_seen[callee], true) {
                stack.push((callee, callees(callee).peekable()));
                continue;
            }
            if is_done[callee] {
                schedule[*caller].0 = schedule[*caller].0.max(schedule[callee].0 + 1);
                schedule[callee].1 = true;
            }
            rest.next();
        }
    }
    schedule
}
