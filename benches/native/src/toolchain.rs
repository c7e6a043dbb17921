//! The LLVM tools and the linker.

use crate::cache::cached;
use anyhow::{Result, ensure};
use bench_harness::tools::{self, Need, run};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const NEEDS: [Need; 6] = [
    Need::new("opt-22", "llvm-22"),
    Need::new("llc-22", "llvm-22"),
    Need::new("llvm-link-22", "llvm-22"),
    Need::new("llvm-extract-22", "llvm-22"),
    Need::new("clang-22", "clang-22"),
    Need::new("cc", "gcc"),
];

/// Fails if this system cannot build or run the programs.
pub(crate) fn require() -> Result<()> {
    ensure!(cfg!(all(target_arch = "x86_64", target_os = "linux")), "this needs x86-64 Linux");
    tools::require(&NEEDS)
}

/// The options by which `memopt` leaves everything to Cranelift.
pub(crate) const STOCK: &[&str] = &["--passes=none", "--no-inline"];

/// Runs `TOOL OPTIONS INPUTS -o OUTPUT`, and returns the output's path.
pub(crate) fn produce(
    tool: &str,
    options: &[impl AsRef<OsStr>],
    inputs: &[impl AsRef<Path>],
    output: PathBuf,
) -> Result<PathBuf> {
    let inputs = inputs.iter().map(AsRef::as_ref);
    run(Command::new(tool).args(options).args(inputs).arg("-o").arg(&output))?;
    Ok(output)
}

/// Like [`produce`], for a slow tool that reads nothing but `input`.
fn derive(tool: &str, options: &[&str], input: &Path, output: PathBuf) -> Result<PathBuf> {
    let key = (tool, options, fs::read(input)?);
    cached(&output, key, || produce(tool, options, &[input], output.clone()).map(drop))?;
    Ok(output)
}

pub(crate) fn run_passes(
    passes: &str,
    options: &[&str],
    module: &Path,
    output: PathBuf,
) -> Result<PathBuf> {
    derive("opt-22", &[&["-passes", passes], options].concat(), module, output)
}

/// Makes a module that defines these functions alone, or with `--delete` everything else.
pub(crate) fn extract(
    functions: &[String],
    options: &[&str],
    module: &Path,
    output: PathBuf,
) -> Result<PathBuf> {
    // The names would overflow a command line.
    let list = output.with_extension("names");
    fs::write(&list, functions.iter().map(|name| format!("--func={name}\n")).collect::<String>())?;
    let list = format!("@{}", list.display());
    produce("llvm-extract-22", &[options, &[&list]].concat(), &[module], output)
}

/// Makes an object file with LLVM's back end.
pub(crate) fn generate_code(module: &Path, output: PathBuf) -> Result<PathBuf> {
    derive("llc-22", &["-O2", "--relocation-model=pic", "--filetype=obj"], module, output)
}

/// Makes an archive of Rust's standard library, with its default allocator.
pub(crate) fn rust_runtime(folder: &Path) -> Result<PathBuf> {
    let options = ["--crate-type=staticlib", "--crate-name=runtime", "-Cpanic=abort", "-O"];
    produce("rustc", &options, &["/dev/null"], folder.join("runtime.a"))
}

pub(crate) fn link(objects: &[PathBuf], output: PathBuf) -> Result<PathBuf> {
    let inputs = [objects, &["-lm".into()]].concat();
    produce("cc", &["-Wl,--gc-sections,--strip-debug,-z,noexecstack"], &inputs, output)
}
