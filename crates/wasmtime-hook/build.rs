//! Verifies upstream's source, copies it to `OUT_DIR` and patches the hook into it.

use anyhow::{Context, Result, ensure};
use clif_memopt_patch::{ANNOUNCEMENT, NAME, apply, locate};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::{env, fs};
use walkdir::WalkDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Of the names and contents of the files in that version's `src`.
const CHECKSUM: &str = "3efe6a030d9a9b57a3f7ccca7debbe20725d96011e971bdbbc73d74d12575e68";
const OVERRIDE: &str = "WASMTIME_CRANELIFT_SOURCE";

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
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed={OVERRIDE}");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let original = match env::var_os(OVERRIDE) {
        Some(folder) => folder.into(),
        None => fetch(&out.join("scratch"))?,
    };
    let copy = out.join("upstream");
    copy_verified(&original, &copy)
        .with_context(|| format!("cannot use {}", original.display()))?;
    apply(&copy)?;
    let root = copy.join("lib.rs");
    fs::write(&root, without_inner_attributes(&fs::read_to_string(&root)?))?;

    println!("{ANNOUNCEMENT}");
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

fn fetch(scratch: &Path) -> Result<PathBuf> {
    let source = match locate(VERSION, scratch, true) {
        Err(_) if !build_is_offline() => locate(VERSION, scratch, false),
        cached => cached,
    };
    source.with_context(|| {
        format!(
            "cannot fetch {NAME} {VERSION}. To build without a network, run `memopt-patch` in \
             your workspace first, or set {OVERRIDE} to the folder of the unpacked crate"
        )
    })
}

/// Cargo does not pass its flags on to a build script, but Linux shows them.
fn build_is_offline() -> bool {
    cfg_select! {
        target_os = "linux" => {
            let path = format!("/proc/{}/cmdline", std::os::unix::process::parent_id());
            let arguments = fs::read(path).unwrap_or_default();
            arguments.split(|&byte| byte == 0).any(|it| matches!(it, b"--frozen" | b"--offline"))
        }
        _ => false,
    }
}

fn copy_verified(package: &Path, copy: &Path) -> Result<()> {
    let manifest = fs::read_to_string(package.join("Cargo.toml")).context("no Cargo.toml")?;
    let version = manifest.lines().find_map(|line| line.strip_prefix("version = "));
    let version = version.unwrap_or("unknown").trim_matches('"');
    ensure!(version == VERSION, "its version is {version}, not {VERSION}");

    let (source, mut hash) = (package.join("src"), Sha256::new());
    for entry in WalkDir::new(&source).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        let to = copy.join(entry.path().strip_prefix(&source)?);
        hash.update(format!("{} {}\n", entry.depth(), entry.file_name().display()));
        if entry.file_type().is_dir() {
            fs::create_dir_all(to)?;
        } else {
            let bytes = fs::read(entry.path())?;
            hash.update(Sha256::digest(&bytes));
            fs::write(to, bytes)?;
        }
    }
    let checksum = format!("{:x}", hash.finalize());
    ensure!(checksum == CHECKSUM, "its checksum is {checksum}, not that of {NAME} {VERSION}");
    Ok(())
}

/// `include!` accepts neither inner attributes nor inner doc comments.
fn without_inner_attributes(text: &str) -> String {
    let is_inner = |line: &str| line.starts_with("//!") || line.starts_with("#![");
    text.lines().flat_map(|line| [if is_inner(line) { "" } else { line }, "\n"]).collect()
}
