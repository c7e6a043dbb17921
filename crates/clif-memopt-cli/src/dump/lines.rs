//! The `;!` lines of a dump, each of which is one TOML key.

use crate::args::Settings;
use crate::facts::{FunctionSpec, Name, from_hex};
use crate::guard;
use anyhow::{Context, Error, Result, anyhow, bail};
use clap::Parser;
use clif_memopt::Symbol;
use cranelift_codegen::ir::{Signature, UserExternalName};
use cranelift_module::Linkage;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Line {
    Dump { version: u32, of: Interface },
    Options(Words),
    Refuel(bool),
    Bind { id: Number, name: String },
    Function(FunctionDeclaration),
    Data(DataDeclaration),
    Contents(Contents),
    Describe { id: u32, facts: FunctionSpec },
    Keep(u32),
    Body(Body),
    Run(Run),
    OtherTarget(bool),
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Interface {
    Module,
    Optimizer,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Run {
    Function,
    Batch,
    Reachable,
    Import,
}

/// The options that make a configuration.
#[derive(Deserialize, Parser)]
#[serde(try_from = "Vec<String>")]
#[command(no_binary_name = true, disable_help_flag = true)]
pub(super) struct Words {
    #[command(flatten)]
    pub settings: Settings,
}

impl TryFrom<Vec<String>> for Words {
    type Error = Error;

    fn try_from(words: Vec<String>) -> Result<Self> {
        Self::try_parse_from(words).map_err(|error| {
            let message = error.to_string();
            anyhow!("{}", message.lines().next().unwrap_or_default().trim_start_matches("error: "))
        })
    }
}

/// `u0:12`.
#[derive(Deserialize)]
#[serde(try_from = "Name")]
pub(super) struct Number(pub UserExternalName);

impl TryFrom<Name> for Number {
    type Error = Error;

    fn try_from(name: Name) -> Result<Self> {
        let Symbol::User(user) = name.0 else { bail!("expected a name such as `u0:12`") };
        Ok(Self(user))
    }
}

#[derive(Deserialize)]
#[serde(remote = "Linkage", rename_all = "snake_case")]
enum LinkageSpec {
    Import,
    Local,
    Preemptible,
    Hidden,
    Export,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FunctionDeclaration {
    pub id: u32,
    pub name: Option<String>,
    #[serde(with = "LinkageSpec")]
    pub linkage: Linkage,
    pub signature: SignatureText,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct SignatureText(pub Signature);

impl TryFrom<String> for SignatureText {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        // With a brace it could declare entities, whose numbers the reader allocates.
        anyhow::ensure!(!text.contains('{'), "expected a signature");
        let text = format!("function %f{text} {{}}");
        let parsed = guard::cranelift(|| cranelift_reader::parse_functions(&text))?;
        let func = parsed.map_err(|error| anyhow!(error.message))?.pop();
        Ok(Self(func.context("expected a signature")?.stencil.signature))
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DataDeclaration {
    pub id: u32,
    pub name: Option<String>,
    #[serde(with = "LinkageSpec")]
    pub linkage: Linkage,
    pub writable: bool,
    pub tls: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contents {
    pub id: u32,
    pub init: Init,
    pub align: Option<u64>,
    pub section: Option<String>,
    #[serde(default)]
    pub used: bool,
    pub pointers: Vec<Pointer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Init {
    Hex(Bytes),
    Zeros(usize),
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Bytes(pub Vec<u8>);

impl TryFrom<String> for Bytes {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        from_hex(&text).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Pointer {
    pub at: u32,
    /// `u0:12`, or a libcall such as `%Memcpy`.
    pub to: Name,
    pub plus: i64,
}

/// What the text of the next function leaves out.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Body {
    pub of: Name,
    /// How many instructions, values and blocks it had, counting those that were not in use.
    #[serde(default)]
    pub entities: [usize; 3],
    #[serde(default)]
    pub replaceable: bool,
    pub emit: Option<Emit>,
    #[serde(default)]
    pub value_labels: bool,
    pub facts: Option<FunctionSpec>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Emit {
    IfReached,
    Never,
}
