//! Inlining, so that aggregates which escape only into small calls can be promoted.
//!
//! # Soundness
//!
//! A copy of the callee's body runs the same operations as the call did, with these differences
//! made good. Each `sarg` argument is copied into a new slot. `readonly` and `can_move` held for
//! one call only, so they are dropped. Regions mean nothing between functions unless the embedder
//! says so, and are otherwise dropped from the whole result. The call's stack map is added to every
//! safepoint in the copy, and its handlers to every call. The callee's slots are dead outside it,
//! which markers record.
//!
//! Unless all inlining is on, only what `frameless` finds is copied.

mod connect;
mod cost;
mod export;
mod frameless;

pub(crate) use export::{body, may_be_kept};

use crate::Set;
use crate::analysis::index::OpIndex;
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::access::Flags;
use crate::model::call::{Call, is_unextended};
use crate::model::program::Body;
use crate::model::release::Overflow;
use crate::model::volatile::{is_mark, real_regions};
use crate::passes::Changed;
use crate::remark::Obstacle;
use crate::rewrite::splice::Counterparts;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{ArgumentPurpose, Function, Inst, RelSourceLoc, Value};
use cranelift_codegen::isa::CallConv;

/// The longest `sarg` argument that is copied inline.
const LONGEST_BY_VALUE: u32 = 512;

/// What inlining may still add to one function.
#[derive(Default)]
pub(crate) struct Allowance {
    code: u64,
    /// What the module can spare. A body that is dropped afterwards counts only against this.
    module_share: u64,
    /// The calls that stand for the paths that were not inlined with the rest.
    fallbacks: Set<Inst>,
    frame: u64,
    /// The cost that it has added.
    pub(crate) spent: u64,
}

impl Allowance {
    /// `module_share` is the most that the module can spare.
    pub(crate) fn new(unit: &Unit, module_share: u64) -> Self {
        let size = u64::from(unit.scan.census.instructions);
        let slots: u64 = unit.func.sized_stack_slots.values().map(|it| u64::from(it.size)).sum();
        let constant =
            if unit.may_recurse() { limits::RECURSIVE_FRAME_GROWTH } else { limits::FRAME_GROWTH };
        Self {
            code: limits::FUNCTION_GROWTH + size,
            module_share,
            frame: constant + 3 * slots,
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub(crate) struct Scratch {
    pub(crate) allowance: Allowance,
    counterparts: Counterparts,
}

struct Site<'a> {
    /// The position of the call's first op.
    at: OpIndex,
    inst: Inst,
    body: &'a Body,
    worth: f32,
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) -> Changed {
    let is_debugged = unit.config.keeps_frames() && frameless::has_debug_info(unit.func);
    if !unit.around.callees.has_bodies() || !unit.func.dfg.dynamic_types.is_empty() || is_debugged {
        return Changed::NOTHING;
    }
    unit.need_loops();
    let mut sites = candidates(unit);
    sites.retain(|it| !scratch.allowance.fallbacks.contains(&it.inst));
    sites.sort_by(|a, b| b.worth.total_cmp(&a.worth));
    let allowance = &mut scratch.allowance;
    sites.retain(|site| {
        let cost = u64::from(site.body.cost);
        let left = allowance
            .code
            .checked_sub(if site.body.has_one_caller { 0 } else { cost })
            .filter(|_| allowance.spent + cost <= allowance.module_share)
            .zip(allowance.frame.checked_sub(frame_bytes(site.body)));
        if let Some(left) = left {
            (allowance.code, allowance.frame) = left;
            allowance.spent += cost;
        } else {
            unit.gate.blocked(site.inst, Obstacle::NoRoom, None);
        }
        left.is_some()
    });
    // Splitting a block takes time in proportion to what follows the call.
    sites.sort_unstable_by_key(|it| core::cmp::Reverse(it.at));
    let rewrites = unit.gate.rewrites;
    let mut must_strip = !unit.config.module_wide_regions && has_regions(unit.func);
    for site in sites {
        let rule = site.body.fallback.map_or(Rule::InlineCall, |_| Rule::InlineFastPath);
        if !Flags::table_has_room(&unit.func.dfg) || !unit.allow(rule, site.inst) {
            break;
        }
        scratch.allowance.fallbacks.extend(site.body.fallback.map(|_| site.inst));
        if site.body.touches_memory && core::mem::take(&mut must_strip) {
            strip_regions(unit);
        }

        unit.gate.grant(site.body.func.dfg.num_insts());
        connect::inline(unit, &mut scratch.counterparts, site.inst, site.body);
    }
    if unit.gate.rewrites != rewrites {
        unit.prune_graph();
        unit.need_scan();
    }
    Changed::USES.and(Changed::SLOTS).and(Changed::CONSTANTS).and(Changed::CALLEES)
}

fn frame_bytes(body: &Body) -> u64 {
    let copies = body.func.signature.params.iter().filter_map(|it| by_value_size(it.purpose));
    let sizes = body.func.sized_stack_slots.values().map(|it| it.size).chain(copies);
    sizes.map(|it| u64::from(it).next_multiple_of(8)).sum()
}

fn by_value_size(purpose: ArgumentPurpose) -> Option<u32> {
    match purpose {
        ArgumentPurpose::StructArgument(size) => Some(size),
        _ => None,
    }
}

fn candidates<'a>(unit: &mut Unit<'a>) -> Vec<Site<'a>> {
    let mut sites = Vec::new();
    for at in unit.scan.ops.keys() {
        let op = &unit.scan.ops[at];
        if matches!(op.kind, Kind::Call { .. } | Kind::Opaque)
            && let Some(call) = Call::decode(unit.func, op.inst)
            && let Some(body) = unit.around.callees.of(unit.func, &call).body
        {
            let inst = op.inst;
            if !is_legal(unit, inst, &call, body) {
                // Most often, an argument is not a slot, and the callee's accesses could trap.
                let keeps_frames = unit.config.keeps_frames();
                let why =
                    if keeps_frames { Obstacle::MayShowFrame } else { Obstacle::CannotInline };
                unit.gate.blocked(inst, why, None);
            } else if let Some(worth) = cost::worth(unit, op.node(), &call, body) {
                sites.push(Site { at, inst, body, worth });
            } else {
                unit.gate.blocked(inst, Obstacle::NotWorthInlining, None);
            }
        }
    }
    sites.dedup_by_key(|it| it.inst);
    sites
}

fn is_legal(unit: &Unit, inst: Inst, call: &Call, body: &Body) -> bool {
    let (opcode, census) = (unit.func.dfg.insts[inst].opcode(), &unit.scan.census);
    let keeps_regions = unit.config.module_wide_regions;
    let can_copy = |size| {
        size <= LONGEST_BY_VALUE
            && !opcode.is_return()
            && !(keeps_regions && census.has_tagged_store)
    };
    let is_safe = |(&arg, &bytes): (&Value, &u32)| bytes == 0 || is_in_slot(unit, arg, bytes);
    let loses_regions = body.touches_memory && !keeps_regions && has_regions(unit.func);
    let handlers_fit =
        || body.handler_convention.is_none_or(|it| it == Some(call.signature.call_conv));
    call.signature.params.iter().filter_map(|it| by_value_size(it.purpose)).all(can_copy)
        && !unit.func.debug_tags.has(inst)
        && call.args.iter().zip(&body.needed_bytes).all(is_safe)
        // Nobody has asked us to give up the caller's regions.
        && !(unit.config.keeps_frames() && loses_regions)
        // Its returns would become ours, and nothing would extend what they return.
        && !(opcode.is_return() && call.signature.returns.iter().any(is_unextended))
        // Cranelift cannot give a stack map to a call that passes a structure by value.
        && (unit.func.dfg.user_stack_map_entries(inst).is_none() || !passes_by_value(&body.func))
        && can_locate(unit.func, &body.func)
        // Without its region, nothing would say that an access is volatile.
        && (keeps_regions || !unit.around.has_volatile_region(unit.func))
        && [Overflow::Unchecked, Overflow::of(unit.func)].contains(&body.overflow)
        && (!body.needs_tail_convention || unit.func.signature.call_conv == CallConv::Tail)
        && (!opcode.is_branch() || handlers_fit())
}

fn has_regions(func: &Function) -> bool {
    real_regions(&func.dfg).next().is_some()
}

/// Whether `bytes` bytes from `address` on lie in one of the caller's slots.
fn is_in_slot(unit: &Unit, address: Value, bytes: u32) -> bool {
    let origin = unit.scan.origin(unit.func.dfg.resolve_aliases(address));
    let slot = origin.object().map(|it| &unit.scan.objects[it]).filter(|it| it.slot().is_some());
    let end = origin.offset().and_then(|it| u32::try_from(it).ok()?.checked_add(bytes));
    slot.zip(end).is_some_and(|(slot, end)| end <= slot.readable)
}

fn passes_by_value(body: &Function) -> bool {
    body.dfg
        .signatures
        .values()
        .flat_map(|it| &it.params)
        .any(|it| by_value_size(it.purpose).is_some())
}

/// Cranelift cannot store the source location just below a function's first.
fn can_locate(caller: &Function, body: &Function) -> bool {
    let base = caller.params.base_srcloc();
    let mut locations = body.srclocs.keys().map(|it| body.srcloc(it)).filter(|it| !it.is_default());
    base.is_default() || locations.all(|it| !RelSourceLoc::from_base_offset(base, it).is_default())
}

fn strip_regions(unit: &mut Unit) {
    let FunctionStencil { dfg, layout, .. } = &mut unit.func.stencil;
    for inst in layout.blocks().flat_map(|it| layout.block_insts(it)) {
        if let Some(flags) = dfg.insts[inst]
            .memflags()
            .map(|it| Flags::of(dfg, it))
            .filter(|it| it.region().is_some_and(|it| !is_mark(dfg, it)))
        {
            flags.with_region(None).set_on(dfg, inst);
        }
    }
}
