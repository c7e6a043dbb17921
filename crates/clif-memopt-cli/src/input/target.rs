//! Chooses the target and Cranelift's settings. From weakest to strongest, they come from our
//! defaults, the file's header, what the command depends on, and `--set`.

use super::header::{Header, Setting, TargetLine};
use super::{Source, legacy};
use crate::args::Options;
use anyhow::{Context, Result, anyhow, bail};
use clap::error::ErrorKind;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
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
    let unknown =
        || anyhow!("unknown target `{name}`; try x86_64, aarch64, riscv64, s390x or pulley64");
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
    /// Whether the header has all the settings, which are then to be kept.
    pub is_dump: bool,
}

impl Request<'_> {
    /// Takes `--target`, or else the first `target` line that this host can run, or else the
    /// first that we optimize for, or else the first. Without any, the target is this host.
    pub(super) fn choose(&self) -> Result<OwnedTargetIsa> {
        if self.options.target.is_some() || self.header.targets.is_empty() {
            return self.build(self.options.target.clone().unwrap_or(HOST), None);
        }
        let mut candidates = Vec::new();
        for line in &self.header.targets {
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
        let is_optimized = |(triple, _): &(Triple, _)| {
            matches!(triple.architecture, Architecture::X86_64 | Architecture::Aarch64(_))
        };
        let first = candidates.iter().position(is_optimized).unwrap_or(0);
        let (triple, line) = candidates.swap_remove(first);
        self.build(triple, Some(line))
    }

    fn build(&self, triple: Triple, line: Option<&TargetLine>) -> Result<OwnedTargetIsa> {
        let mut flags = Flags::new(triple.clone())?;
        self.set_defaults(&mut flags, &triple)?;

        let above = |setting: &&Setting| line.is_none_or(|line| setting.line < line.line);
        let shared = self.header.settings.iter().filter(above);
        for setting in shared.chain(line.iter().flat_map(|line| &line.settings)) {
            // A later Cranelift's dump lists CPU features that ours lacks. One that is off changes nothing.
            let is_off =
                self.is_dump && setting.text.starts_with("has_") && setting.text.ends_with("=0");
            if let Err(error) = flags.apply(setting.text)
                && !is_off
            {
                return Err(legacy::error(self.source, setting.line, error));
            }
        }

        if !self.is_dump {
            flags.apply("opt_level=speed")?;
        }
        // We run the verifier ourselves, outside the times that we report.
        flags.apply("enable_verifier=false")?;
        match self.destination {
            Destination::Object if self.is_dump => {}
            Destination::Object => flags.apply("is_pic=true")?,
            Destination::Jit => flags.apply("is_pic=false")?,
        }

        for setting in &self.options.cranelift_settings {
            let Err(error) = flags.apply(setting) else { continue };
            // A setting for this host, such as `has_avx=false`, passes over files for other targets.
            if line.is_none() || Flags::new(HOST).and_then(|mut it| it.apply(setting)).is_err() {
                let message = format!("--set: {error} (the target is {})\n", triple.architecture);
                bail!(clap::Error::raw(ErrorKind::InvalidValue, message));
            }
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

/// Cranelift's two tables of settings.
struct Flags {
    shared: settings::Builder,
    isa: isa::Builder,
}

impl Flags {
    fn new(triple: Triple) -> Result<Self> {
        Ok(Self { shared: settings::builder(), isa: isa::lookup(triple)? })
    }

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
