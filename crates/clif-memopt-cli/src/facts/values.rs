//! The small values of a facts file that TOML has no type for.

use anyhow::{Context, Error, Result, ensure};
use clif_memopt::Symbol;
use clif_memopt::facts::Memory;
use cranelift_codegen::ir::{Block, SigRef, StackSlot, UserExternalName};
use serde::Deserialize;
use std::str::FromStr;

/// `name`, `%name`, `u0:12`, or an address such as `0x1000`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Name(pub Symbol);

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let symbol = if let Some(name) = text.strip_prefix('%') {
            // A module's names, which a dump has, may be any text.
            (!name.is_empty()).then(|| name.into())
        } else if let Some(digits) = text.strip_prefix("0x") {
            u64::from_str_radix(&digits.replace('_', ""), 16).ok().map(Symbol::Address)
        } else if let Some((namespace, index)) = text.split_once(':') {
            let namespace = namespace.strip_prefix('u').and_then(|digits| digits.parse().ok());
            let numbers = namespace.zip(index.parse().ok());
            numbers.map(|(namespace, index)| UserExternalName::new(namespace, index).into())
        } else {
            let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            (is_word && !text.is_empty()).then(|| text.as_str().into())
        };
        symbol
            .map(Self)
            .context("expected a name, any text after `%`, `u0:12` or an address such as `0x1000`")
    }
}

/// `ss0`, `sig1` or `block2`.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String", bound = "T: Numbered")]
pub(super) struct Entity<T>(pub T);

pub(super) trait Numbered: Sized {
    const PREFIX: &str;
    const NOUN: &str;
    const WITH_NUMBER: fn(u32) -> Option<Self>;
}

macro_rules! numbered {
    ($($entity:ident $prefix:literal $noun:literal,)*) => {
        $(impl Numbered for $entity {
            const PREFIX: &str = $prefix;
            const NOUN: &str = $noun;
            const WITH_NUMBER: fn(u32) -> Option<Self> = Self::with_number;
        })*
    };
}

numbered! {
    StackSlot "ss" "slot",
    SigRef "sig" "signature",
    Block "block" "block",
}

impl<T: Numbered> TryFrom<String> for Entity<T> {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let number = text.strip_prefix(T::PREFIX).and_then(|digits| digits.parse().ok());
        let entity = number.and_then(T::WITH_NUMBER).map(Self);
        entity.with_context(|| format!("expected a {} such as `{}0`", T::NOUN, T::PREFIX))
    }
}

/// `"nothing"`, `"anything"`, or a list of the `user_id`s of alias regions.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected \"nothing\", \"anything\" or a list of region ids")]
pub(crate) enum MemorySpec {
    Named(Amount),
    Regions(Vec<u32>),
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Amount {
    Nothing,
    Anything,
}

impl From<MemorySpec> for Memory {
    fn from(spec: MemorySpec) -> Self {
        match spec {
            MemorySpec::Named(Amount::Nothing) => Self::Nothing,
            MemorySpec::Named(Amount::Anything) => Self::Anything,
            MemorySpec::Regions(ids) => Self::Regions(ids),
        }
    }
}

/// The command line's spelling, where commas separate the ids.
impl FromStr for MemorySpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ids = || text.split(',').map(|id| id.trim().parse()).collect::<Result<_, _>>();
        match text {
            "nothing" => Ok(Self::Named(Amount::Nothing)),
            "anything" => Ok(Self::Named(Amount::Anything)),
            _ => ids().map(Self::Regions).or(Err("expected `nothing`, `anything` or region ids")),
        }
    }
}

/// The contents of constant data.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Data {
    Bytes(Vec<u8>),
    Hex(String),
    Text(String),
}

impl Data {
    pub(super) fn into_bytes(self) -> Result<Vec<u8>> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Text(text) => Ok(text.into_bytes()),
            Self::Hex(text) => from_hex(&text),
        }
    }
}

pub(crate) fn from_hex(text: &str) -> Result<Vec<u8>> {
    let digits = text.chars().filter(|c| !c.is_whitespace()).map(|c| c.to_digit(16));
    let digits: Vec<_> = digits.collect::<Option<_>>().context("`hex` takes hexadecimal digits")?;
    ensure!(digits.len().is_multiple_of(2), "`hex` takes two digits for each byte");
    Ok(digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect())
}
