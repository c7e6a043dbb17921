//! `memopt-wasm`: Wasmtime with clif-memopt turned on.

mod compare;
mod compile;
mod guest;
// Depending on `memopt` for this would build all of it beside Wasmtime.
#[path = "../../../../clif-memopt-cli/src/output.rs"]
#[expect(dead_code)]
mod output;
mod run;
mod setup;
mod wast;

use clap::Parser;
use std::process::ExitCode;

/// Compiles and runs WebAssembly in Wasmtime, with clif-memopt's memory optimizations.
#[derive(Parser)]
#[command(name = "memopt-wasm", version)]
enum Command {
    /// Run a module, with WASI preview 1
    Run(run::Run),
    /// Compile a module or component to a .cwasm file that stock Wasmtime 48 loads
    Compile(compile::Compile),
    /// Run spec test scripts
    Wast(wast::Wast),
    /// Run a module with and without clif-memopt, check that both do the same, and time them
    Compare(compare::Compare),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(command) => command.execute(),
        Command::Compile(command) => command.execute(),
        Command::Wast(command) => command.execute(),
        Command::Compare(command) => command.execute(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:?}");
        ExitCode::FAILURE
    })
}
