//! Prices an optimized function, and keeps a copy if callers may want to inline it.

use super::Scratch;
use super::cost::of_instruction;
use super::frameless;
use crate::analysis::index::Node;
use crate::analysis::scan::{Kind, ObjectKind};
use crate::facts::{Inline, Memory};
use crate::limits;
use crate::model::call::is_unextended;
use crate::model::call::{Call, CallTarget};
use crate::model::constant::{Assumption, constant_given};
use crate::model::program::{Body, Fallback, Savings};
use crate::model::release::{Overflow, is_interrupt_poll};
use crate::remark::Obstacle;
use crate::rewrite::splice::Splice;
use crate::unit::Unit;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, InstructionData, Opcode, SourceLoc};
use cranelift_codegen::isa::CallConv;

/// What it is worth that a slot no longer escapes, and that an access to a slot is then promoted,
/// with its counterpart in the caller, or only forwarded.
const PROMOTION: u32 = 36;
const PROMOTED_ACCESS: u32 = 6;
const FORWARDED_ACCESS: u32 = 3;

fn policy(unit: &Unit) -> Inline {
    unit.around.own.map_or(Inline::Auto, |it| it.inline)
}

fn has_one_caller(unit: &Unit) -> bool {
    unit.around.callees.program.call_sites(unit.around.symbol) == Some(1)
}

fn largest_body(unit: &Unit, scratch: &Scratch) -> u32 {
    match policy(unit) {
        Inline::Never => 0,
        Inline::Always => limits::FORCED_BODY_COST,
        _ if has_one_caller(unit) && scratch.allowance.spent <= limits::REINLINED_COST.into() => {
            limits::ONE_CALLER_BODY_COST
        }
        _ if unit.config.keeps_frames() => limits::FRAMELESS_BODY_COST,
        _ => limits::BODY_COST,
    }
}

/// Whether the function is small enough, by the latest scan, to be worth pricing.
pub(crate) fn may_be_kept(unit: &Unit, scratch: &Scratch) -> bool {
    unit.census().instructions <= 4 * largest_body(unit, scratch)
}

/// The function as a body to inline, if it is fit to be one.
pub(crate) fn body(unit: &mut Unit, scratch: &mut Scratch) -> Option<Body> {
    if !may_be_kept(unit, scratch) {
        return refuse(unit, Obstacle::CalleeTooLarge);
    }
    let (policy, limit) = (policy(unit), largest_body(unit, scratch));
    unit.need_scan();
    let part = if unit.config.keeps_frames() {
        Some(frameless::find(unit).or_else(|| refuse(unit, Obstacle::MayShowFrame))?)
    } else {
        None
    };
    if !is_movable(unit) {
        return refuse(
            unit,
            if calls_itself(unit) { Obstacle::Recursive } else { Obstacle::CannotInline },
        );
    }
    // If every path is cold, the marks would only make the caller's way to the call seem cold too.
    let keeps_cold_blocks = !unit.is_all_cold();
    let (func, cfg) = (&*unit.func, &*unit.cfg);
    let nodes = cfg.nodes().filter(|&it| part.as_ref().is_none_or(|part| part.is_copied[it]));
    let blocks = nodes.map(|node| cfg.block(node));
    let insts = blocks.clone().flat_map(|it| func.layout.block_insts(it));
    let cost = insts
        .map(|it| of_instruction(func.dfg.insts[it].opcode(), func.dfg.inst_args(it).len()))
        .sum::<u32>()
        + (cfg.edge_count() / 8) as u32;
    if cost > limit {
        return refuse(unit, Obstacle::CalleeTooLarge);
    }
    let mut copy = Function::with_name_signature(Default::default(), func.signature.clone());
    let entry = copy.dfg.make_block();
    copy.layout.append_block(entry);
    let params =
        func.signature.params.iter().map(|it| copy.dfg.append_block_param(entry, it.value_type));
    let params: Vec<_> = params.collect();
    let (keeps_regions, srcloc) = (unit.config.module_wide_regions, SourceLoc::default());
    let (map, keeps_locations) =
        (&mut scratch.counterparts, unit.config.module_wide_source_locations);
    Splice {
        from: func,
        into: &mut copy,
        map,
        keeps_regions,
        keeps_locations,
        keeps_cold_blocks,
        srcloc,
    }
    .copy(blocks, entry, &params);
    if part.is_some() {
        frameless::divert_traps(&mut copy, |func| scratch.counterparts.stand_in(func));
    }
    let may_return = part.as_ref().is_some_and(|it| it.may_return);
    let fallback = scratch.counterparts.left_out.map(|block| Fallback { block, may_return });
    let cost = cost + fallback.map_or(0, |_| of_instruction(Opcode::Call, params.len()));
    let is_return = |inst| func.dfg.insts[inst].opcode() == Opcode::Return;
    let mut callees = copy.dfg.signatures.values();
    let call_sites = scratch.counterparts.signatures.iter().filter_map(|&(old, new)| {
        let facts = unit.around.callees.site(old)?;
        let names_regions =
            [&facts.reads, &facts.writes].iter().any(|it| matches!(it, Memory::Regions(_)));
        (keeps_regions || !names_regions).then(|| (new, facts.clone()))
    });
    Some(Body {
        handler_convention: handler_convention(&copy),
        call_sites: call_sites.collect(),
        roots: unit.around.roots.iter().filter_map(|&it| scratch.counterparts.slot(it)).collect(),
        passes_narrow: callees.any(|it| it.params.iter().any(is_unextended)),
        returns_extended: unit.extended_operands.iter().any(|it| is_return(it.0)),
        func: copy,
        cost,
        savings: savings(unit, cost),
        is_forced: policy == Inline::Always,
        has_one_caller: fallback.is_none() && has_one_caller(unit),
        fallback,
        touches_memory: unit
            .scan
            .ops
            .iter()
            .any(|op| op.is_reader() || op.is_writer() || op.kind == Kind::Opaque)
            || func.signature.params.iter().any(|it| super::by_value_size(it.purpose).is_some()),
        overflow: Overflow::of(func),
        needs_tail_convention: (unit.scan.ops.iter())
            .any(|op| is_interrupt_poll(func.dfg.insts[op.inst].opcode())),

        needed_bytes: part.map(|it| it.needed_bytes).unwrap_or_default(),
    })
}

/// Notes why the function is not kept for inlining.
fn refuse<T>(unit: &mut Unit, why: Obstacle) -> Option<T> {
    let why = if policy(unit) == Inline::Never { Obstacle::InliningForbidden } else { why };
    unit.gate.blocked(AnyEntity::Function, why, None);
    None
}

fn calls_itself(unit: &Unit) -> bool {
    let func = &*unit.func;
    unit.scan.ops.iter().filter(|op| op.kind == Kind::Opaque).any(|op| {
        Call::decode(func, op.inst).is_some_and(|it| it.symbol(func) == Some(unit.around.symbol))
    })
}

/// Whether the body means the same in another function's frame.
fn is_movable(unit: &Unit) -> bool {
    let func = &*unit.func;
    !calls_itself(unit)
        && !unit.scan.census.inspects_frame
        && func.dfg.dynamic_types.is_empty()
        && func.debug_tags.is_empty()
        && func.sized_stack_slots.values().all(|it| it.key.is_none())
        && unit.around.own.is_none_or(|it| it.volatile_slots.is_empty())
        && (unit.config.module_wide_regions || !unit.around.has_volatile_region(func))
}

fn savings(unit: &Unit, cost: u32) -> Vec<Savings> {
    let (func, scan) = (&*unit.func, &*unit.scan);
    let params = func.dfg.block_params(unit.cfg.block(Node::ENTRY));
    let mut savings = vec![Savings::default(); params.len()];
    for op in &scan.ops {
        let data = op.origin.object().map(|it| &scan.objects[it]);
        if let Some((ObjectKind::Param { index, .. }, data)) = data.map(|it| (it.kind, it)) {
            let is_promotable = data.escape.is_none() && !data.is_indexed;
            let is_first = savings[index].if_slot == 0;
            savings[index].if_slot += if is_promotable {
                PROMOTED_ACCESS + PROMOTION * u32::from(is_first)
            } else {
                FORWARDED_ACCESS
            };
        }
        let target = matches!(op.kind, Kind::Opaque).then(|| Call::decode(func, op.inst)).flatten();
        if let Some(CallTarget::Indirect(target)) = target.map(|it| it.target)
            && let Some(index) =
                params.iter().position(|&it| it == func.dfg.resolve_aliases(target))
        {
            savings[index].if_constant += 40;
        }
    }
    // A branch that one parameter decides takes a share of the body with it.
    let tests =
        unit.cfg.nodes().filter_map(|node| match func.dfg.insts[unit.cfg.terminator(node)] {
            InstructionData::Brif { arg, .. } | InstructionData::BranchTable { arg, .. } => {
                Some(arg)
            }
            _ => None,
        });
    for test in tests.take(8) {
        let decides = |&param: &_| {
            constant_given(&func.dfg, test, &[(param, Assumption::Equals(1))]).is_some()
        };
        if let Some(index) = params.iter().take(8).position(decides) {
            savings[index].if_constant =
                (savings[index].if_constant + 2 + cost / 6).min(cost / 2 + 40);
        }
    }
    savings
}

/// See [`Body::handler_convention`].
fn handler_convention(func: &Function) -> Option<Option<CallConv>> {
    let insts = func.layout.blocks().flat_map(|it| func.layout.block_insts(it));
    let conventions = insts.filter_map(|inst| {
        let call = Call::decode(func, inst).filter(|it| !it.is_libcall(func))?;
        let is_patchable =
            matches!(call.target, CallTarget::Direct(it) if func.dfg.ext_funcs[it].patchable);
        let has_handlers = func.dfg.insts[inst].opcode().is_branch();
        Some(Some(call.signature.call_conv).filter(|_| !has_handlers && !is_patchable))
    });
    conventions.reduce(|a, b| a.filter(|_| a == b))
}
