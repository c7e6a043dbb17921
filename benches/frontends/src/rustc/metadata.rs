//! What the `rustc-dev` component would supply, and Debian does not package: the metadata of the
//! compiler's crates. Their machine code is in the driver already, so none is generated.

use super::toolchain::{TARGET, Toolchain};
use crate::cache;
use anyhow::{Context, Result};
use bench_harness::tools::run;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// Debian ships only some members of the compiler's workspace.
const WORKSPACE: &str = r#"
[workspace]
resolver = "2"
members = ["compiler/rustc"]
exclude = ["compiler/rustc_codegen_cranelift", "library"]
"#;

/// Between them, these depend on every crate that the back end names but `rustc_driver`.
const CRATES: [&str; 3] = ["rustc_codegen_ssa", "rustc_const_eval", "rustc_log"];

/// Makes the metadata, the first time, and returns the folders in which rustc finds it.
///
/// Features and optimization level must be those of Debian's build. They decide the layouts of
/// types, and which functions the driver exports.
pub(crate) fn build(toolchain: &Toolchain) -> Result<[PathBuf; 2]> {
    let folder = toolchain.beside("metadata");
    let crates = folder.join(TARGET).join("release/deps");
    cache::once(&folder, || {
        eprintln!("Making the metadata of rustc's crates, which takes about 7 CPU minutes");
        let source = toolchain.source()?;
        cache::write(&source.join("Cargo.toml"), WORKSPACE)?;
        let manifest = source.join("compiler/rustc/Cargo.toml");
        let features = "[features]\ndefault = ['llvm', 'max_level_info']";
        let text = fs::read_to_string(&manifest)?;
        if !text.contains(features) {
            cache::write(&manifest, text.replace("[features]", features))?;
        }

        let version = run(Command::new(toolchain.rustc()).arg("--version"))?.stdout;
        let version = String::from_utf8(version)?;
        let version = version.trim().strip_prefix("rustc ").context("rustc gave no version")?;
        let mut cargo = toolchain.cargo("build", &source.join("Cargo.toml"), &folder);
        cargo.args(["--release", "-Zfeature-unification"]);
        cargo.args(["--config", "resolver.feature-unification='workspace'"]);
        cargo.args(CRATES.map(|name| format!("--package={name}")));
        let flags = "-Zno-codegen -Zforce-unstable-if-unmarked -Csymbol-mangling-version=v0";
        cargo.env("RUSTFLAGS", format!("{flags} --cap-lints=allow"));
        // What rustc's own build system tells its crates.
        run(cargo.envs([
            ("CFG_VERSION", version),
            ("CFG_RELEASE", version.split(' ').next().unwrap_or(version)),
            ("CFG_RELEASE_CHANNEL", "stable"),
            ("CFG_COMPILER_HOST_TRIPLE", TARGET),
            ("CFG_LIBDIR_RELATIVE", "lib"),
            ("RUSTC_INSTALL_BINDIR", "bin"),
        ]))?;

        // The back end names `rustc_driver` only to be linked with it.
        let mut empty = Command::new(toolchain.rustc());
        empty.args(["-", "--crate-type=rlib", "--crate-name=rustc_driver", "--out-dir"]);
        run(empty.arg(&crates)).map(drop)
    })?;
    Ok([crates, folder.join("release/deps")])
}
