//! The steps that all commands share: read, optimize, compile, and say what happened.

use crate::args::{self, Options};
use crate::backend::{self, Code};
use crate::input::target::Destination;
use crate::input::{Program, Source};
use crate::{Streams, explain, facts, output, stats};
use anyhow::{Context, Result};
use clif_memopt::{Config, Definition, Facts, Level, Optimizer, Stats};
use cranelift_codegen::ir::Function;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// One command at work.
pub(crate) struct Session<'a, 'io> {
    pub streams: &'a mut Streams<'io>,
    pub options: &'a Options,
    pub config: Config,
    pub facts: Facts,
    /// Without `--threads`, rayon's global pool is used.
    pool: Option<rayon::ThreadPool>,
    totals: stats::Totals,
    library_time: Duration,
    cranelift_time: Option<Duration>,
    run_time: Option<Duration>,
    /// What `--explain-output` will receive.
    explanations: Vec<u8>,
}

/// A function after our passes.
pub(crate) struct Optimized {
    pub func: Function,
    pub stats: Stats,
    changed: bool,
}

impl Optimized {
    /// The function without the value aliases that rewrites leave behind.
    pub(crate) fn readable(&self) -> Cow<'_, Function> {
        let mut func = Cow::Borrowed(&self.func);
        if self.changed {
            func.to_mut().dfg.resolve_all_aliases();
        }
        func
    }
}

impl<'a, 'io> Session<'a, 'io> {
    pub(crate) fn new(options: &'a Options, streams: &'a mut Streams<'io>) -> Result<Self> {
        let pool = |threads: u16| rayon::ThreadPoolBuilder::new().num_threads(threads.into());
        let facts = facts::load(&options.facts, streams.stdin)?;
        Ok(Self {
            config: config(options, facts.clone()),
            facts,
            pool: options.threads.map(|threads| pool(threads).build()).transpose()?,
            streams,
            options,
            totals: stats::Totals::default(),
            library_time: Duration::ZERO,
            cranelift_time: None,
            run_time: None,
            explanations: Vec::new(),
        })
    }

    /// Gathers remarks even without `--explain`.
    pub(crate) fn with_remarks(self) -> Self {
        Self { config: self.config.remarks(true), ..self }
    }

    /// Reads and verifies a file.
    pub(crate) fn read(&mut self, path: &Path, destination: Destination) -> Result<Program> {
        let source = Source::read(path, self.streams.stdin)?;
        let program = Program::parse(source, self.options, destination)?;
        if program.functions.is_empty() {
            writeln!(self.streams.stderr, "warning: {} has no functions", program.source.name)?;
        }
        let verdicts =
            self.each("verifying", &program.functions, |it| program.verify(it, &it.func));
        verdicts.into_iter().collect::<Result<()>>()?;
        Ok(program)
    }

    /// Optimizes a copy of each function.
    pub(crate) fn optimize(&mut self, program: &Program) -> Result<Vec<Optimized>> {
        let optimized = self.run_library(program, self.config.clone())?;
        self.library_time += optimized.iter().map(|it| it.stats.time()).sum::<Duration>();
        self.inspect(program, &optimized)?;
        Ok(optimized)
    }

    /// The library's part of [`Self::optimize`], with no diagnostics.
    pub(crate) fn run_library(&self, program: &Program, config: Config) -> Result<Vec<Optimized>> {
        let mut funcs: Vec<_> = program.functions.iter().map(|it| it.func.clone()).collect();
        let mut batch: Vec<_> = funcs.iter_mut().map(Definition::new).collect();
        let run = || Optimizer::new(config).run_batch(&mut batch, &*program.isa);
        let stats = self.busy("optimizing", run).map_err(|refusal| program.refused(refusal))?;

        let results = funcs.into_iter().zip(stats).zip(&program.functions);
        Ok(results
            .map(|((func, stats), input)| Optimized { changed: func != input.func, func, stats })
            .collect())
    }

    /// Verifies our own work, and gathers the diagnostics that were asked for.
    fn inspect(&mut self, program: &Program, optimized: &[Optimized]) -> Result<()> {
        let pairs: Vec<_> = program.functions.iter().zip(optimized).collect();
        let verdicts = self.each("verifying", &pairs, |(before, after)| {
            if after.changed { program.verify(before, &after.func) } else { Ok(()) }
        });
        let verdict: Result<()> = verdicts.into_iter().collect();
        verdict.context("the optimizer made invalid code; `--verify-passes` finds the pass")?;

        if let Some(format) = self.options.explain {
            explain::write(&mut self.explanations, format, program, optimized)?;
            if self.options.explain_output.is_none() {
                self.streams.stderr.write_all(&std::mem::take(&mut self.explanations))?;
            }
        }
        if self.options.stats {
            let isa = &*program.isa;
            let changes = self.each("measuring", &pairs, |(before, after)| {
                [&before.func, &after.func].map(|func| {
                    stats::Size::of(func, backend::compile(func, isa, false).ok().as_ref())
                })
            });
            for (sizes, after) in changes.into_iter().zip(optimized) {
                self.totals.add(sizes, &after.stats);
            }
        }
        Ok(())
    }

    /// Compiles each function to machine code.
    pub(crate) fn compile(&mut self, program: &Program, all: &[Optimized]) -> Vec<Result<Code>> {
        let codes =
            self.each("compiling", all, |it| backend::compile(&it.func, &*program.isa, false));
        let time: Duration = codes.iter().flatten().map(|code| code.time).sum();
        *self.cranelift_time.get_or_insert_default() += time;
        codes
    }

    /// Counts time that the compiled code itself took.
    pub(crate) fn add_run_time(&mut self, time: Duration) {
        *self.run_time.get_or_insert_default() += time;
    }

    /// Does a job on each item in parallel, showing progress. The results are in the items' order.
    pub(crate) fn each<T: Sync, R: Send>(
        &self,
        doing: &'static str,
        items: &[T],
        job: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        let bar = progress(doing, Some(items.len()));
        self.on_threads(|| items.par_iter().map(&job).inspect(|_| bar.inc(1)).collect())
    }

    /// Does work that cannot tell how far it is, showing how long it has taken.
    pub(crate) fn busy<R: Send>(&self, doing: &'static str, work: impl FnOnce() -> R + Send) -> R {
        let _shown = progress(doing, None);
        self.on_threads(work)
    }

    fn on_threads<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Prints the diagnostics that cover all files.
    pub(crate) fn finish(&mut self) -> Result<()> {
        if let Some(path) = &self.options.explain_output {
            output::write(path, &self.explanations, self.streams.stdout)?;
        }
        let stderr = &mut *self.streams.stderr;
        if self.options.stats {
            write!(stderr, "{}", self.totals)?;
        }
        if self.options.time {
            let times = [
                ("memopt", Some(self.library_time)),
                ("compile", self.cranelift_time.map(|time| time + self.library_time)),
                ("run", self.run_time),
            ];
            for (name, time) in times {
                if let Some(time) = time {
                    writeln!(stderr, "{name}_seconds={:.9}", time.as_secs_f64())?;
                }
            }
        }
        Ok(())
    }
}

fn config(options: &Options, facts: Facts) -> Config {
    let mut config = Config::default()
        .passes(options.passes.0.iter().copied())
        .level(match options.level {
            args::Level::Fast => Level::Fast,
            args::Level::Full => Level::Full,
        })
        .inlining(options.inline)
        .summaries(!options.no_summaries)
        .facts(facts)
        .module_wide_regions(options.module_wide_regions)
        .libcalls(options.libcalls)
        .visible_after_trap(options.visible_after_trap.clone().into())
        .remarks(options.explain.is_some())
        .verify_passes(options.verify_passes);
    if let Some(fuel) = options.fuel {
        config = config.fuel(fuel);
    }
    if options.time {
        config = config.clock(now).time_passes(options.stats);
    }
    config
}

/// Wall time. Reading a thread's CPU time takes a system call, which would distort short passes.
fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// A line on the terminal, if standard error is one, that goes away when it is dropped.
fn progress(doing: &'static str, functions: Option<usize>) -> ProgressBar {
    let (bar, template) = match functions {
        Some(count) => {
            (ProgressBar::new(count as u64), "{msg:10} [{bar:30}] {pos}/{len} functions")
        }
        None => (ProgressBar::no_length(), "{msg:10} {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = bar.with_style(style.progress_chars("=> ")).with_message(doing);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar.with_finish(ProgressFinish::AndClear)
}
