//! The `memopt` command.

use clif_memopt_cli::Streams;
use std::io;
use std::process::ExitCode;

fn main() -> ExitCode {
    env_logger::init();
    let streams =
        Streams { stdin: &mut io::stdin(), stdout: &mut io::stdout(), stderr: &mut io::stderr() };
    clif_memopt_cli::execute(std::env::args_os(), streams).into()
}
