//! `cargo xtask bench native`: real libraries, from unoptimized LLVM IR through Cranelift.
//!
//! LLVM's memory passes and ours get the same code, the same facts and the same back end.

mod arms;
mod llvm;
mod prepare;
mod programs;
mod toolchain;
mod translate;

use anyhow::{Context, Result, ensure};
use arms::{ARMS, Arm, CEILING, STOCK, STOCK_INLINED};
use bench_harness::{Measurements, Options, Report, Table, Trial, Unit, WALL_SECONDS};
use bench_harness::{measure, progress, tools};
use clap::Parser;
use prepare::{INLINED, PLAIN};
use programs::Program;
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Compares stock Cranelift, clif-memopt and LLVM's passes on real Rust and C libraries
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench native")]
struct Arguments {
    #[command(flatten)]
    options: Options,

    /// Another folder of programs, laid out like benches/native/programs
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,

    /// Use this build of `memopt`, instead of building the workspace's
    #[arg(long, value_name = "FILE")]
    memopt: Option<PathBuf>,

    /// Leave out the arms that run LLVM's memory passes
    #[arg(long)]
    quick: bool,
}

/// A program's name and the folder of its files.
type Prepared = (String, PathBuf);

fn main() -> Result<()> {
    let Arguments { options, programs, memopt, quick } = Arguments::parse();
    ensure!(
        cfg!(all(target_arch = "x86_64", target_os = "linux")),
        "this suite needs x86-64 Linux"
    );
    tools::require(&toolchain::NEEDS)?;
    let folder = programs.unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("programs"));
    let programs = options.select(programs::find(&folder)?, |program| &program.name)?;
    let memopt = memopt.map_or_else(|| tools::build_binary("clif-memopt-cli", "memopt"), Ok)?;
    let arms: Vec<&Arm> = ARMS.iter().filter(|arm| !(quick && arm.uses_llvm_passes())).collect();

    let work = tools::work_dir("native")?;
    let prepared = prepare_all(&programs, &work)?;
    let compiled = compile_all(&options, &prepared, &arms, &memopt)?;
    let ran = measure(&options, link_all(&prepared, &arms, &toolchain::rust_runtime(&work)?)?)?;

    let mut report = Report::default();
    for (inlining, which) in [(false, "without"), (true, "with")] {
        let belongs = |name: &str| {
            let arm = arms.iter().find(|arm| arm.name == name);
            name == STOCK || arm.is_none_or(|arm| arm.inlines()) == inlining
        };
        let title = format!("Real libraries, {which} inlining: speed-up over stock");
        let metric = options.speed_metric(WALL_SECONDS);
        report.add(ran.filter(|_, arm| belongs(arm)).speedups(&title, metric, STOCK)?);
    }
    for (title, metric) in [("The library's", "memopt_seconds"), ("The whole", "compile_seconds")] {
        let title = format!("{title} compile time, against stock's on the same CLIF");
        report.add(compile_costs(&title, metric, &compiled, &prepared)?);
    }
    report.finish(&options)
}

fn prepare_all(programs: &[Program], work: &Path) -> Result<Vec<Prepared>> {
    let bar = progress("translating", programs.len());
    let prepare = |program: &Program| {
        let folder = work.join(&program.name);
        std::fs::create_dir_all(&folder)?;
        let prepared = program.compile(&folder, &work.join(".cargo-target"));
        let prepared = prepared.and_then(|whole| prepare::prepare(&whole, &folder));
        prepared.with_context(|| format!("cannot prepare `{}`", program.name))?;
        bar.inc(1);
        Ok((program.name.clone(), folder))
    };
    programs.par_iter().map(prepare).collect()
}

/// Makes every object file, and times those that start from unoptimized CLIF.
fn compile_all(
    options: &Options,
    programs: &[Prepared],
    arms: &[&Arm],
    memopt: &Path,
) -> Result<Measurements> {
    let (mut timed, mut untimed) = (Vec::new(), Vec::new());
    for (name, folder) in programs {
        for arm in arms {
            let trials = if arm.uses_llvm_passes() { &mut untimed } else { &mut timed };
            trials.push(Trial::command(name, arm.name, arm.compile(memopt, folder)));
        }
    }
    let timing = |runs| Options { runs, count: false, ..options.clone() };
    measure(&timing(1), untimed)?;
    measure(&timing(if options.count { 1 } else { options.runs.min(3) }), timed)
}

fn link_all(programs: &[Prepared], arms: &[&Arm], runtime: &Path) -> Result<Vec<Trial<'static>>> {
    let bar = progress("linking", programs.len());
    let mut trials = Vec::new();
    for (name, folder) in bar.wrap_iter(programs.iter()) {
        for arm in arms {
            trials.push(Trial::command(name, arm.name, Command::new(arm.link(folder, runtime)?)));
        }
        let ceiling = toolchain::link(&[&folder.join("O2.o"), runtime], folder.join("O2"))?;
        trials.push(Trial::command(name, CEILING, Command::new(ceiling)));
    }
    Ok(trials)
}

fn compile_costs(
    title: &str,
    metric: &str,
    compiled: &Measurements,
    programs: &[Prepared],
) -> Result<Table> {
    let mut table = Table::new(title, Unit::Ratio);
    for (name, _) in programs {
        for (form, stock) in [(PLAIN, STOCK), (INLINED, STOCK_INLINED)] {
            let whole = compiled.best(name, stock, "compile_seconds")?;
            for arm in ARMS
                .iter()
                .filter(|it| it.form == form && it.name != stock && !it.uses_llvm_passes())
            {
                table.set(name, arm.name, compiled.best(name, arm.name, metric)? / whole);
            }
        }
    }
    Ok(table)
}
