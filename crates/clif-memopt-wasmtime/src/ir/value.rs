//! Patterns over values. Every value that comes out has its aliases resolved.

use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Value};

/// The instruction that defines `value`.
pub(crate) fn definition(dfg: &DataFlowGraph, value: Value) -> Option<&InstructionData> {
    Some(&dfg.insts[dfg.value_def(value).inst()?])
}

/// The operands of the instruction that defines `value`, if it is an `opcode`.
pub(crate) fn operands<const N: usize>(
    dfg: &DataFlowGraph,
    value: Value,
    opcode: Opcode,
) -> Option<[Value; N]> {
    let data = definition(dfg, value).filter(|data| data.opcode() == opcode)?;
    let operands: [Value; N] = data.arguments(&dfg.value_lists).try_into().ok()?;
    Some(operands.map(|operand| dfg.resolve_aliases(operand)))
}

fn literal(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    match *definition(dfg, value)? {
        InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => {
            Some(imm.zero_extend_from_width(dfg.value_type(value).bits()).bits().cast_unsigned())
        }
        _ => None,
    }
}

/// The Wasm value behind an index or a length that was widened and scaled to bytes.
pub(crate) fn unscaled(dfg: &DataFlowGraph, value: Value) -> Value {
    let value = match operands(dfg, value, Opcode::Imul) {
        Some([value, scale]) if literal(dfg, scale) == Some(1) => value,
        _ => dfg.resolve_aliases(value),
    };
    operands(dfg, value, Opcode::Uextend).map_or(value, |[narrow]| narrow)
}

/// The value of an integer constant, zero-extended.
pub(crate) fn constant(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    literal(dfg, value).or_else(|| literal(dfg, unscaled(dfg, value)))
}

/// Splits `root + constant`, where the constant is small enough to pass for an offset.
pub(crate) fn split_offset(dfg: &DataFlowGraph, value: Value) -> Option<(Value, u64)> {
    let [root, offset] = operands(dfg, value, Opcode::Iadd)?;
    Some((root, constant(dfg, offset).filter(|&offset| offset <= u32::MAX.into())?))
}
