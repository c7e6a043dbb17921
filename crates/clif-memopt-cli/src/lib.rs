//! The `memopt` command as a function, so that tests and fuzzers can call it in their own process.
//!
//! ```
//! use clif_memopt_cli::{Streams, execute};
//!
//! let mut input = "function %f() {\nblock0:\n    return\n}".as_bytes();
//! let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
//! let streams = Streams { stdin: &mut input, stdout: &mut stdout, stderr: &mut stderr };
//! assert_eq!(execute(["memopt", "opt", "-"], streams), 0);
//! assert!(stdout.starts_with(b"function %f()"));
//! ```

mod args;
mod backend;
mod commands;
mod dump;
mod explain;
mod facts;
mod guard;
mod input;
mod jit;
mod output;
mod report;
mod script;
mod session;
mod setup;
mod stats;

use clap::Parser;
use std::ffi::OsString;
use std::io::{self, Read, Write};

/// The standard streams of one command.
pub struct Streams<'a> {
    /// The input named `-`.
    pub stdin: &'a mut dyn Read,
    /// Receives the command's result.
    pub stdout: &'a mut dyn Write,
    /// Receives errors, statistics, explanations and times.
    pub stderr: &'a mut dyn Write,
}

/// Runs one command line, whose first word is the program's name, and returns its exit status:
/// 0, or 1 for bad input or a failed check, or 2 for a wrong call.
pub fn execute(words: impl IntoIterator<Item: Into<OsString> + Clone>, mut streams: Streams) -> u8 {
    let parsed = args::Cli::try_parse_from(words).map_err(anyhow::Error::from);
    match parsed.and_then(|cli| commands::dispatch(&cli.command, &mut streams)) {
        Ok(succeeded) => u8::from(!succeeded),
        // If the error cannot be written either, only the status is left to tell.
        Err(error) => report(&error, &mut streams).unwrap_or(1),
    }
}

fn report(error: &anyhow::Error, streams: &mut Streams) -> io::Result<u8> {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let stream: &mut dyn Write =
            if usage.use_stderr() { streams.stderr } else { streams.stdout };
        write!(stream, "{usage}")?;
        return Ok(if usage.use_stderr() { 2 } else { 0 });
    }

    if !output::reader_has_left(error) {
        writeln!(streams.stderr, "error: {error:#}")?;
    }
    Ok(1)
}
