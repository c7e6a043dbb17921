//! Checks many generated modules, each from its own seed.

use clap::Parser;
use clif_memopt_wasm_check::{Case, Verdict};
use clif_memopt_wasmtime::clif_memopt::Pass;
use clif_memopt_wasmtime::{Recorder, Switch};
use rayon::prelude::*;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use wasmtime::error::{Result, format_err};

/// Runs generated Wasm modules with and without clif-memopt, and compares what they do.
#[derive(Parser)]
struct Arguments {
    /// How many modules to check
    #[arg(long, default_value_t = 1000)]
    count: u64,

    /// The seed of the first; the others follow on
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// The passes to run
    #[arg(long, value_name = "LIST", default_value = "all")]
    passes: String,

    /// Write each module that fails to this folder
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let recorder = Recorder::default();
    let switch = Switch::default().passes(Pass::parse_list(&arguments.passes)?).recorder(&recorder);
    let done = AtomicU64::new(0);

    let seeds = arguments.seed..arguments.seed.saturating_add(arguments.count);
    let verdicts = seeds.into_par_iter().map(|seed| {
        let verdict = arguments.check(seed, &switch);
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        if done.is_multiple_of(100) && std::io::stderr().is_terminal() {
            eprint!("{done} of {}\r", arguments.count);
        }
        verdict
    });
    let verdicts: Vec<_> = verdicts.collect::<Result<_>>()?;

    eprint!("{}", recorder.take());
    let count = |verdict| verdicts.iter().filter(|&&it| it == verdict).count();
    let [passed, failed, skipped] =
        [Some(Verdict::Passed), None, Some(Verdict::Skipped)].map(count);
    println!("{passed} passed, {failed} failed, {skipped} skipped");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Arguments {
    /// Gives `None` for a failure, once it has been reported.
    fn check(&self, seed: u64, switch: &Switch) -> Result<Option<Verdict>> {
        let Some(case) = Case::from_seed(seed) else { return Ok(Some(Verdict::Skipped)) };
        let check = std::panic::AssertUnwindSafe(|| case.check(switch));
        let error =
            match std::panic::catch_unwind(check).unwrap_or_else(|_| Err(format_err!("a panic"))) {
                Ok(verdict) => return Ok(Some(verdict)),
                Err(error) => error,
            };
        eprintln!("FAILED seed {seed}, {:?}: {error:?}\n", case.settings);
        if let Some(folder) = &self.save {
            std::fs::create_dir_all(folder)?;
            match &case.text {
                Some(text) => std::fs::write(folder.join(format!("{seed}.wat")), text)?,
                None => std::fs::write(folder.join(format!("{seed}.wasm")), &case.wasm)?,
            }
        }
        Ok(None)
    }
}
