//! The commonest questions about a value, answered without a call into Cranelift where possible.

use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Type, Value};

/// The value itself, or the one that it is an alias of.
#[inline(always)]
pub(crate) fn resolve(dfg: &DataFlowGraph, value: Value) -> Value {
    if dfg.value_is_alias(value) { dfg.resolve_aliases(value) } else { value }
}

/// An instruction's operands, without those that it passes along edges.
#[inline(always)]
pub(crate) fn operands(dfg: &DataFlowGraph, inst: Inst) -> &[Value] {
    use InstructionData::*;
    match &dfg.insts[inst] {
        UnaryImm { .. } | StackAddr { .. } | Jump { .. } => &[],
        Unary { arg, .. } | Load { arg, .. } | Brif { arg, .. } => core::slice::from_ref(arg),
        Binary { args, .. } | IntCompare { args, .. } | Store { args, .. } => args,
        _ => dfg.inst_args(inst),
    }
}

/// A type's size in bytes; zero for a dynamic vector.
#[inline(always)]
pub(crate) fn bytes_in(ty: Type) -> u32 {
    match ty {
        I64 => 8,
        I32 => 4,
        I8 => 1,
        _ => ty.bytes(),
    }
}

/// Whether a type is an integer of up to 64 bits.
#[inline(always)]
pub(crate) fn is_small_int(ty: Type) -> bool {
    matches!(ty, I8 | I16 | I32 | I64)
}
