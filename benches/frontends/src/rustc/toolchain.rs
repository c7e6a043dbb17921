//! A recent rustc and its source, unpacked from Debian's packages. Nothing is installed.

use crate::cache;
use anyhow::{Context, Result};
use bench_harness::tools::{self, Need, run};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The only target, as rustc names it.
pub(crate) const TARGET: &str = "x86_64-unknown-linux-gnu";
const SERIES: &str = "1.99";
const SUITE: &str = "trixie";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// rustc brings its own C library, so that the machine may run an older Debian.
const SYSTEM_PACKAGES: &[&str] = &[
    "libc6",
    "libedit2",
    "libffi8",
    "libgcc-s1",
    "libllvm22",
    "libstdc++6",
    "libxml2",
    "libz3-4",
    "patchelf",
];

/// The unpacked packages.
pub(crate) struct Toolchain {
    root: PathBuf,
}

impl Toolchain {
    /// Downloads and unpacks them, the first time.
    pub(crate) fn unpack() -> Result<Self> {
        let toolchain = Self { root: cache::folder(&format!("rustc-{SERIES}/root"))? };
        cache::once(&toolchain.root, || {
            eprintln!("Unpacking Debian's rustc {SERIES} into {}", toolchain.root.display());
            let downloads = tempfile::tempdir()?;
            for package in download(downloads.path())? {
                run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&toolchain.root))?;
            }
            toolchain.relocate()
        })?;
        Ok(toolchain)
    }

    /// The folder that stands for `/`.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// A path beside the toolchain, for something that is built with it.
    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.root.with_file_name(name)
    }

    /// The compiler, with LLVM as its back end.
    pub(crate) fn rustc(&self) -> PathBuf {
        self.root.join("usr/bin/rustc")
    }

    /// The shared library that holds the compiler's code.
    pub(crate) fn driver(&self) -> Result<PathBuf> {
        find(&self.libraries(), "librustc_driver-", ".so")
    }

    /// The root of the compiler's and the standard library's source.
    pub(crate) fn source(&self) -> Result<PathBuf> {
        find(&self.root.join("usr/src"), "rustc-", "")
    }

    /// The source of the Cranelift back end.
    pub(crate) fn backend_source(&self) -> Result<PathBuf> {
        Ok(self.source()?.join("compiler/rustc_codegen_cranelift"))
    }

    /// A cargo command that compiles for [`TARGET`] with this rustc, and may use unstable features.
    pub(crate) fn cargo(&self, subcommand: &str, manifest: &Path, target_dir: &Path) -> Command {
        let mut cargo = tools::cargo(subcommand, manifest);
        cargo.args(["--target", TARGET]).arg("--target-dir").arg(target_dir);
        cargo.env("RUSTC", self.rustc()).env("RUSTC_BOOTSTRAP", "1");
        cargo
    }

    fn libraries(&self) -> PathBuf {
        self.root.join("usr/lib/x86_64-linux-gnu")
    }

    /// Points the binaries at the unpacked loader and libraries. Starting rustc through the loader
    /// would not do, because the Cranelift back end assembles by running `current_exe()`.
    fn relocate(&self) -> Result<()> {
        let libraries = self.libraries();
        let loader = libraries.join("ld-linux-x86-64.so.2");
        let patchelf = || {
            let mut patchelf = Command::new(&loader);
            patchelf.arg("--library-path").arg(&libraries).arg(self.root.join("usr/bin/patchelf"));
            patchelf.args(["--force-rpath", "--set-rpath"]).arg(&libraries);
            patchelf
        };
        run(patchelf().arg("--set-interpreter").arg(&loader).arg(self.rustc()))?;
        run(patchelf().arg(find(&libraries, "libLLVM.so.", "")?))?;
        Ok(())
    }
}

/// The entry of `folder` whose name starts with `prefix` and ends with `suffix`.
pub(crate) fn find(folder: &Path, prefix: &str, suffix: &str) -> Result<PathBuf> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()));
    let mut names = entries?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let name = names.find(|name| name.starts_with(prefix) && name.ends_with(suffix));
    Ok(folder.join(name.with_context(|| format!("{} has no {prefix}*{suffix}", folder.display()))?))
}

/// Fetches the packages with apt, from the mirror that the machine uses. The package lists are
/// kept in `folder`, so the machine's own stay as they are.
fn download(folder: &Path) -> Result<Vec<PathBuf>> {
    tools::require(&[Need::new("apt-get", "apt"), Need::new(KEYRING, "debian-archive-keyring")])?;
    let mut query = Command::new("apt-get");
    let mirrors = run(query.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]))?;
    let mirrors = String::from_utf8(mirrors.stdout)?;
    let mirror =
        mirrors.lines().next().context("apt knows no Debian mirror; run apt-get update")?;

    let source = |suite| format!("deb [signed-by={KEYRING}] {mirror} {SUITE}{suite} main\n");
    cache::write(&folder.join("sources.list"), source("") + &source("-backports"))?;
    cache::write(&folder.join("status"), "")?;
    fs::create_dir_all(folder.join("lists/partial"))?;
    let apt = |subcommand| {
        let mut apt = Command::new("apt-get");
        for (setting, name) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "lists/partial"),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::Status", "status"),
            ("Dir::Cache", "."),
        ] {
            apt.arg("--option").arg(format!("{setting}={}", folder.join(name).display()));
        }
        apt.current_dir(folder).arg(subcommand);
        apt
    };
    run(apt("update").arg("--error-on=any"))?;
    let library = format!("libstd-rust-{SERIES}");
    let rust = ["rustc", "rust-src", "libstd-rust-dev", &library];
    let rust = rust.map(|package| format!("{package}/{SUITE}-backports"));
    run(apt("download").args(SYSTEM_PACKAGES).args(rust))?;

    let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    Ok(files.filter(|file| file.extension().is_some_and(|it| it == "deb")).collect())
}
