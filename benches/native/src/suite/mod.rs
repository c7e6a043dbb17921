//! The benchmark: real libraries, from unoptimized LLVM IR through Cranelift.
//!
//! LLVM's passes and ours get the same code, the same facts and the same back end.

mod arms;
mod prepare;
mod programs;

use crate::cache::cached;
use crate::toolchain;
use anyhow::{Context, Result};
use arms::{ARMS, Arm, Form};
use bench_harness::{Measurements, Options, Report, Table, Trial, Unit, WALL_SECONDS};
use bench_harness::{measure, progress, tools};
use programs::Program;
use rayon::prelude::*;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The arm without Cranelift.
const CEILING: &str = "LLVM -O2";

/// Compares stock Cranelift, clif-memopt and LLVM's passes on real Rust and C libraries
#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask bench native")]
pub struct Arguments {
    #[command(flatten)]
    options: Options,

    /// How often to time each compilation
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    compile_runs: u32,

    /// Another folder of programs, laid out like benches/native/programs
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,

    /// Use this build of `memopt`, instead of building the workspace's
    #[arg(long, value_name = "FILE")]
    memopt: Option<PathBuf>,

    /// Leave out the arms that put LLVM's passes in our place
    #[arg(long)]
    quick: bool,
}

/// A program whose CLIF is ready.
struct Prepared {
    name: String,
    folder: PathBuf,
    arms: Vec<&'static Arm>,
}

/// Builds and measures the programs, and prints the tables.
pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { options, compile_runs, programs, memopt, quick } = arguments;
    toolchain::require()?;
    let folder = programs.unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("programs"));
    let programs = options.select(programs::find(&folder)?, |program| &program.name)?;
    let memopt = memopt.map_or_else(|| tools::build_binary("clif-memopt-cli", "memopt"), Ok)?;

    let work = tools::work_dir("native")?;
    let prepared = prepare_all(&programs, quick, &work)?;
    compile_rivals(&prepared, &memopt)?;
    let timing = Options { runs: compile_runs, count: false, ..options.clone() };
    let compiled = measure(&timing, compilations(&prepared, &memopt))?;
    let ran = measure(&options, link_all(&prepared, &toolchain::rust_runtime(&work)?)?)?;

    let mut report = Report::default();
    for table in speedups(&ran, options.speed_metric(WALL_SECONDS), &prepared)? {
        report.add(table);
    }
    for (title, metric) in [("The library's", "memopt_seconds"), ("The whole", "compile_seconds")] {
        let title = format!("{title} compile time, against stock's on the same CLIF");
        report.add(compile_costs(&title, metric, &compiled, &prepared)?);
    }
    report.finish(&options)
}

fn prepare_all(programs: &[Program], quick: bool, work: &Path) -> Result<Vec<Prepared>> {
    let bar = progress("translating", programs.len());
    let prepare = |program: &Program| {
        let (name, folder) = (program.name.clone(), work.join(&program.name));
        prepare::prepare(program, &folder, &work.join(".cargo-target"))
            .with_context(|| format!("cannot prepare `{name}`"))?;
        bar.inc(1);
        let arms = ARMS.iter().filter(|arm| Form::all_of(program).contains(&arm.form));
        let arms = arms.filter(|arm| !(quick && arm.pipeline.runs_passes())).collect();
        Ok(Prepared { name, folder, arms })
    };
    programs.par_iter().map(prepare).collect()
}

fn builds(programs: &[Prepared]) -> impl Iterator<Item = (&Prepared, &Arm)> {
    programs.iter().flat_map(|program| program.arms.iter().map(move |&arm| (program, arm)))
}

/// Makes the object files of the arms with LLVM's passes. They are not timed, and of `memopt` they
/// depend on its Cranelift alone.
fn compile_rivals(programs: &[Prepared], memopt: &Path) -> Result<()> {
    let version = tools::run(Command::new(memopt).arg("--version"))?.stdout;
    let rivals = Vec::from_iter(builds(programs).filter(|(_, arm)| arm.pipeline.runs_passes()));
    let bar = progress("compiling", rivals.len());
    rivals.par_iter().try_for_each(|(Prepared { folder, .. }, arm)| {
        let key = (fs::read(arm.clif(folder))?, arm.options, &version, cranelift_codegen::VERSION);
        cached(&arm.object(folder), key, || {
            tools::run(&mut arm.compile(memopt, folder)).map(drop)
        })?;
        bar.inc(1);
        Ok(())
    })
}

/// Trials that make the other object files.
fn compilations(programs: &[Prepared], memopt: &Path) -> Vec<Trial<'static>> {
    let timed = builds(programs).filter(|(_, arm)| !arm.pipeline.runs_passes());
    timed
        .map(|(it, arm)| Trial::command(&it.name, arm.name, arm.compile(memopt, &it.folder)))
        .collect()
}

fn link_all(programs: &[Prepared], runtime: &Path) -> Result<Vec<Trial<'static>>> {
    let bar = progress("linking", programs.len());
    let link = |Prepared { name, folder, arms }: &Prepared| {
        let trial = |arm, executable| (name.clone(), arm, executable);
        let linked = arms.iter().map(|arm| Ok(trial(arm.name, arm.link(folder, runtime)?)));
        let mut linked = linked.collect::<Result<Vec<_>>>()?;
        let ceiling = toolchain::link(&[folder.join("O2.o"), runtime.into()], folder.join("O2"))?;
        linked.push(trial(CEILING, ceiling));
        bar.inc(1);
        Ok(linked)
    };
    let linked = programs.par_iter().map(link).collect::<Result<Vec<_>>>()?.into_iter().flatten();
    Ok(linked.map(|(name, arm, file)| Trial::command(&name, arm, Command::new(file))).collect())
}

fn speedups(ran: &Measurements, metric: &str, programs: &[Prepared]) -> Result<[Table; 3]> {
    let table = |subject: &str, form: Form, has_ceiling: bool, belongs: fn(&Arm) -> bool| {
        let has_form = |name: &str| {
            builds(programs).any(|(program, arm)| program.name == name && arm.form == form)
        };
        let is_column = |name: &str| match ARMS.iter().find(|arm| arm.name == name) {
            Some(arm) => name == form.stock() || belongs(arm),
            None => has_ceiling,
        };
        let part = ran.filter(|program, arm| has_form(program) && is_column(arm));
        part.speedups(&format!("{subject}: speed-up over stock"), metric, form.stock())
    };
    Ok([
        table("Real libraries, without inlining", Form::Plain, false, |arm| {
            arm.form != Form::Naive && !arm.may_inline()
        })?,
        table("Real libraries, with inlining", Form::Plain, true, |arm| {
            arm.form != Form::Naive && arm.may_inline()
        })?,
        table("C with every local in a slot", Form::Naive, true, |arm| arm.form == Form::Naive)?,
    ])
}

fn compile_costs(
    title: &str,
    metric: &str,
    compiled: &Measurements,
    programs: &[Prepared],
) -> Result<Table> {
    let mut table = Table::new(title, Unit::Ratio);
    for (Prepared { name, .. }, arm) in builds(programs).filter(|(_, arm)| arm.is_ours()) {
        let whole = compiled.best(name, arm.form.stock(), "compile_seconds")?;
        table.set(name, arm.name, compiled.best(name, arm.name, metric)? / whole);
    }
    Ok(table)
}
