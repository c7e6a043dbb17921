//! Skips work whose result is on disk already.

use anyhow::Result;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

/// Calls `make`, unless it has made `output` from an equal `key`. Keys hold contents rather than
/// paths, so the files can be moved.
pub(crate) fn cached(
    output: &Path,
    key: impl Hash,
    make: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let (file, stamp) = (output.with_added_extension("stamp"), hasher.finish().to_string());
    if output.exists() && fs::read_to_string(&file).is_ok_and(|old| old == stamp) {
        return Ok(());
    }
    // A run that is interrupted must not leave the old stamp beside a new output.
    fs::write(&file, "")?;
    make()?;
    Ok(fs::write(file, stamp)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_repeated_only_if_its_result_may_differ() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let output = folder.path().join("output");
        let made = |key: u8, text: &str| {
            cached(&output, key, || Ok(fs::write(&output, text)?))?;
            anyhow::Ok(fs::read_to_string(&output)?)
        };
        assert_eq!(made(1, "first")?, "first");
        assert_eq!(made(1, "same key")?, "first");
        assert_eq!(made(2, "other key")?, "other key");
        fs::remove_file(&output)?;
        assert_eq!(made(2, "removed")?, "removed");
        assert!(cached(&output, 3, || anyhow::bail!("interrupted")).is_err());
        assert_eq!(made(2, "after a failure")?, "after a failure");
        Ok(())
    }
}
