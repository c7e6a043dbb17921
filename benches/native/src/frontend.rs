//! From a program's sources to one LLVM module, on which no optimization has run.

use crate::llvm::Module;
use crate::toolchain::produce;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// At `-O0` clang would mark every function as not to be optimized.
const C_FLAGS: &str = "-c -emit-llvm -O1 -Xclang -disable-llvm-passes -DNDEBUG -fPIE -w \
    -ffp-contract=off -fno-stack-protector -fno-exceptions";

/// Where a C frontend keeps the scalar locals whose address is not taken.
#[derive(Clone, Copy)]
pub(crate) enum Locals {
    InSlots,
    InVariables,
}

/// Compiles and [joins](join) C files.
pub(crate) fn compile_c(
    sources: &[PathBuf],
    flags: &[&str],
    locals: Locals,
    folder: &Path,
) -> Result<PathBuf> {
    let (form_flags, passes): (&[&str], &[&str]) = match locals {
        // To end lifetimes clang routes jumps through a slot and a switch, as no simple frontend does.
        Locals::InSlots => (&["-Xclang", "-disable-lifetime-markers"], &[]),
        Locals::InVariables => (&[], &["function(mem2reg)"]),
    };
    let flags = [&Vec::from_iter(C_FLAGS.split_whitespace()), form_flags, flags].concat();
    let compile =
        |(n, source)| produce("clang-22", &flags, &[source], folder.join(format!("unit{n}.bc")));
    let units = sources.iter().enumerate().map(compile).collect::<Result<Vec<_>>>()?;
    join(&units, passes, folder)
}

/// Links modules, drops what `main` does not reach, and runs `passes`.
pub(crate) fn join(units: &[PathBuf], passes: &[&str], folder: &Path) -> Result<PathBuf> {
    let linked =
        produce("llvm-link-22", &["--suppress-warnings"], units, folder.join("linked.bc"))?;
    let passes = [&["internalize", "globaldce"], passes].concat().join(",");
    let options = ["-passes", &passes, "--internalize-public-api-list=main", "--strip-debug"];
    let whole = produce("opt-22", &options, &[linked], folder.join("whole.bc"))?;

    let module = Module::read(&whole)?;
    module.simplify_names();
    // Cranelift uses the host's extensions, so LLVM gets them too, short of AVX-512.
    module.retarget("x86-64-v3");
    module.write(&whole)?;
    Ok(whole)
}
