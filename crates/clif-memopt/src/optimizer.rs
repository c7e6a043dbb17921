//! The entry point for one function.

use crate::facts::{FunctionFacts, SymbolRef};
use crate::gate::Gate;

use crate::model::callees::Callees;
use crate::model::fit::{check_fit, misfit};
use crate::model::program::{Defined, Program};
use crate::pipeline::{self, Task, Workbench};
use crate::remark::{RemarkKind, Skip};
use crate::{Config, Stats};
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
    bench: Workbench,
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
        let mut gate = Gate::new(func, config.fuel, config.remarks);
        let callees = Callees::new(&config.facts, program, func);
        let own = own_facts(config, program, func, job.symbol)?;
        if let Some(misfit) = callees.misfit {
            return Err(CodegenError::Unsupported(misfit));
        }
        let task = Task { config, isa, job, callees, own };
        let (defined, growth) = pipeline::optimize(&mut self.bench, func, task, &mut gate)?;
        if gate.stats.over_budget {
            gate.remark(func, AnyEntity::Function, RemarkKind::Skipped(Skip::OverBudget));
        }
        log::debug!("{}: {} rewrites", job.symbol, gate.rewrites);
        if let (Some(now), Some(started)) = (config.clock, started) {
            gate.stats.time = now().saturating_sub(started);
        }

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
