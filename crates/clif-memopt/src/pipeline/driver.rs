//! Takes one function through the pipeline.

use super::steps::{Notes, Scratch};
use crate::analysis::scan::Surroundings;
use crate::facts::FunctionFacts;
use crate::gate::Gate;
use crate::model::access::Flags;
use crate::model::callees::Callees;
use crate::model::program::Defined;
use crate::model::target::Target;
use crate::optimizer::Job;
use crate::passes::upstream;
use crate::remark::{RemarkKind, Skip};
use crate::rewrite::editor::Editor;
use crate::unit::{Analyses, Unit};
use crate::{Config, Map};
use alloc::boxed::Box;
use alloc::vec::Vec;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::isa::TargetIsa;

/// The tables that are kept from one function to the next.
#[derive(Default)]
pub(crate) struct Tables {
    editor: Editor,
    analyses: Analyses,
    passes: Scratch,
}

/// All that is known about a function before its body is looked at.
pub(crate) struct Task<'a> {
    pub(crate) config: &'a Config,
    pub(crate) isa: &'a dyn TargetIsa,
    pub(crate) job: &'a Job<'a>,
    pub(crate) callees: Callees<'a>,
    /// The embedder's facts about the function itself.
    pub(crate) own: Option<&'a FunctionFacts>,
}

/// Returns what later functions may know about this one, and how much inlining added to it.
pub(crate) fn optimize(
    tables: &mut Tables,
    func: &mut Function,
    task: Task,
    gate: &mut Gate,
) -> CodegenResult<(Option<Box<Defined>>, u64)> {
    let Task { config, isa, job, callees, own } = task;
    if config.runs_nothing() || func.layout.entry_block().is_none() {
        return Ok((None, 0));
    }
    let (mut defined, mut transformed) = (None, Ok(()));
    tables.editor.swap(func);
    let target = target_for(&tables.editor, isa, &callees, own);
    let is_left_alone = target.is_err();
    match target {
        Ok(target) => {
            let around = Surroundings {
                symbol: job.symbol,
                callees,
                own,
                visible_after_trap: &config.visible_after_trap,
                lifetimes: Map::default(),
                keeps_visible_memory: !target.alias_analysis && !config.optimize_visible_memory,
                roots: Vec::new(),
            };
            let mut unit =
                Unit::new(&mut tables.editor, config, target, around, gate, &mut tables.analyses);
            let (is_exported, growth) = (job.is_exported, job.growth);
            tables.passes.notes = Notes { is_exported, growth, ..Notes::default() };
            transformed = transform(&mut unit, &mut tables.passes, isa);
            defined = tables.passes.notes.defined.take();
        }
        Err(skip) => gate.remark(&tables.editor, AnyEntity::Function, RemarkKind::Skipped(skip)),
    }
    upstream::protect_marked_accesses(&mut tables.editor, isa, is_left_alone);
    tables.editor.swap(func);
    transformed?;
    Ok((defined, core::mem::take(&mut tables.passes.inline.allowance).spent))
}

fn target_for(
    func: &Function,
    isa: &dyn TargetIsa,
    callees: &Callees,
    own: Option<&FunctionFacts>,
) -> Result<Target, Skip> {
    let target = Target::of(isa).ok_or(Skip::UnsupportedIsa)?;
    if own.is_some_and(|it| !it.optimize) {
        Err(Skip::OptedOut)
    } else if callees.returns_twice {
        Err(Skip::ReturnsTwice)
    } else if !Flags::table_has_room(&func.dfg) {
        Err(Skip::FlagsTableFull)
    } else if target.egraph && upstream::computes_on_rare_types(func) {
        Err(Skip::RareTypes)
    } else {
        Ok(target)
    }
}

fn transform(unit: &mut Unit, scratch: &mut Scratch, isa: &dyn TargetIsa) -> CodegenResult<()> {
    unit.need_scan();
    if unit.scan.census.has_hidden_edges {
        unit.gate.remark(unit.func, AnyEntity::Function, RemarkKind::Skipped(Skip::ReturnsTwice));
    } else if unit.config.fuel != Some(0) {
        super::run(unit, scratch, isa)?;
    }
    Ok(())
}
