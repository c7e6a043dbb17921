//! The ways in which a program is built.

use super::programs::Program;
use crate::split::Pipeline;
use crate::toolchain::{self, STOCK};
use Form::{Inlined, Naive, Plain};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The code that an arm starts from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// With scalar locals in SSA form.
    Plain,
    /// That, after LLVM's inliner and nothing else.
    Inlined,
    /// C with every local in a slot.
    Naive,
}

impl Form {
    pub(super) fn all_of(program: &Program) -> &'static [Self] {
        if program.is_c() { &[Plain, Inlined, Naive] } else { &[Plain, Inlined] }
    }

    /// Its part of a program's folder.
    pub(super) fn folder(self, program: &Path) -> PathBuf {
        program.join(match self {
            Plain => "plain",
            Inlined => "inlined",
            Naive => "naive",
        })
    }

    /// The arm that compiles this form as it is.
    pub(super) const fn stock(self) -> &'static str {
        match self {
            Plain => "stock",
            Inlined => "LLVM's inliner, stock",
            Naive => "naive, stock",
        }
    }
}

/// A build that ends with Cranelift.
pub(super) struct Arm {
    pub(super) name: &'static str,
    pub(super) form: Form,
    pub(super) pipeline: Pipeline,
    pub(super) options: &'static [&'static str],
}

const FAST: &[&str] = &["--level=fast", "--no-inline"];
const NO_INLINING: &[&str] = &["--no-inline"];
const INLINING: &[&str] = &["--inline"];

pub(super) const ARMS: &[Arm] = &[
    Arm::stock(Plain),
    Arm::ours("ours, fast", Plain, FAST),
    Arm::ours("ours, no inlining", Plain, NO_INLINING),
    Arm::llvm("LLVM's four passes", Plain, Pipeline::FOUR_PASSES),
    Arm::llvm("LLVM's memory passes", Plain, Pipeline::MEMORY_PASSES),
    Arm::llvm("LLVM's mid-end", Plain, Pipeline::MID_END),
    Arm::ours("ours", Plain, &[]),
    Arm::ours("ours, inlining", Plain, INLINING),
    Arm::llvm("LLVM's mid-end, inlining", Plain, Pipeline::MID_END_INLINING),
    Arm::stock(Inlined),
    Arm::ours("LLVM's inliner, ours", Inlined, NO_INLINING),
    Arm::llvm("LLVM's inliner, memory passes", Inlined, Pipeline::MEMORY_PASSES),
    Arm::llvm("LLVM's inliner, mid-end", Inlined, Pipeline::MID_END),
    Arm::stock(Naive),
    Arm::ours("naive, ours, fast", Naive, FAST),
    Arm::ours("naive, ours, no inlining", Naive, NO_INLINING),
    Arm::llvm("naive, LLVM's mid-end", Naive, Pipeline::MID_END),
    Arm::ours("naive, ours", Naive, &[]),
    Arm::ours("naive, ours, inlining", Naive, INLINING),
    Arm::llvm("naive, LLVM's mid-end, inlining", Naive, Pipeline::MID_END_INLINING),
];

impl Arm {
    const fn stock(form: Form) -> Self {
        Self::llvm(form.stock(), form, Pipeline::UNOPTIMIZED)
    }

    const fn llvm(name: &'static str, form: Form, pipeline: Pipeline) -> Self {
        Self { name, form, pipeline, options: STOCK }
    }

    const fn ours(name: &'static str, form: Form, options: &'static [&'static str]) -> Self {
        Self { name, form, pipeline: Pipeline::MARKED, options }
    }

    pub(super) fn is_ours(&self) -> bool {
        self.options != STOCK
    }

    pub(super) fn may_inline(&self) -> bool {
        self.form == Inlined
            || self.pipeline == Pipeline::MID_END_INLINING
            || !self.options.contains(&"--no-inline")
    }

    pub(super) fn clif(&self, folder: &Path) -> PathBuf {
        self.pipeline.clif(&self.form.folder(folder))
    }

    pub(super) fn object(&self, folder: &Path) -> PathBuf {
        let name = self.name.replace("LLVM's", "llvm").replace(',', "").replace(' ', "-");
        self.form.folder(folder).join(name).with_extension("o")
    }

    /// The command that compiles the CLIF in a program's folder.
    pub(super) fn compile(&self, memopt: &Path, folder: &Path) -> Command {
        let mut command = Command::new(memopt);
        command.arg("compile").arg(self.clif(folder)).arg("-o").arg(self.object(folder));
        command.args(self.options).args(["--time", "--threads", "1"]);
        command
    }

    /// Links what [`compile`](Self::compile) made.
    pub(super) fn link(&self, folder: &Path, runtime: &Path) -> Result<PathBuf> {
        let (object, companions) =
            (self.object(folder), self.pipeline.companions(&self.form.folder(folder)));
        let executable = object.with_extension("");
        toolchain::link(&[vec![object], companions, vec![runtime.into()]].concat(), executable)
    }
}
