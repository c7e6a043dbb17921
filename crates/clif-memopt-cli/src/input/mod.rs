//! Reads a CLIF file into verified functions and a target.

mod exports;
mod header;
mod legacy;
mod limits;
mod repeats;
mod source;
pub(crate) mod target;
mod unnamed;

pub(crate) use repeats::DUMP_ADVICE;
pub(crate) use source::Source;

use crate::args::Options;
use crate::dump::{self, Dump};
use crate::{backend, guard};
use anyhow::{Context, Result};
use clif_memopt::BatchError;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{DebugTag, Function, Opcode, StackSlot};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::FlagsOrIsa;
use cranelift_module::Linkage;
use cranelift_reader::{ParseOptions, SourceMap, TestFile};
use std::fmt::Display;
use target::Destination;
use target_lexicon::Architecture;

/// A CLIF file, as it was read.
pub(crate) struct Program {
    pub source: Source,
    pub isa: OwnedTargetIsa,
    pub functions: Vec<Parsed>,
    pub comments: Vec<Comment>,
    /// Whether the header says `test run`.
    pub is_run_test: bool,
    pub dump: Option<Dump>,
}

/// A comment, from its semicolon on.
pub(crate) struct Comment {
    pub line: usize,
    pub text: String,
    /// The index of the function that it is in or below.
    pub function: Option<usize>,
}

/// A function, and where its parts were written.
pub(crate) struct Parsed {
    pub func: Function,
    pub line: usize,
    /// `Import` if it is compiled elsewhere.
    pub linkage: Linkage,
    /// Whether it must exist even if nothing reaches it.
    pub is_needed: bool,
    map: SourceMap,
}

impl Parsed {
    /// The line that defines `entity`, if it is part of the input.
    pub(crate) fn line_of(&self, entity: AnyEntity) -> Option<usize> {
        match entity {
            AnyEntity::Function => Some(self.line),
            _ => self.map.location(entity).map(|location| location.line_number),
        }
    }
}

impl Program {
    pub(crate) fn parse(source: Source, options: &Options, to: Destination) -> Result<Self> {
        let (header, text) = header::split(&source)?;
        // The reader's version of the file has the same lines, at other offsets.
        let body = Source::new(String::new(), unnamed::name_all(text));
        limits::check(&source, &body.text)?;
        let file = parse_functions(&source, &body.text, header.is_run_test)?;

        // The reader's comments are slices of its input.
        let comment = |it: &cranelift_reader::Comment, function| Comment {
            line: body.line_at(it.text.as_ptr().addr() - body.text.as_ptr().addr()),
            text: it.text.into(),
            function,
        };
        let mut comments: Vec<_> =
            file.preamble_comments.iter().map(|it| comment(it, None)).collect();
        let mut functions = Vec::new();
        for (index, (func, details)) in file.functions.into_iter().enumerate() {
            comments.extend(details.comments.iter().map(|it| comment(it, Some(index))));
            let (line, map) = (details.location.line_number, details.map);
            functions.push(Parsed { func, line, linkage: Linkage::Export, is_needed: true, map });
        }
        let dump = dump::read(&source, &mut functions)?;
        let request = target::Request {
            source: &source,
            header: &header,
            options,
            destination: to,
            has_tail_calls: functions.iter().any(|it| has_tail_call(&it.func)),
            is_dump: dump.is_some(),
        };
        let isa = request.choose()?;
        let is_run_test = header.is_run_test;
        let mut program = Self { source, isa, functions, comments, is_run_test, dump };
        if let Some(names) = &options.export {
            program.export_only(names)?;
        }
        Ok(program)
    }

    /// The first line with a header's command or a comment, other than those that Cranelift's
    /// writer makes of constants.
    pub(crate) fn first_unprinted_line(&self) -> Option<usize> {
        let above = 1..self.functions.first().map_or(usize::MAX, |it| it.line);
        let mut above = above.zip(self.source.text.lines()).filter(|it| !it.1.trim().is_empty());
        let is_constant = |text: &str| {
            let value = text.strip_prefix("; v").and_then(|rest| rest.split_once(" = "));
            value.is_some_and(|it| it.0.parse::<u32>().is_ok())
        };
        let comment = self.comments.iter().find(|it| !is_constant(&it.text));
        above.next().map(|it| it.0).or(comment.map(|it| it.line))
    }

    /// Runs Cranelift's verifier on `func`, which is `parsed` or was made from it.
    pub(crate) fn verify(&self, parsed: &Parsed, func: &Function) -> Result<()> {
        if !unnamed::all_named(func) {
            return Err(self.error(parsed, "write `%name` or `u0:12` in place of `userextname`"));
        }
        if let Some(slot) = undeclared_slot(func) {
            return Err(self.error(parsed, format!("{slot} is used, but not declared")));
        }
        // Tests for Cranelift's interpreters mix pointer widths, which no ISA would accept.
        let rules: FlagsOrIsa = match self.isa.triple().architecture {
            Architecture::Pulley32 | Architecture::Pulley32be => self.isa.flags().into(),
            _ => (&*self.isa).into(),
        };
        let verdict = guard::cranelift(|| cranelift_codegen::verify_function(func, rules));
        let errors = verdict.map_err(|error| self.error(parsed, error))?.err();
        let Some(first) = errors.iter().flat_map(|errors| &errors.0).next() else {
            return Ok(());
        };
        let line = parsed.line_of(first.location).unwrap_or(parsed.line);
        Err(self.source.error(line, format!("function {}: {}", parsed.func.name, first.message)))
    }

    /// The error for a function that the library refuses.
    pub(crate) fn refused(&self, refusal: BatchError) -> anyhow::Error {
        self.error(&self.functions[refusal.index], backend::describe(refusal.error))
    }

    /// An error that names a function.
    pub(crate) fn error(&self, parsed: &Parsed, cause: impl Display) -> anyhow::Error {
        let (file, line, name) = (&self.source.name, parsed.line, &parsed.func.name);
        anyhow::anyhow!("{file}:{line}: function {name}: {cause:#}")
    }
}

/// Cranelift's verifier does not look at the slots in stack maps and debug tags.
fn undeclared_slot(func: &Function) -> Option<StackSlot> {
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    let mut slots = insts.flat_map(|inst| {
        let mapped = func.dfg.user_stack_map_entries(inst).unwrap_or_default();
        let tagged = func.debug_tags.get(inst).iter().filter_map(|tag| match *tag {
            DebugTag::StackSlot(slot) => Some(slot),
            DebugTag::User(_) => None,
        });
        mapped.iter().map(|entry| entry.slot).chain(tagged)
    });
    slots.find(|&slot| !func.sized_stack_slots.is_valid(slot))
}

fn parse_functions<'a>(source: &Source, text: &'a str, is_run_test: bool) -> Result<TestFile<'a>> {
    let mut options = ParseOptions::default();
    if is_run_test {
        options.default_calling_convention = CallConv::triple_default(&target_lexicon::HOST);
    }
    let parsed = guard::cranelift(|| cranelift_reader::parse_test(text, options));
    let parsed = parsed.with_context(|| source.name.clone())?;
    parsed.map_err(|error| legacy::error(source, error.location.line_number, error.message))
}

fn has_tail_call(func: &Function) -> bool {
    let mut ends = func.layout.blocks().filter_map(|block| func.layout.last_inst(block));
    ends.any(|inst| {
        matches!(func.dfg.insts[inst].opcode(), Opcode::ReturnCall | Opcode::ReturnCallIndirect)
    })
}
