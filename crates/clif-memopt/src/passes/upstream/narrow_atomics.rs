//! Clears the upper bits of the narrow operands that aarch64's atomic loops compare whole.
//!
//! Without LSE, Cranelift compares the registers of an 8- or 16-bit `umin` or `umax`, and of a
//! 32-bit `atomic_cas`, without extending the operand. A load leaves the upper bits clear, but the
//! `ireduce` that we put in its place does not.
//!
//! # Soundness
//!
//! The operand's own bits stay as they are.

use crate::analysis::scan::Kind;
use crate::model::access::Extension;
use crate::model::constant::literal;
use crate::model::release::fault;
use crate::rewrite::values::extend_operand;
use crate::unit::Unit;
use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{AtomicRmwOp, DataFlowGraph, Inst, InstructionData, Value};

pub(crate) fn clean_atomic_operands(unit: &mut Unit) {
    for op in unit.scan.ops.iter().filter(|op| op.kind == Kind::Opaque) {
        let dfg = &unit.func.dfg;
        if compared(dfg, op.inst).is_some_and(|it| literal(dfg, it).is_none()) {
            extend_operand(unit.func, (op.inst, 1, Extension::Zero));
        }
    }
}

/// The second operand of `inst`, if more bits are compared than it has.
fn compared(dfg: &DataFlowGraph, inst: Inst) -> Option<Value> {
    let (operand, types) = match dfg.insts[inst] {
        InstructionData::AtomicRmw { op: AtomicRmwOp::Umin | AtomicRmwOp::Umax, args, .. }
            if fault::WIDE_ATOMIC_MIN_MAX =>
        {
            (args[1], &[I8, I16][..])
        }
        InstructionData::AtomicCas { args, .. } if fault::WIDE_ATOMIC_CAS => (args[1], &[I32][..]),
        _ => return None,
    };
    types.contains(&dfg.value_type(operand)).then_some(operand)
}
