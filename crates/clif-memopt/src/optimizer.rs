//! The entry point for one function.

use crate::analysis::scan::Surroundings;
use crate::analysis::summary::summarize;
use crate::facts::{FunctionFacts, Memory, SymbolRef};
use crate::gate::Gate;
use crate::model::access::Flags;
use crate::model::callees::Callees;
use crate::model::fit::{check_fit, misfit};
use crate::model::program::{Defined, Program};
use crate::model::target::Target;
use crate::passes::{explain, inline, upstream};
use crate::pipeline::{self, FINISH, LOWER, Pipeline, Step};
use crate::remark::{RemarkKind, Skip};
use crate::rewrite::edges::{remove_unreachable, unshare};
use crate::unit::{Analyses, Unit};
use crate::{Config, Map, Stats};
use alloc::boxed::Box;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, UserExternalName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CodegenResult, verify_function};

/// Optimizes functions. Keep one per thread: it reuses its scratch memory.
///
/// The output depends only on the input and the configuration.
#[derive(Default)]
pub struct Optimizer {
    pub(crate) config: Config,
    pub(crate) program: Program,
    pub(crate) workspace: Workspace,
}

impl Optimizer {
    /// An optimizer with the given configuration.
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    /// Replaces the configuration and keeps the scratch memory.
    pub fn set_config(&mut self, config: Config) {
        self.config = config;
    }

    /// Says that `user` is the function or data called `name`, so that facts given by name apply
    /// to it. Do this for `setjmp`, too, if functions call it under a `u0:12` name.
    pub fn bind_name(&mut self, user: UserExternalName, name: &str) {
        self.program.bind_name(user, name);
    }

    /// Optimizes one function, at any `opt_level`. Compile it afterwards as usual.
    ///
    /// If the function's `Context` already holds a flow graph, call `Context::flowgraph` next.
    ///
    /// # Errors
    ///
    /// With `enable_verifier` set, invalid input gets Cranelift's own error. Facts that do not fit
    /// a signature get [`CodegenError::Unsupported`]. Either way the function is left as it was.
    pub fn run(&mut self, func: &mut Function, isa: &dyn TargetIsa) -> CodegenResult<Stats> {
        let name = func.name.clone();
        let job = Job { symbol: (&name).into(), is_exported: false, growth: 0 };
        Ok(self.run_job(func, isa, &job)?.stats)
    }

    pub(crate) fn run_job(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        job: &Job,
    ) -> CodegenResult<Outcome> {
        let outcome = self.workspace.optimize(&self.config, &self.program, func, isa, job)?;
        self.config.fuel = self.config.fuel.map(|it| it.saturating_sub(outcome.stats.rewrites()));
        Ok(outcome)
    }
}

/// One function's place among others.
pub(crate) struct Job<'a> {
    pub(crate) symbol: SymbolRef<'a>,
    /// Whether later functions may use what is learnt about it.
    pub(crate) is_exported: bool,
    /// How much inlining may still add to the module.
    pub(crate) growth: u64,
}

pub(crate) struct Outcome {
    pub(crate) stats: Stats,
    pub(crate) defined: Option<Box<Defined>>,
    /// How much inlining added.
    pub(crate) growth: u64,
}

/// All the scratch memory that optimizing needs.
#[derive(Default)]
pub(crate) struct Workspace {
    analyses: Analyses,
    passes: pipeline::Scratch,
}

impl Workspace {
    pub(crate) fn optimize(
        &mut self,
        config: &Config,
        program: &Program,
        func: &mut Function,
        isa: &dyn TargetIsa,
        job: &Job,
    ) -> CodegenResult<Outcome> {
        if isa.flags().enable_verifier() {
            verify_function(func, isa)?;
        }
        let started = config.clock.map(|now| now());
        let mut gate = Gate::new(config.fuel, config.remarks);
        let callees = Callees::new(&config.facts, program, func);
        let own = own_facts(config, program, func, job.symbol)?;
        if let Some(misfit) = callees.misfit {
            return Err(CodegenError::Unsupported(misfit));
        }
        let mut defined = None;
        match target_for(func, isa, &callees, own) {
            _ if config.runs_nothing() || func.layout.entry_block().is_none() => {}
            Ok(target) => {
                let (visible_after_trap, lifetimes) = (&config.visible_after_trap, Map::default());
                let around = Surroundings {
                    symbol: job.symbol,
                    callees,
                    own,
                    visible_after_trap,
                    lifetimes,
                };
                let mut unit = Unit::new(func, config, target, around, gate, &mut self.analyses);
                let mut pipeline = Pipeline::new(&mut self.passes, isa);
                defined = transform(&mut unit, &mut pipeline, job)?;
                gate = unit.gate;
            }
            Err(skip) => gate.remark(func, AnyEntity::Function, RemarkKind::Skipped(skip)),
        }
        if gate.stats.over_budget {
            gate.remark(func, AnyEntity::Function, RemarkKind::Skipped(Skip::OverBudget));
        }
        log::debug!("{}: {} rewrites", job.symbol, gate.rewrites);
        if let (Some(now), Some(started)) = (config.clock, started) {
            gate.stats.time = now().saturating_sub(started);
        }
        let growth = core::mem::take(&mut self.passes.inline.allowance).spent;
        Ok(Outcome { stats: gate.stats, defined, growth })
    }
}

/// A preset describes the library's function, not one of that name that is being compiled.
fn own_facts<'a>(
    config: &'a Config,
    program: &Program,
    func: &Function,
    symbol: SymbolRef,
) -> CodegenResult<Option<&'a FunctionFacts>> {
    let Some(own) = program.described(&config.facts, symbol).filter(|it| !it.from_preset) else {
        return Ok(None);
    };
    let has_slots = own.volatile_slots.iter().all(|&it| func.sized_stack_slots.is_valid(it));
    let fits = if has_slots {
        check_fit(own, &func.signature)
    } else {
        Err("they name a stack slot that it lacks")
    };
    fits.map(|()| Some(own)).map_err(|cause| {
        CodegenError::Unsupported(misfit(program.by_name(symbol), &func.signature, cause))
    })
}

fn target_for(
    func: &Function,
    isa: &dyn TargetIsa,
    callees: &Callees,
    own: Option<&FunctionFacts>,
) -> Result<Target, Skip> {
    let target = Target::of(isa).ok_or(Skip::UnsupportedIsa)?;
    if own.is_some_and(|it| !it.optimize) {
        Err(Skip::OptedOut)
    } else if callees.returns_twice {
        Err(Skip::ReturnsTwice)
    } else if !Flags::table_has_room(&func.dfg) {
        Err(Skip::FlagsTableFull)
    } else {
        Ok(target)
    }
}

fn transform(
    unit: &mut Unit,
    pipeline: &mut Pipeline,
    job: &Job,
) -> CodegenResult<Option<Box<Defined>>> {
    unit.need_scan();
    if unit.scan.census.has_hidden_edges {
        unit.gate.remark(unit.func, AnyEntity::Function, RemarkKind::Skipped(Skip::ReturnsTwice));
        return Ok(None);
    }
    unit.gate.grant(unit.scan.census.instructions as usize);
    remove_unreachable(unit.func, unit.cfg);
    unshare(unit.func, unit.cfg);
    upstream::fill_constant_gaps(unit.func);

    if unit.config.inlining {
        pipeline.scratch.inline.allowance = inline::Allowance::new(unit, job.growth);
    }
    pipeline.simplify(unit)?;
    if job.is_exported && unit.config.inlining {
        // A body is priced by what is left of it.
        pipeline.run(unit, &[Step::Dce])?;
    }
    let defined = job.is_exported.then(|| export(unit, &mut pipeline.scratch.inline).into());
    pipeline.run(unit, LOWER)?;
    if unit.gate.wants_remarks() {
        explain::run(unit);
    }
    // With no fuel at all, the function is to stay as it was.
    if unit.config.fuel != Some(0) {
        upstream::clean_atomic_operands(unit);
        if upstream::is_at_risk(unit) {
            upstream::protect(unit);
        }
    }
    pipeline.run(unit, FINISH)?;
    Ok(defined)
}

/// What later functions may know about this one. What the embedder says about its effects wins.
fn export(unit: &mut Unit, inliner: &mut inline::Scratch) -> Defined {
    let says_nothing = |it: &FunctionFacts| {
        (&it.reads, &it.writes, it.role, it.returns_param)
            == (&Memory::Anything, &Memory::Anything, None, None)
            && it.params.values().all(|it| it.borrow.is_none())
    };
    let mut summary = None;
    if unit.config.makes_summaries() && unit.around.own.is_none_or(says_nothing) {
        unit.need_scan();
        summary = summarize(unit.func, unit.cfg, unit.scan, unit.config.module_wide_regions);
    }
    let body = unit.config.inlining.then(|| inline::body(unit, inliner).map(Box::new)).flatten();
    let may_recurse = unit.config.inlining && unit.may_recurse();
    Defined { signature: unit.func.signature.clone(), summary, body, may_recurse }
}
