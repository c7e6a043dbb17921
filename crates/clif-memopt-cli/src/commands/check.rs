//! `memopt check`.

use super::tally::Tally;
use crate::args::Sampling;
use crate::input::Program;
use crate::input::target::Destination;
use crate::session::Session;
use anyhow::Result;
use clif_memopt_check::{Checker, Verdict};
use std::path::Path;

pub(super) fn file(
    session: &mut Session,
    path: &Path,
    sampling: &Sampling,
    tally: &mut Tally,
) -> Result<()> {
    let program = session.read(path, Destination::Object)?;
    // Facts that do not fit are bad input, which the checker would blame on the optimizer.
    session.run_library(&program, session.config.clone().fuel(0))?;

    let checker = checker(session, &program, sampling);
    let functions: Vec<_> = program.functions.iter().map(|it| it.func.clone()).collect();
    let verdicts = session.busy("checking", || checker.check(&functions));
    let verdicts = verdicts.map_err(|refusal| program.refused(refusal))?;

    for (parsed, verdict) in program.functions.iter().zip(verdicts) {
        let stderr = &mut *session.streams.stderr;
        match verdict {
            Verdict::Passed => tally.passed += 1,
            Verdict::Skipped(reason) => {
                writeln!(stderr, "skipped: {}", program.error(parsed, reason))?;
                tally.skipped += 1;
            }
            Verdict::Failed(counterexample) => {
                writeln!(stderr, "failed: {}", program.error(parsed, counterexample))?;
                tally.failed += 1;
            }
        }
    }

    // The checker optimizes copies of its own, and keeps no statistics.
    let options = session.options;
    if options.stats || options.time || options.explain.is_some() {
        session.optimize(&program)?;
    }
    Ok(())
}

/// The checker must hold the input to each promise that the optimizer relies on.
fn checker(session: &Session, program: &Program, sampling: &Sampling) -> Checker {
    Checker::new(program.isa.clone(), session.config.clone())
        .facts(session.facts.clone())
        .visible_after_trap(session.options.visible_after_trap.clone().into())
        .module_wide_regions(session.options.module_wide_regions)
        .inputs(sampling.inputs.get())
        .seed(sampling.seed)
}
