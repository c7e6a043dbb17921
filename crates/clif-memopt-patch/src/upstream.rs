//! Has Cargo fetch the crate that we patch.

use crate::NAME;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The folder that holds upstream's `Cargo.toml`. A `[patch]` hides upstream from the user's
/// workspace, so this makes another in `scratch`, and leaves its `Cargo.lock` there.
pub fn locate(version: &str, scratch: &Path, offline: bool) -> Result<PathBuf> {
    let manifest = format!(
        "[package]\nname = 'scratch'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]\n\
         [dependencies]\n{NAME} = '={version}'\n"
    );
    fs::create_dir_all(scratch)?;
    fs::write(scratch.join("Cargo.toml"), manifest)?;
    fs::write(scratch.join("Cargo.lock"), "")?;
    fs::write(scratch.join("lib.rs"), "")?;

    let mut arguments = vec!["metadata", "--format-version=1", "--filter-platform=host-tuple"];
    arguments.extend(offline.then_some("--offline"));
    let metadata: Value = serde_json::from_str(&cargo(scratch, &arguments)?)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages
        .filter(|package| package["name"] == NAME && package["links"].is_null())
        .find_map(|package| package["manifest_path"].as_str())
        .context("Cargo's configuration patches it too; keep the `[patch]` in Cargo.toml")?;
    Ok(Path::new(manifest).with_file_name(""))
}

/// Runs Cargo in `folder`, and returns what it prints.
pub fn cargo(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let output = cargo.args(arguments).current_dir(folder).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(String::from_utf8(output.stdout)?)
}
