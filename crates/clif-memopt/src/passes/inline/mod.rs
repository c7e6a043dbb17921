//! Inlining, so that aggregates which escape only into small calls can be promoted.
//!
//! # Soundness
//!
//! A copy of the callee's body runs the same operations as the call did, with these differences
//! made good. Each `sarg` argument is copied into a new slot. `readonly` and `can_move` held for
//! one call only, so they are dropped. Regions mean nothing between functions unless the embedder
//! says so, and are otherwise dropped from the whole result. The call's stack map and handlers are
//! added to every call in the copy. The callee's slots are dead outside it, which markers record.

mod connect;
mod cost;
mod export;

pub(crate) use export::body;

use crate::analysis::scan::Kind;
use crate::model::access::Flags;
use crate::model::call::{Call, is_unextended};
use crate::model::program::Body;
use crate::model::release;
use crate::rewrite::splice::Counterparts;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{ArgumentPurpose, Function, Inst};

/// A function may grow by this many units of cost, plus one for each of its instructions.
const GROWTH: u64 = 1200;
/// Its slots may grow by this many bytes, plus three times their size. Recursion multiplies frames.
const FRAME_GROWTH: u64 = 2048;
const RECURSIVE_FRAME_GROWTH: u64 = 192;
/// The longest `sarg` argument that is copied inline.
const LONGEST_BY_VALUE: u32 = 512;

/// What inlining may still add to one function.
#[derive(Default)]
pub(crate) struct Allowance {
    code: u64,
    frame: u64,
    /// The cost that it has added.
    pub(crate) spent: u64,
}

impl Allowance {
    /// `module_share` is the most that the module can spare.
    pub(crate) fn new(unit: &Unit, module_share: u64) -> Self {
        let size = u64::from(unit.scan.census.instructions);
        let slots: u64 = unit.func.sized_stack_slots.values().map(|it| u64::from(it.size)).sum();
        let constant = if unit.may_recurse() { RECURSIVE_FRAME_GROWTH } else { FRAME_GROWTH };
        Self { code: (GROWTH + size).min(module_share), frame: constant + 3 * slots, spent: 0 }
    }
}

#[derive(Default)]
pub(crate) struct Scratch {
    pub(crate) allowance: Allowance,
    counterparts: Counterparts,
}

struct Site<'a> {
    /// The position of the call's first op.
    at: usize,
    inst: Inst,
    body: &'a Body,
    worth: f32,
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) {
    if !unit.around.callees.has_bodies() || !unit.func.dfg.dynamic_types.is_empty() {
        return;
    }
    unit.need_loops();
    let mut sites = candidates(unit);
    sites.sort_by(|a, b| b.worth.total_cmp(&a.worth));
    let allowance = &mut scratch.allowance;
    sites.retain(|site| {
        let left = allowance
            .code
            .checked_sub(site.body.cost.into())
            .zip(allowance.frame.checked_sub(frame_bytes(site.body)));
        if let Some(left) = left {
            (allowance.code, allowance.frame) = left;
            allowance.spent += u64::from(site.body.cost);
        }
        left.is_some()
    });
    // Splitting a block takes time in proportion to what follows the call.
    sites.sort_unstable_by_key(|it| core::cmp::Reverse(it.at));
    let rewrites = unit.gate.rewrites;
    let mut must_strip =
        !unit.config.module_wide_regions && unit.func.dfg.alias_regions.iter().next().is_some();
    for site in sites {
        if !Flags::table_has_room(&unit.func.dfg) || !unit.allow(Rule::InlineCall, site.inst) {
            break;
        }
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

fn candidates<'a>(unit: &Unit<'a>) -> Vec<Site<'a>> {
    let calls = unit
        .scan
        .ops
        .iter()
        .enumerate()
        .filter(|it| matches!(it.1.kind, Kind::Call { .. } | Kind::Opaque));
    let sites = calls.filter_map(|(at, op)| {
        let call = Call::decode(unit.func, op.inst)?;
        let body = unit
            .around
            .callees
            .of(unit.func, &call)
            .body
            .filter(|it| is_legal(unit, op.inst, &call, it))?;
        Some(Site { at, inst: op.inst, body, worth: cost::worth(unit, op.node(), &call, body)? })
    });
    let mut sites: Vec<Site> = sites.collect();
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
    let handlers_fit =
        || body.handler_convention.is_none_or(|it| it == Some(call.signature.call_conv));
    call.signature.params.iter().filter_map(|it| by_value_size(it.purpose)).all(can_copy)
        && !unit.func.debug_tags.has(inst)
// Its returns would become ours, and nothing would extend what they return.
&& !(opcode.is_return() && call.signature.returns.iter().any(is_unextended))
 // Cranelift cannot give a stack map to a call that passes a structure by value.
 && (unit.func.dfg.user_stack_map_entries(inst).is_none() || !passes_by_value(&body.func))
        && can_locate(unit.func, &body.func)
        // Without its region, nothing would say that an access is volatile.
        && (keeps_regions || !unit.around.has_volatile_region(unit.func))
        && (!release::has_stack_limit(&body.func) || release::has_stack_limit(unit.func))
        && (!opcode.is_branch() || handlers_fit())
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
    base.is_default()
        || body.srclocs.keys().all(|it| {
            body.srcloc(it).is_default() || body.srcloc(it).bits().wrapping_add(1) != base.bits()
        })
}

fn strip_regions(unit: &mut Unit) {
    let dfg = &mut unit.func.stencil.dfg;
    for inst in
        unit.func.stencil.layout.blocks().flat_map(|it| unit.func.stencil.layout.block_insts(it))
    {
        if let Some(flags) = dfg.insts[inst]
            .memflags()
            .map(|it| Flags::of(dfg, it))
            .filter(|it| it.region().is_some() && !it.is_volatile(dfg))
        {
            flags.with_region(None).set_on(dfg, inst);
        }
    }
}
