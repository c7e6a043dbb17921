//! A program as Wasm. The reference is stock Wasmtime, since `long` is narrower than on the host.

use super::process::{Ending, LONG, run_within};
use super::{INCLUDE, Verdict, rotate};
use anyhow::Result;
use bench_harness::{tools, wasi};
use std::path::Path;
use std::process::Command;

/// Clang's levels and Wasmtime's options. The lengths are coprime, so every pair has its turn.
const LEVELS: [&str; 3] = ["-O0", "-O2", "-O0"];
const SETTINGS: [&[&str]; 4] =
    [&[], &["-Omemory-reservation=0,memory-guard-size=0"], &["-Oopt-level=0"], &["-Cinlining=y"]];

pub(super) fn check(
    source: &Path,
    seed: u32,
    memopt_wasm: &Path,
    folder: &Path,
) -> Result<Verdict> {
    let module = folder.join("program.wasm");
    tools::run(
        wasi::clang()?.args([rotate(&LEVELS, seed), INCLUDE]).arg(source).arg("-o").arg(&module),
    )?;
    let [stock, ours] = ["--passes=none", "--passes=all"].map(|passes| {
        let mut command = Command::new(memopt_wasm);
        command.args(["run", passes, "-Cparallel-compilation=n"]);
        command.args(rotate(&SETTINGS, seed)).arg(&module);
        command
    });
    // Our limit is the longer one, so that a program just within stock's does not fail.
    let expected = run_within(LONG / 3, &stock)?;
    if expected == Ending::TimedOut {
        return Ok(Verdict::TimedOut);
    }
    if !expected.is_checksum() {
        return Ok(Verdict::StockFails(format!("{stock:?} {expected}")));
    }
    let ending = run_within(LONG, &ours)?;
    if ending == expected {
        return Ok(Verdict::Same);
    }
    Ok(Verdict::Fails(format!("{ours:?} {ending}, but stock {expected}")))
}
