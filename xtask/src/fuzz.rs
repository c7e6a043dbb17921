//! `cargo xtask fuzz`.

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Options {
    #[command(subcommand)]
    seeded: Option<Seeded>,
    /// The targets to run, one after another
    #[arg(value_enum, default_values = ["interpret", "native", "text"])]
    targets: Vec<Target>,
    /// How long to run each
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

#[derive(Subcommand)]
enum Seeded {
    /// Checks numbered programs, without libFuzzer; `--help` lists its options
    #[command(disable_help_flag = true)]
    Programs {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Checks Csmith's C programs, as CLIF and as Wasm; `--help` lists its options
    #[command(disable_help_flag = true)]
    Csmith {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Checks mutants of the CLIF files in a folder; `--help` lists its options
    #[command(disable_help_flag = true)]
    Mutations {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// Generated programs, in the interpreter
    Interpret,
    /// Generated programs, as machine code
    Native,
    /// Text given to `memopt`
    Text,
    /// Generated Wasm, in Wasmtime
    Wasm,
}

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    if let Some(seeded) = options.seeded {
        let example = |name| vec!["--package=clif-memopt-check", "--example", name];
        let csmith = vec!["--package=bench-native", "--features=llvm", "--bin=fuzz-csmith"];
        let (selection, options) = match seeded {
            Seeded::Programs { options } => (example("programs"), options),
            Seeded::Csmith { options } => (csmith, options),
            Seeded::Mutations { options } => (example("mutations"), options),
        };
        return crate::cargo_run(&selection, &options);
    }
    let version = cargo_fuzz().arg("--version").output().context("cannot start cargo")?;
    ensure!(version.status.success(), "cargo-fuzz is missing; run `cargo install cargo-fuzz`");
    options.targets.into_iter().try_for_each(|target| fuzz(target, options.seconds))?;
    Ok(ExitCode::SUCCESS)
}

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn cargo_fuzz() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("fuzz").current_dir(root());
    cargo
}

fn fuzz(target: Target, seconds: u32) -> Result<()> {
    let value = target.to_possible_value().expect("no target is hidden");
    let name = value.get_name();
    let corpus = root().join("fuzz/corpus").join(name);
    fs::create_dir_all(&corpus).with_context(|| format!("cannot create {}", corpus.display()))?;
    let mut command = cargo_fuzz();
    // The sanitizers need a nightly compiler, and the library has no unsafe code for them to watch.
    command.args(["run", "--sanitizer", "none", "--codegen-units", "16", name]).arg(corpus);
    match target {
        Target::Text => command.arg("crates/clif-memopt-check/tests/hazards"),
        Target::Wasm => command.args(["--features", "wasm"]),
        _ => &mut command,
    };
    // A generator takes a byte for each choice, so short inputs steer little of a program.
    command.args(["--", "-len_control=0", "-max_len=4096", &format!("-max_total_time={seconds}")]);
    let status = command.status().context("cannot start cargo")?;
    ensure!(
        status.success(),
        "the {name} target failed; any input that it found is in fuzz/artifacts/{name}"
    );
    Ok(())
}
