//! The ways in which a program is built.

use crate::prepare::{FOUR_PASSES, INLINED, MEMORY_PASSES, PLAIN, Pipeline, UNOPTIMIZED};
use crate::toolchain;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const STOCK: &str = "stock";
pub(crate) const STOCK_INLINED: &str = "LLVM's inliner, stock";
pub(crate) const CEILING: &str = "LLVM -O2";

/// A build that ends with Cranelift.
pub(crate) struct Arm {
    pub(crate) name: &'static str,
    pub(crate) form: &'static str,
    pipeline: Pipeline,
    options: &'static [&'static str],
}

const NO_PASSES: &[&str] = &["--passes", "none"];

pub(crate) const ARMS: [Arm; 11] = [
    Arm::new(STOCK, PLAIN, UNOPTIMIZED, NO_PASSES),
    Arm::new("ours, fast", PLAIN, UNOPTIMIZED, &["--level", "fast"]),
    Arm::new("ours", PLAIN, UNOPTIMIZED, &[]),
    Arm::new("LLVM's four passes", PLAIN, FOUR_PASSES, NO_PASSES),
    Arm::new("LLVM's memory passes", PLAIN, MEMORY_PASSES, NO_PASSES),
    Arm::new("ours, inlining", PLAIN, UNOPTIMIZED, &["--inline"]),
    Arm::new(STOCK_INLINED, INLINED, UNOPTIMIZED, NO_PASSES),
    Arm::new("LLVM's inliner, ours, fast", INLINED, UNOPTIMIZED, &["--level", "fast"]),
    Arm::new("LLVM's inliner, ours", INLINED, UNOPTIMIZED, &[]),
    Arm::new("LLVM's inliner, four passes", INLINED, FOUR_PASSES, NO_PASSES),
    Arm::new("LLVM's inliner, memory passes", INLINED, MEMORY_PASSES, NO_PASSES),
];

impl Arm {
    const fn new(
        name: &'static str,
        form: &'static str,
        pipeline: Pipeline,
        options: &'static [&'static str],
    ) -> Self {
        Self { name, form, pipeline, options }
    }

    pub(crate) fn uses_llvm_passes(&self) -> bool {
        self.pipeline.name != UNOPTIMIZED.name
    }

    pub(crate) fn inlines(&self) -> bool {
        self.form == INLINED || self.options.contains(&"--inline")
    }

    fn executable(&self, folder: &Path) -> PathBuf {
        let words = self.name.trim_start_matches("LLVM's inliner").trim_start_matches("LLVM's");
        let words: Vec<_> = words.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        folder.join(self.form).join(words.join("-"))
    }

    /// The command that compiles the CLIF in a program's folder.
    pub(crate) fn compile(&self, memopt: &Path, folder: &Path) -> Command {
        let clif = folder.join(self.form).join(self.pipeline.name).with_extension("clif");
        let mut command = Command::new(memopt);
        command.arg("compile").arg(clif).arg("-o").arg(self.executable(folder).with_extension("o"));
        command.args(self.options).args(["--time", "--threads", "1"]);
        command
    }

    /// Links what [`compile`](Self::compile) made.
    pub(crate) fn link(&self, folder: &Path, runtime: &Path) -> Result<PathBuf> {
        let (executable, rest) = (self.executable(folder), folder.join(self.form).join("rest.o"));
        toolchain::link(&[&executable.with_extension("o"), &rest, runtime], executable)
    }
}
