//! `cargo xtask bench frontends`: what real frontends gain and lose, and whether their tests pass.

use anyhow::{Result, ensure};
use bench_frontends::rustc::{Backend, Profile};
use bench_frontends::{Arm, Verdicts, jit};
use bench_harness::{Cell, Options, Report, Table, Unit};
use clap::Parser;
use std::path::{Path, PathBuf};

/// Runs roto, veryl-simulator and rustc with and without the library. `--only` names frontends.
///
/// The first run builds them, in ~/.cache/clif-memopt or in $CLIF_MEMOPT_CACHE.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench frontends")]
struct Arguments {
    #[command(flatten)]
    options: Options,

    /// Run the frontends' own tests, and compare each arm's results with those of `off`
    #[arg(long, conflicts_with_all = ["count", "runs", "programs"])]
    test: bool,

    /// With --test: leave out coretests and alloctests, which take minutes for each arm
    #[arg(long, requires = "test")]
    quick: bool,

    /// The arms to compare with `off`
    #[arg(long, value_delimiter = ',', default_value = "default,inlining,llvm")]
    arms: Vec<Arm>,

    /// For rustc: the profiles to build with
    #[arg(long, value_delimiter = ',', default_value = "dev,release")]
    profiles: Vec<Profile>,

    /// For rustc: a package whose binaries are the programs, in place of benches/native/programs
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,
}

const RUSTC: &str = "rustc";

fn main() -> Result<()> {
    let Arguments { options, test, quick, mut arms, profiles, programs } = Arguments::parse();
    let names = jit::ALL.iter().map(|frontend| frontend.name).chain([RUSTC]);
    let names = options.select(names.collect(), |name| name)?;
    let jits = jit::ALL.into_iter().filter(|frontend| names.contains(&frontend.name));
    let rustc = || names.contains(&RUSTC).then(Backend::build).transpose();
    arms.push(Arm::Off);
    arms.sort();
    arms.dedup();
    let cranelift_arms: Vec<Arm> = arms.iter().copied().filter(|&arm| arm != Arm::Llvm).collect();

    let mut report = Report::default();
    if test {
        let mut tests = Tests::new(&cranelift_arms);
        for frontend in jits {
            tests.compare(frontend.name, |arm| frontend.test(arm))?;
        }
        if let Some(rustc) = rustc()? {
            for profile in profiles {
                let suite = |name| format!("rustc, {name}, {}", profile.name());
                tests.compare(&suite("examples"), |arm| rustc.test_examples(profile, arm))?;
                if !quick {
                    tests.compare(&suite("core and alloc"), |arm| {
                        rustc.test_standard_library(profile, arm)
                    })?;
                }
            }
        }
        report.add(tests.passed);
        report.finish(&options)?;
        ensure!(tests.differences == 0, "{} results differ from those of `off`", tests.differences);
        return Ok(());
    }

    for frontend in jits {
        frontend.bench(&options, &cranelift_arms, &mut report)?;
    }
    if let Some(rustc) = rustc()? {
        let own = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../native/programs");
        let package = programs.unwrap_or_else(own);
        for profile in profiles {
            rustc.bench(&package, profile, &options, &arms, &mut report)?;
        }
    }
    report.finish(&options)
}

/// The results of the suites so far.
struct Tests<'a> {
    arms: &'a [Arm],
    passed: Table,
    differences: usize,
}

impl<'a> Tests<'a> {
    /// The first of the arms is the baseline.
    fn new(arms: &'a [Arm]) -> Self {
        Self { arms, passed: Table::new("Tests passed", Unit::Count), differences: 0 }
    }

    /// Runs a suite in each arm, and prints what differs from the baseline.
    fn compare(&mut self, suite: &str, run: impl Fn(Arm) -> Result<Verdicts>) -> Result<()> {
        let mut baseline = None;
        for &arm in self.arms {
            let verdicts = run(arm)?;
            eprintln!("{suite}, {}: {} passed", arm.name(), verdicts.passed());
            self.passed.set(suite, arm.name(), Cell::exact(verdicts.passed() as f64));
            if let Some(baseline) = &baseline {
                let differences = verdicts.differences(baseline);
                differences.iter().for_each(|difference| eprintln!("  {difference}"));
                self.differences += differences.len();
            } else {
                verdicts.failed().for_each(|test| eprintln!("  {test} fails without the library"));
                ensure!(verdicts.passed() > 0, "no test of {suite} passes without the library");
                baseline = Some(verdicts);
            }
        }
        Ok(())
    }
}
