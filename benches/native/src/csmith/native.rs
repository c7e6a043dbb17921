//! A program as CLIF, against clang's own code for it.

use super::process::{Ending, LONG, SHORT, run_within};
use super::{INCLUDE, Verdict, rotate};
use crate::frontend::{Locals, compile_c};
use crate::split::{Pipeline, split};
use crate::toolchain::{STOCK, link, produce};
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::Command;

/// Our options, and Cranelift's.
const SETTINGS: [(&[&str], &[&str]); 7] = [
    (&[], &[]),
    (&["--level=fast"], &[]),
    (&["--inline"], &[]),
    (&[], &["--set=opt_level=none"]),
    (&["--no-inline"], &[]),
    (&["--inline", "--facts=libc", "--libcalls"], &[]),
    (&["--inline"], &["--set=opt_level=none"]),
];

/// What the program prints when clang compiles it at `-O0`, unless it times out.
pub(super) fn reference(source: &Path) -> Result<Option<Ending>> {
    let executable = source.with_file_name("reference");
    let executable = produce("clang-22", &["-O0", "-w", INCLUDE], &[source], executable)?;
    let ending = run_within(SHORT, &Command::new(executable))?;
    if ending == Ending::TimedOut {
        return Ok(None);
    }
    ensure!(ending.is_checksum(), "clang's own code {ending}");
    Ok(Some(ending))
}

pub(super) fn check(
    source: &Path,
    locals: Locals,
    seed: u32,
    memopt: &Path,
    expected: &Ending,
    folder: &Path,
) -> Result<Verdict> {
    let whole = compile_c(&[source.into()], &[INCLUDE], locals, folder)?;
    split(&whole, &[Pipeline::UNOPTIMIZED, Pipeline::MARKED], folder)?;

    // A program's two forms get different settings.
    let (ours, cranelift) = rotate(&SETTINGS, seed.wrapping_add(locals as u32));
    let attempt = |name: &str, pipeline: Pipeline, options: &[&str]| {
        let (object, mut compile) = (folder.join(name).with_extension("o"), Command::new(memopt));
        compile.arg("compile").arg(pipeline.clif(folder)).arg("-o").arg(&object);
        let ending = run_within(LONG, compile.args(options).args(cranelift).arg("--threads=1"))?;
        if !matches!(ending, Ending::Printed(_)) {
            return Ok(Some(format!("{compile:?} {ending}")));
        }
        let executable =
            link(&[vec![object], pipeline.companions(folder)].concat(), folder.join(name));
        let ending = match executable {
            Ok(executable) => run_within(LONG, &Command::new(executable))?,
            Err(error) => Ending::Failed(error.to_string()),
        };
        let problem = || format!("the code from {compile:?} {ending}, but clang's {expected}");
        anyhow::Ok((ending != *expected).then(problem))
    };
    let Some(problem) = attempt("ours", Pipeline::MARKED, ours)? else {
        return Ok(Verdict::Same);
    };
    let stock_problem = attempt("stock", Pipeline::UNOPTIMIZED, STOCK)?;
    Ok(stock_problem.map_or(Verdict::Fails(problem), Verdict::StockFails))
}
