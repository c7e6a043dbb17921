//! The steps that all commands share: read, optimize, compile, and say what happened.

use crate::args::{Format, Options};
use crate::backend::{self, Code};
use crate::input::target::Destination;
use crate::input::{Program, Source};
use crate::setup::Setup;
use crate::{Streams, explain, output, stats};
use anyhow::{Context, Result};
use clif_memopt::{Definition, Emit, Optimizer, Stats};
use cranelift_codegen::ir::Function;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

/// One command at work.
pub(crate) struct Session<'a, 'io> {
    pub streams: &'a mut Streams<'io>,
    pub options: &'a Options,
    pub setup: Setup,
    /// Without `--threads`, rayon's global pool is used.
    pool: Option<rayon::ThreadPool>,
    totals: stats::Totals,
    library_time: Duration,
    cranelift_time: Option<Duration>,
    run_time: Option<Duration>,
    explain_format: Option<Format>,
    /// What `--explain-output` will receive.
    explanations: Vec<u8>,
}

/// A function after our passes.
pub(crate) struct Optimized {
    pub func: Function,
    pub stats: Stats,
    /// Whether it is to be compiled: not dropped, and not defined elsewhere.
    pub is_emitted: bool,
    pub changed: bool,
}

impl Optimized {
    pub(crate) fn emitted(&self) -> Option<&Function> {
        self.is_emitted.then_some(&self.func)
    }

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
        Ok(Self {
            setup: Setup::new(options, streams.stdin)?,
            pool: options.threads.map(|threads| pool(threads).build()).transpose()?,
            streams,
            options,
            totals: stats::Totals::default(),
            library_time: Duration::ZERO,
            cranelift_time: None,
            run_time: None,
            explain_format: options.explain_format(),
            explanations: Vec::new(),
        })
    }

    /// Gathers remarks for a page, to which the filters then apply.
    pub(crate) fn with_remarks(mut self) -> Self {
        self.setup.wants_remarks = true;
        self.explain_format = self.options.explain;
        self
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
        if let Some(warning) = program.cost_of_repeated_names(&self.setup.facts()?) {
            writeln!(self.streams.stderr, "warning: {warning}")?;
        }
        Ok(program)
    }

    /// Optimizes a copy of each function.
    pub(crate) fn optimize(&mut self, program: &Program) -> Result<Vec<Optimized>> {
        let mut optimized = self.run_library(program, &self.setup)?;
        if let Some(dump) = &program.dump {
            let each = optimized.iter_mut().zip(&program.functions);
            each.for_each(|(it, input)| dump.names.apply(&mut it.func, &input.func.name));
        }
        self.library_time += optimized.iter().map(|it| it.stats.time()).sum::<Duration>();
        self.inspect(program, &optimized)?;
        Ok(optimized)
    }

    /// The library's part of [`Self::optimize`], with no diagnostics.
    pub(crate) fn run_library(&self, program: &Program, setup: &Setup) -> Result<Vec<Optimized>> {
        let isa = &*program.isa;
        if let Some(dump) = &program.dump {
            let outputs = self.busy("optimizing", || dump.replay(&program.isa, setup));
            return outputs.map_err(|failure| failure.describe(program));
        }
        let mut funcs: Vec<_> = program.functions.iter().map(|it| it.func.clone()).collect();
        let mut batch: Vec<_> = funcs.iter_mut().map(Definition::new).collect();
        for (definition, _) in batch.iter_mut().zip(&program.functions).filter(|it| !it.1.is_needed)
        {
            definition.emit = Emit::IfReached;
        }
        let config = setup.config(None)?;
        let run = || Optimizer::new(config).run_batch(&mut batch, isa);
        let stats = self.busy("optimizing", run).map_err(|refusal| program.refused(refusal))?;

        let results = funcs.into_iter().zip(stats).zip(&program.functions);
        let optimized = results.map(|((func, stats), input)| {
            let (is_emitted, changed) = (stats.dropped_functions() == 0, func != input.func);
            Optimized { func, stats, is_emitted, changed }
        });
        Ok(optimized.collect())
    }

    /// Verifies our own work, and gathers the diagnostics that were asked for.
    fn inspect(&mut self, program: &Program, optimized: &[Optimized]) -> Result<()> {
        let pairs: Vec<_> = program.functions.iter().zip(optimized).collect();
        let verdicts = self.each("verifying", &pairs, |(before, after)| {
            if after.changed { program.verify(before, &after.func) } else { Ok(()) }
        });
        let verdict: Result<()> = verdicts.into_iter().collect();
        verdict.context("the optimizer made invalid code; `--verify-passes` finds the pass")?;

        if let Some(format) = self.explain_format {
            let findings = explain::Findings::new(self, program, optimized)?;
            explain::write(&mut self.explanations, format, &findings)?;
            if self.options.explain_output.is_none() {
                self.streams.stderr.write_all(&std::mem::take(&mut self.explanations))?;
            }
        }
        if self.options.stats {
            let isa = &*program.isa;
            let changes = self.each("measuring", &pairs, |(before, after)| {
                let size =
                    |func| stats::Size::of(func, backend::compile(func, isa, false).ok().as_ref());
                let sides =
                    [before.linkage.is_definable().then_some(&before.func), after.emitted()];
                sides.map(|func| func.map(size).unwrap_or_default())
            });
            for (sizes, after) in changes.into_iter().zip(optimized) {
                self.totals.add(sizes, &after.stats);
            }
        }
        Ok(())
    }

    /// Compiles each function that is to be emitted.
    pub(crate) fn compile(
        &mut self,
        program: &Program,
        all: &[Optimized],
    ) -> Vec<Option<Result<Code>>> {
        let compile = |func: &Function| backend::compile(func, &*program.isa, false);
        let codes = self.each("compiling", all, |it| it.emitted().map(compile));
        let time: Duration = codes.iter().flatten().flatten().map(|code| code.time).sum();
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
