//! `memopt opt`.

use crate::input::target::Destination;
use crate::session::Session;
use crate::{output, print};
use anyhow::Result;
use std::path::Path;

pub(super) fn run(mut session: Session, input: &Path, output: &Path) -> Result<()> {
    let program = session.read(input, Destination::Object)?;
    let optimized = session.optimize(&program)?;
    let no_notes = print::Notes::new();
    let texts =
        session.each("printing", &optimized, |it| print::function(&it.readable(), &no_notes));
    output::write(output, texts.join("\n").as_bytes(), session.streams.stdout)?;
    session.finish()
}
