//! Frontends that compile in their own process, and are published on crates.io.
//!
//! To add one, describe it in a file like `roto.rs`, and give it a folder in `guests/` with a
//! `driver.rs` that runs one of the files in `programs/` there.

mod roto;
mod veryl;

use crate::library::{self, guest};
use crate::tree::{Edit, Tree};
use crate::{Arm, Verdicts, cache, cargo};
use anyhow::{Context, Result};
use bench_harness::{INSTRUCTIONS, Options, Report, Trial, Unit, measure, tools};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Every such frontend.
pub const ALL: [&Frontend; 2] = [&roto::ROTO, &veryl::VERYL];

/// How to build and test one frontend.
pub struct Frontend {
    /// Its name on the command line and in `guests/`.
    pub name: &'static str,
    package: &'static str,
    version: &'static str,
    /// The release of Cranelift that it uses.
    cranelift: &'static str,
    /// The edits that make it call `guests/jit.rs`, and build without the `unused`.
    edits: &'static [(&'static str, Edit<'static>)],
    /// Dependencies to leave out, such as those that only its own benchmarks need.
    unused: &'static [&'static str],
    /// For its own code. Other crates are not optimized, unless they compile or run programs.
    opt_level: u8,
    /// The crates that compile or run programs, other than Cranelift's.
    hot_crates: &'static [&'static str],
    /// The options of `cargo test` that choose its tests.
    tests: &'static [&'static str],
    /// The environment of its tests.
    test_env: &'static [(&'static str, &'static str)],
}

/// Those that do the work when Cranelift and the library run.
const COMPILER_CRATES: [&str; 8] = [
    "clif-memopt",
    "cranelift-assembler-x64",
    "cranelift-bforest",
    "cranelift-bitset",
    "cranelift-codegen",
    "cranelift-control",
    "cranelift-entity",
    "regalloc2",
];

impl Frontend {
    /// Runs its programs, and adds their run time, compile time and code size to `report`.
    pub fn bench(&self, options: &Options, arms: &[Arm], report: &mut Report) -> Result<()> {
        let (driver, programs) = (self.driver()?, self.programs()?);
        let measure = |counted| {
            let runs =
                programs.iter().flat_map(|program| arms.iter().map(move |arm| (program, arm)));
            let trials = runs.map(|((name, file), arm)| {
                let mut command = Command::new(&driver);
                arm.select(&mut command).arg(file);
                Trial::command(name, arm.name(), command).counting_only(counted)
            });
            measure(options, trials.collect())
        };
        let ran = measure("*memopt::running*")?;
        let compiled = if options.count { measure("*memopt::compiling*")? } else { ran.clone() };

        let (off, title) = (Arm::Off.name(), |what| format!("{}: {what}", self.name));
        let [run, compile] = ["run_seconds", "compile_seconds"].map(|it| options.speed_metric(it));
        let unit = if run == INSTRUCTIONS { Unit::Count } else { Unit::Seconds };
        report.add(ran.speedups(&title("speed-up"), run, off)?);
        report.add(compiled.costs(&title("compile time against Cranelift's"), compile, off)?);
        report.add(compiled.values(&title("compile time"), compile, unit)?);
        report.add(ran.costs(&title("code size"), "code_bytes", off)?);
        Ok(())
    }

    /// Runs its own tests.
    pub fn test(&self, arm: Arm) -> Result<Verdicts> {
        let mut build = self.cargo("test")?;
        build.arg("--no-run").args(self.tests);
        build.arg("--config").arg(format!("profile.release.package.{}.opt-level=0", self.package));
        let mut verdicts = Verdicts::default();
        verdicts.run(&cargo::artifacts(&mut build)?, |tests| {
            arm.select(tests).envs(self.test_env.iter().copied());
        })?;
        Ok(verdicts)
    }

    /// Builds the program that compiles and runs a file.
    fn driver(&self) -> Result<PathBuf> {
        let built = cargo::artifacts(self.cargo("build")?.arg("--example=driver"))?;
        built.into_iter().find_map(|it| it.executable).context("cargo built no driver")
    }

    /// The name and file of each program.
    fn programs(&self) -> Result<Vec<(String, PathBuf)>> {
        let mut programs = Vec::new();
        for entry in fs::read_dir(guest(self.name).join("programs"))? {
            let file = entry?.path();
            programs.push((file.file_stem().unwrap_or_default().display().to_string(), file));
        }
        programs.sort();
        Ok(programs)
    }

    /// A cargo command for its edited source.
    fn cargo(&self, subcommand: &str) -> Result<Command> {
        let folder = cache::folder(&format!("{}-{}", self.package, self.version))?;
        self.edited_source(&folder)?.write(&folder.join("source"))?;
        let mut cargo = tools::cargo(subcommand, &folder.join("source/Cargo.toml"));
        cargo.args(["--release", "--ignore-rust-version", cargo::MESSAGES]);
        cargo.arg("--target-dir").arg(folder.join("target"));
        Ok(cargo)
    }

    fn edited_source(&self, folder: &Path) -> Result<Tree> {
        let published = folder.join("published");
        cache::once(&published, || self.fetch(&published))?;
        let mut tree = Tree::default();
        tree.copy(&published, "")?;
        tree.copy(&guest("jit.rs"), "src/memopt.rs")?;
        tree.copy(&guest("switch.rs"), "src/memopt/switch.rs")?;
        tree.copy(&guest(self.name).join("driver.rs"), "driver.rs")?;
        tree.edit(self.edits)?;
        tree.change("src/lib.rs", |text| Ok(format!("{text}\n/// Ours.\npub mod memopt;\n")))?;
        for name in self.unused {
            tree.change("Cargo.toml", |text| without_dependency(text, name))?;
        }
        tree.change("Cargo.toml", |text| Ok(text.to_owned() + &self.manifest_tail()?))?;
        Ok(tree)
    }

    fn fetch(&self, to: &Path) -> Result<()> {
        let Self { package, version, .. } = self;
        let user = tempfile::tempdir()?;
        let manifest = user.path().join("Cargo.toml");
        let header = "package = { name = 'user', edition = '2024' }\nlib.path = 'unused.rs'";
        cache::write(&manifest, format!("{header}\ndependencies.{package} = '={version}'"))?;
        let mut tree = Tree::default();
        tree.copy(&tools::source_of(&manifest, package)?, "")?;
        tree.write(to)
    }

    /// The frontend is built incrementally, because every change to the library makes cargo
    /// compile it again.
    fn manifest_tail(&self) -> Result<String> {
        let Self { package, opt_level, cranelift, .. } = self;
        let mut tail = library::dependency(&format!("releases/{cranelift}"))?;
        tail += &format!("[dependencies.cranelift-module]\nversion = '{cranelift}'\n");
        // As an example it has the tests' dependencies and features, so they share one Cranelift.
        tail += "[[example]]\nname = 'driver'\npath = 'driver.rs'\n";
        tail += "[workspace]\n[profile.release]\nopt-level = 0\n[profile.release.package]\n";
        tail += &format!("{package} = {{ opt-level = {opt_level}, incremental = true }}\n");
        for name in COMPILER_CRATES.iter().chain(self.hot_crates) {
            tail += &format!("{name}.opt-level = 2\n");
        }
        Ok(tail)
    }
}

/// Turns a dependency's table into metadata, which cargo ignores.
fn without_dependency(manifest: &str, name: &str) -> Result<String> {
    let header = manifest.lines().find(|line| line.ends_with(&format!("dependencies.{name}]")));
    let header = header.with_context(|| format!("it does not depend on `{name}`"))?;
    Ok(manifest.replace(header, &format!("[package.metadata.unused.{name}]")))
}
