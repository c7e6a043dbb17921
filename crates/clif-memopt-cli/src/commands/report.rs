//! `memopt report`.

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
    let pairs: Vec<_> =
        program.functions.iter().zip(&optimized).filter(|it| it.1.is_emitted).collect();
    let comparisons = session
        .each("comparing", &pairs, |&(before, after)| Comparison::new(&program, before, after));
    let page = report::page(&program, comparisons);
    output::write(output, page.as_bytes(), session.streams.stdout)?;
    session.finish()
}
