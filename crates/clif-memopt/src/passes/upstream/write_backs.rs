//! Finds the stores of what was just loaded, which Cranelift deletes although they may trap.

use super::view::shape;
use crate::analysis::index::OpIndex;
use crate::analysis::scan::{Kind, Op};
use crate::model::constant::{constant, definition};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Value, ValueDef};
use smallvec::SmallVec;

/// Whether Cranelift may simplify what the op at `at` stores to a load of the same bytes.
fn may_be_load(unit: &Unit, at: OpIndex) -> bool {
    let (scan, dfg, store) = (&*unit.scan, &unit.func.dfg, &unit.scan.ops[at]);
    let is_same = |load: OpIndex| {
        shape(&scan.ops[load]) == shape(store)
            && scan.may_alias(&scan.places[load], &scan.places[at])
    };
    if is_plain_update(unit, store) {
        return false;
    }
    let mut pending = SmallVec::<[Value; 8]>::from_slice(&[store.value()]);
    for _ in 0..16 {
        let Some(value) = pending.pop().map(|it| dfg.resolve_aliases(it)) else { break };
        match (scan.load_of(value), dfg.value_def(value)) {
            (Some(load), _) if is_same(load) => return true,
            (None, ValueDef::Param(block, index)) => {
                let edges = unit.cfg.node(block).map_or(&[][..], |it| unit.cfg.predecessors(it));
                pending.extend(edges.iter().take(4).filter_map(|it| it.arg(dfg, index)));
            }
            // We do not follow the value of a volatile load, but Cranelift does.
            (None, ValueDef::Result(inst, _))
                if dfg.insts[inst].load_store_offset() == Some(store.offset) =>
            {
                return true;
            }
            (None, ValueDef::Result(inst, _)) if !dfg.insts[inst].opcode().is_call() => {
                pending.extend_from_slice(dfg.inst_args(inst));
            }
            _ => {}
        }
    }
    false
}

/// Whether a store writes what one operation, which does change it, makes of a loaded value. That
/// is a single instruction on x86-64 unless a fence comes between.
fn is_plain_update(unit: &Unit, store: &Op) -> bool {
    let dfg = &unit.func.dfg;
    let Some(&InstructionData::Binary { opcode, args }) = definition(dfg, store.value()) else {
        return false;
    };
    let [x, y] = args.map(|it| dfg.resolve_aliases(it));
    let is_neutral = |it| match (opcode, constant(dfg, it)) {
        (Opcode::Band, Some(bits)) => bits.trailing_ones() >= 8 * store.size.min(8),
        (Opcode::Imul | Opcode::Udiv | Opcode::Sdiv, bits) => bits == Some(1),
        (_, bits) => bits == Some(0) || x == y,
    };
    [x, y].iter().any(|&it| unit.scan.load_of(it).is_some()) && !is_neutral(x) && !is_neutral(y)
}

pub(super) fn find_write_backs(unit: &mut Unit, fences: &mut Vec<Inst>) {
    unit.need_places();
    unit.need_dominators();
    for at in unit.scan.ops.keys() {
        let op = unit.scan.ops[at];
        let is_suspect = op.trap.is_some()
            && match op.kind {
                Kind::Store => may_be_load(unit, at),
                Kind::Write if op.is_volatile => op.value.is_some() && may_be_load(unit, at),
                // We do not follow big-endian bytes, so any such store may be one.
                kind => kind == Kind::Write,
            };
        if is_suspect && unit.may_leave(at) {
            fences.push(op.inst);
        }
    }
}
