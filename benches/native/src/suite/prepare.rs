//! Turns a program into the inputs of every arm: a folder for each form, and `O2.o` by LLVM alone.

use super::arms::{ARMS, Form};
use super::programs::Program;
use crate::cache::cached;
use crate::frontend::Locals;
use crate::llvm::Module;
use crate::split::{Rest, split};
use crate::toolchain::{generate_code, run_passes};
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};

/// Fills `folder`. After a rebuild of this suite, only the translation is repeated.
pub(super) fn prepare(program: &Program, folder: &Path, cargo_target: &Path) -> Result<()> {
    for form in Form::all_of(program) {
        fs::create_dir_all(form.folder(folder))?;
    }
    let compile = |form: Form, locals| program.compile(locals, &form.folder(folder), cargo_target);
    let plain = compile(Form::Plain, Locals::InVariables)?;
    let ceiling = folder.join("O2.o");
    let key = (fs::read(&plain)?, std::env::current_exe()?.metadata()?.modified()?);
    cached(&Form::Plain.folder(folder), key, || {
        let rest = split_form(Form::Plain, &plain, folder)?;
        split_form(Form::Inlined, &inline(&plain, &rest, &Form::Inlined.folder(folder))?, folder)?;
        if program.is_c() {
            split_form(Form::Naive, &compile(Form::Naive, Locals::InSlots)?, folder)?;
        }
        let optimized = run_passes("default<O2>", &[], &plain, ceiling.with_extension("bc"))?;
        generate_code(&optimized, ceiling).map(drop)
    })
}

fn split_form(form: Form, whole: &Path, folder: &Path) -> Result<Rest> {
    let mut pipelines = Vec::new();
    for arm in ARMS.iter().filter(|arm| arm.form == form) {
        if !pipelines.contains(&arm.pipeline) {
            pipelines.push(arm.pipeline);
        }
    }
    split(whole, &pipelines, &form.folder(folder))
}

fn inline(whole: &Path, rest: &Rest, folder: &Path) -> Result<PathBuf> {
    // Otherwise inlining would hand code that Cranelift could compile to LLVM's back end.
    let (module, apart) = (Module::read(whole)?, folder.join("apart.bc"));
    module.keep_apart(rest);
    module.write(&apart)?;
    run_passes("cgscc(inline),globaldce", &[], &apart, folder.join("whole.bc"))
}
