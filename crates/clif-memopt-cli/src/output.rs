//! Output files, which are replaced whole or not at all.

use anyhow::{Context, Result, ensure};
use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// Writes `bytes` to `path`, or to `stdout` if that is `-`.
pub(crate) fn write(path: &Path, bytes: &[u8], stdout: &mut dyn Write) -> Result<()> {
    if path == "-" {
        let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
        return written.context("cannot write to standard output");
    }
    replace(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

/// Whether the error is only that a reader such as `head` has seen enough.
pub(crate) fn reader_has_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let Ok(existing) = fs::metadata(path) else {
        return write_and_rename(path, bytes, None);
    };
    if !existing.is_file() {
        // A device or pipe, such as /dev/null, must not be replaced by a file.
        return Ok(fs::write(path, bytes)?);
    }
    ensure!(!existing.permissions().readonly(), "the file is read-only");
    // Follow symbolic links, so that they keep pointing at the output.
    write_and_rename(&fs::canonicalize(path)?, bytes, Some(existing.permissions()))
}

fn write_and_rename(path: &Path, bytes: &[u8], permissions: Option<fs::Permissions>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // Opening the file ourselves gives it the usual permissions, where tempfile's are private.
    let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    file.write_all(bytes)?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}
