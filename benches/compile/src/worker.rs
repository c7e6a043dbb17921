//! One measurement, made in a process of its own so that every run starts from the same state.

use crate::{heap, names};
use anyhow::{Context as _, Result, anyhow};
use bench_harness::Trial;
use clap::ValueEnum;
use clif_memopt::{Config, Definition, Facts, Level, Optimizer, OptimizingModule, Pass, Stats};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// What to measure.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Job {
    /// Cranelift alone
    Stock,
    /// `Optimizer::run` on each function, then Cranelift
    Function,
    /// `Optimizer::run_batch`, then Cranelift
    Batch,
    /// A `JITModule` alone
    StockModule,
    /// `OptimizingModule`, which calls Cranelift
    Module,
    /// `Optimizer::run_context` before each definition in a plain `JITModule`
    Alternating,
    /// `Optimizer::run_batch` alone, with the presets' facts
    Library,
    /// Each pass's time
    PassTime,
    /// How much each pass adds to the peak of the heap
    PassMemory,
}

/// Makes one measurement and prints its figures on stderr
#[derive(clap::Args)]
pub(crate) struct Worker {
    job: Job,
    file: PathBuf,
    #[arg(long, default_value = "full", value_parser = ["fast", "full"])]
    level: String,
    #[arg(long)]
    inline: bool,
}

/// The trial that runs a [`Worker`].
pub(crate) fn trial(
    name: &str,
    arm: &str,
    job: Job,
    file: &Path,
    options: &[&str],
) -> Result<Trial<'static>> {
    let mut command = Command::new(std::env::current_exe()?);
    let job_name = job.to_possible_value().context("every job has a name")?;
    command.args(["worker", job_name.get_name()]).arg(file).args(options);
    let counted = match job {
        Job::Stock => "*worker::compile",
        // Counting goes on in the wrapper's method, and off again in the inner module's.
        Job::Module => "*define_function_with_control_plane",
        Job::Alternating => "*worker::optimize_context",
        _ => "*worker::optimize",
    };
    Ok(Trial::command(name, arm, command).counting_only(counted))
}

impl Worker {
    pub(crate) fn run(&self) -> Result<()> {
        let read = || Ok(cranelift_reader::parse_functions(&std::fs::read_to_string(&self.file)?)?);
        let functions: Result<_> = read();
        let mut functions =
            functions.with_context(|| format!("cannot read {}", self.file.display()))?;
        let flags = [
            ("opt_level", "speed"),
            ("enable_verifier", "false"),
            ("enable_llvm_abi_extensions", "true"),
        ];
        let module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
        if self.job == Job::StockModule {
            return define(functions, &mut { module }, |_, _| Ok(()));
        } else if self.job == Job::Alternating {
            let (mut optimizer, mut total) = (Optimizer::new(self.config()), Stats::default());
            define(functions, &mut { module }, |context, isa| {
                optimize_context(&mut optimizer, context, isa, &mut total)
            })?;
            eprintln!("memopt_seconds={}", total.time().as_secs_f64());
            return Ok(());
        } else if self.job == Job::Module {
            let mut module = OptimizingModule::with_config(module, self.config());
            define(functions, &mut module, |_, _| Ok(()))?;
            eprintln!("memopt_seconds={}", module.stats().time().as_secs_f64());
            return Ok(());
        }

        let mut library = Duration::ZERO;
        if self.job != Job::Stock {
            let stats;
            (stats, library) =
                measured(|| optimize(&mut functions, self.config(), self.job, module.isa()))?;
            eprintln!("memopt_seconds={} library_bytes={}", library.as_secs_f64(), heap::peak());
            eprintln!("over_budget={}", u8::from(stats.over_budget()));
            self.print_passes(&stats);
        }
        if matches!(self.job, Job::Stock | Job::Function | Job::Batch) {
            let ((), cranelift) = measured(|| compile(&mut functions, module.isa()))?;
            eprintln!(
                "compile_seconds={} compile_bytes={}",
                (library + cranelift).as_secs_f64(),
                heap::peak()
            );
        }
        Ok(())
    }

    fn config(&self) -> Config {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let level = if self.level == "fast" { Level::Fast } else { Level::Full };
        let config = Config::default().level(level).inlining(self.inline);
        match self.job {
            Job::Module | Job::Alternating => config.clock(|| START.elapsed()),
            Job::PassTime => config.clock(|| START.elapsed()).time_passes(true),
            // The peak never falls, so it can stand in for a clock, at one byte to the second.
            Job::PassMemory => config.clock(|| Duration::from_secs(heap::peak())).time_passes(true),
            Job::Library => config.facts(Facts::default().libc().objc()),
            Job::Stock | Job::StockModule | Job::Function | Job::Batch => config,
        }
    }

    fn print_passes(&self, stats: &Stats) {
        if matches!(self.job, Job::PassTime | Job::PassMemory) {
            let mut rest = stats.time();
            for &pass in Pass::ALL {
                eprintln!("{pass}={}", stats.pass_time(pass).as_secs_f64());
                rest = rest.saturating_sub(stats.pass_time(pass));
            }
            eprintln!("other={}", rest.as_secs_f64());
        }
    }
}

/// Times `work`, after which [`heap::peak`] is its own.
fn measured<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    heap::reset();
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

#[inline(never)]
fn optimize(
    functions: &mut [Function],
    config: Config,
    job: Job,
    isa: &dyn TargetIsa,
) -> Result<Stats> {
    let mut optimizer = Optimizer::new(config);
    let mut total = Stats::default();
    if matches!(job, Job::Batch | Job::Library) {
        let mut batch: Vec<_> = functions.iter_mut().map(Definition::new).collect();
        optimizer.run_batch(&mut batch, isa)?.iter().for_each(|stats| total += stats);
    } else {
        for function in functions {
            total += &optimizer.run(function, isa)?;
        }
    }
    Ok(total)
}

#[inline(never)]
fn optimize_context(
    optimizer: &mut Optimizer,
    context: &mut Context,
    isa: &dyn TargetIsa,
    total: &mut Stats,
) -> Result<()> {
    *total += &optimizer.run_context(context, isa)?;
    Ok(())
}

#[inline(never)]
fn compile(functions: &mut [Function], isa: &dyn TargetIsa) -> Result<()> {
    let mut context = Context::new();
    for function in functions {
        context.clear();
        std::mem::swap(&mut context.func, function);
        let compiled = context.compile(isa, &mut ControlPlane::default());
        compiled.map_err(|error| anyhow!("cannot compile {}: {}", error.func.name, error.inner))?;
    }
    Ok(())
}

fn define(
    functions: Vec<Function>,
    module: &mut dyn Module,
    mut prepare: impl FnMut(&mut Context, &dyn TargetIsa) -> Result<()>,
) -> Result<()> {
    // The methods that are counted must not be inlined here.
    let module = std::hint::black_box(module);
    let mut functions = names::declare(functions, module)?;
    let mut context = Context::new();
    let ((), whole) = measured(|| {
        for (id, function) in &mut functions {
            context.clear();
            std::mem::swap(&mut context.func, function);
            prepare(&mut context, module.isa())?;
            module.define_function_with_control_plane(
                *id,
                &mut context,
                &mut Default::default(),
            )?;
        }
        Ok(())
    })?;
    eprintln!("compile_seconds={} compile_bytes={}", whole.as_secs_f64(), heap::peak());
    Ok(())
}
