//! `memopt opt`.

use crate::input::target::Destination;
use crate::session::Session;
use crate::{output, print};
use anyhow::{Result, bail};
use std::path::Path;

pub(super) fn run(mut session: Session, input: &Path, output: &Path) -> Result<()> {
    let program = session.read(input, Destination::Object)?;
    if let Some(line) = program.first_unprinted_line().filter(|_| output::overwrites(output, input))
    {
        let name = output.display();
        bail!(program.source.error(line, format!("cannot write {name}: this line would be lost")));
    }
    let optimized = session.optimize(&program)?;
    let no_notes = print::Notes::new();
    let texts =
        session.each("printing", &optimized, |it| print::function(&it.readable(), &no_notes));
    output::write(output, texts.join("\n").as_bytes(), session.streams.stdout)?;
    session.finish()
}
