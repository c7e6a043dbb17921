//! Checks generated programs in volume. `cargo xtask fuzz programs` runs this.

use clap::Parser;
use clif_memopt_check::{Program, Summary};
use std::process::ExitCode;

/// How many programs are checked between two reports of progress.
const BATCH: u64 = 20_000;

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
}

fn main() -> ExitCode {
    let options = Options::parse();
    if options.print {
        print!("{}", Program::from_seed(options.seed));
        return ExitCode::SUCCESS;
    }
    let end = options.seed.saturating_add(options.count);
    let mut summary = Summary::default();
    for start in (options.seed..end).step_by(BATCH as usize) {
        let allowed = usize::from(options.failures).saturating_sub(summary.failures.len());
        if allowed == 0 {
            break;
        }
        summary = summary + Summary::of_seeds(start..end.min(start.saturating_add(BATCH)), allowed);
        eprintln!(
            "{} of {} programs, {} failed",
            summary.programs,
            options.count,
            summary.failures.len()
        );
    }
    println!("{summary}");
    if summary.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
