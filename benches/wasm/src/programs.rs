//! The suite's programs, in the groups that it reports.

use crate::libraries::{LIBRARIES, Library};
use anyhow::Result;
use bench_wasm::{FAMILIES, Family, Size};
use std::path::{Path, PathBuf};

/// A generated program's rounds; enough for about a fifth of a second.
const GENERATED_ROUNDS: u32 = 400;

/// Programs that share a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Group {
    /// Generated programs
    Generated,
    /// C libraries at -O0
    O0,
    /// C libraries at -O2
    O2,
    /// C libraries at -O2, with explicit bounds checks
    Checked,
}

impl Group {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Generated => "Generated Wasm",
            Self::O0 => "C as Wasm, -O0",
            Self::O2 => "C as Wasm, -O2",
            Self::Checked => "C as Wasm, -O2, explicit bounds checks",
        }
    }

    pub(crate) fn wasmtime_options(self) -> &'static [&'static str] {
        match self {
            Self::Generated => &["-Wgc,function-references"],
            Self::O0 | Self::O2 => &[],
            Self::Checked => &["-Omemory-reservation=0,memory-guard-size=0"],
        }
    }
}

pub(crate) struct Program {
    pub name: String,
    source: Source,
}

enum Source {
    Generated(Family, Size),
    C(&'static Library),
}

impl Program {
    pub(crate) fn all() -> Vec<Self> {
        let generated = FAMILIES.into_iter().flat_map(|family| {
            Size::ALL.map(|(size, suffix)| Self {
                name: format!("{}-{suffix}", family.name),
                source: Source::Generated(family, size),
            })
        });
        let real = LIBRARIES.iter().map(|it| Self { name: it.name.into(), source: Source::C(it) });
        generated.chain(real).collect()
    }

    pub(crate) fn is_in(&self, group: Group) -> bool {
        matches!(self.source, Source::Generated(..)) == (group == Group::Generated)
    }

    /// Writes the module to a file in `work`.
    pub(crate) fn build(&self, group: Group, seed: u64, work: &Path) -> Result<PathBuf> {
        match self.source {
            Source::Generated(family, size) => {
                let path = work.join(&self.name).with_extension("wat");
                std::fs::write(&path, family.generate(seed, size))?;
                Ok(path)
            }
            Source::C(library) => {
                library.build(if group == Group::O0 { "-O0" } else { "-O2" }, work)
            }
        }
    }

    /// What follows the module on the command line. Valgrind gets a shorter run.
    pub(crate) fn arguments(&self, is_counted: bool) -> Vec<String> {
        let (entry, rounds) = match self.source {
            Source::Generated(..) => (Some("--invoke=main"), GENERATED_ROUNDS),
            Source::C(library) => (None, library.rounds),
        };
        let rounds = if is_counted { rounds.div_ceil(40) } else { rounds };
        entry.map(String::from).into_iter().chain([rounds.to_string()]).collect()
    }
}
