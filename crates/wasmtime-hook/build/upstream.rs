//! Finds the source of the crate that we stand in for.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const OVERRIDE: &str = "WASMTIME_CRANELIFT_SOURCE";

/// The directory that holds upstream's `Cargo.toml`.
pub fn locate(out: &Path) -> Result<PathBuf> {
    println!("cargo::rerun-if-env-changed={OVERRIDE}");
    if let Some(directory) = env::var_os(OVERRIDE) {
        return Ok(directory.into());
    }
    ask_cargo(&out.join("scratch")).with_context(|| {
        format!("cannot fetch {NAME} {VERSION}; set {OVERRIDE} to a directory with its source")
    })
}

/// The `[patch]` hides upstream from the build's own graph, but not from a workspace of its own.
fn ask_cargo(scratch: &Path) -> Result<PathBuf> {
    let manifest = format!(
        "[package]\nname = 'scratch'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]\n\
         [dependencies]\n{NAME} = '={VERSION}'\n"
    );
    fs::create_dir_all(scratch)?;
    fs::write(scratch.join("Cargo.toml"), manifest)?;
    fs::write(scratch.join("lib.rs"), "")?;

    // Cargo does not tell a build script about `--offline`, so spare the network where we can.
    let metadata = metadata(scratch, &["--offline"]).or_else(|_| {
        fs::write(scratch.join("Cargo.lock"), "")?;
        metadata(scratch, &[])
    })?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages
        .filter(|package| package["name"] == NAME && package["features"]["hook"].is_null())
        .find_map(|package| package["manifest_path"].as_str())
        .context("Cargo's configuration patches it too; keep the `[patch]` in Cargo.toml")?;
    Ok(Path::new(manifest).with_file_name(""))
}

fn metadata(scratch: &Path, options: &[&str]) -> Result<Value> {
    let output = Command::new(env::var_os("CARGO").context("CARGO is not set")?)
        .args(["metadata", "--format-version=1", "--filter-platform", &env::var("HOST")?])
        .args(options)
        .current_dir(scratch)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}
