//! `cargo xtask bench jit`: the language's programs, with and without the optimizer.

use anyhow::Result;
use bench_harness::{Options, Report, Trial, measure, tools};
use clap::Parser;
use std::process::Command;

/// Each arm's name, `--optimize` and `--opt-level`.
const ARMS: [[&str; 3]; 6] = [
    ["stock", "stock", "speed"],
    ["ours, no facts", "switch", "speed"],
    ["ours", "facts", "speed"],
    ["ours, inlining", "inlining", "speed"],
    ["stock at none", "stock", "none"],
    ["ours at none", "facts", "none"],
];

fn main() -> Result<()> {
    let options = Options::parse();
    let programs = options.select(bench_jit::benchmark_programs()?, |(name, _)| name)?;
    let jit = tools::build_binary("bench-jit", "jit")?;
    // A count needs no repetition to be steady, and valgrind is slow.
    let rounds = if options.count { "1" } else { "20" };
    let mut trials = Vec::new();
    for (name, path) in &programs {
        for [arm, optimize, opt_level] in ARMS {
            let mut command = Command::new(&jit);
            command.arg(path).args([rounds, "--optimize", optimize, "--opt-level", opt_level]);
            trials.push(Trial::command(name, arm, command).counting_only("bench_jit::*Jit*::run"));
        }
    }
    let measured = measure(&options, trials)?;

    let mut report = Report::default();
    for (level, stock) in [("speed", "stock"), ("none", "stock at none")] {
        let arms = measured.filter(|_, arm| ARMS.iter().any(|it| it[0] == arm && it[2] == level));
        let title = |what| format!("The worked JIT at opt_level={level}: {what} stock");
        let speed = options.speed_metric("run_seconds");
        report.add(arms.speedups(&title("speed-up over"), speed, stock)?);
        if !options.count {
            report.add(arms.costs(&title("compile time against"), "compile_seconds", stock)?);
        }
    }
    report.finish(&options)
}
