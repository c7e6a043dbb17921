//! `cargo xtask chart`.

use anyhow::{Context, Result};
use bench_harness::{Report, draw_chart};
use clap::Parser;
use std::path::PathBuf;

/// Draws the geometric means of the speed-ups in benchmark reports
#[derive(Parser)]
#[command(bin_name = "cargo xtask chart")]
struct Arguments {
    /// Files written by `cargo xtask bench SUITE --json`
    #[arg(required = true)]
    reports: Vec<PathBuf>,

    /// Leave out the tables whose title contains this text (repeatable)
    #[arg(long, value_name = "TEXT")]
    without: Vec<String>,

    /// The SVG file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

fn main() -> Result<()> {
    let Arguments { reports, without, output } = Arguments::parse();
    let mut tables = Vec::new();
    for path in reports {
        tables.extend(Report::read(&path)?.tables);
    }
    tables.retain(|table| !without.iter().any(|text| table.title.contains(text)));
    let svg = draw_chart(&tables)?;
    std::fs::write(&output, svg).with_context(|| format!("cannot write {}", output.display()))
}
