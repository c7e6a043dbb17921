//! Generated programs as machine code, between guard pages.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use anyhow::Result;
use clif_memopt_check::{NativeRunner, Target};

const PROGRAMS: u64 = 400;

fn check(target: Target) -> Result<()> {
    let first = target as u64 * PROGRAMS;
    let runs = NativeRunner::new(target)?.check_seeds(first..first + PROGRAMS)?;
    assert!(runs as u64 > 8 * PROGRAMS, "only {runs} runs were defined");
    Ok(())
}

#[test]
fn x86_64_without_avx() -> Result<()> {
    check(Target::X64)
}

#[test]
#[ignore = "needs a processor with AVX2"]
fn x86_64_with_avx() -> Result<()> {
    check(Target::X64Avx)
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn aarch64() -> Result<()> {
    check(Target::Aarch64)
}
