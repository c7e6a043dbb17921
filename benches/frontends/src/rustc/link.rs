//! Links the back end against Debian's `librustc_driver`.
//!
//! A symbol's name holds an id of its crate, and our [metadata](super::metadata) has other ids than
//! Debian's build. So each reference is renamed to the export that is the same but for the ids.

use super::toolchain::{TARGET, Toolchain, find};
use crate::cache;
use anyhow::{Context, Result};
use bench_harness::tools::run;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ENTRY: &str = "__rustc_codegen_backend";

/// Makes the shared library `output` from the back end's rlib and those of its dependencies.
pub(crate) fn link(
    toolchain: &Toolchain,
    backend: &Path,
    dependencies: &[PathBuf],
    output: &Path,
) -> Result<()> {
    let driver = toolchain.driver()?;
    let exported = symbols(Command::new("nm").args(["--dynamic", "--defined-only"]).arg(&driver))?;
    let defined =
        symbols(Command::new("nm").arg("--defined-only").arg(backend).args(dependencies))?;
    let wanted = symbols(Command::new("nm").arg("--undefined-only").arg(backend))?;

    // Where several exports match, they are copies of one function from different crates.
    let by_path: HashMap<_, _> = exported.iter().rev().map(|it| (without_ids(it), it)).collect();
    let mut renames = String::new();
    for symbol in wanted.difference(&defined).filter(|it| !exported.contains(*it)) {
        let path = without_ids(symbol);
        let export = by_path.get(&path).with_context(|| format!("rustc does not export {path}"))?;
        renames += &format!("{symbol} {export}\n");
    }

    let scratch = tempfile::tempdir_in(toolchain.beside("."))?;
    let file = |name| scratch.path().join(name);
    cache::write(&file("renames"), renames)?;
    cache::write(&file("exports"), format!("{{ global: {ENTRY}; local: *; }};"))?;
    let mut rename = Command::new("objcopy");
    run(rename.arg("--redefine-syms").arg(file("renames")).arg(backend).arg(file("backend.a")))?;

    let standard = toolchain.root().join("usr/lib/rustlib").join(TARGET).join("lib");
    let mut cc = Command::new("cc");
    cc.current_dir(&scratch).args(["-shared", "-o", "linked", "-u", ENTRY]);
    cc.args(["-Wl,--start-group", "backend.a"]).args(dependencies).arg("-Wl,--end-group");
    cc.arg(driver).arg(find(&standard, "libcompiler_builtins-", ".rlib")?).arg("-lm");
    run(cc.arg("-Wl,--version-script=exports,--gc-sections,--strip-debug"))?;
    // A compiler that is running keeps the old file.
    Ok(fs::rename(file("linked"), output)?)
}

/// The Rust symbols that `nm` lists.
fn symbols(nm: &mut Command) -> Result<BTreeSet<String>> {
    let names = run(nm.args(["--format=just-symbols", "--without-symbol-versions"]))?.stdout;
    let names = String::from_utf8(names)?;
    Ok(names.lines().filter(|name| name.starts_with("_R")).map(str::to_owned).collect())
}

fn without_ids(symbol: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(symbol))
}
