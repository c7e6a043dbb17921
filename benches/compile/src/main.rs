//! `cargo xtask bench compile`: the library's own time and memory.

mod heap;
mod interfaces;
mod names;
mod scaling;
mod shapes;
mod worker;
mod workloads;

use anyhow::Result;
use bench_harness::{Options, Report, tools};
use clap::{Parser, Subcommand};
use std::path::PathBuf;

/// Measures the library's time and memory. `--only` takes workloads and shapes, or the groups
/// `workloads` and `shapes`.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench compile", args_conflicts_with_subcommands = true)]
#[command(disable_help_subcommand = true)]
struct Arguments {
    /// CLIF files to measure, instead of the built-in workloads and shapes
    #[arg(conflicts_with = "only")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    options: Options,

    /// Use this build of `memopt`, instead of building the workspace's
    #[arg(long, value_name = "FILE")]
    memopt: Option<PathBuf>,

    #[command(subcommand)]
    internal: Option<Internal>,
}

#[derive(Subcommand)]
enum Internal {
    #[command(hide = true)]
    Worker(worker::Worker),
}

fn main() -> Result<()> {
    let Arguments { files, options, memopt, internal } = Arguments::parse();
    if let Some(Internal::Worker(worker)) = internal {
        return worker.run();
    }
    let (inputs, shapes) = if files.is_empty() {
        built_in(&options)?
    } else {
        (files.into_iter().map(|file| (file.display().to_string(), file)).collect(), Vec::new())
    };

    let mut report = Report::default();
    if !inputs.is_empty() {
        interfaces::run(&options, &inputs, memopt, &mut report)?;
    }
    scaling::run(&options, &shapes, &mut report)?;
    report.finish(&options)
}

/// The workloads, written to files, and the shapes that `--only` selects.
fn built_in(options: &Options) -> Result<(Vec<interfaces::Input>, Vec<shapes::Shape>)> {
    let mut shapes = shapes::all()?;
    let mut names = vec!["workloads".to_owned(), "shapes".to_owned()];
    names.extend(workloads::ALL.map(|(name, _)| name.to_owned()));
    names.extend(shapes.iter().map(|shape| shape.name.clone()));
    let selected = options.select(names, String::as_str)?;
    let is_selected = |group: &str, name: &str| selected.iter().any(|it| it == group || it == name);

    shapes.retain(|shape| is_selected("shapes", &shape.name));
    let mut inputs = Vec::new();
    for (name, make) in
        workloads::ALL.into_iter().filter(|(name, _)| is_selected("workloads", name))
    {
        let file = tools::work_dir("compile")?.join(format!("{name}.clif"));
        std::fs::write(&file, make()?)?;
        inputs.push((name.to_owned(), file));
    }
    Ok((inputs, shapes))
}
