//! Copies upstream's source to `OUT_DIR` and patches the hook into it.

mod patch;
mod upstream;

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Upstream's build script turns these on, for macros that `wasmtime-environ` exports.
const IMPLIED_FEATURES: [&str; 9] = [
    "component-model",
    "gc",
    "gc-copying",
    "gc-drc",
    "gc-null",
    "incremental-cache",
    "stack-switching",
    "threads",
    "wmemcheck",
];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let (original, copy) = (upstream::locate(&out)?.join("src"), out.join("upstream"));
    copy_tree(&original, &copy).with_context(|| format!("cannot copy {}", original.display()))?;
    patch::apply(&copy)?;

    for feature in IMPLIED_FEATURES {
        println!("cargo::rustc-check-cfg=cfg(feature, values(\"{feature}\"))");
        println!("cargo::rustc-cfg=feature=\"{feature}\"");
    }
    println!("cargo::rustc-check-cfg=cfg(gc_zeal)");
    if env::var_os("CARGO_CFG_FUZZING").is_some() {
        println!("cargo::rustc-cfg=gc_zeal");
    }
    Ok(())
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_tree(&from, &to)?;
        } else {
            // `fs::copy` would keep the permissions of a read-only source.
            fs::write(to, fs::read(from)?)?;
        }
    }
    Ok(())
}
