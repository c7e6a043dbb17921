//! The LLVM tools and the linker.

use anyhow::Result;
use bench_harness::tools::{Need, run};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const NEEDS: [Need; 6] = [
    Need::new("opt-22", "llvm-22"),
    Need::new("llc-22", "llvm-22"),
    Need::new("llvm-link-22", "llvm-22"),
    Need::new("llvm-extract-22", "llvm-22"),
    Need::new("clang-22", "clang-22"),
    Need::new("cc", "gcc"),
];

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

pub(crate) fn run_passes(passes: &str, module: &Path, output: PathBuf) -> Result<PathBuf> {
    produce("opt-22", &["-passes", passes], &[module], output)
}

/// Makes an object file with LLVM's back end.
pub(crate) fn generate_code(module: &Path, output: PathBuf) -> Result<PathBuf> {
    produce("llc-22", &["-O2", "--relocation-model=pic", "--filetype=obj"], &[module], output)
}

/// Makes an archive of Rust's standard library, with its default allocator.
pub(crate) fn rust_runtime(folder: &Path) -> Result<PathBuf> {
    let options = ["--crate-type=staticlib", "--crate-name=runtime", "-Cpanic=abort", "-O"];
    produce("rustc", &options, &["/dev/null"], folder.join("runtime.a"))
}

pub(crate) fn link(objects: &[&Path], output: PathBuf) -> Result<PathBuf> {
    let inputs = [objects, &[Path::new("-lm")]].concat();
    produce("cc", &["-Wl,--gc-sections,--strip-debug,-z,noexecstack"], &inputs, output)
}
