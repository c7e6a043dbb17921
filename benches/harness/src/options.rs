//! The command-line options of every suite.

use crate::INSTRUCTIONS;
use anyhow::{Result, bail};
use std::path::PathBuf;

/// Options that every suite takes. A suite with more of its own flattens these into them.
#[derive(Clone, Debug, clap::Parser)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Run only this program (repeatable, or separated by commas)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub only: Vec<String>,

    /// How often to run each program in each arm
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: u32,

    /// Count instructions under valgrind, once, instead of timing
    #[arg(long)]
    pub count: bool,

    /// Also write the tables to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

impl Options {
    /// Keeps the programs that `--only` names, or all of them without it.
    pub fn select<T>(&self, mut all: Vec<T>, name: impl Fn(&T) -> &str) -> Result<Vec<T>> {
        let names: Vec<&str> = all.iter().map(&name).collect();
        if let Some(unknown) = self.only.iter().find(|only| !names.contains(&only.as_str())) {
            bail!("no program is called `{unknown}`; the programs are: {}", names.join(", "));
        }
        all.retain(|it| self.only.is_empty() || self.only.iter().any(|only| only == name(it)));
        Ok(all)
    }

    /// The metric that stands for speed: `timed`, or the instruction count under `--count`.
    pub fn speed_metric<'a>(&self, timed: &'a str) -> &'a str {
        if self.count { INSTRUCTIONS } else { timed }
    }
}
