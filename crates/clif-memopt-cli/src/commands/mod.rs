//! One module for each subcommand.

mod check;
mod compile;
mod opt;
mod report;
mod run;
mod tally;

use crate::args::Command;
use crate::session::Session;
use crate::{Streams, facts, output};
use anyhow::{Result, ensure};
use std::slice;

/// Runs a command, and returns whether everything that it checked was right.
pub(crate) fn dispatch(command: &Command, streams: &mut Streams) -> Result<bool> {
    protect_files(command)?;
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
            let (session, lack) = (Session::new(options, streams)?, "no file has a function");
            tally::each_file(session, files, lack, |session, path, tally| {
                check::file(session, path, sampling, tally)
            })
        }
        Command::Run { files, timeout, options } => {
            let lack = "no file has a `; run:` or `; print:` line";
            tally::each_file(
                Session::new(options, streams)?,
                files,
                lack,
                |session, path, tally| run::file(session, path, *timeout, tally),
            )
        }
    }
}

/// Refuses a command whose output would replace one of its inputs, or its other output.
fn protect_files(command: &Command) -> Result<()> {
    let (sources, result, options) = match command {
        Command::Opt { input, output, options }
        | Command::Compile { input, output, options }
        | Command::Report { input, output, options } => {
            (slice::from_ref(input), Some(output), options)
        }
        Command::Check { files, options, .. } | Command::Run { files, options, .. } => {
            (&files[..], None, options)
        }
    };
    // `opt` decides once it has read its input.
    let may_work_in_place = matches!(command, Command::Opt { .. });
    let explanations = options.explain_output.as_ref();
    for (path, spares_sources) in [(result, !may_work_in_place), (explanations, true)] {
        let Some(path) = path else { continue };
        let facts = options.settings.facts.iter().filter(|it| facts::preset(it).is_none());
        for input in facts.chain(sources.iter().filter(|_| spares_sources)) {
            ensure!(
                !output::overwrites(path, input),
                "cannot write {}: it is the input {}",
                path.display(),
                input.display()
            );
        }
    }
    if let (Some(result), Some(explanations)) = (result, explanations) {
        let name = result.display();
        ensure!(!output::collide(result, explanations), "cannot write both outputs to {name}");
    }
    Ok(())
}
