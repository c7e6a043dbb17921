//! Says why each slot, load, store and copy that is still there was left.

use crate::analysis::scan::{Kind, ObjectData, Op, UNKNOWN_SIZE};
use crate::model::access::Access;
use crate::remark::{Obstacle, RemarkKind};
use crate::unit::Unit;
use cranelift_codegen::ir::Inst;

pub(crate) fn run(unit: &mut Unit) {
    // The reasons are to describe the function as it now is.
    unit.instructions_changed();
    unit.need_scan();
    let Unit { func, gate, scan, .. } = unit;
    let mut first_pinning = alloc::vec![None; func.sized_stack_slots.len()];
    for op in scan.ops.iter().rev() {
        if let (Some(slot), Some(why)) = (scan.slot_of(op), keeps_in_memory(op)) {
            first_pinning[slot.as_u32() as usize] = Some((why, Some(op.inst)));
        }
    }
    for ((slot, data), by_op) in
        scan.slots().zip(first_pinning).filter(|it| it.0.1.is_named || it.0.1.is_pinned)
    {
        let (obstacle, blocker) = data
            .escape
            .or(by_op)
            .or(gate.obstacle(slot.into()))
            .unwrap_or((by_default(data), None));
        gate.remark(func, slot.into(), RemarkKind::Kept { obstacle, blocker });
    }
    let mut last: Option<Inst> = None;
    for op in &scan.ops {
        let is_transfer = matches!(op.kind, Kind::CopyTo | Kind::Fill);
        if (is_transfer || Access::decode(&func.dfg, op.inst).is_some())
            && last.replace(op.inst) != Some(op.inst)
        {
            let volatile = op.is_volatile.then_some((Obstacle::Volatile, None));
            let pinned = scan
                .slot_of(op)
                .and(op.origin.object())
                .and_then(|it| scan.objects[it].escape)
                .filter(|_| op.is_volatile);
            let (obstacle, blocker) = pinned
                .or(volatile)
                .or(gate.obstacle(op.inst.into()))
                .unwrap_or((Obstacle::Needed, None));
            gate.remark(func, op.inst.into(), RemarkKind::Kept { obstacle, blocker });
        }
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

fn by_default(data: &ObjectData) -> Obstacle {
    if !data.chosen.is_empty() {
        Obstacle::VariableOffset
    } else if data.is_compared {
        Obstacle::Escapes
    } else {
        Obstacle::TooLarge
    }
}
