//! One module for each subcommand.

mod check;
mod compile;
mod opt;
mod report;
mod run;
mod tally;

use crate::Streams;
use crate::args::Command;
use crate::session::Session;
use anyhow::Result;

/// Runs a command, and returns whether everything that it checked was right.
pub(crate) fn dispatch(command: &Command, streams: &mut Streams) -> Result<bool> {
    match command {
        Command::Opt { input, output, options } => {
            opt::run(Session::new(options, streams)?, input, output).map(|()| true)
        }
        Command::Compile { input, output, options } => {
            compile::run(Session::new(options, streams)?, input, output).map(|()| true)
        }
        Command::Report { input, output, options } => {
            report::run(Session::new(options, streams)?, input, output).map(|()| true)
        }
        Command::Check { files, sampling, options } => {
            tally::each_file(Session::new(options, streams)?, files, |session, path, tally| {
                check::file(session, path, sampling, tally)
            })
        }
        Command::Run { files, timeout, options } => {
            tally::each_file(Session::new(options, streams)?, files, |session, path, tally| {
                run::file(session, path, *timeout, tally)
            })
        }
    }
}
