//! Constants, and integer operations on scalars whose bits matter only as a whole. With these,
//! generated programs need no interpreter of Cranelift's, which not every release has.

use super::value::{Val, Vals, ones, signed};
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, TrapCode, Type};

pub(super) fn constant(dfg: &DataFlowGraph, data: &InstructionData) -> Option<Val> {
    Some(match *data {
        InstructionData::UnaryIeee16 { imm, .. } => Val::known(imm.bits()),
        InstructionData::UnaryIeee32 { imm, .. } => Val::known(imm.bits()),
        InstructionData::UnaryIeee64 { imm, .. } => Val::known(imm.bits()),
        InstructionData::UnaryConst { constant_handle, .. } => {
            let bytes = dfg.constants.get(constant_handle).as_slice().iter().rev();
            Val::known(bytes.fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
        }
        _ => return None,
    })
}

/// The results, the first of type `ty`, or the code with which the instruction traps.
pub(super) fn evaluate(opcode: Opcode, ty: Type, args: &[Val]) -> Option<Result<Vals, TrapCode>> {
    use Opcode::*;
    let (width, operand) = (ty.bits(), |i: usize| args.get(i).map_or(0, |it| it.bits));
    let (a, b, c) = (operand(0), operand(1), operand(2));
    let (x, y) = ty.is_int().then(|| (signed(a, width), signed(b, width)))?;
    let bits = match opcode {
        Udiv | Urem | Sdiv | Srem if b == 0 => {
            return Some(Err(TrapCode::INTEGER_DIVISION_BY_ZERO));
        }
        Sdiv if y == -1 && a == 1 << (width - 1) => return Some(Err(TrapCode::INTEGER_OVERFLOW)),
        Udiv => a / b,
        Urem => a % b,
        Sdiv => (x / y) as u128,
        Srem => x.wrapping_rem(y) as u128,
        Umulhi if width <= 64 => (a * b) >> width,
        Smulhi if width <= 64 => ((x * y) >> width) as u128,
        UaddOverflow => a.wrapping_add(b),
        VanyTrue => (a != 0).into(),
        Umin => a.min(b),
        Umax => a.max(b),
        Smin => x.min(y) as u128,
        Smax => x.max(y) as u128,
        Ineg => a.wrapping_neg(),
        Iabs => x.unsigned_abs(),
        Bmask => u128::from(a != 0).wrapping_neg(),
        Bitselect => a & b | !a & c,
        Clz => (a.leading_zeros() + width - 128).into(),
        Ctz => a.trailing_zeros().min(width).into(),
        Popcnt => a.count_ones().into(),
        _ => return None,
    };
    let is_arbitrary = args.iter().any(|it| it.arbitrary != 0);
    let result =
        |bits, width| Val::new(bits & ones(width), if is_arbitrary { ones(width) } else { 0 });
    let carry = (opcode == UaddOverflow).then(|| result((bits & ones(width) < a).into(), 8));
    Some(Ok([result(bits, width)].into_iter().chain(carry).collect()))
}
