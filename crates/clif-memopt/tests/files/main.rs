//! Optimizes each function of the `.clif` files in this folder, checks the shape of the output,
//! and runs it against the input, for x86-64 and for aarch64.
//!
//! A function is a test if directives follow it. The functions that it calls are optimized with it.
//!
//! | Directive | Meaning |
//! |---|---|
//! | `; fires: RULE...` | Each of these rules rewrites the function |
//! | `; never: RULE...` | None of these does |
//! | `; left: load=0 call=1` | The output has this many of each `load`, `store` or `call` of any kind, of any other opcode, of blocks (`block`) or of bytes in slots (`frame`) |
//! | `; remark: TEXT` | A remark contains this |
//! | `; check:`, `; not:` and so on | [`filecheck`] matches the output |
//! | `; run: %f(1) == 2` | The output returns this, as machine code for the host |
//! | `; with: OPTION...` | See [`options::Options::set`]. Before the first function it applies to the whole file |
//!
//! `cargo test -p clif-memopt --test files sroa/` runs one folder.

mod case;
mod expect;
mod native;
mod options;

use anyhow::{Context, Result};
use case::Case;
use clif_memopt::Rule;
use libtest_mimic::{Arguments, Failed, Trial};
use std::fs;
use std::path::Path;
use std::process::ExitCode;

fn main() -> Result<ExitCode> {
    let mut cases = Vec::new();
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files"))? {
        let folder = folder?;
        if !folder.file_type()?.is_dir() {
            continue;
        }
        for file in fs::read_dir(folder.path())? {
            let path = file?.path();
            let stem = path.file_stem().unwrap_or_default();
            let name = format!("{}/{}", folder.file_name().display(), stem.display());
            let read = case::read(&name, &fs::read_to_string(&path)?);
            cases.extend(read.with_context(|| path.display().to_string())?);
        }
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));

    let coverage = coverage(&cases);
    let mut trials = vec![
        Trial::test("every_rule_is_tested_both_ways", || coverage),
        Trial::test("every_rule_is_documented", documentation),
    ];
    trials.extend(cases.into_iter().map(|case| {
        Trial::test(case.name.clone(), move || Ok(case.run().map_err(|it| format!("{it:#}"))?))
    }));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn coverage(cases: &[Case]) -> Result<(), Failed> {
    let mut gaps = Vec::new();
    for rule in Rule::ALL {
        if !cases.iter().any(|it| it.options.runs_every_pass() && it.expect.fires.contains(rule)) {
            gaps.push(format!("no test has `; fires: {rule}` with every pass on"));
        }
        if !cases.iter().any(|it| it.expect.never.contains(rule)) {
            gaps.push(format!("no test has `; never: {rule}`"));
        }
    }
    if gaps.is_empty() { Ok(()) } else { Err(gaps.join("\n").into()) }
}

fn documentation() -> Result<(), Failed> {
    let page = include_str!("../../../../docs/passes.md");
    match Rule::ALL.iter().find(|rule| !page.contains(&format!("`{rule}`"))) {
        Some(rule) => Err(format!("docs/passes.md does not mention `{rule}`").into()),
        None => Ok(()),
    }
}
