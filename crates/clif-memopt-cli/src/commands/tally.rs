//! What `run` and `check` have in common: many files, and a count at the end.

use crate::output;
use crate::session::Session;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// Whether there was a `; print:` line, which is not counted unless it fails.
    pub has_prints: bool,
}

/// Does `job` on each file, prints the counts, and returns whether nothing failed. A file that
/// is bad input is one failure, and does not stop the others. `lack` is the error if there was
/// nothing to do.
pub(super) fn each_file(
    mut session: Session,
    files: &[PathBuf],
    lack: &str,
    job: impl Fn(&mut Session, &Path, &mut Tally) -> Result<()>,
) -> Result<bool> {
    let mut tally = Tally::default();
    for file in files {
        let Err(error) = job(&mut session, file, &mut tally) else { continue };
        if error.is::<clap::Error>() || output::reader_has_left(&error) {
            return Err(error);
        }
        writeln!(session.streams.stderr, "error: {error:#}")?;
        tally.failed += 1;
    }
    session.finish()?;
    let Tally { passed, failed, skipped, has_prints } = tally;
    writeln!(session.streams.stdout, "{passed} passed, {failed} failed, {skipped} skipped")?;
    ensure!(passed + failed + skipped > 0 || has_prints, "{lack}");
    Ok(failed == 0)
}
