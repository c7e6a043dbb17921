//! Reads a CLIF file into verified functions and a target.

mod header;
mod source;
pub(crate) mod target;

pub(crate) use source::Source;

use crate::args::Options;
use crate::guard;
use anyhow::{Context, Result};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_reader::{ParseOptions, SourceMap};
use std::fmt::Display;
use target::Destination;

/// A CLIF file, as it was read.
pub(crate) struct Program {
    pub source: Source,
    pub isa: OwnedTargetIsa,
    pub functions: Vec<Parsed>,
}

/// A function, and where its parts were written.
pub(crate) struct Parsed {
    pub func: Function,
    pub line: usize,
    map: SourceMap,
}

impl Parsed {
    /// The line that defines `entity`, if it is part of the input.
    pub(crate) fn line_of(&self, entity: AnyEntity) -> Option<usize> {
        self.map.location(entity).map(|location| location.line_number)
    }
}

impl Program {
    pub(crate) fn parse(source: Source, options: &Options, to: Destination) -> Result<Self> {
        let (header, text) = header::split(&source)?;
        let file =
            guard::cranelift(|| cranelift_reader::parse_test(&text, ParseOptions::default()))
                .with_context(|| source.name.clone())?
                .map_err(|error| source.error(error.location.line_number, error.message))?;

        let mut functions = Vec::new();
        for (func, details) in file.functions {
            functions.push(Parsed { func, line: details.location.line_number, map: details.map });
        }
        let request = target::Request {
            source: &source,
            header: &header,
            options,
            destination: to,
            has_tail_calls: functions.iter().any(|it| has_tail_call(&it.func)),
        };
        let isa = request.choose()?;
        Ok(Self { source, isa, functions })
    }

    /// Runs Cranelift's verifier on `func`, which is `parsed` or was made from it.
    pub(crate) fn verify(&self, parsed: &Parsed, func: &Function) -> Result<()> {
        let verdict = guard::cranelift(|| cranelift_codegen::verify_function(func, &*self.isa));
        let errors = verdict.map_err(|error| self.error(parsed, error))?.err();
        let Some(first) = errors.iter().flat_map(|errors| &errors.0).next() else {
            return Ok(());
        };
        let line = parsed.line_of(first.location).unwrap_or(parsed.line);
        Err(self.source.error(line, format!("function {}: {}", func.name, first.message)))
    }

    /// An error that names a function.
    pub(crate) fn error(&self, parsed: &Parsed, cause: impl Display) -> anyhow::Error {
        let (file, line, name) = (&self.source.name, parsed.line, &parsed.func.name);
        anyhow::anyhow!("{file}:{line}: function {name}: {cause:#}")
    }
}

fn has_tail_call(func: &Function) -> bool {
    let mut ends = func.layout.blocks().filter_map(|block| func.layout.last_inst(block));
    ends.any(|inst| {
        matches!(func.dfg.insts[inst].opcode(), Opcode::ReturnCall | Opcode::ReturnCallIndirect)
    })
}
