//! Finding, building and running other programs.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// Something that a suite needs from the system.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    what: &'static str,
    package: &'static str,
}

impl Need {
    /// A program on the `PATH` or an absolute path, and the Debian package that provides it.
    pub const fn new(what: &'static str, package: &'static str) -> Self {
        Self { what, package }
    }

    fn is_met(&self) -> bool {
        let path = Path::new(self.what);
        if path.is_absolute() { path.exists() } else { which::which(path).is_ok() }
    }
}

/// Fails with one message that names every missing package.
pub fn require(needs: &[Need]) -> Result<()> {
    let unmet = needs.iter().filter(|need| !need.is_met());
    let (missing, mut packages): (Vec<_>, Vec<_>) = unmet.map(|it| (it.what, it.package)).unzip();
    packages.dedup();
    let (list, packages) = (missing.join(", "), packages.join(" "));
    ensure!(missing.is_empty(), "cannot find {list}; on Debian: apt-get install {packages}");
    Ok(())
}

/// Runs a command to its end. If it fails, the error has the command line and its stderr.
pub fn run(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}\n{stderr}", output.status);
    Ok(output)
}

/// A `cargo` command for the given manifest, whose progress the user sees.
pub fn cargo(subcommand: &str, manifest: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg(subcommand).arg("--manifest-path").arg(manifest).stderr(Stdio::inherit());
    cargo
}

/// Builds one of the workspace's binaries for release, and returns its path.
pub fn build_binary(package: &str, binary: &str) -> Result<PathBuf> {
    let mut build = cargo("build", &Path::new(env!("CARGO_MANIFEST_DIR")).join("../../Cargo.toml"));
    build.args(["--release", "--message-format=json-render-diagnostics"]);
    let messages = run(build.args(["--package", package, "--bin", binary]))?.stdout;
    let mut messages = serde_json::Deserializer::from_slice(&messages).into_iter::<Value>();
    let path = messages.find_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
    path.with_context(|| format!("cargo built no `{binary}`"))
}

/// The source folder of a package that `manifest` depends on. Cargo downloads it if need be.
pub fn source_of(manifest: &Path, package: &str) -> Result<PathBuf> {
    let metadata = run(cargo("metadata", manifest).arg("--format-version=1"))?.stdout;
    let metadata: Value = serde_json::from_slice(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let found = packages.find(|it| it["name"] == package);
    let folder = found.and_then(|it| Path::new(it["manifest_path"].as_str()?).parent());
    folder.map(Path::to_owned).with_context(|| format!("{} lacks `{package}`", manifest.display()))
}

/// A folder for a suite's generated files, `target/bench/SUITE`, which is kept between runs.
pub fn work_dir(suite: &str) -> Result<PathBuf> {
    let executable = std::env::current_exe()?;
    let target = executable.ancestors().nth(2).context("cannot find the target folder")?;
    let folder = target.join("bench").join(suite);
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}
