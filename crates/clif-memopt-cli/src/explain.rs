//! The library's remarks, tied to the input's lines, as text and as JSON.

use crate::args::Format;
use crate::input::{Parsed, Program, Source};
use crate::session::Optimized;
use anyhow::Result;
use clif_memopt::{Remark, RemarkKind};
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::entities::AnyEntity;
use heck::ToKebabCase;
use serde::Serialize;
use std::io::{self, Write};

/// Raised when a key of the JSON goes away or changes its meaning.
const JSON_VERSION: u32 = 1;

#[derive(Serialize)]
struct FileEntry<'a> {
    version: u32,
    file: &'a str,
    functions: Vec<FunctionEntry>,
}

#[derive(Serialize)]
struct FunctionEntry {
    name: String,
    line: usize,
    remarks: Vec<Explanation>,
}

/// One remark, ready to show.
#[derive(Serialize)]
pub(crate) struct Explanation {
    /// `applied`, `kept` or `skipped`.
    pub kind: &'static str,
    /// The name of the rule, or of what stood in the way.
    pub name: String,
    pub message: String,
    pub subject: Place,
    pub srcloc: Option<u32>,
    pub blocker: Option<Place>,
    pub remedy: Option<&'static str>,
}

/// A part of a function.
#[derive(Serialize)]
pub(crate) struct Place {
    pub entity: String,
    /// Absent if the optimizer created it.
    pub line: Option<usize>,
    /// Absent if the optimizer both created and removed it.
    pub text: Option<String>,
}

impl Place {
    pub(crate) fn shown(&self) -> &str {
        self.text.as_deref().unwrap_or(&self.entity)
    }
}

/// Explains each remark on a function, in the order of [`clif_memopt::Stats::remarks`].
pub(crate) fn function(source: &Source, before: &Parsed, after: &Optimized) -> Vec<Explanation> {
    let place = |entity: AnyEntity| {
        let line = before.line_of(entity);
        let text = line.map(|line| source.shown(line)).or_else(|| describe(&after.func, entity));
        Place { entity: entity.to_string(), line, text }
    };
    after.stats.remarks().iter().map(|remark| explanation(remark, place)).collect()
}

fn explanation(remark: &Remark, place: impl Fn(AnyEntity) -> Place) -> Explanation {
    let (kind, name, blocker, remedy) = match &remark.kind {
        RemarkKind::Applied(rule) => ("applied", rule.name().into(), None, None),
        RemarkKind::Kept { obstacle, blocker } => {
            ("kept", format!("{obstacle:?}").to_kebab_case(), *blocker, obstacle.remedy())
        }
        RemarkKind::Skipped(skip) => ("skipped", format!("{skip:?}").to_kebab_case(), None, None),
        _ => ("other", String::new(), None, None),
    };
    Explanation {
        kind,
        name,
        message: remark.kind.to_string(),
        subject: place(remark.subject),
        srcloc: (!remark.srcloc.is_default()).then(|| remark.srcloc.bits()),
        blocker: blocker.map(|inst| place(inst.into())),
        remedy,
    }
}

/// The text of an instruction or slot that `func` still has.
fn describe(func: &Function, entity: AnyEntity) -> Option<String> {
    match entity {
        AnyEntity::Inst(inst) => {
            func.layout.inst_block(inst).map(|_| func.dfg.display_inst(inst).to_string())
        }
        AnyEntity::StackSlot(slot) => {
            let data = func.sized_stack_slots.get(slot).filter(|data| data.size > 0)?;
            Some(format!("{slot} = {data}"))
        }
        _ => None,
    }
}

/// Writes all that there is to say about one file. JSON takes one line.
pub(crate) fn write(
    out: &mut dyn Write,
    format: Format,
    program: &Program,
    optimized: &[Optimized],
) -> Result<()> {
    let source = &program.source;
    let mut functions = program.functions.iter().zip(optimized).map(|(before, after)| {
        let remarks = function(source, before, after);
        FunctionEntry { name: before.func.name.to_string(), line: before.line, remarks }
    });
    match format {
        Format::Text => functions.try_for_each(|entry| write_text(out, source, &entry))?,
        Format::Json => {
            let functions = functions.collect();
            let file = FileEntry { version: JSON_VERSION, file: &source.name, functions };
            writeln!(out, "{}", serde_json::to_string(&file)?)?;
        }
    }
    Ok(())
}

fn write_text(out: &mut dyn Write, source: &Source, entry: &FunctionEntry) -> io::Result<()> {
    let excerpt = |place: &Place| match place.line {
        Some(line) => source.excerpt(line),
        None => format!("{:>6} | {}", "new", place.shown()),
    };
    for it in &entry.remarks {
        let line = it.subject.line.unwrap_or(entry.line);
        writeln!(out, "{}:{line}: {}: {} [{}]", source.name, entry.name, it.message, it.name)?;
        writeln!(out, "{}", excerpt(&it.subject))?;
        if let Some(blocker) = &it.blocker {
            writeln!(out, "  blocked by:\n{}", excerpt(blocker))?;
        }
        if let Some(remedy) = it.remedy {
            writeln!(out, "  help: {remedy}")?;
        }
    }
    Ok(())
}
