//! Builds and runs a package of Rust programs in each arm.

use super::toolchain::TARGET;
use super::{Backend, Profile};
use crate::{Arm, cache, cargo};
use anyhow::{Context, Result, ensure};
use bench_harness::tools::run;
use bench_harness::{Cell, Options, Report, Table, Trial, Unit, WALL_SECONDS, measure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

impl Backend {
    /// Adds the run time, build time and code size of the binaries of `package` to `report`.
    pub fn bench(
        &self,
        package: &Path,
        profile: Profile,
        options: &Options,
        arms: &[Arm],
        report: &mut Report,
    ) -> Result<()> {
        let manifest = package.join("Cargo.toml");
        ensure!(manifest.exists(), "{} is missing", manifest.display());
        // Macros and build scripts are built once, by LLVM, and are not part of the time.
        run(&mut self.cargo("check", &manifest, profile, Arm::Llvm))?;

        let title = |what| format!("rustc, {} profile: {what}", profile.name());
        let mut build_times = Table::new(&title("CPU time to build all programs"), Unit::Seconds);
        let mut sizes = Table::new(&title("code size"), Unit::Bytes);
        let mut trials = Vec::new();
        for &arm in arms {
            let (seconds, programs) = self.build_programs(&manifest, profile, arm)?;
            build_times.set("build", arm.name(), Cell::exact(seconds));
            for (name, program) in programs {
                sizes.set(&name, arm.name(), Cell::exact(code_bytes(&program)?));
                trials.push(Trial::command(&name, arm.name(), Command::new(program)));
            }
        }
        let (ran, metric) = (measure(options, trials)?, options.speed_metric(WALL_SECONDS));
        report.add(ran.speedups(&title("speed-up"), metric, Arm::Off.name())?);
        report.add(build_times);
        report.add(sizes);
        Ok(())
    }

    /// Builds the programs and their libraries afresh. Returns the CPU seconds that this took, and
    /// each program's name and file.
    fn build_programs(
        &self,
        manifest: &Path,
        profile: Profile,
        arm: Arm,
    ) -> Result<(f64, Vec<(String, PathBuf)>)> {
        eprintln!("Building the programs: {}, {}", profile.name(), arm.name());
        self.clean()?;
        let before = children_cpu_seconds();
        let built = cargo::artifacts(self.cargo("build", manifest, profile, arm).arg("--bins"))?;
        let seconds = children_cpu_seconds() - before;

        let kept = self.toolchain.beside("programs").join(profile.name()).join(arm.name());
        fs::create_dir_all(&kept)?;
        let mut programs = Vec::new();
        for artifact in built {
            let Some(executable) = artifact.executable else { continue };
            let copy = kept.join(&artifact.target.name);
            fs::copy(executable, &copy)?;
            programs.push((artifact.target.name, copy));
        }
        ensure!(!programs.is_empty(), "{} has no binaries", manifest.display());
        programs.sort();
        Ok((seconds, programs))
    }

    /// A cargo command that compiles a package in an arm, and its macros with LLVM.
    pub(super) fn cargo(
        &self,
        subcommand: &str,
        manifest: &Path,
        profile: Profile,
        arm: Arm,
    ) -> Command {
        let mut cargo = self.toolchain.cargo(subcommand, manifest, &self.target_dir());
        arm.select(&mut cargo).args(["--quiet", cargo::MESSAGES, "--profile", profile.name()]);
        let backend = format!("\x1f-Zcodegen-backend={}", self.library.display());
        let backend = if arm == Arm::Llvm { "" } else { &backend };
        cargo.env("CARGO_ENCODED_RUSTFLAGS", format!("--cap-lints=allow{backend}"));
        cargo
    }

    /// Removes what [`cargo`](Self::cargo) built in another arm, which it cannot tell from this one.
    pub(super) fn clean(&self) -> Result<()> {
        cache::remove(&self.target_dir().join(TARGET))
    }

    fn target_dir(&self) -> PathBuf {
        self.toolchain.beside("programs-target")
    }
}

/// The size of a program's `.text`, which includes the standard library as LLVM compiled it.
fn code_bytes(program: &Path) -> Result<f64> {
    let sections = String::from_utf8(run(Command::new("size").arg("-A").arg(program))?.stdout)?;
    let size = sections.split_whitespace().skip_while(|word| *word != ".text").nth(1);
    Ok(size.with_context(|| format!("{} has no code", program.display()))?.parse()?)
}

/// The CPU time of all child processes that have ended.
fn children_cpu_seconds() -> f64 {
    // SAFETY: `rusage` holds only integers, and the call only fills it in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6)
        .sum()
}
