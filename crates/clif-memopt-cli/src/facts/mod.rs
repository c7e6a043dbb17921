//! `--facts`: presets by name, and TOML files.

mod function;
mod values;

pub(crate) use function::FunctionSpec;
pub(crate) use values::{MemorySpec, Name, from_hex};

use crate::input::Source;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clif_memopt::Symbol;
use clif_memopt::facts::{Facts, FunctionFacts, RefCounting};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use toml::Spanned;
use values::Data;

/// The version of the format that we read.
const VERSION: i64 = 1;

/// One argument of `--facts`.
#[derive(Clone)]
pub(crate) enum Addition {
    Preset(fn(Facts) -> Facts),
    File(Arc<Source>),
    /// What `--explain` tries.
    Functions(Arc<[(Symbol, FunctionFacts)]>),
}

impl Addition {
    pub(crate) fn read(argument: &Path, stdin: &mut dyn Read) -> Result<Self> {
        if let Some(add) = preset(argument) {
            return Ok(Self::Preset(add));
        }
        let source = Source::read(argument, stdin);
        Ok(Self::File(source.context("--facts takes `libc`, `objc` or a TOML file")?.into()))
    }

    /// A file's description of a name replaces an earlier one.
    pub(crate) fn add_to(&self, facts: Facts) -> Result<Facts> {
        match self {
            Self::Preset(add) => Ok(add(facts)),
            Self::File(source) => add_file(facts, source),
            Self::Functions(all) => {
                Ok(all.iter().cloned().fold(facts, |facts, (name, it)| facts.function(name, it)))
            }
        }
    }
}

/// The preset that an argument of `--facts` names, if it does not name a file.
pub(crate) fn preset(argument: &Path) -> Option<fn(Facts) -> Facts> {
    match argument.to_str()? {
        "libc" => Some(Facts::libc),
        "objc" => Some(Facts::objc),
        _ => None,
    }
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<i64>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: i64,
    volatile_regions: Vec<u32>,
    all_memory_volatile: bool,
    memory_stays_mapped: bool,
    memory_is_never_polled: bool,
    contiguous_regions: Vec<u32>,
    functions: BTreeMap<Spanned<String>, FunctionSpec>,
    constants: BTreeMap<Spanned<String>, Data>,
    ref_counting: Vec<Spanned<Runtime>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Runtime {
    retain: Name,
    release: Name,
    store_strong: Option<Name>,
    autorelease: Option<Name>,
    retain_autorelease: Option<Name>,
    init_weak: Option<Name>,
}

/// Adds one line of a facts file. An error is only the cause, without a place.
pub(crate) fn add_line(facts: Facts, line: &str) -> Result<Facts> {
    add_file(facts, &Source::new(String::new(), line.into())).map_err(|error| {
        let message = error.to_string();
        anyhow!("{}", message.lines().next().unwrap_or_default().trim_start_matches(":1: "))
    })
}

fn add_file(mut facts: Facts, source: &Source) -> Result<Facts> {
    // The version comes first: a newer file may have keys that we would call unknown.
    if let Some(version) = parse::<Versioned>(source)?.version
        && *version.get_ref() != VERSION
    {
        let message = format!("this memopt reads version {VERSION} of the facts format");
        return Err(source.error(source.line_at(version.span().start), message));
    }
    let file: File = parse(source)?;

    for (symbol, function) in entries(source, file.functions, FunctionSpec::build)? {
        facts = facts.function(symbol, function);
    }
    for (symbol, bytes) in entries(source, file.constants, Data::into_bytes)? {
        facts = facts.constant(symbol, bytes);
    }
    for runtime in file.ref_counting {
        let line = source.line_at(runtime.span().start);
        let runtime = runtime.into_inner().build().map_err(|error| source.error(line, error))?;
        facts = facts.ref_counting(runtime);
    }
    facts = file.volatile_regions.into_iter().fold(facts, Facts::volatile_region);
    if file.all_memory_volatile {
        facts = facts.all_memory_volatile();
    }
    if file.memory_stays_mapped {
        facts = facts.memory_stays_mapped();
    }
    if file.memory_is_never_polled {
        facts = facts.memory_is_never_polled();
    }
    Ok(file.contiguous_regions.into_iter().fold(facts, Facts::contiguous_region))
}

fn parse<T: DeserializeOwned>(source: &Source) -> Result<T> {
    toml::from_str(&source.text).map_err(|error| {
        let line = source.line_at(error.span().map_or(0, |span| span.start));
        source.error(line, error.message().trim_end())
    })
}

/// Converts a table whose keys are symbols, naming the key of any entry that is wrong.
fn entries<Spec, T>(
    source: &Source,
    table: BTreeMap<Spanned<String>, Spec>,
    build: impl Fn(Spec) -> Result<T>,
) -> Result<Vec<(Symbol, T)>> {
    let mut seen = HashSet::new();
    let mut entry = |key: &str, spec| {
        let Name(symbol) = key.to_owned().try_into()?;
        ensure!(seen.insert(symbol.clone()), "another key also means {symbol}");
        Ok((symbol, build(spec)?))
    };
    let entries = table.into_iter().map(|(key, spec)| {
        entry(key.get_ref(), spec).map_err(|error| {
            let message = format!("`{}`: {error}", key.get_ref().escape_debug());
            source.error(source.line_at(key.span().start), message)
        })
    });
    entries.collect()
}

impl Runtime {
    fn build(self) -> Result<RefCounting> {
        if self.autorelease.is_some() != self.retain_autorelease.is_some() {
            bail!("`autorelease` and `retain_autorelease` go together");
        }
        let mut runtime = RefCounting::new(self.retain.0, self.release.0);
        runtime.store_strong = self.store_strong.map(|name| name.0);
        runtime.autorelease = self.autorelease.map(|name| name.0);
        runtime.retain_autorelease = self.retain_autorelease.map(|name| name.0);
        runtime.init_weak = self.init_weak.map(|name| name.0);
        Ok(runtime)
    }
}

#[cfg(test)]
mod tests;
