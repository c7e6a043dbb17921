//! Builds rustc's Cranelift back end with the library in it.

use super::toolchain::{TARGET, Toolchain};
use super::{edits, link, metadata};
use crate::library::{self, checkout, guest};
use crate::tree::Tree;
use crate::{cache, cargo};
use anyhow::{Context, Result};
use bench_harness::tools::run;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Incremental, because every change to the library makes cargo compile the back end again.
const PROFILE: &str = "
[workspace]
[profile.release]
opt-level = 2
package.rustc_codegen_cranelift.incremental = true
";

/// The back end, ready for use.
pub struct Backend {
    /// The compiler that loads it.
    pub(super) toolchain: Toolchain,
    /// The shared library, for `-Zcodegen-backend`.
    pub(super) library: PathBuf,
    /// A program for `RUSTC=` that uses it.
    pub wrapper: PathBuf,
}

impl Backend {
    /// Builds whatever is missing or out of date.
    pub fn build() -> Result<Self> {
        let toolchain = Toolchain::unpack()?;
        let (library, wrapper) = (toolchain.beside("cranelift.so"), toolchain.beside("rustc"));
        build_library(&toolchain, &library)?;
        build_wrapper(&toolchain, &wrapper)?;
        Ok(Self { toolchain, library, wrapper })
    }
}

fn edited_source(toolchain: &Toolchain) -> Result<PathBuf> {
    let mut tree = Tree::default();
    for part in ["Cargo.toml", "src"] {
        tree.copy(&toolchain.backend_source()?.join(part), part)?;
    }
    tree.copy(&guest("rustc/memopt.rs"), "src/base/memopt.rs")?;
    tree.copy(&guest("rustc/imports.rs"), "src/base/memopt/imports.rs")?;
    tree.copy(&guest("switch.rs"), "src/base/memopt/switch.rs")?;
    tree.edit(&[edits::ADOPTION, edits::IMPORTS, edits::UPGRADE, edits::RIG].concat())?;
    let library = library::dependency("crates/clif-memopt")?;
    tree.change("Cargo.toml", |text| Ok(text.to_owned() + &library + PROFILE))?;
    let folder = toolchain.beside("backend");
    tree.write(&folder)?;
    Ok(folder)
}

fn build_library(toolchain: &Toolchain, output: &Path) -> Result<()> {
    let [crates, macros] = metadata::build(toolchain)?;
    let manifest = edited_source(toolchain)?.join("Cargo.toml");
    let target = toolchain.beside("backend-target");
    let mut build = toolchain.cargo("rustc", &manifest, &target);
    build.args(["--release", "--lib", "--features=unwinding", cargo::MESSAGES, "--"]);
    build.arg("--cap-lints=allow").arg("-L").arg(crates).arg("-L").arg(macros);

    let (mut backend, mut rlibs) = (None, Vec::new());
    for artifact in cargo::artifacts(&mut build)? {
        let is_rlib = |file: &PathBuf| file.extension().is_some_and(|it| it == "rlib");
        let rlib = artifact.filenames.into_iter().find(is_rlib);
        if artifact.manifest_path == manifest {
            backend = rlib;
        } else {
            // The others serve build scripts.
            rlibs.extend(rlib.filter(|file| file.starts_with(target.join(TARGET))));
        }
    }
    let backend = backend.context("cargo built no back end")?;
    if is_older(output, &backend) {
        link::link(toolchain, &backend, &rlibs, output)?;
    }
    Ok(())
}

fn build_wrapper(toolchain: &Toolchain, output: &Path) -> Result<()> {
    let source = toolchain.beside("wrapper.rs");
    cache::write(&source, fs::read(checkout("benches/frontends/src/bin/rustc-wrapper.rs"))?)?;
    if is_older(output, &source) {
        let mut rustc = Command::new(toolchain.rustc());
        run(rustc.arg("--edition=2024").arg(source).arg("-o").arg(output))?;
    }
    Ok(())
}

/// A file that is missing counts as the oldest.
fn is_older(file: &Path, than: &Path) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    modified(file) < modified(than)
}
