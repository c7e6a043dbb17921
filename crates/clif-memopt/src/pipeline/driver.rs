//! Takes one function through the pipeline.

use super::{FINISH, LOWER, Pipeline, Scratch, Step};
use crate::analysis::counters::all_loops_end;
use crate::analysis::scan::Surroundings;
use crate::analysis::summary::summarize;
use crate::facts::{FunctionFacts, Memory};
use crate::gate::Gate;
use crate::model::access::Flags;
use crate::model::callees::Callees;
use crate::model::program::Defined;
use crate::model::target::Target;
use crate::optimizer::Job;
use crate::passes::stock::{movable_loads, narrow_values, slots};
use crate::passes::{explain, inline, upstream};
use crate::remark::{RemarkKind, Skip};
use crate::rewrite::edges::{remove_unreachable, unshare};
use crate::unit::{Analyses, Unit};
use crate::{Config, Map};
use alloc::boxed::Box;
use alloc::vec::Vec;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, types};
use cranelift_codegen::isa::TargetIsa;

/// The tables that are kept from one function to the next.
#[derive(Default)]
pub(crate) struct Workbench {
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
    bench: &mut Workbench,
    func: &mut Function,
    task: Task,
    gate: &mut Gate,
) -> CodegenResult<(Option<Box<Defined>>, u64)> {
    let Task { config, isa, job, callees, own } = task;
    if config.runs_nothing() || func.layout.entry_block().is_none() {
        return Ok((None, 0));
    }
    let mut defined = None;
    match target_for(func, isa, &callees, own) {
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
            let mut unit = Unit::new(func, config, target, around, gate, &mut bench.analyses);
            defined = transform(&mut unit, &mut Pipeline::new(&mut bench.passes, isa), job)?;
        }
        Err(skip) => gate.remark(func, AnyEntity::Function, RemarkKind::Skipped(skip)),
    }
    upstream::protect_marked_accesses(func, isa);
    Ok((defined, core::mem::take(&mut bench.passes.inline.allowance).spent))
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

fn transform(
    unit: &mut Unit,
    pipeline: &mut Pipeline,
    job: &Job,
) -> CodegenResult<Option<Box<Defined>>> {
    unit.need_scan();
    if unit.scan.census.has_hidden_edges {
        unit.gate.remark(unit.func, AnyEntity::Function, RemarkKind::Skipped(Skip::ReturnsTwice));
        return Ok(None);
    }
    // With no fuel at all, the function is to stay as it was.
    if unit.config.fuel == Some(0) {
        return Ok(None);
    }
    unit.gate.grant(unit.scan.census.instructions as usize);
    remove_unreachable(unit.func, unit.cfg);
    unshare(unit.func, unit.cfg);
    upstream::fill_constant_gaps(unit.func);
    if unit.config.inlines() {
        pipeline.scratch.inline.allowance = inline::Allowance::new(unit, job.growth);
    }
    let input = unit.scan.census;
    let own_slots = unit.func.sized_stack_slots.len();
    narrow_values::find(unit);
    let withdrawn = movable_loads::withdraw(unit);
    unit.pin_roots();
    unit.need_scan();

    pipeline.promote(unit)?;
    slots::keep_alignment(unit, own_slots);
    pipeline.simplify(unit)?;
    if job.is_exported && unit.config.inlines() && inline::may_be_kept(unit) {
        // A body is priced by what is left of it.
        pipeline.run(unit, &[Step::Dce])?;
        narrow_values::extend(unit, false);
    }
    let defined = job.is_exported.then(|| export(unit, &mut pipeline.scratch.inline).into());
    pipeline.run(unit, LOWER)?;
    if unit.gate.wants_remarks() {
        explain::run(unit);
    }
    upstream::clean_atomic_operands(unit);
    upstream::protect(unit, &input);
    pipeline.run(unit, FINISH)?;
    narrow_values::extend(unit, true);
    withdrawn.restore(unit.func);
    upstream::withdraw_readonly(unit);
    let dfg = &unit.func.dfg;
    if unit.target.egraph
        && unit.gate.rewrites > 0
        && dfg.values().any(|it| dfg.value_type(it) == types::I128)
    {
        upstream::hide_wide_shapes(unit.func);
    }
    Ok(defined)
}

/// What later functions may know about this one. What the embedder says about its effects wins.
fn export(unit: &mut Unit, inliner: &mut inline::Scratch) -> Defined {
    let says_nothing = |it: &FunctionFacts| {
        (&it.reads, &it.writes, it.role, it.returns_param)
            == (&Memory::Anything, &Memory::Anything, None, None)
            && it.params.values().all(|it| it.borrow.is_none())
    };
    let mut summary = None;
    if unit.config.makes_summaries() && unit.around.own.is_none_or(says_nothing) {
        unit.need_scan();
        if unit.cfg.has_cycles {
            unit.need_places();
            unit.need_loops();
        }
        let may_loop_forever = unit.cfg.has_cycles
            && !all_loops_end(unit.func, (unit.cfg, unit.dominators, unit.loops));
        summary = summarize(unit.func, unit.cfg, unit.scan, unit.config.module_wide_regions);
        if let Some(summary) = &mut summary {
            summary.may_diverge |= may_loop_forever;
            summary.is_cold = unit.is_all_cold();
        }
    }
    let body = unit.config.inlines().then(|| inline::body(unit, inliner).map(Box::new)).flatten();
    let may_recurse = unit.config.inlines() && unit.may_recurse();
    Defined { signature: unit.func.signature.clone(), summary, body, may_recurse }
}
