//! The arithmetic that tells whether a store has hit a range.

use crate::model::constant::{definition, literal, mask, sign_extend};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{DataFlowGraph, InstBuilder, InstructionData, Opcode, Value};

/// Two addresses without what they share: `stored + gap - kept` is their difference, modulo the
/// width of the operands. Comparing narrow operands can only add hits.
pub(super) struct Operands {
    stored: Value,
    kept: Value,
    gap: i64,
}

impl Operands {
    pub(super) fn of(dfg: &DataFlowGraph, stored: Value, kept: Value) -> Self {
        let ((stored, ahead), (kept, behind)) = (peel(dfg, stored), peel(dfg, kept));
        let (stored, kept) = without_shared_addend(dfg, stored, kept).unwrap_or((stored, kept));
        let (stored, kept) = narrow(dfg, stored).zip(narrow(dfg, kept)).unwrap_or((stored, kept));
        // Cranelift would add a constant anew for each test.
        let (kept, further) = peel(dfg, kept);
        Self { stored, kept, gap: ahead.wrapping_sub(behind).wrapping_sub(further) }
    }

    /// If the store indexes an array in the kept object, where that array starts.
    pub(super) fn array_offset(&self, dfg: &DataFlowGraph) -> Option<i64> {
        let (stored, ahead) = peel(dfg, self.stored);
        let (_, start) = addends(dfg, stored)?
            .map(|it| peel(dfg, it))
            .into_iter()
            .find(|it| it.0 == self.kept)?;
        Some(self.gap.wrapping_add(ahead).wrapping_add(start))
    }

    /// Whether the bytes between two offsets from each address may have one in common.
    pub(super) fn overlap(
        &self,
        at: &mut FuncCursor,
        stored: (i64, i64),
        kept: (i64, i64),
    ) -> Value {
        let ty = at.func.dfg.value_type(self.kept);
        let mut number = |it: i64| at.ins().iconst(ty, (it as u64 & mask(ty)) as i64);
        let to_last = number((stored.1 - 1 - kept.0).wrapping_add(self.gap));
        let window = number((kept.1 - kept.0) + (stored.1 - stored.0) - 1);
        // On x86-64 one `lea` adds both this constant and the store's index.
        let last = at.ins().iadd(self.stored, to_last);
        let distance = at.ins().isub(last, self.kept);
        at.ins().icmp(IntCC::UnsignedLessThan, distance, window)
    }
}

fn addends(dfg: &DataFlowGraph, sum: Value) -> Option<[Value; 2]> {
    match *definition(dfg, sum)? {
        InstructionData::Binary { opcode: Opcode::Iadd, args } => {
            Some(args.map(|it| dfg.resolve_aliases(it)))
        }
        _ => None,
    }
}

/// Splits off a constant addend.
fn peel(dfg: &DataFlowGraph, value: Value) -> (Value, i64) {
    let number = |it| Some(sign_extend(literal(dfg, it)?, dfg.value_type(it)));
    let split = match definition(dfg, value) {
        Some(&InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] }) => {
            number(y).map(|it| (x, it))
        }
        Some(&InstructionData::Binary { opcode: Opcode::Isub, args: [x, y] }) => {
            number(y).map(|it| (x, it.wrapping_neg()))
        }
        _ => None,
    };
    let (rest, constant) = split.unwrap_or((value, 0));
    (dfg.resolve_aliases(rest), constant)
}

fn without_shared_addend(dfg: &DataFlowGraph, a: Value, b: Value) -> Option<(Value, Value)> {
    let ([a0, a1], [b0, b1]) = (addends(dfg, a)?, addends(dfg, b)?);
    (a0 == b0).then_some((a1, b1))
}

fn narrow(dfg: &DataFlowGraph, value: Value) -> Option<Value> {
    match *definition(dfg, value)? {
        InstructionData::Unary { opcode: Opcode::Uextend, arg } if dfg.value_type(arg) == I32 => {
            Some(dfg.resolve_aliases(arg))
        }
        _ => None,
    }
}

/// Whether an address is a heap's base plus a 32-bit pointer.
pub(super) fn is_narrow(dfg: &DataFlowGraph, address: Value) -> bool {
    addends(dfg, peel(dfg, address).0).is_some_and(|[_, index]| narrow(dfg, index).is_some())
}
