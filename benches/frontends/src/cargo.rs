//! What cargo says it built.

use anyhow::Result;
use bench_harness::tools::run;
use serde::Deserialize;
use std::path::PathBuf;
use std::process::Command;

/// The option that [`artifacts`] needs.
pub(crate) const MESSAGES: &str = "--message-format=json-render-diagnostics";

/// One target of one package.
#[derive(Deserialize)]
pub(crate) struct Artifact {
    /// The package's manifest.
    pub(crate) manifest_path: PathBuf,
    /// The target.
    pub(crate) target: Target,
    /// How it was built.
    pub(crate) profile: Profile,
    /// Its files.
    pub(crate) filenames: Vec<PathBuf>,
    /// Its file, if it is a program.
    pub(crate) executable: Option<PathBuf>,
}

/// A library, program or test of a package.
#[derive(Deserialize)]
pub(crate) struct Target {
    /// Its name.
    pub(crate) name: String,
}

/// How a target was built.
#[derive(Deserialize)]
pub(crate) struct Profile {
    /// Whether it was built to run tests.
    pub(crate) test: bool,
}

/// Runs a command that builds, and lists what it built or found up to date.
pub(crate) fn artifacts(cargo: &mut Command) -> Result<Vec<Artifact>> {
    let messages = String::from_utf8(run(cargo)?.stdout)?;
    Ok(messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}
