//! The library's remarks, tied to the input's lines, summed up by cause, and tried against remedies.

mod filter;
mod output;
mod summary;
mod trials;

pub(crate) use filter::Filter;
pub(crate) use output::write;
pub(crate) use summary::Summary;

use crate::input::{Parsed, Program};
use crate::session::{Optimized, Session};
use clif_memopt::{Remark, RemarkKind};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, InstructionData};
use heck::ToKebabCase;
use serde::Serialize;
use trials::Trials;

/// How often a loop is taken to repeat.
pub(crate) const LOOP_TRIPS: u32 = 8;
/// Deeper loops count as this deep.
const DEEPEST_LOOP: u32 = 4;

/// How often something this deep in loops is taken to run.
pub(crate) fn weight(loop_depth: u32) -> u64 {
    LOOP_TRIPS.pow(loop_depth.min(DEEPEST_LOOP)).into()
}

/// A function's name, demangled if it is from Rust, and harmless to a terminal.
pub(crate) fn title(name: &impl ToString) -> String {
    let name = name.to_string();
    let demangled = rustc_demangle::try_demangle(name.trim_start_matches('%'));
    demangled.map(|path| format!("{path:#}")).unwrap_or(name).replace(char::is_control, " ")
}

/// All that there is to say about one file.
pub(crate) struct Findings<'a> {
    pub program: &'a Program,
    pub optimized: &'a [Optimized],
    pub filter: Filter,
    pub summary: Summary,
    trials: Trials,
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
    pub callee: Option<String>,
    pub loop_depth: u32,
    pub remedy: Option<String>,
}

/// A part of a function.
#[derive(Serialize)]
pub(crate) struct Place {
    pub entity: String,
    /// Absent if the optimizer created it.
    pub line: Option<usize>,
    /// Absent if the optimizer both created and removed it.
    pub text: Option<String>,
    /// The text, with a callee's name in place of `fn12`.
    #[serde(skip)]
    pub shown: String,
}

/// A remark's kind and name.
fn label(kind: &RemarkKind) -> (&'static str, String) {
    match kind {
        RemarkKind::Applied(rule) => ("applied", rule.name().into()),
        RemarkKind::Kept { obstacle, .. } => ("kept", obstacle.name().into()),
        RemarkKind::Skipped(skip) => ("skipped", format!("{skip:?}").to_kebab_case()),
        _ => ("other", String::new()),
    }
}

impl<'a> Findings<'a> {
    pub(crate) fn new(
        session: &Session,
        program: &'a Program,
        optimized: &'a [Optimized],
    ) -> anyhow::Result<Self> {
        let filter = Filter::new(session.options, program, optimized)?;
        let trials = Trials::run(session, program, optimized, &filter)?;
        let summary = Summary::new(optimized, &filter, &trials);
        Ok(Self { program, optimized, filter, summary, trials })
    }

    /// Explains a remark on the function with this index.
    pub(crate) fn explain(&self, index: usize, remark: &Remark) -> Explanation {
        let (before, after) = (&self.program.functions[index], &self.optimized[index]);
        let place = |entity| self.place(before, &after.func, entity);
        let (kind, name) = label(&remark.kind);
        let blocker =
            if let RemarkKind::Kept { blocker, .. } = remark.kind { blocker } else { None };
        Explanation {
            kind,
            name,
            message: remark.kind.to_string(),
            subject: place(remark.subject),
            srcloc: (!remark.srcloc.is_default()).then(|| remark.srcloc.bits()),
            blocker: blocker.map(|inst| place(inst.into())),
            callee: remark.callee.as_ref().map(ToString::to_string),
            loop_depth: remark.loop_depth,
            remedy: self.trials.remedy(index, remark),
        }
    }

    fn place(&self, before: &Parsed, after: &Function, entity: AnyEntity) -> Place {
        let line = before.line_of(entity);
        let (func, text) = match line {
            Some(line) => (&before.func, Some(self.program.source.shown(line))),
            None => (after, describe(after, entity)),
        };
        let shown = text.as_ref().map_or(entity.to_string(), |it| with_callee(it, func, entity));
        Place { entity: entity.to_string(), line, text, shown }
    }
}

fn with_callee(text: &str, func: &Function, entity: AnyEntity) -> String {
    let AnyEntity::Inst(inst) = entity else { return text.into() };
    let (InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. }) =
        func.dfg.insts[inst]
    else {
        return text.into();
    };
    let name = title(&func.dfg.ext_funcs[func_ref].name.display(Some(&func.params)));
    text.replacen(&format!(" {func_ref}("), &format!(" {name}("), 1)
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
