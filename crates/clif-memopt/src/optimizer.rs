//! The entry point for one function.

use crate::facts::{FunctionFacts, SymbolRef};
use crate::gate::Gate;

use crate::model::callees::Callees;
use crate::model::fit::{check_body, misfit};
use crate::model::program::{Defined, Program};
use crate::pipeline::{self, Tables, Task};
use crate::remark::{Obstacle, RemarkKind, Skip};
use crate::{Config, Stats};
use alloc::boxed::Box;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, UserExternalName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CodegenResult, Context, verify_function};
#[cfg(feature = "std")]
use {
    crate::Definition,
    crate::dump::{Dump, Run},
};

/// Optimizes functions. Keep one per thread: it reuses its scratch memory.
///
/// The output depends only on the input and the configuration.
#[derive(Default)]
pub struct Optimizer {
    /// Its fuel is what is left.
    pub(crate) config: Config,
    pub(crate) program: Program,
    pub(crate) workspace: Workspace,
    fuel_limit: Option<u64>,
    /// The rewrites so far, or `None` before the first function.
    fuel_spent: Option<u64>,
    #[cfg(feature = "std")]
    pub(crate) dump: Option<Dump>,
}

impl Optimizer {
    /// An optimizer with the given configuration.
    pub fn new(config: Config) -> Self {
        Self { fuel_limit: config.fuel, config, ..Self::default() }
    }

    /// Replaces the configuration and keeps the scratch memory. The rewrites made so far count
    /// against the new configuration's [fuel](Config::fuel).
    pub fn set_config(&mut self, config: Config) {
        #[cfg(feature = "std")]
        self.record(|dump| dump.config(&config));
        (self.fuel_limit, self.config) = (config.fuel, config);
        self.update_fuel();
    }

    /// Counts rewrites against the [fuel](Config::fuel) from zero again.
    pub fn refuel(&mut self) {
        #[cfg(feature = "std")]
        self.record(Dump::refuel);
        self.fuel_spent = self.fuel_spent.and(Some(0));
        self.update_fuel();
    }

    /// Says that `user` is the function or data called `name`, so that facts given by name apply
    /// to it. Do this for `setjmp`, too, if functions call it under a `u0:12` name.
    pub fn bind_name(&mut self, user: UserExternalName, name: &str) {
        #[cfg(feature = "std")]
        self.record(|dump| dump.name(&user, name));
        self.program.bind_name(user, name);
    }

    /// Records all that this optimizer is given in a new file, which the `memopt` command replays
    /// to the same output. Each function is written before it is optimized. If that fails, so does
    /// the call that brought it.
    ///
    /// # Errors
    ///
    /// If the file cannot be created, or the optimizer has been given a name or a function already.
    #[cfg(feature = "std")]
    pub fn dump_to(&mut self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        if self.fuel_spent.is_some() || self.program.has_names() {
            return Err(Dump::too_late());
        }
        self.dump = Some(Dump::create(path.as_ref(), self.program.is_module, &self.config)?);
        Ok(())
    }

    /// Optimizes one function, at any `opt_level`. Compile it afterwards as usual.
    ///
    /// If the function is in a `Context`, prefer [`run_context`](Self::run_context).
    ///
    /// # Errors
    ///
    /// With `enable_verifier` set, invalid input gets Cranelift's own error. Facts that do not fit
    /// a signature get [`CodegenError::Unsupported`]. Either way the function is left as it was.
    pub fn run(&mut self, func: &mut Function, isa: &dyn TargetIsa) -> CodegenResult<Stats> {
        self.run_alone(func, None, isa)
    }

    /// Optimizes a context's function, and leaves the context ready to compile.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn run_context(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> CodegenResult<Stats> {
        forget_analyses(ctx);
        self.run(&mut ctx.func, isa)
    }

    /// As [`run`](Self::run), with facts about this one body in place of any in the configuration.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn run_with_facts(
        &mut self,
        func: &mut Function,
        facts: &FunctionFacts,
        isa: &dyn TargetIsa,
    ) -> CodegenResult<Stats> {
        self.run_alone(func, Some(facts), isa)
    }

    fn run_alone(
        &mut self,
        func: &mut Function,
        facts: Option<&FunctionFacts>,
        isa: &dyn TargetIsa,
    ) -> CodegenResult<Stats> {
        #[cfg(feature = "std")]
        if let Some(dump) = &mut self.dump {
            dump.body(isa, &Definition { facts, ..Definition::new(func) });
            dump.run(Run::Function)?;
        }
        let name = func.name.clone();
        let job = Job { symbol: (&name).into(), facts, is_exported: false, growth: 0 };
        let outcome = self.workspace.optimize(&self.config, &self.program, func, isa, &job)?;
        self.spend_fuel(&outcome.stats);
        Ok(outcome.stats)
    }

    pub(crate) fn spend_fuel(&mut self, stats: &Stats) {
        *self.fuel_spent.get_or_insert(0) += stats.rewrites();
        self.update_fuel();
    }

    fn update_fuel(&mut self) {
        self.config.fuel =
            self.fuel_limit.map(|it| it.saturating_sub(self.fuel_spent.unwrap_or(0)));
    }

    #[cfg(feature = "std")]
    pub(crate) fn record(&mut self, event: impl FnOnce(&mut Dump)) {
        self.dump.as_mut().map(event);
    }
}

/// `Context::compile` would verify these against the changed function.
pub(crate) fn forget_analyses(ctx: &mut Context) {
    ctx.cfg.clear();
    ctx.domtree.clear();
    ctx.loop_analysis.clear();
}

/// One function's place among others.
pub(crate) struct Job<'a> {
    pub(crate) symbol: SymbolRef<'a>,
    /// The facts that came with the body.
    pub(crate) facts: Option<&'a FunctionFacts>,
    /// Whether later functions may use what is learnt about it.
    pub(crate) is_exported: bool,
    /// How much inlining may still add to the module.
    pub(crate) growth: u64,
}

pub(crate) struct Outcome {
    pub(crate) stats: Stats,
    pub(crate) defined: Option<Box<Defined>>,
    /// Why its body is not fit to be inlined, if remarks are wanted.
    pub(crate) refusal: Option<Obstacle>,
    /// How much inlining added.
    pub(crate) growth: u64,
}

/// All the scratch memory that optimizing needs.
#[derive(Default)]
pub(crate) struct Workspace {
    tables: Tables,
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
        let mut callees = Callees::new(&config.facts, program, func);
        let own = own_facts(config, program, func, job)?;
        own.iter().flat_map(|it| &it.calls).for_each(|(&call, it)| callees.describe_site(call, it));
        if let Some(misfit) = callees.misfit {
            return Err(CodegenError::Unsupported(misfit));
        }
        let task = Task { config, isa, job, callees, own };
        let (defined, growth) = pipeline::optimize(&mut self.tables, func, task, &mut gate)?;
        if gate.stats.over_budget {
            gate.remark(func, AnyEntity::Function, RemarkKind::Skipped(Skip::OverBudget));
        }
        for remark in &mut gate.stats.remarks {
            remark.function = program.by_name(job.symbol).into();
        }
        let refusal = match &defined {
            None if !job.is_exported => None,
            None => Some(Obstacle::CalleeSkipped),
            Some(_) => gate.obstacle(AnyEntity::Function).map(|it| it.0),
        };
        log::debug!("{}: {} rewrites", job.symbol, gate.rewrites);
        if let (Some(now), Some(started)) = (config.clock, started) {
            gate.stats.time = now().saturating_sub(started);
        }

        Ok(Outcome { stats: gate.stats, defined, refusal, growth })
    }
}

/// A preset describes the library's function, not one of that name that is being compiled.
fn own_facts<'a>(
    config: &'a Config,
    program: &'a Program,
    func: &Function,
    &Job { symbol, facts, .. }: &Job<'a>,
) -> CodegenResult<Option<&'a FunctionFacts>> {
    let own = facts.or_else(|| program.described(&config.facts, symbol));
    let Some(own) = own.filter(|it| !it.from_preset) else {
        return Ok(None);
    };
    check_body(own, func).map(|()| Some(own)).map_err(|cause| {
        CodegenError::Unsupported(misfit(program.by_name(symbol), &func.signature, &cause))
    })
}
