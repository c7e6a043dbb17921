//! `memopt run`.

use super::tally::Tally;
use crate::input::target::{self, Destination};
use crate::jit::{Definitions, Loaded, Refusal};
use crate::script::{self, Line};
use crate::session::Session;
use anyhow::Result;
use cranelift_codegen::data_value::{DataValue, DisplayDataValues};
use cranelift_reader::{Comparison, RunCommand};
use std::io;
use std::path::Path;

pub(super) fn file(
    session: &mut Session,
    path: &Path,
    timeout_seconds: u32,
    tally: &mut Tally,
) -> Result<()> {
    let mut program = session.read(path, Destination::Jit)?;
    let names = Definitions::new(&program);
    let lines = script::read(&program, &names);
    for (called, _) in lines.iter().flat_map(|line| &line.call) {
        program.functions[*called].is_needed = true;
    }
    let optimized = session.optimize(&program)?;
    if lines.is_empty() {
        return Ok(());
    }
    tally.has_prints |= lines.iter().any(|line| line.prints);
    let mut loaded = match target::foreign(&*program.isa) {
        Some(reason) => Err(Refusal::Skip(reason)),
        None => Ok(Loaded::new(session, &program, &names, optimized)?),
    };

    let mut skips = Vec::new();
    for line in lines {
        let loaded = loaded.as_mut().map_err(|refusal| refusal.clone());
        match loaded.and_then(|loaded| execute(session, loaded, &line, timeout_seconds)) {
            Ok(None) => tally.passed += 1,
            Ok(Some(printed)) => writeln!(session.streams.stdout, "{printed}")?,
            Err(Refusal::Fail(cause)) => {
                let failure = program.source.error(line.number, cause);
                writeln!(session.streams.stderr, "failed: {failure}")?;
                tally.failed += 1;
            }
            Err(Refusal::Skip(reason)) => {
                skips.push((line.number, reason));
                tally.skipped += usize::from(!line.prints);
            }
        }
    }
    Ok(report_skips(session, &program.source.name, &skips)?)
}

/// Lines in a row that share a reason get one message.
fn report_skips(session: &mut Session, file: &str, skips: &[(usize, String)]) -> io::Result<()> {
    skips.chunk_by(|a, b| a.1 == b.1).try_for_each(|group| {
        let ((line, reason), count) = (&group[0], group.len());
        let lines = if count == 1 { "line" } else { "lines" };
        writeln!(session.streams.stderr, "skipped: {file}:{line}: {reason} ({count} {lines})")
    })
}

/// Returns what the line prints, if it is a `print` line.
fn execute(
    session: &mut Session,
    loaded: &mut Loaded,
    line: &Line,
    timeout_seconds: u32,
) -> Result<Option<String>, Refusal> {
    let (index, command) = line.call.as_ref().map_err(|cause| Refusal::Fail(cause.clone()))?;
    let (RunCommand::Print(call) | RunCommand::Run(call, ..)) = command;
    let (results, time) = loaded.call(*index, &call.args, timeout_seconds)?;
    session.add_run_time(time);
    judge(command, &results)
}

fn judge(command: &RunCommand, results: &[DataValue]) -> Result<Option<String>, Refusal> {
    let shown = DisplayDataValues(results);
    match command {
        RunCommand::Print(call) => Ok(Some(format!("{call} -> {shown}"))),
        RunCommand::Run(_, comparison, expected) => {
            // A bare `; run` compares with the `i8` zero, whatever the result's type.
            let equal = results.iter().zip(expected).all(|(result, expected)| {
                result.bitwise_eq(expected) || (result.ty() != expected.ty() && is_zero(result))
            });
            if equal == (*comparison == Comparison::Equals) {
                return Ok(None);
            }
            Err(Refusal::Fail(format!("returned {shown}")))
        }
    }
}

fn is_zero(value: &DataValue) -> bool {
    DataValue::from_integer(0, value.ty()).is_ok_and(|zero| zero.bitwise_eq(value))
}
