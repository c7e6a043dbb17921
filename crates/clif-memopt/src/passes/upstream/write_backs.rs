//! Finds the stores of what was just loaded, which Cranelift deletes although they may trap.

use super::view::shape;
use crate::Set;
use crate::analysis::index::OpIndex;
use crate::analysis::scan::{Kind, Op};
use crate::model::constant::{constant, definition};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Opcode, Value, ValueDef};
use smallvec::SmallVec;

/// Where an op starts: its base, and the offset from that.
type Start = (u32, i64);

fn start_of(unit: &Unit, at: OpIndex) -> Start {
    (unit.scan.places[at].base.as_u32(), unit.scan.places[at].offset)
}

/// Whether Cranelift may simplify what the op at `at` stores to a load of the same bytes.
fn may_be_load(unit: &Unit, at: OpIndex, constants: &Set<Start>) -> bool {
    let (scan, dfg, store) = (&*unit.scan, &unit.func.dfg, &unit.scan.ops[at]);
    let is_same = |load: OpIndex| {
        shape(&scan.ops[load]) == shape(store)
            && scan.may_alias(&scan.places[load], &scan.places[at])
    };
    if is_plain_update(unit, at, constants) {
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
fn is_plain_update(unit: &Unit, at: OpIndex, constants: &Set<Start>) -> bool {
    let (dfg, store) = (&unit.func.dfg, &unit.scan.ops[at]);
    let Some(&InstructionData::Binary { opcode, args }) = definition(dfg, store.value()) else {
        return false;
    };
    let [x, y] = args.map(|it| dfg.resolve_aliases(it));
    let is_neutral = |it| match (opcode, simplified(dfg, it)) {
        (Opcode::Band, Some(bits)) => bits.trailing_ones() >= 8 * store.size.min(8),
        (Opcode::Imul | Opcode::Udiv | Opcode::Sdiv, bits) => bits == Some(1),
        (_, bits) => bits == Some(0) || x == y,
    };
    // Cranelift may forward a constant that we have left in memory.
    let may_be_forwarded = |it| {
        let start = unit.scan.load_of(it).map(|load| start_of(unit, load));
        start.is_some_and(|it| it != start_of(unit, at) && constants.contains(&it))
    };
    [x, y].iter().any(|&it| unit.scan.load_of(it).is_some())
        && ![x, y].iter().any(|&it| is_neutral(it) || may_be_forwarded(it))
}

/// The constant that Cranelift makes of a value. A zero decides a mask or a product by itself.
fn simplified(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    match *definition(dfg, value)? {
        InstructionData::Binary { opcode: Opcode::Band | Opcode::Imul, args }
            if args.iter().any(|&it| constant(dfg, it) == Some(0)) =>
        {
            Some(0)
        }
        _ => constant(dfg, value),
    }
}

pub(super) fn find_write_backs(unit: &mut Unit, fences: &mut Vec<Inst>) {
    unit.need_places();
    unit.need_dominators();
    let is_constant =
        |op: &Op| op.kind == Kind::Store && constant(&unit.func.dfg, op.value()).is_some();
    let stores = unit.scan.ops.keyed().filter(|it| is_constant(it.1));
    let constants: Set<Start> = stores.map(|it| start_of(unit, it.0)).collect();
    for at in unit.scan.ops.keys() {
        let op = unit.scan.ops[at];
        let is_suspect = op.trap.is_some()
            && match op.kind {
                Kind::Store => may_be_load(unit, at, &constants),
                Kind::Write if op.is_volatile => {
                    op.value.is_some() && may_be_load(unit, at, &constants)
                }
                // We do not follow big-endian bytes, so any such store may be one.
                kind => kind == Kind::Write,
            };
        if is_suspect && unit.may_leave(at) {
            fences.push(op.inst);
        }
    }
}
