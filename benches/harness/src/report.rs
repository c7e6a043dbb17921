//! A suite's results.

use crate::{Options, Table};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// The tables of one run of a suite.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The tables, in the order printed.
    pub tables: Vec<Table>,
}

impl Report {
    /// Prints a table at once, so that a later failure does not lose it. Empty ones are dropped.
    pub fn add(&mut self, table: Table) {
        if !table.rows.is_empty() {
            println!("{table}");
            self.tables.push(table);
        }
    }

    /// Writes the JSON file, if one was asked for.
    pub fn finish(self, options: &Options) -> Result<()> {
        let Some(path) = &options.json else { return Ok(()) };
        let json = serde_json::to_string_pretty(&self)? + "\n";
        std::fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Reads what [`finish`](Self::finish) wrote.
    pub fn read(path: &Path) -> Result<Self> {
        let json =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_slice(&json).with_context(|| format!("{} is no report", path.display()))
    }
}
