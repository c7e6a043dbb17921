//! Moves slots, and points single operands elsewhere.

use super::editor::Editor;
use super::transfer::Transfer;
use super::values::{addressing, before, offset_by, replace};
use crate::analysis::cfg::Cfg;
use crate::analysis::scan::{Kind, Op, Scan};
use crate::model::access::Access;
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, StackSlot, Value};
use cranelift_entity::EntityRef;

/// For each slot, where its byte zero is to be.
pub(crate) type Moves = alloc::vec::Vec<(StackSlot, i64)>;

/// Makes every slot stay where it is.
pub(crate) fn reset_moves(moves: &mut Moves, func: &Function) {
    moves.clear();
    moves.extend(func.sized_stack_slots.keys().map(|slot| (slot, 0)));
}

/// Rewrites every `stack_addr` of a slot that moves.
pub(crate) fn readdress(func: &mut Editor, cfg: &Cfg, moves: &Moves) {
    if moves.iter().enumerate().all(|(index, &it)| it == (StackSlot::new(index), 0)) {
        return;
    }
    for node in cfg.nodes() {
        let mut next = func.layout.first_inst(cfg.block(node));
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            let InstructionData::StackAddr { stack_slot, offset, .. } = func.dfg.insts[inst] else {
                continue;
            };
            let (slot, shift) = moves[stack_slot.index()];
            if (slot, shift) == (stack_slot, 0) {
                continue;
            }
            let (ty, offset) = (func.dfg.ctrl_typevar(inst), i64::from(offset) + shift);
            if (0..func.sized_stack_slots[slot].size.into()).contains(&offset)
                && offset <= i32::MAX.into()
            {
                func.instructions_mut().replace(inst).stack_addr(ty, slot, offset as i32);
            } else {
                // A `stack_addr` has to point inside its slot.
                func.instructions_mut();
                let at = &mut before(func, inst);
                let start = at.ins().stack_addr(ty, slot, 0);
                let address = offset_by(at, start, offset);
                replace(func, inst, address);
            }
        }
    }
}

fn is_transfer(op: &Op) -> bool {
    matches!(op.kind, Kind::CopyFrom | Kind::CopyTo | Kind::Fill)
}

/// Whether an op's address can be changed without changing a result that the program uses.
pub(crate) fn can_redirect(func: &Function, scan: &Scan, op: &Op) -> bool {
    let results = func.dfg.inst_results(op.inst);
    // A `try_call` may return its argument along an edge.
    op.address.is_some()
        && !func.dfg.insts[op.inst].opcode().is_terminator()
        && (is_transfer(op) || results.iter().all(|&it| scan.origin(it).object().is_none()))
}

/// Makes an op's range start at `address + offset`.
pub(crate) fn redirect(func: &mut Editor, op: &Op, address: Value, offset: i64) {
    if Access::decode(&func.dfg, op.inst).is_some() {
        let (address, offset) = addressing(&mut before(func, op.inst), address, offset);
        return Access::redirect(func.change(op.inst), op.inst, address, offset);
    }
    let address = offset_by(&mut before(func, op.inst), address, offset);
    if is_transfer(op) {
        let mut call = Transfer::of(func, op.inst);
        *(if op.kind == Kind::CopyFrom { &mut call.from } else { &mut call.to }) = address;
        call.write_back(func);
    } else {
        func.change(op.inst).inst_args_mut(op.inst)[usize::from(op.operand)] = address;
    }
}
