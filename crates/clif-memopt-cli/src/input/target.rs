//! Chooses the target and Cranelift's settings. From weakest to strongest, they come from our
//! defaults, the file's header, what the command depends on, and `--set`.

use super::Source;
use super::header::{Header, Setting, TargetLine};
use crate::args::Options;
use anyhow::{Context, Result, anyhow, bail};
use clap::error::ErrorKind;
use cranelift_codegen::isa::{self, LookupError, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_reader::{Location, ParseError, ParseOptionError, parse_option};
use target_lexicon::{Architecture, BinaryFormat, HOST, OperatingSystem, Triple};

/// Where the machine code goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Destination {
    Object,
    Jit,
}

/// Parses a triple that Cranelift can compile for. A bare architecture means this host's
/// system if it is this host's architecture, and otherwise ELF.
pub(crate) fn parse(name: &str) -> Result<Triple> {
    let unknown = || {
        anyhow!("unknown target `{name}`; the architectures are x86_64, aarch64, riscv64 and s390x")
    };
    let mut triple: Triple = name.parse().map_err(|_| unknown())?;
    isa::lookup(triple.clone()).map_err(|_| unknown())?;
    if triple.architecture == HOST.architecture
        && triple.operating_system == OperatingSystem::Unknown
    {
        return Ok(HOST);
    }
    if triple.binary_format == BinaryFormat::Unknown {
        triple.binary_format = BinaryFormat::Elf;
    }
    Ok(triple)
}

/// Why this host cannot run code for `isa`, if it cannot.
pub(crate) fn foreign(isa: &dyn TargetIsa) -> Option<String> {
    let is_host = isa.triple().architecture == HOST.architecture;
    let Some(host) = cranelift_native::builder().ok().filter(|_| is_host) else {
        return Some(format!("the target is {}", isa.triple().architecture));
    };
    let host = host.finish(isa.flags().clone()).ok()?;
    let mut flags = isa.isa_flags().into_iter().zip(host.isa_flags());
    let (missing, _) = flags.find(|(wanted, present)| {
        wanted.name.starts_with("has_") && wanted.as_bool() > present.as_bool()
    })?;
    Some(format!("this CPU lacks `{}`", missing.name))
}

/// All that the choice depends on.
pub(super) struct Request<'a> {
    pub source: &'a Source,
    pub header: &'a Header<'a>,
    pub options: &'a Options,
    pub destination: Destination,
    pub has_tail_calls: bool,
}

impl Request<'_> {
    /// Takes `--target`, or else the first `target` line that this host can run, or else the
    /// first one. Without any, the target is this host.
    pub(super) fn choose(&self) -> Result<OwnedTargetIsa> {
        if self.options.target.is_some() || self.header.targets.is_empty() {
            return self.build(self.options.target.clone().unwrap_or(HOST), None);
        }
        // Files list Cranelift's interpreter among their targets, which we do not build.
        let disabled = |name| matches!(name_lookup(name), Some(LookupError::SupportDisabled));
        let mut lines: Vec<_> = self.header.targets.iter().collect();
        if lines.iter().any(|line| !disabled(line.triple)) {
            lines.retain(|line| !disabled(line.triple));
        }
        let mut candidates = Vec::new();
        for line in lines {
            let triple = parse(line.triple).map_err(|error| self.source.error(line.line, error))?;
            candidates.push((triple, line));
        }
        for (triple, line) in &candidates {
            if triple.architecture == HOST.architecture {
                let isa = self.build(triple.clone(), Some(line))?;
                if foreign(&*isa).is_none() {
                    return Ok(isa);
                }
            }
        }
        let (triple, line) = candidates.swap_remove(0);
        self.build(triple, Some(line))
    }

    fn build(&self, triple: Triple, line: Option<&TargetLine>) -> Result<OwnedTargetIsa> {
        let mut flags = Flags { shared: settings::builder(), isa: isa::lookup(triple.clone())? };
        self.set_defaults(&mut flags, &triple)?;

        let above = |setting: &&Setting| line.is_none_or(|line| setting.line < line.line);
        let shared = self.header.settings.iter().filter(above);
        for setting in shared.chain(line.iter().flat_map(|line| &line.settings)) {
            flags.apply(setting.text).map_err(|error| self.source.error(setting.line, error))?;
        }

        flags.apply("opt_level=speed")?;
        // We run the verifier ourselves, outside the times that we report.
        flags.apply("enable_verifier=false")?;
        flags.apply(&format!("is_pic={}", self.destination == Destination::Object))?;

        for setting in &self.options.settings {
            flags.apply(setting).map_err(|error| {
                let message = format!("--set: {error} for {}\n", triple.architecture);
                clap::Error::raw(ErrorKind::InvalidValue, message)
            })?;
        }
        let isa = flags.isa.finish(settings::Flags::new(flags.shared));
        isa.with_context(|| format!("{}: Cranelift refuses the settings", self.source.name))
    }

    fn set_defaults(&self, flags: &mut Flags, triple: &Triple) -> Result<()> {
        let stays_here = self.destination == Destination::Jit || self.options.target.is_none();
        if stays_here && triple.architecture == HOST.architecture {
            cranelift_native::infer_native_flags(&mut flags.isa).map_err(anyhow::Error::msg)?;
        }
        flags.apply("enable_llvm_abi_extensions")?;
        if self.has_tail_calls && triple.architecture == Architecture::X86_64 {
            // That back end cannot make a tail call without them.
            flags.apply("preserve_frame_pointers")?;
        }
        match (self.destination, triple.binary_format) {
            (Destination::Jit, _) => Ok(()),
            (_, BinaryFormat::Macho) => flags.apply("tls_model=macho"),
            (_, BinaryFormat::Coff) => flags.apply("tls_model=coff"),
            _ => flags.apply("tls_model=elf_gd"),
        }
    }
}

fn name_lookup(name: &str) -> Option<LookupError> {
    isa::lookup(name.parse().ok()?).err()
}

/// Cranelift's two tables of settings.
struct Flags {
    shared: settings::Builder,
    isa: isa::Builder,
}

impl Flags {
    /// Applies `name` or `name=value` to the table that has the name.
    fn apply(&mut self, setting: &str) -> Result<()> {
        let apply =
            |table: &mut dyn Configurable| parse_option(setting, table, Location::default());
        let result = match apply(&mut self.shared) {
            Err(ParseOptionError::UnknownFlag { .. } | ParseOptionError::UnknownValue { .. }) => {
                apply(&mut self.isa)
            }
            known => known,
        };
        if let Err(error) = result {
            bail!(ParseError::from(error).message);
        }
        Ok(())
    }
}
