//! The folder in which the frontends are built. It lies outside the checkout, because filling it
//! takes many minutes and every checkout can share it.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// A folder of the cache, which is created if need be.
pub(crate) fn folder(name: &str) -> Result<PathBuf> {
    let default = || Some(env::home_dir()?.join(".cache/clif-memopt"));
    let root = env::var_os("CLIF_MEMOPT_CACHE").map(PathBuf::from).or_else(default);
    let root = root.context("there is no home folder; set CLIF_MEMOPT_CACHE")?;
    let folder = std::path::absolute(root.join(name))?;
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// Runs a step that fills `folder`, unless it has run to its end before.
pub(crate) fn once(folder: &Path, step: impl FnOnce() -> Result<()>) -> Result<()> {
    let stamp = folder.join(".complete");
    if !stamp.exists() {
        fs::create_dir_all(folder)?;
        step()?;
        write(&stamp, "")?;
    }
    Ok(())
}

/// Writes a file unless it has these contents already, since cargo goes by modification times.
pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = written.and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a folder, if it exists.
pub(crate) fn remove(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)
            .with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}
