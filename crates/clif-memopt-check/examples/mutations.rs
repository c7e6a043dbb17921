//! Checks mutants of real frontends' CLIF. `cargo xtask fuzz mutations` runs this.

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clif_memopt_check::{Program, Summary, Target};
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How many mutants are checked between two looks at the clock.
const BATCH: u64 = 64;

/// Edits functions at random, checks them, and prints shrunk counterexamples.
#[derive(Parser)]
#[command(bin_name = "cargo xtask fuzz mutations")]
struct Options {
    /// A folder with `.clif` or `.clif.xz` files, at any depth.
    folder: PathBuf,
    /// How long to run.
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// Stop after this many mutants.
    #[arg(long, default_value_t = u64::MAX, hide_default_value = true)]
    count: u64,
    /// The seed of the first mutant; the others follow it.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    failures: u16,
    /// Print the first mutant instead.
    #[arg(long)]
    print: bool,
}

/// The valid functions of a file, unless it is not CLIF by its name.
fn read(path: &Path) -> Result<Vec<Function>> {
    let name = path.to_string_lossy();
    let mut bytes = Vec::new();
    if name.ends_with(".clif.xz") {
        lzma_rs::xz_decompress(&mut &fs::read(path)?[..], &mut bytes)?;
    } else if name.ends_with(".clif") {
        bytes = fs::read(path)?;
    }
    // A header may name targets that this build of Cranelift lacks.
    let text = String::from_utf8(bytes)?;
    let is_header = |line: &str| ["test ", "set ", "target "].iter().any(|it| line.starts_with(it));
    let lines: Vec<_> = text.lines().map(|line| if is_header(line) { "" } else { line }).collect();
    let mut functions = cranelift_reader::parse_functions(&lines.join("\n"))?;
    let is_valid = |func: &Function| {
        let verifies = |it: Target| cranelift_codegen::verify_function(func, &*it.isa()).is_ok();
        func.layout.entry_block().is_some()
            && [Target::X64, Target::Aarch64].into_iter().all(verifies)
    };
    functions.retain(is_valid);
    functions.iter_mut().for_each(name_data);
    Ok(functions)
}

/// CLIF text refers to data by numbers that it does not declare, and that a new import would take.
fn name_data(func: &mut Function) {
    for data in func.stencil.global_values.values_mut() {
        if let GlobalValueData::Symbol { name, .. } = data
            && let ExternalName::User(number) = name
        {
            *name = ExternalName::testcase(number.to_string());
        }
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut modules = Vec::new();
    for entry in walkdir::WalkDir::new(&options.folder).follow_links(true).sort_by_file_name() {
        let path = entry?.into_path();
        let functions = read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        modules.extend((!functions.is_empty()).then_some(functions));
    }
    ensure!(!modules.is_empty(), "{} has no valid CLIF function", options.folder.display());
    // A file's share grows with its functions, but more slowly, so that each frontend has one.
    let shares = modules.iter().flat_map(|it| std::iter::repeat_n(it, it.len().isqrt()));
    let shares: Vec<_> = shares.collect();
    let mutant = |seed| Program::mutant(shares[(seed % shares.len() as u64) as usize], seed);
    if options.print {
        print!("{}", mutant(options.seed));
        return Ok(());
    }
    // Cranelift panics on some inputs by itself. A panic that is our doing is reported as a failure.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|it| it.file().contains("cranelift")) {
            report(panic);
        }
    }));
    let (start, end) = (Instant::now(), options.seed.saturating_add(options.count));
    let mut summary = Summary::default();
    for first in (options.seed..end).step_by(BATCH as usize) {
        let allowed = usize::from(options.failures).saturating_sub(summary.failures.len());
        if allowed == 0 || start.elapsed() > Duration::from_secs(options.seconds) {
            break;
        }
        summary = summary
            + Summary::of_each(first..end.min(first.saturating_add(BATCH)), allowed, mutant);
    }
    println!("{summary}");
    ensure!(summary.failures.is_empty(), "the optimizer is wrong on some mutants");
    ensure!(summary.compared > 0, "no run of any mutant was defined");
    Ok(())
}
