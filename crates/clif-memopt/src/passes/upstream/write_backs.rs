//! Finds the stores of what was just loaded, which Cranelift deletes although they may trap.

use crate::analysis::scan::Kind;
use crate::model::constant::constant;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Value, ValueDef};
use smallvec::SmallVec;

/// Whether Cranelift may simplify `value` to a load of the same bytes as the op at `at`.
fn may_be_load(unit: &Unit, value: Value, at: usize) -> bool {
    let mut pending = SmallVec::<[Value; 8]>::from_slice(&[value]);
    for _ in 0..16 {
        let Some(value) = pending.pop().map(|it| unit.func.dfg.resolve_aliases(it)) else { break };
        let (scan, dfg) = (&*unit.scan, &unit.func.dfg);
        if scan.load_of(value).is_some_and(|it| scan.places[it].is_same_range(&scan.places[at])) {
            return true;
        }
        match dfg.value_def(value) {
            ValueDef::Param(block, index) => {
                let edges = unit.cfg.node(block).map_or(&[][..], |it| unit.cfg.predecessors(it));
                pending.extend(edges.iter().take(4).filter_map(|it| it.arg(dfg, index)));
            }
            ValueDef::Result(inst, _) => match dfg.insts[inst] {
                InstructionData::Binary { opcode, args: [x, y] } => {
                    let is_neutral = |it| match (opcode, constant(dfg, it)) {
                        (Opcode::Band, Some(bits)) => {
                            bits.trailing_ones() >= 8 * scan.ops[at].size.min(8)
                        }
                        (Opcode::Imul | Opcode::Udiv | Opcode::Sdiv, bits) => bits == Some(1),
                        (_, bits) => bits == Some(0) || x == y,
                    };
                    pending.extend(is_neutral(y).then_some(x).or(is_neutral(x).then_some(y)));
                }
                InstructionData::Load { .. } => {}
                ref data if !data.opcode().is_call() => {
                    pending.extend_from_slice(dfg.inst_args(inst))
                }
                _ => {}
            },
            ValueDef::Union(..) => {}
        }
    }
    false
}

pub(super) fn find_write_backs(unit: &mut Unit, fences: &mut Vec<Inst>) {
    unit.need_places();
    unit.need_dominators();
    for at in 0..unit.scan.ops.len() {
        let op = unit.scan.ops[at];
        // We do not follow big-endian bytes, so any such store may be one.
        let is_suspect = op.trap.is_some()
            && match op.kind {
                Kind::Store => may_be_load(unit, op.value(), at),
                kind => kind == Kind::Write && !op.is_volatile,
            };
        if is_suspect && unit.may_leave(at) {
            fences.push(op.inst);
        }
    }
}
