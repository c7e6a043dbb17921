//! Says why each slot, load, store, copy and call that is still there was left.

use crate::analysis::index::Node;
use crate::analysis::scan::{Kind, ObjectData, Op, UNKNOWN_SIZE};
use crate::model::access::Access;
use crate::model::call::{Call, CallTarget};
use crate::remark::{Obstacle, RemarkKind};
use crate::unit::Unit;
use crate::{Pass, Symbol};
use alloc::vec;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Inst, StackSlot};
use cranelift_entity::SecondaryMap;

/// An obstacle, and the instruction to blame.
type Cause = (Obstacle, Option<Inst>);

pub(crate) fn run(unit: &mut Unit) {
    // The reasons are to describe the function as it now is.
    unit.rescan();
    unit.need_scan();
    unit.need_loops();
    explain_slots(unit);
    let mut last: Option<Inst> = None;
    for at in unit.scan.ops.keys() {
        let op = unit.scan.ops[at];
        let is_transfer = matches!(op.kind, Kind::CopyTo | Kind::Fill);
        if (is_transfer || Access::decode(&unit.func.dfg, op.inst).is_some())
            && last.replace(op.inst) != Some(op.inst)
        {
            remark(unit, op.inst.into(), of_access(unit, &op), unit.loops.depth(op.node()));
        }
    }
    for node in unit.cfg.nodes() {
        explain_calls(unit, node);
    }
}

fn remark(unit: &mut Unit, subject: AnyEntity, (obstacle, blocker): Cause, loop_depth: u32) {
    let call = blocker.or(if let AnyEntity::Inst(inst) = subject { Some(inst) } else { None });
    let callee = call.and_then(|it| callee_of(unit, it));
    unit.gate.remark(unit.func, subject, RemarkKind::Kept { obstacle, blocker });
    let remark = unit.gate.stats.remarks.last_mut().expect("remarks are wanted");
    (remark.callee, remark.loop_depth) = (callee, loop_depth);
}

fn callee_of(unit: &Unit, inst: Inst) -> Option<Symbol> {
    // A pass may have blamed a call that a later one removed.
    unit.func.layout.inst_block(inst)?;
    let symbol = Call::decode(unit.func, inst)?.symbol(unit.func)?;
    Some(unit.around.callees.program.by_name(symbol).into())
}

/// What the ops say about one slot.
#[derive(Clone, Default)]
struct Uses {
    first_pinning: Option<Cause>,
    first_copy: Option<Inst>,
    is_accessed: bool,
    loop_depth: u32,
}

fn explain_slots(unit: &mut Unit) {
    let mut uses = SecondaryMap::<StackSlot, Uses>::new();
    for op in unit.scan.ops.iter().rev().filter(|it| it.kind != Kind::Reset) {
        let Some(slot) = unit.scan.slot_of(op) else { continue };
        let uses = &mut uses[slot];
        uses.first_pinning =
            keeps_in_memory(op).map(|it| (it, Some(op.inst))).or(uses.first_pinning);
        if matches!(op.kind, Kind::CopyFrom | Kind::CopyTo | Kind::Fill) {
            uses.first_copy = Some(op.inst);
        }
        uses.is_accessed = true;
        uses.loop_depth = uses.loop_depth.max(unit.loops.depth(op.node()));
    }
    let mut causes = vec![];
    for (slot, data) in unit.scan.slots().filter(|it| it.1.is_named() || it.1.is_pinned) {
        let recorded = data.escape.or(uses[slot].first_pinning).or(unit.gate.obstacle(slot.into()));
        causes.push((slot, recorded.unwrap_or_else(|| of_slot(unit, data, &uses[slot]))));
    }
    for (slot, cause) in causes {
        remark(unit, slot.into(), cause, uses[slot].loop_depth);
    }
}

fn keeps_in_memory(op: &Op) -> Option<Obstacle> {
    match op.kind {
        Kind::Read | Kind::Write if op.value.is_none() => Some(Obstacle::UsedByCallee),
        _ if op.origin.offset().is_none() || op.size == UNKNOWN_SIZE => {
            Some(Obstacle::VariableOffset)
        }
        _ => None,
    }
}

/// For a slot against which nothing is on record.
fn of_slot(unit: &Unit, data: &ObjectData, uses: &Uses) -> Cause {
    if !data.chosen.is_empty() {
        (Obstacle::VariableOffset, None)
    } else if !uses.is_accessed {
        (Obstacle::OnlyAddress, None)
    } else if data.is_compared {
        (Obstacle::Escapes, None)
    } else {
        match (lack_of_effort(unit, Pass::Sroa), uses.first_copy) {
            (Some(lack), _) => (lack, None),
            (None, Some(copy)) => (Obstacle::TooLarge, Some(copy)),
            (None, None) => (Obstacle::NothingFound, None),
        }
    }
}

fn of_access(unit: &Unit, op: &Op) -> Cause {
    if op.is_volatile {
        let object = unit.scan.slot_of(op).and(op.origin.object());
        let obstacle = match unit.around.keeps_visible_memory {
            true => Obstacle::AsWritten,
            false => Obstacle::Volatile,
        };
        let pinning = object.map(|it| &unit.scan.objects[it]).filter(|it| it.is_pinned);
        return pinning.and_then(|it| it.escape).unwrap_or((obstacle, None));
    }
    let pass = if op.kind == Kind::Load { Pass::Forward } else { Pass::Dse };
    unit.gate.obstacle(op.inst.into()).unwrap_or_else(|| {
        let in_one_block = (unit.is_fast() && unit.cfg.len() > 1).then_some(Obstacle::TooFar);
        (lack_of_effort(unit, pass).or(in_one_block).unwrap_or(Obstacle::NothingFound), None)
    })
}

/// Why `pass` may not have looked as hard as it could.
fn lack_of_effort(unit: &Unit, pass: Pass) -> Option<Obstacle> {
    if !unit.config.runs(pass) || unit.gate.fuel == Some(0) {
        Some(Obstacle::SwitchedOff)
    } else {
        unit.gate.stats.over_budget.then_some(Obstacle::TooFar)
    }
}

fn explain_calls(unit: &mut Unit, node: Node) {
    let mut next = unit.func.layout.first_inst(unit.cfg.block(node));
    while let Some(inst) = next {
        next = unit.func.layout.next_inst(inst);
        if let Some(obstacle) = of_call(unit, inst) {
            remark(unit, inst.into(), (obstacle, None), unit.loops.depth(node));
        }
    }
}

/// Why a call was not inlined. Unless inlining was asked for, only calls within the module count.
fn of_call(unit: &Unit, inst: Inst) -> Option<Obstacle> {
    let call = Call::decode(unit.func, inst).filter(|it| !it.is_libcall(unit.func))?;
    let (callees, is_on) = (&unit.around.callees, unit.config.inlines());
    let callee = callees.of(unit.func, &call);
    if callee.role().is_some() {
        return None;
    }
    let symbol = call.symbol(unit.func).filter(|it| callees.program.defined.contains_key(it));
    let Some(symbol) = symbol else {
        let is_direct = matches!(call.target, CallTarget::Direct(_));
        return (!unit.config.keeps_frames()).then_some(if is_direct {
            Obstacle::NoBody
        } else {
            Obstacle::IndirectCall
        });
    };
    let by_inliner = unit.gate.obstacle(inst.into()).map(|it| it.0);
    Some(by_inliner.unwrap_or_else(|| match callees.program.refusals.get(&symbol) {
        _ if !is_on => Obstacle::InliningOff,
        Some(&refusal) => refusal,
        None if callee.body.is_some() => match unit.gate.fuel {
            Some(0) => Obstacle::SwitchedOff,
            // The inliner has passed over the whole caller, or left the call for the slow path.
            _ if unit.config.keeps_frames() => Obstacle::MayShowFrame,
            _ => Obstacle::TooFar,
        },
        None if callees.program.defined[&symbol].is_some() => Obstacle::CannotInline,
        None => Obstacle::DefinedLater,
    }))
}
