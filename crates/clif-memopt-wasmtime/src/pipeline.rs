//! What happens to each function: our own rewrites around a run of the library.

use crate::audit::Audit;
use crate::facts;
use crate::ir::{Heaps, Walk};
use crate::recorder::{Recorder, Totals};
use crate::rewrite::{bulk, prepare, share_checks, trap_codes};
use clif_memopt::{Config, Optimizer, Pass};
use cranelift_codegen::CodegenResult;
use cranelift_codegen::ir::Function;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use wasmtime_hook::hook::{Environment, Hook};

/// One engine's hook.
pub(crate) struct Pipeline {
    passes: Vec<Pass>,
    config: Config,
    recorder: Option<Recorder>,
    /// Grows to one for each thread that compiles.
    idle: Mutex<Vec<Scratch>>,
}

struct Scratch {
    optimizer: Optimizer,
    walk: Walk,
}

impl Pipeline {
    pub(crate) fn new(passes: Vec<Pass>, recorder: Option<Recorder>) -> Self {
        // Wasmtime has its own inliner. Wasm has no volatile accesses, at any `opt_level`.
        let mut config = Config::default()
            .inlining(false)
            .optimize_visible_memory(true)
            .passes(passes.iter().copied());
        if recorder.is_some() {
            config = config.clock(now);
        }
        Self { passes, config, recorder, idle: Mutex::default() }
    }

    fn applies_to(&self, env: &Environment<'_>) -> bool {
        // A debugger may read and write any memory between any two instructions.
        let is_debugged = env.tunables.debug_guest;
        !self.passes.is_empty() && !is_debugged && matches!(env.isa.name(), "x64" | "aarch64")
    }

    fn optimize(
        &self,
        Scratch { optimizer, walk }: &mut Scratch,
        func: &mut Function,
        env: &Environment<'_>,
        totals: &mut Totals,
    ) -> CodegenResult<()> {
        let audit = env.isa.flags().enable_verifier().then(|| Audit::before(func));

        let mut start = Instant::now();
        let (heaps, size) = (Heaps::new(func, env), func.dfg.num_insts());
        if self.passes.contains(&Pass::Expand) {
            totals.inlined_bulk_operations = bulk::inline(func, &heaps);
        }
        walk.compute(func, &heaps);
        let forwards = self.passes.contains(&Pass::Forward);
        let found = prepare::run(func, &heaps, walk, forwards);

        let runs_library = found.triage.is_worthwhile(size);
        if runs_library {
            if let Some(marked) = found.marks.apply(&mut func.dfg) {
                totals.accesses_in_bounds = marked;
                optimizer.set_config(self.config.clone().facts(facts::derive(func, env, &heaps)));
                // The library times itself, without its verifier.
                totals.memopt_time = start.elapsed();
                totals.stats = optimizer.run(func, env.isa)?;
                start = Instant::now();
            }
            trap_codes::restore(&mut func.dfg, &heaps)?;
        } else {
            totals.skipped_functions = 1;
        }

        if forwards && heaps.have_checks() {
            if runs_library {
                walk.compute(func, &heaps);
            }
            totals.shared_checks = share_checks::run(func, &heaps, walk);
        }
        totals.memopt_time += totals.stats.time() + start.elapsed();

        audit.map_or(Ok(()), |audit| audit.after(func, &heaps))
    }

    fn record(&self, totals: &Totals) {
        if let Some(recorder) = &self.recorder {
            recorder.add(totals);
        }
    }
}

impl Hook for Pipeline {
    fn cache_key(&self) -> Vec<&'static str> {
        let version = concat!("clif-memopt ", env!("CARGO_PKG_VERSION"));
        let version = (!self.passes.is_empty()).then_some(version);
        version.into_iter().chain(self.passes.iter().map(|pass| pass.name())).collect()
    }

    fn run(&self, func: &mut Function, env: &Environment<'_>) -> CodegenResult<()> {
        let mut totals = Totals { functions: 1, ..Totals::default() };
        if self.applies_to(env) {
            let idle = self.idle.lock().unwrap().pop();
            let mut scratch = idle.unwrap_or_else(|| Scratch {
                optimizer: Optimizer::new(self.config.clone()),
                walk: Walk::default(),
            });
            self.optimize(&mut scratch, func, env, &mut totals)?;
            self.idle.lock().unwrap().push(scratch);
        }
        self.record(&totals);
        Ok(())
    }

    fn compiled(&self, cranelift_time: Duration) {
        self.record(&Totals { cranelift_time, ..Totals::default() });
    }
}

fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}
