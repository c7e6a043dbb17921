//! The fuzzer: Csmith's random C programs must print the same checksum with us as without.

mod native;
mod process;
mod wasm;

use crate::frontend::Locals;
use crate::toolchain;
use anyhow::{Context, Result, ensure};
use bench_harness::progress;
use bench_harness::tools::{self, Need};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const INCLUDE: &str = "-I/usr/include/csmith";

const NEEDS: [Need; 3] = [
    Need::new("csmith", "csmith"),
    Need::new("/usr/include/csmith/csmith.h", "libcsmith-dev"),
    Need::new("prlimit", "util-linux"),
];

/// Checks that Csmith's C programs print the same checksums with clif-memopt as without
#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask fuzz csmith")]
pub struct Arguments {
    /// How many programs to check
    #[arg(long, value_name = "N", default_value_t = 100)]
    count: u32,

    /// The first program's seed; a seed also chooses the settings
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,

    /// The forms in which to compile each program, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "naive,plain,wasm")]
    forms: Vec<Form>,

    /// Use this build of `memopt`, instead of building the workspace's
    #[arg(long, value_name = "FILE")]
    memopt: Option<PathBuf>,

    /// Use this build of `memopt-wasm`, instead of building the workspace's
    #[arg(long, value_name = "FILE")]
    memopt_wasm: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Form {
    /// CLIF with every local in a slot
    Naive,
    /// CLIF after mem2reg
    Plain,
    /// Wasm, in Wasmtime
    Wasm,
}

impl Form {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What became of one program in one form.
enum Verdict {
    Same,
    /// The reference ran for too long. Csmith does not promise that its programs end.
    TimedOut,
    /// Stock went wrong, in this way, so nothing can be said of us.
    StockFails(String),
    /// We went wrong, in this way, and stock did not.
    Fails(String),
}

/// Each form to check, with the `memopt` or `memopt-wasm` that compiles it.
type Compilers = BTreeMap<Form, PathBuf>;

/// Checks the programs. Fails if one goes wrong, or if a form was never compared.
pub fn run(arguments: Arguments) -> Result<()> {
    toolchain::require()?;
    tools::require(&NEEDS)?;
    let end = arguments.seed.checked_add(arguments.count).context("the last seed is too large")?;
    let (compilers, work) = (compilers(&arguments)?, tools::work_dir("csmith")?);

    let bar = progress("checking", arguments.count as usize);
    let check_and_tell = |seed| {
        let folder = tempfile::Builder::new().prefix(&format!("{seed}-")).tempdir_in(&work)?;
        let verdicts = check(seed, &compilers, folder.path())
            .with_context(|| format!("cannot build the program of seed {seed}"))?;
        let mut problems =
            verdicts.iter().filter_map(|(form, it)| problem(seed, *form, it)).peekable();
        if problems.peek().is_some() {
            let (text, kept) = (problems.collect::<String>(), folder.keep());
            bar.suspend(|| println!("{text}  Its files are in {}", kept.display()));
        }
        bar.inc(1);
        Ok(verdicts)
    };
    let verdicts: Vec<_> =
        (arguments.seed..end).into_par_iter().map(check_and_tell).collect::<Result<_>>()?;
    bar.finish_and_clear();
    summarize(compilers.into_keys(), &Vec::from_iter(verdicts.into_iter().flatten()))
}

fn compilers(arguments: &Arguments) -> Result<Compilers> {
    let compiler = |&form: &Form| {
        let (given, package, binary) = match form {
            Form::Wasm => (&arguments.memopt_wasm, "clif-memopt-wasmtime", "memopt-wasm"),
            _ => (&arguments.memopt, "clif-memopt-cli", "memopt"),
        };
        let path = given.clone().map_or_else(|| tools::build_binary(package, binary), Ok)?;
        tools::run(Command::new(&path).arg("--version"))?;
        Ok((form, path))
    };
    arguments.forms.iter().map(compiler).collect()
}

fn check(seed: u32, compilers: &Compilers, folder: &Path) -> Result<Vec<(Form, Verdict)>> {
    let source = folder.join("program.c");
    let mut csmith = Command::new("csmith");
    // Smaller programs are cheaper, and easier to shrink. Csmith leaves a file where it runs.
    csmith.args(["--max-funcs", "5", "--seed", &seed.to_string()]).current_dir(folder);
    fs::write(&source, tools::run(&mut csmith)?.stdout)?;
    let Some(expected) = native::reference(&source)? else {
        return Ok(compilers.keys().map(|&form| (form, Verdict::TimedOut)).collect());
    };
    let check_form = |(&form, compiler): (&Form, &PathBuf)| {
        let folder = folder.join(form.name());
        fs::create_dir(&folder)?;
        let native = |locals| native::check(&source, locals, seed, compiler, &expected, &folder);
        let verdict = match form {
            Form::Naive => native(Locals::InSlots),
            Form::Plain => native(Locals::InVariables),
            Form::Wasm => wasm::check(&source, seed, compiler, &folder),
        };
        Ok((form, verdict?))
    };
    compilers.iter().map(check_form).collect()
}

fn problem(seed: u32, form: Form, verdict: &Verdict) -> Option<String> {
    let (what, how) = match verdict {
        Verdict::Same | Verdict::TimedOut => return None,
        Verdict::StockFails(how) => ("is skipped, because stock fails", how),
        Verdict::Fails(how) => ("FAILS", how),
    };
    let form = form.name();
    let repeat = format!("cargo xtask fuzz csmith --seed {seed} --count 1 --forms {form}");
    Some(format!("Seed {seed}, {form}, {what}: {how}\n  To repeat it: {repeat}\n"))
}

fn summarize(forms: impl Iterator<Item = Form>, verdicts: &[(Form, Verdict)]) -> Result<()> {
    let (mut failures, mut idle) = (0, Vec::new());
    for form in forms {
        let [mut same, mut failed, mut timed_out, mut stock_fails] = [0; 4];
        for (_, verdict) in verdicts.iter().filter(|(it, _)| *it == form) {
            *match verdict {
                Verdict::Same => &mut same,
                Verdict::Fails(_) => &mut failed,
                Verdict::TimedOut => &mut timed_out,
                Verdict::StockFails(_) => &mut stock_fails,
            } += 1;
        }
        println!(
            "{}: {same} agree, {failed} fail; skipped {timed_out} that time out without us \
             and {stock_fails} that stock fails",
            form.name()
        );
        failures += failed;
        idle.extend((same == 0).then(|| form.name()));
    }
    ensure!(failures == 0, "{failures} of the comparisons failed");
    ensure!(idle.is_empty(), "nothing was compared in these forms: {}", idle.join(", "));
    Ok(())
}

/// The choice that falls to this turn.
fn rotate<T: Copy>(choices: &[T], turn: u32) -> T {
    choices[turn as usize % choices.len()]
}

#[cfg(test)]
mod tests {
    use super::Form::{Naive, Wasm};
    use super::Verdict::{Fails, Same, StockFails, TimedOut};
    use super::*;

    #[test]
    fn a_run_passes_only_if_each_form_was_compared_and_none_failed() {
        let error = |wasm: Vec<Verdict>| {
            let verdicts = wasm.into_iter().map(|it| (Wasm, it)).chain([(Naive, Same)]);
            let result = summarize([Naive, Wasm].into_iter(), &Vec::from_iter(verdicts));
            result.err().map(|error| error.to_string())
        };
        assert_eq!(error(vec![Same, TimedOut, StockFails("".into())]), None);
        assert_eq!(error(vec![Same, Fails("".into())]).unwrap(), "1 of the comparisons failed");
        let idle = error(vec![TimedOut, StockFails("".into())]);
        assert_eq!(idle.unwrap(), "nothing was compared in these forms: wasm");
    }
}
