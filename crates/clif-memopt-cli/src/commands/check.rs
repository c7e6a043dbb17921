//! `memopt check`.

use super::tally::Tally;
use crate::args::Sampling;
use crate::dump::Dump;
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
    let mut without_fuel = session.setup.clone();
    without_fuel.settings.fuel = Some(0);
    session.run_library(&program, &without_fuel)?;

    let checker = checker(session, &program, sampling)?;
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
    if options.stats || options.time || session.setup.wants_remarks {
        session.optimize(&program)?;
    }
    Ok(())
}

/// The checker must hold the input to each promise that the optimizer relies on.
fn checker(session: &Session, program: &Program, sampling: &Sampling) -> Result<Checker> {
    let recorded = program.dump.as_ref().map(Dump::for_named_functions);
    let (settings, facts) = session.setup.over(recorded.as_ref())?;
    Ok(Checker::new(program.isa.clone(), session.setup.config(recorded.as_ref())?)
        .facts(facts)
        .visible_after_trap(settings.visible_after_trap.map(Into::into).unwrap_or_default())
        .module_wide_regions(settings.module_wide_regions)
        .module_wide_source_locations(settings.module_wide_source_locations)
        .optimize_visible_memory(settings.optimize_visible_memory)
        .inputs(sampling.inputs.get())
        .seed(sampling.seed))
}
