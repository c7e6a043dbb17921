//! Builds rustc's Cranelift back end with the library in it.

use super::toolchain::{TARGET, Toolchain};
use super::{link, metadata};
use crate::library::{self, checkout, guest};
use crate::tree::Edit::{self, After, Before, Replace, ReplaceAll};
use crate::tree::Tree;
use crate::{cache, cargo};
use anyhow::{Context, Result};
use bench_harness::tools::run;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// With `guests/rustc/memopt.rs`, all that the back end needs in order to use the library.
const ADOPTION: &[(&str, Edit)] = &[
    ("src/lib.rs", Before("mod num;", "mod memopt;\n")),
    (
        "src/driver/aot.rs",
        Before(
            "let mut cached_context =",
            "crate::memopt::optimize(&aot_module.module, &mut aot_module.codegened_functions)
                .unwrap_or_else(|err| dcx.fatal(err));\n",
        ),
    ),
    (
        "src/common.rs",
        Before(
            "pub(crate) inline_asm: String,",
            "pub(crate) facts: crate::memopt::FunctionFacts,\n",
        ),
    ),
    ("src/base.rs", Replace("    func_id: FuncId,\n    func: Function,", CODEGENED_FIELDS)),
    (
        "src/base.rs",
        Before("inline_asm_index: 0,", "facts: crate::memopt::facts_of(tcx, instance),\n"),
    ),
    ("src/base.rs", Before("let inline_asm = fx.inline_asm;", "let facts = fx.facts;\n")),
    ("src/base.rs", After("CodegenedFunction { symbol_name,", " facts,")),
    (
        "src/intrinsics/mod.rs",
        Before(
            "let instance_args = instance.args;",
            "let old_insts = fx.bcx.func.dfg.num_insts();\n",
        ),
    ),
    (
        "src/intrinsics/mod.rs",
        After(
            "source_info,\n        )?;",
            "\ncrate::memopt::mark_volatile(fx, intrinsic, old_insts);",
        ),
    ),
];

const CODEGENED_FIELDS: &str = "
    pub(crate) func_id: FuncId,
    pub(crate) func: Function,
    pub(crate) facts: crate::memopt::FunctionFacts,";

/// The back end is one release of Cranelift behind the library.
const UPGRADE: &[(&str, Edit)] = &[
    ("Cargo.toml", ReplaceAll("0.134.0", "0.135")),
    (
        "src/constant.rs",
        Replace("segment_section(segment_name, section_name, 0)", "custom_section(section_name)"),
    ),
    (
        "src/debuginfo/unwind.rs",
        Replace(
            r#"segment_section("", ".gcc_except_table", 0)"#,
            r#"custom_section(".gcc_except_table")"#,
        ),
    ),
];

/// We link it ourselves, and run it on this machine only.
const RIG: &[(&str, Edit)] = &[
    ("Cargo.toml", Replace(r#"["dylib"]"#, r#"["rlib"]"#)),
    ("Cargo.toml", Replace("all-native-arch", "host-arch")),
];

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
    tree.copy(&guest("rustc/memopt.rs"), "src/memopt.rs")?;
    tree.copy(&guest("switch.rs"), "src/memopt/switch.rs")?;
    tree.edit(&[ADOPTION, UPGRADE, RIG].concat())?;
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

    let files = cargo::artifacts(&mut build)?.into_iter().flat_map(|artifact| artifact.filenames);
    let is_linked = |file: &PathBuf| {
        file.starts_with(target.join(TARGET)) && file.extension().is_some_and(|it| it == "rlib")
    };
    let mut rlibs: Vec<PathBuf> = files.filter(is_linked).collect();
    // It depends on all the others, so cargo names it last.
    let backend = rlibs.pop().context("cargo built no back end")?;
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
