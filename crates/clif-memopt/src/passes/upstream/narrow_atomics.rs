//! Clears the upper bits of the narrow operands that aarch64's atomic loops compare whole.
//!
//! Without LSE, Cranelift compares the registers of an 8- or 16-bit `umin` or `umax`, and of a
//! 32-bit `atomic_cas`, without extending the operand. A load leaves the upper bits clear, but the
//! `ireduce` that we put in its place does not.
//!
//! Cranelift folds a plain extension and reduction away. It keeps a `select_spectre_guard`.
//!
//! # Soundness
//!
//! `x ? x : 0` is `x`.

use crate::analysis::scan::Kind;
use crate::model::constant::literal;
use crate::rewrite::values::before;
use crate::unit::Unit;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{
    AtomicRmwOp, DataFlowGraph, Inst, InstBuilder, InstructionData, Value,
};

pub(crate) fn clean_atomic_operands(unit: &mut Unit) {
    if !unit.target.has_atomic_loops || unit.scan.census.barriers == 0 {
        return;
    }
    unit.need_scan();
    for op in unit.scan.ops.iter().filter(|op| op.kind == Kind::Opaque) {
        let dfg = &unit.func.dfg;
        let Some(operand) = compared(dfg, op.inst).filter(|&it| literal(dfg, it).is_none()) else {
            continue;
        };
        let ty = dfg.value_type(operand);
        let mut cursor = before(unit.func, op.inst);
        let (wide, zero) = (cursor.ins().uextend(I64, operand), cursor.ins().iconst(I64, 0));
        let kept = cursor.ins().select_spectre_guard(wide, wide, zero);
        let clean = cursor.ins().ireduce(ty, kept);
        unit.func.dfg.inst_args_mut(op.inst)[1] = clean;
    }
}

/// The second operand of `inst`, if more bits are compared than it has.
fn compared(dfg: &DataFlowGraph, inst: Inst) -> Option<Value> {
    let (operand, types) = match dfg.insts[inst] {
        InstructionData::AtomicRmw { op: AtomicRmwOp::Umin | AtomicRmwOp::Umax, args, .. } => {
            (args[1], &[I8, I16][..])
        }
        InstructionData::AtomicCas { args, .. } => (args[1], &[I32][..]),
        _ => return None,
    };
    types.contains(&dfg.value_type(operand)).then_some(operand)
}
