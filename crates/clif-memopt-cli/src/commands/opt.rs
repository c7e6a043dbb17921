//! `memopt opt`.

use crate::input::target::Destination;
use crate::output;
use crate::session::Session;
use anyhow::{Result, bail};
use clif_memopt::ReadableWriter;
use std::path::Path;

pub(super) fn run(mut session: Session, input: &Path, output: &Path) -> Result<()> {
    let program = session.read(input, Destination::Object)?;
    if let Some(line) = program.first_unprinted_line().filter(|_| output::overwrites(output, input))
    {
        let name = output.display();
        bail!(program.source.error(line, format!("cannot write {name}: this line would be lost")));
    }
    let optimized = session.optimize(&program)?;
    let emitted: Vec<_> = optimized.iter().enumerate().filter(|it| it.1.is_emitted).collect();
    let texts = session.each("printing", &emitted, |&(index, it)| match &program.dump {
        Some(dump) => dump.print(index, it.readable().into_owned()),
        None => ReadableWriter::print(&it.readable()),
    });
    output::write(output, texts.join("\n").as_bytes(), session.streams.stdout)?;
    session.finish()
}
