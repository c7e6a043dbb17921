//! Development commands, run as `cargo xtask`. The work is done by other crates, so that this one
//! builds in seconds.

mod fuzz;
mod releases;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use std::ffi::OsString;
use std::process::{Command, ExitCode};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's development commands")]
enum Task {
    /// Runs a benchmark suite; `cargo xtask bench SUITE --help` lists its options
    #[command(disable_help_flag = true, arg_required_else_help = true)]
    Bench {
        suite: Suite,
        /// Passed on to the suite
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
    /// Runs the fuzz targets, or checks generated programs in volume
    Fuzz(fuzz::Options),
    /// Builds rustc's Cranelift back end with the library, and prints a path for `RUSTC=`
    Rustc,
    /// Lints, tests and packages the library for each release of Cranelift
    Releases(releases::Options),
    /// Draws the speed-ups in the suites' JSON reports as an SVG chart
    #[command(disable_help_flag = true)]
    Chart {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<OsString>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// Programs of the worked JIT's language
    Jit,
    /// The same programs, as counted aarch64 instructions
    Aarch64,
    /// Real Rust and C libraries, against LLVM's passes
    Native,
    /// roto, veryl-simulator and rustc: their programs, or with --test their own tests
    Frontends,
    /// Generated and real Wasm, in Wasmtime
    Wasm,
    /// The library's own time and memory
    Compile,
}

impl Suite {
    /// The arguments by which `cargo run` finds it.
    fn selection(self) -> &'static [&'static str] {
        match self {
            Self::Jit => &["--package", "bench-jit", "--bin", "bench-jit"],
            Self::Aarch64 => &["--package", "bench-aarch64"],
            Self::Native => &["--package", "bench-native", "--features=llvm", "--bin=bench-native"],
            Self::Frontends => &["--package", "bench-frontends", "--bin", "bench-frontends"],
            Self::Wasm => &["--package", "bench-wasm"],
            Self::Compile => &["--package", "bench-compile"],
        }
    }
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        Task::Bench { suite, options } => cargo_run(suite.selection(), &options),
        Task::Fuzz(options) => fuzz::run(options),
        Task::Rustc => cargo_run(&["--package", "bench-frontends", "--bin", "build-rustc"], &[]),
        Task::Releases(options) => releases::run(options),
        Task::Chart { options } => cargo_run(&["--package", "bench-harness"], &options),
    }
}

/// Runs one of the workspace's binaries, built for release, and passes on its exit status.
fn cargo_run(selection: &[&str], options: &[OsString]) -> Result<ExitCode> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--release"]).args(selection).arg("--").args(options);
    let status = cargo.status().context("cannot start cargo")?;
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
}
