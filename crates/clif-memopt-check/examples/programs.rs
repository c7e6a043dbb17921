//! Checks generated programs in volume. `cargo xtask fuzz programs` runs this.

use anyhow::{Result, ensure};
use clap::Parser;
use clif_memopt_check::{Cost, Measure, NativeRunner, Program, Summary, Target};
use rayon::prelude::*;
use std::ops::Range;

/// How many programs are checked between two reports of progress.
const BATCH: u16 = 20_000;
/// How many are linked into one executable.
const NATIVE_BATCH: u16 = 500;

/// How many programs a report of costs names for each measure.
const WORST: usize = 10;

/// Checks generated programs, and prints shrunk counterexamples and how often each rule fired.
#[derive(Parser)]
#[command(bin_name = "cargo xtask fuzz programs")]
struct Options {
    /// How many programs to check.
    #[arg(long, default_value_t = 10_000)]
    count: u64,
    /// The seed of the first program; the others follow it.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    failures: u16,
    /// Print the first program instead.
    #[arg(long)]
    print: bool,
    /// Run programs as machine code instead, for every target. This needs AVX2,
    /// aarch64-linux-gnu-gcc and qemu-aarch64.
    #[arg(long, conflicts_with_all = ["print", "failures"])]
    native: bool,
    /// Report instead the programs that we make larger or slower than Cranelift alone does.
    #[arg(long, conflicts_with_all = ["print", "failures", "native"])]
    cost: bool,
}

fn report_costs(seeds: Range<u64>) {
    let measure = |seed| Some((seed, Cost::of(&Program::from_seed(seed))?));
    let costs: Vec<_> = seeds.into_par_iter().filter_map(measure).collect();
    println!("{} programs compile", costs.len());
    report_worst("bytes of code", costs.iter().map(|(seed, it)| (*seed, it.code)));
    report_worst("instructions executed", costs.iter().map(|(seed, it)| (*seed, it.executed)));
}

fn report_worst(what: &str, measures: impl Iterator<Item = (u64, Measure)>) {
    let ratio = |it: Measure| it.ours as f64 / it.stock as f64;
    let mut measures: Vec<_> = measures.filter(|(_, it)| it.stock > 0).collect();
    measures.sort_by(|a, b| ratio(b.1).total_cmp(&ratio(a.1)));
    let total = |side: fn(&Measure) -> u64| measures.iter().map(|it| side(&it.1)).sum();
    let all = Measure { stock: total(|it| it.stock), ours: total(|it| it.ours) };
    println!("{what}: {:.2} times stock's in all, and at worst", ratio(all));
    for &(seed, it) in measures.iter().take(WORST) {
        let program = Program::from_seed(seed);
        println!("{:8.2}  {} to {}  {}", ratio(it), it.stock, it.ours, program.description());
    }
}

fn run_natively(seeds: Range<u64>) -> Result<()> {
    for target in Target::ALL {
        let runner = NativeRunner::new(target)?;
        let runs = batches(seeds.clone(), NATIVE_BATCH).map(|seeds| runner.check_seeds(seeds));
        println!("{target:?}: {} runs agree", runs.sum::<Result<usize>>()?);
    }
    Ok(())
}

fn batches(seeds: Range<u64>, size: u16) -> impl Iterator<Item = Range<u64>> {
    let end = seeds.end;
    seeds.step_by(size.into()).map(move |start| start..end.min(start.saturating_add(size.into())))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let seeds = options.seed..options.seed.saturating_add(options.count);
    if options.print {
        print!("{}", Program::from_seed(options.seed));
        return Ok(());
    }
    if options.cost {
        report_costs(seeds);
        return Ok(());
    }
    if options.native {
        return run_natively(seeds);
    }
    let mut summary = Summary::default();
    for seeds in batches(seeds, BATCH) {
        let allowed = usize::from(options.failures).saturating_sub(summary.failures.len());
        if allowed == 0 {
            break;
        }
        summary = summary + Summary::of_seeds(seeds, allowed);
        eprintln!(
            "{} of {} programs, {} failed",
            summary.programs,
            options.count,
            summary.failures.len()
        );
    }
    println!("{summary}");
    ensure!(summary.failures.is_empty(), "the optimizer is wrong on some programs");
    Ok(())
}
