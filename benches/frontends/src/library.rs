//! This checkout's side of a frontend's build.

use crate::cache;
use crate::tree::Tree;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// A path in this checkout.
pub(crate) fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A file of ours that is compiled as part of a frontend, or run by it.
pub(crate) fn guest(path: &str) -> PathBuf {
    checkout("benches/frontends/guests").join(path)
}

/// The manifest entry by which a frontend depends on the library's package in the folder `package`.
///
/// It names a copy in the cache. Cargo thus sees one path whichever checkout is measured, and
/// rebuilds only when the contents differ.
pub(crate) fn dependency(package: &str) -> Result<String> {
    let mut tree = Tree::default();
    for part in ["Cargo.toml", package] {
        tree.copy(&checkout(part), part)?;
    }
    let copy = cache::folder(&format!("library/{}", package.replace('/', "-")))?;
    tree.write(&copy)?;
    Ok(format!("\n[dependencies.clif-memopt]\npath = {:?}\n", copy.join(package)))
}
