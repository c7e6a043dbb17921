//! Unpacks upstream's crate from an archive that has the registry's checksum.

use crate::{locked, read_toml, text};
use anyhow::{Context, Result, ensure};
use clif_memopt_patch::{NAME, locate};
use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};
use std::fs;
use std::path::{Path, PathBuf};

/// Returns the crate's new folder, which is in `parent`.
pub(crate) fn unpack(version: &str, parent: &Path) -> Result<PathBuf> {
    // Outside the workspace, whose configuration may replace the registry with vendored sources.
    let scratch = tempfile::tempdir()?;
    let source = locate(version, scratch.path(), false)?;
    let lock = read_toml(&scratch.path().join("Cargo.lock"))?;
    let checksum = locked(&lock, NAME).find_map(|package| text(package, "checksum"));
    let checksum = checksum.context("the registry gave no checksum")?;
    let package = format!("{NAME}-{version}");
    let cache = cache_of(&source).context("it is not in Cargo's registry cache")?;
    unpack_verified(&cache.join(format!("{package}.crate")), checksum, parent)?;
    Ok(parent.join(package))
}

/// Cargo unpacks `cache/REGISTRY/PACKAGE.crate` to `src/REGISTRY/PACKAGE`, and never checks
/// either again.
fn cache_of(source: &Path) -> Option<PathBuf> {
    let registry = source.parent()?;
    Some(registry.parent()?.with_file_name("cache").join(registry.file_name()?))
}

fn unpack_verified(archive: &Path, checksum: &str, parent: &Path) -> Result<()> {
    let bytes = fs::read(archive).with_context(|| format!("cannot read {}", archive.display()))?;
    let found = format!("{:x}", Sha256::digest(&bytes));
    ensure!(
        found == checksum,
        "{} has the checksum {found}, but the registry's is {checksum}; delete it and try again",
        archive.display()
    );
    let mut archive = tar::Archive::new(GzDecoder::new(&bytes[..]));
    // Cargo rebuilds a path package only if its files are newer than the last build.
    archive.set_preserve_mtime(false);
    Ok(archive.unpack(parent)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archive_with_another_checksum_is_refused() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let archive = folder.path().join("changed.crate");
        fs::write(&archive, "changed")?;
        let checksum = format!("{:x}", Sha256::digest("published"));
        let error = unpack_verified(&archive, &checksum, folder.path()).unwrap_err();
        assert!(error.to_string().contains(&format!("the registry's is {checksum}")), "{error}");
        Ok(())
    }
}
