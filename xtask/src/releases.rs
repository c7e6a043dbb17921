//! Lints, tests and packages the library for each release of Cranelift.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Such as 0.138 [default: all]
    releases: Vec<String>,
    /// Only the newest release
    #[arg(long, conflicts_with = "releases")]
    newest: bool,
}

struct Release {
    /// Such as `0.138`.
    name: String,
    /// The root of the workspace that builds it.
    workspace: PathBuf,
}

pub(crate) fn run(options: Options) -> Result<ExitCode> {
    let mut releases = all()?;
    let names: Vec<_> = releases.iter().map(|it| it.name.as_str()).collect();
    for name in &options.releases {
        ensure!(names.contains(&&**name), "no release {name}; there are {}", names.join(", "));
    }
    if options.newest {
        releases.drain(..releases.len() - 1);
    } else if !options.releases.is_empty() {
        releases.retain(|it| options.releases.contains(&it.name));
    }
    for release in releases {
        println!("== Cranelift {}", release.name);
        release.check().with_context(|| format!("Cranelift {} fails", release.name))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the repository")
}

/// The long-term release, which the root workspace builds, then the later ones in order.
fn all() -> Result<Vec<Release>> {
    let name = concat!("0.", env!("CARGO_PKG_VERSION_MINOR")).into();
    let mut releases = vec![Release { name, workspace: root().into() }];
    for folder in fs::read_dir(root().join("releases"))? {
        let folder = folder?;
        if folder.path().join("Cargo.toml").exists() {
            let name = folder.file_name().to_string_lossy().into();
            releases.push(Release { name, workspace: folder.path() });
        }
    }
    releases.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(releases)
}

impl Release {
    fn check(&self) -> Result<()> {
        let target = match env::var_os("CARGO_TARGET_DIR") {
            Some(folder) => std::path::absolute(folder)?,
            None => root().join("target"),
        };
        let cargo = |folder: &Path, arguments: &str| {
            let mut cargo = Command::new(env!("CARGO"));
            cargo.args(arguments.split(' ')).env("CARGO_TARGET_DIR", &target);
            succeed(cargo.current_dir(folder))
        };
        let is_root = self.workspace == root();
        let packages = if is_root { "-p clif-memopt -p clif-memopt-check" } else { "--workspace" };
        // Later releases declare a newer Rust than they need.
        let selection = format!("--locked --ignore-rust-version {packages}");
        cargo(&self.workspace, &format!("clippy {selection} --all-targets -- -D warnings"))?;
        cargo(&self.workspace, &format!("test {selection}"))?;

        // `cargo package` cannot ignore the declared Rust, so its verification is done here.
        cargo(&self.workspace, "package --locked --allow-dirty --no-verify -p clif-memopt")?;
        let package = format!("clif-memopt-{}.0", self.name);
        let unpacked = tempfile::tempdir()?;
        let archive = target.join("package").join(format!("{package}.crate"));
        succeed(Command::new("tar").arg("-xmzf").arg(archive).current_dir(&unpacked))?;
        cargo(&unpacked.path().join(package), "check --ignore-rust-version --all-features")
    }
}

fn succeed(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
