//! Patterns over values. They run for every access, so each looks at a definition only once.

use cranelift_codegen::ir::{
    DataFlowGraph, InstructionData, Opcode, Value, ValueDef, ValueListPool,
};

/// The instruction that defines `value`.
pub(crate) fn definition(dfg: &DataFlowGraph, value: Value) -> Option<&InstructionData> {
    Some(&dfg.insts[dfg.value_def(value).inst()?])
}

/// The operands of the instruction that defines `value`, if it is an `opcode`. They may be aliases.
pub(crate) fn operands<const N: usize>(
    dfg: &DataFlowGraph,
    value: Value,
    opcode: Opcode,
) -> Option<[Value; N]> {
    let data = definition(dfg, value).filter(|data| data.opcode() == opcode)?;
    data.arguments(&dfg.value_lists).try_into().ok()
}

/// An index, an offset or a length, as it was before Wasmtime widened it and scaled it to bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    /// Zero-extended.
    Constant(u64),
    /// Never an alias.
    Variable(Value),
}

impl Term {
    pub(crate) fn of(dfg: &DataFlowGraph, mut value: Value) -> Self {
        loop {
            value = match definition(dfg, value) {
                // Cranelift keeps the unused bits of a narrow constant clear.
                Some(InstructionData::UnaryImm { opcode: Opcode::Iconst, imm }) => {
                    return Self::Constant(imm.bits().cast_unsigned());
                }
                Some(&InstructionData::Unary { opcode: Opcode::Uextend, arg }) => arg,
                Some(&InstructionData::Binary {
                    opcode: Opcode::Imul,
                    args: [unscaled, scale],
                }) if is_one(dfg, scale) => unscaled,
                _ => return Self::Variable(dfg.resolve_aliases(value)),
            };
        }
    }

    /// Whether the two are surely equal. The library copies arithmetic when it moves a load.
    pub(crate) fn equals(self, other: Self, dfg: &DataFlowGraph) -> bool {
        match (self, other) {
            (Self::Variable(a), Self::Variable(b)) => are_twins(dfg, a, b, TWIN_DEPTH),
            _ => self == other,
        }
    }
}

/// How deep to compare two expressions; deeper than the library copies them.
const TWIN_DEPTH: u32 = 12;

fn are_twins(dfg: &DataFlowGraph, a: Value, b: Value, depth: u32) -> bool {
    if dfg.resolve_aliases(a) == dfg.resolve_aliases(b) {
        return true;
    }
    let (ValueDef::Result(x, 0), ValueDef::Result(y, 0)) = (dfg.value_def(a), dfg.value_def(b))
    else {
        return false;
    };
    let [mut shape, other] = [x, y].map(|inst| dfg.insts[inst]);
    let (opcode, operands) = (shape.opcode(), dfg.inst_args(y));
    let is_pure = !(opcode.can_load() || opcode.is_call() || opcode.other_side_effects());
    if depth == 0 || !is_pure || opcode != other.opcode() || dfg.value_type(a) != dfg.value_type(b)
    {
        return false;
    }
    // No pure instruction keeps its operands in the pool.
    shape.arguments_mut(&mut ValueListPool::new()).copy_from_slice(operands);
    let mut pairs = dfg.inst_args(x).iter().zip(operands);
    shape == other && pairs.all(|(&a, &b)| are_twins(dfg, a, b, depth - 1))
}

fn is_one(dfg: &DataFlowGraph, value: Value) -> bool {
    matches!(
        definition(dfg, value),
        Some(InstructionData::UnaryImm { opcode: Opcode::Iconst, imm }) if imm.bits() == 1
    )
}

/// The value of an integer constant, zero-extended.
pub(crate) fn constant(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    match Term::of(dfg, value) {
        Term::Constant(constant) => Some(constant),
        Term::Variable(_) => None,
    }
}

/// Whether `value` is surely below 2^32.
pub(crate) fn is_narrow(dfg: &DataFlowGraph, value: Value) -> bool {
    match Term::of(dfg, value) {
        Term::Constant(constant) => constant <= u32::MAX.into(),
        Term::Variable(variable) => {
            // The library moves the extension of a loaded index into its load.
            let opcode = definition(dfg, variable).map(InstructionData::opcode);
            dfg.value_type(variable).bits() <= 32
                || matches!(opcode, Some(Opcode::Uload8 | Opcode::Uload16 | Opcode::Uload32))
        }
    }
}

/// Splits `left + right`. `left` may be an alias.
pub(crate) fn sum(dfg: &DataFlowGraph, value: Value) -> Option<(Value, Term)> {
    match *definition(dfg, value)? {
        InstructionData::Binary { opcode: Opcode::Iadd, args: [left, right] } => {
            Some((left, Term::of(dfg, right)))
        }
        _ => None,
    }
}

/// Splits `root + constant`, where the constant is small enough to pass for an offset.
pub(crate) fn split_offset(dfg: &DataFlowGraph, value: Value) -> Option<(Value, u64)> {
    match sum(dfg, value)? {
        (root, Term::Constant(offset)) if offset <= u32::MAX.into() => {
            Some((dfg.resolve_aliases(root), offset))
        }
        _ => None,
    }
}
