//! `memopt report`.

use crate::explain::Findings;
use crate::input::target::Destination;
use crate::output;
use crate::report::{self, Comparison};
use crate::session::Session;
use anyhow::Result;
use std::path::Path;

pub(super) fn run(session: Session, input: &Path, output: &Path) -> Result<()> {
    let mut session = session.with_remarks();
    let program = session.read(input, Destination::Object)?;
    let optimized = session.optimize(&program)?;
    let findings = Findings::new(&session, &program, &optimized)?;
    let functions = &findings.filter.functions;
    let comparisons = session.each("comparing", functions, |&at| Comparison::new(&findings, at));
    let page = session.busy("writing", || report::page(&findings, comparisons));
    output::write(output, page.as_bytes(), session.streams.stdout)?;
    session.finish()
}
