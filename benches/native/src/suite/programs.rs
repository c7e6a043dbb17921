//! A folder of programs, each of which becomes one unoptimized LLVM module.

use crate::frontend::{self, Locals};
use anyhow::{Context, Result, ensure};
use bench_harness::tools::{cargo, run, source_of};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const TARGET: &str = "x86_64-unknown-linux-gnu";

/// rustc optimizes MIR as usual, and LLVM does nothing.
const RUST_FLAGS: &str = "-Cno-prepopulate-passes --emit=llvm-bc -Ccodegen-units=1 -Cpanic=abort -Csymbol-mangling-version=v0";

/// An entry of the manifest's `package.metadata.c`.
#[derive(Deserialize)]
struct CLibrary {
    #[serde(rename = "crate")]
    package: String,
    directory: PathBuf,
    /// File names, which may have wildcards.
    sources: Vec<String>,
    #[serde(default)]
    flags: Vec<String>,
}

pub(super) struct Program {
    pub(super) name: String,
    manifest: PathBuf,
    /// Absent for a Rust program.
    library: Option<CLibrary>,
}

/// The programs of the cargo package in `folder`: its binaries, then its C programs.
pub(super) fn find(folder: &Path) -> Result<Vec<Program>> {
    let manifest = folder.join("Cargo.toml");
    let metadata = run(cargo("metadata", &manifest).args(["--no-deps", "--format-version=1"]))?;
    let package = &serde_json::from_slice::<Value>(&metadata.stdout)?["packages"][0];
    let targets = package["targets"].as_array().into_iter().flatten();
    let binaries = targets.filter(|it| it["kind"][0] == "bin").filter_map(|it| it["name"].as_str());
    let libraries = Option::<BTreeMap<String, CLibrary>>::deserialize(&package["metadata"]["c"])
        .with_context(|| format!("{} has a faulty `package.metadata.c`", manifest.display()))?;
    let rust = binaries.map(|name| (name.to_owned(), None));
    let c = libraries.into_iter().flatten().map(|(name, library)| (name, Some(library)));
    let program = |(name, library)| Program { name, manifest: manifest.clone(), library };
    Ok(rust.chain(c).map(program).collect())
}

impl Program {
    pub(super) fn is_c(&self) -> bool {
        self.library.is_some()
    }

    /// Writes the program and its libraries as one module, in `folder`. Rust has its scalar
    /// locals where MIR has them, whatever `locals` says.
    pub(super) fn compile(
        &self,
        locals: Locals,
        folder: &Path,
        cargo_target: &Path,
    ) -> Result<PathBuf> {
        match &self.library {
            Some(library) => self.compile_c(library, locals, folder),
            None => frontend::join(&self.rust_units(cargo_target)?, &[], folder),
        }
    }

    fn compile_c(&self, library: &CLibrary, locals: Locals, folder: &Path) -> Result<PathBuf> {
        let directory = source_of(&self.manifest, &library.package)?.join(&library.directory);
        let directory = directory.to_str().context("the library's path is not UTF-8")?;
        let mut sources = vec![self.manifest.with_file_name("c").join(format!("{}.c", self.name))];
        for pattern in &library.sources {
            let found = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(directory)))?;
            let found = found.collect::<Result<Vec<_>, _>>()?;
            ensure!(!found.is_empty(), "{directory} has no {pattern}");
            sources.extend(found);
        }
        let flags = library.flags.iter().map(String::as_str).chain(["-I", directory]);
        frontend::compile_c(&sources, &Vec::from_iter(flags), locals, folder)
    }

    fn rust_units(&self, cargo_target: &Path) -> Result<Vec<PathBuf>> {
        let mut build = cargo("build", &self.manifest);
        build.args(["--quiet", "--release", "--message-format=json-render-diagnostics"]);
        // Naming the target keeps the flags away from build scripts and macros.
        build.args(["--bin", &self.name, "--target", TARGET]).arg("--target-dir").arg(cargo_target);
        let messages =
            run(build.env("CARGO_ENCODED_RUSTFLAGS", RUST_FLAGS.replace(' ', "\x1f")))?.stdout;

        let deps = cargo_target.join(TARGET).join("release/deps");
        let mut units = Vec::new();
        for message in serde_json::Deserializer::from_slice(&messages).into_iter::<Value>() {
            let message = message?;
            let files = message["filenames"].as_array().into_iter().flatten();
            let in_deps =
                files.filter_map(|file| Path::new(file.as_str()?).strip_prefix(&deps).ok());
            let crates = in_deps
                .filter_map(|file| file.to_str()?.strip_prefix("lib")?.strip_suffix(".rmeta"));
            units.extend(crates.map(|name| deps.join(format!("{name}.bc"))));
        }
        units.sort();
        units.insert(0, bitcode_of_binary(&deps.with_file_name(&self.name), &deps)?);
        Ok(units)
    }
}

/// Cargo reports only its hard link to a binary; the bitcode is beside the original in `deps`.
fn bitcode_of_binary(binary: &Path, deps: &Path) -> Result<PathBuf> {
    let inode = binary.metadata()?.ino();
    let mut files = deps.read_dir()?.flatten();
    let original = files.find(|file| file.metadata().is_ok_and(|it| it.ino() == inode));
    Ok(original.context("cannot find the binary's bitcode")?.path().with_extension("bc"))
}
