//! What the library costs beside Cranelift, through each interface and in each pass.

use crate::worker::{self, Job};
use anyhow::Result;
use bench_harness::tools::{self, Need};
use bench_harness::{INSTRUCTIONS, Measurements, Options, Report, Table, Trial, Unit, measure};
use clif_memopt::Pass;
use std::path::{Path, PathBuf};
use std::process::Command;

const LEVELS: [&str; 2] = ["full", "fast"];
const STOCK: &str = "stock";
const STOCK_MODULE: &str = "module, stock";
const STOCK_MEMOPT: &str = "memopt, stock";
/// GNU time, which reports a process's peak memory.
const TIME: &str = "/usr/bin/time";

/// A workload's name and CLIF file.
pub(crate) type Input = (String, PathBuf);

pub(crate) fn run(
    options: &Options,
    inputs: &[Input],
    memopt: Option<PathBuf>,
    report: &mut Report,
) -> Result<()> {
    if options.count {
        return count(options, inputs, report);
    }
    tools::require(&[Need::new(TIME, "time")])?;
    let memopt = memopt.map_or_else(|| tools::build_binary("clif-memopt-cli", "memopt"), Ok)?;
    let mut trials = Vec::new();
    for (name, file) in inputs {
        trials.push(worker::trial(name, STOCK, Job::Stock, file, &[])?);
        trials.push(worker::trial(name, STOCK_MODULE, Job::StockModule, file, &[])?);
        trials.push(memopt_trial(name, STOCK_MEMOPT, &memopt, file, &["--passes", "none"])?);
        for level in LEVELS {
            let (arm, options) = (|what| format!("{what}, {level}"), ["--level", level]);
            for (what, job) in [
                ("function", Job::Function),
                ("alternating", Job::Alternating),
                ("module", Job::Module),
                ("batch", Job::Batch),
                ("time", Job::PassTime),
                ("memory", Job::PassMemory),
            ] {
                trials.push(worker::trial(name, &arm(what), job, file, &options)?);
            }
            trials.push(memopt_trial(name, &arm("memopt"), &memopt, file, &options)?);
        }
    }
    tabulate(&measure(options, trials)?, inputs, report)
}

fn memopt_trial(
    name: &str,
    arm: &str,
    memopt: &Path,
    file: &Path,
    options: &[&str],
) -> Result<Trial<'static>> {
    let mut command = Command::new(TIME);
    command.arg("--format=resident_kib=%M").arg(memopt).arg("compile").arg(file).args(options);
    command
        .args(["--time", "--threads", "1", "-o"])
        .arg(tools::work_dir("compile")?.join("memopt.o"));
    Ok(Trial::command(name, arm, command))
}

fn tabulate(measured: &Measurements, inputs: &[Input], report: &mut Report) -> Result<()> {
    let mut library = Table::new("The library's time, against stock's compile time", Unit::Ratio);
    let mut whole = Table::new("The whole compile's time, against stock's", Unit::Ratio);
    let mut memory = Table::new("Peak memory", Unit::Bytes);
    let mut pass_time = Table::new("Each pass's time", Unit::Seconds);
    let mut pass_memory =
        Table::new("What each pass adds to the library's peak memory", Unit::Bytes);
    for (name, _) in inputs {
        let resident = |arm: &str| {
            let kib = measured.best(name, arm, "resident_kib");
            kib.map(|kib| bench_harness::Cell::exact(kib.value * 1024.0))
        };
        memory.set("Cranelift alone", name, measured.best(name, STOCK, "compile_bytes")?);
        memory.set("`memopt`'s process, stock", name, resident(STOCK_MEMOPT)?);
        for level in LEVELS {
            let arm = |what| format!("{what}, {level}");
            let best = |what, metric: &str| measured.best(name, &arm(what), metric);
            for (what, stock) in [
                ("function", STOCK),
                ("alternating", STOCK_MODULE),
                ("module", STOCK_MODULE),
                ("batch", STOCK),
                ("memopt", STOCK_MEMOPT),
            ] {
                let stock = measured.best(name, stock, "compile_seconds")?;
                library.set(name, &arm(what), best(what, "memopt_seconds")? / stock);
                whole.set(name, &arm(what), best(what, "compile_seconds")? / stock);
            }
            memory.set(
                &arm("the library alone, function"),
                name,
                best("function", "library_bytes")?,
            );
            memory.set(&arm("the library alone, batch"), name, best("batch", "library_bytes")?);
            memory.set(&arm("module with Cranelift"), name, best("module", "compile_bytes")?);
            memory.set(&arm("`memopt`'s process"), name, resident(&arm("memopt"))?);
            for pass in Pass::ALL.iter().map(|pass| pass.name()).chain(["other"]) {
                pass_time.set(pass, &arm(name), best("time", pass)?);
                pass_memory.set(pass, &arm(name), best("memory", pass)?);
            }
        }
    }
    [library, whole, memory, pass_time, pass_memory]
        .into_iter()
        .for_each(|table| report.add(table));
    Ok(())
}

fn count(options: &Options, inputs: &[Input], report: &mut Report) -> Result<()> {
    let mut trials = Vec::new();
    for (name, file) in inputs {
        trials.push(worker::trial(name, STOCK, Job::Stock, file, &[])?);
        for level in LEVELS {
            let options = ["--level", level];
            trials.push(worker::trial(name, level, Job::Library, file, &options)?);
            for (what, job) in [("alternating", Job::Alternating), ("module", Job::Module)] {
                trials.push(worker::trial(name, &format!("{what}, {level}"), job, file, &options)?);
            }
        }
    }
    let title = "The library's instructions, against those of stock's compile";
    report.add(measure(options, trials)?.costs(title, INSTRUCTIONS, STOCK)?);
    Ok(())
}
