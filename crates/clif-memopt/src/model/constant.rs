//! Evaluates integers of up to 64 bits. Results are zero-extended.

use super::value::{bytes_in, is_small_int, resolve};
use crate::limits;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Type, Value, ValueDef};

/// The value of an `iconst`.
#[inline]
pub(crate) fn literal(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    match *definition(dfg, value)? {
        InstructionData::UnaryImm { imm, .. } => {
            Some(imm.bits() as u64 & mask(dfg.value_type(value)))
        }
        _ => None,
    }
}

/// The instruction whose first result is `value`.
#[inline]
pub(crate) fn definition(dfg: &DataFlowGraph, value: Value) -> Option<&InstructionData> {
    match dfg.value_def(value) {
        ValueDef::Result(inst, 0) => Some(&dfg.insts[inst]),
        _ => None,
    }
}

/// The condition and operands of the `icmp` on integers of up to 64 bits that gives `value`.
pub(crate) fn comparison(dfg: &DataFlowGraph, value: Value) -> Option<(IntCC, Value, Value)> {
    match *definition(dfg, value)? {
        InstructionData::IntCompare { cond, args: [x, y], .. }
            if is_small_int(dfg.value_type(x)) =>
        {
            Some((cond, resolve(dfg, x), resolve(dfg, y)))
        }
        _ => None,
    }
}

/// The value of a small expression over constants.
#[inline]
pub(crate) fn constant(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    match *definition(dfg, value)? {
        InstructionData::UnaryImm { .. } => literal(dfg, value),
        InstructionData::Load { .. } | InstructionData::Call { .. } => None,
        _ => constant_given(dfg, value, &[]),
    }
}

/// Whether all the bits of a value, of any type, are plainly zero.
pub(crate) fn is_zero(dfg: &DataFlowGraph, mut value: Value) -> bool {
    use InstructionData::*;
    for _ in 0..4 {
        value = match definition(dfg, value) {
            Some(&UnaryIeee32 { imm, .. }) => return imm.bits() == 0,
            Some(&UnaryIeee64 { imm, .. }) => return imm.bits() == 0,
            Some(&UnaryConst { constant_handle, .. }) => {
                return dfg.constants.get(constant_handle).iter().all(|&it| it == 0);
            }
            Some(
                &Unary { opcode: Opcode::Splat | Opcode::Uextend | Opcode::Sextend, arg }
                | &LoadNoOffset { opcode: Opcode::Bitcast, arg, .. },
            ) => arg,
            Some(&Binary { opcode: Opcode::Iconcat, args: [low, high] })
                if constant(dfg, high) == Some(0) =>
            {
                low
            }
            _ => break,
        };
    }
    constant(dfg, value) == Some(0)
}

/// What is assumed of a value during an evaluation.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Assumption {
    Equals(u64),
    Is(Value),
    NonZero,
    /// `icmp` of it and another value, with this condition, is true.
    Compares(IntCC, Value),
}

/// The value of a small expression, under assumptions about some values in it.
pub(crate) fn constant_given(
    dfg: &DataFlowGraph,
    value: Value,
    given: &[(Value, Assumption)],
) -> Option<u64> {
    Evaluator { dfg, given, steps: limits::EVALUATION_STEPS }.value(value)
}

/// Whether a small expression is other than zero, under assumptions about some values in it.
pub(crate) fn truth_given(
    dfg: &DataFlowGraph,
    value: Value,
    given: &[(Value, Assumption)],
) -> Option<bool> {
    Evaluator { dfg, given, steps: limits::EVALUATION_STEPS }.truth(value)
}

/// The greatest that a value can be by the way that it is made, if that is less than its type allows.
fn greatest(dfg: &DataFlowGraph, value: Value) -> Option<u64> {
    match *definition(dfg, value)? {
        _ if is_boolean(dfg, value) => Some(1),
        InstructionData::Unary { opcode: Opcode::Uextend, arg } => Some(mask(dfg.value_type(arg))),
        InstructionData::Load { opcode: Opcode::Uload8, .. } => Some(u8::MAX.into()),
        InstructionData::Load { opcode: Opcode::Uload16, .. } => Some(u16::MAX.into()),
        InstructionData::Binary { opcode: Opcode::Band, args: [_, bits] } => literal(dfg, bits),
        _ => None,
    }
}

/// `(x > y) - (x < y)`, which is how Rust's `cmp` and C++'s `<=>` come out.
pub(crate) struct ThreeWay {
    pub(crate) operands: [Value; 2],
    pub(crate) is_greater: Value,
    pub(crate) is_less: Value,
    /// The condition of `is_less`.
    pub(crate) less: IntCC,
}

pub(crate) fn three_way(dfg: &DataFlowGraph, value: Value) -> Option<ThreeWay> {
    let InstructionData::Binary { opcode: Opcode::Isub, args } = *definition(dfg, value)? else {
        return None;
    };
    let [is_greater, is_less] = args.map(|it| match definition(dfg, it) {
        Some(&InstructionData::Unary { opcode: Opcode::Uextend, arg }) => resolve(dfg, arg),
        _ => resolve(dfg, it),
    });
    let (greater, (less, x, y)) = (comparison(dfg, is_greater)?, comparison(dfg, is_less)?);
    (matches!(less, IntCC::SignedLessThan | IntCC::UnsignedLessThan)
        && greater == (less.swap_args(), x, y))
        .then_some(ThreeWay { operands: [x, y], is_greater, is_less, less })
}

/// Whether a value is plainly zero or one.
pub(crate) fn is_boolean(dfg: &DataFlowGraph, mut value: Value) -> bool {
    let is_bit = |it| literal(dfg, it).is_some_and(|it| it <= 1);
    for _ in 0..3 {
        match definition(dfg, value) {
            Some(InstructionData::IntCompare { .. } | InstructionData::FloatCompare { .. }) => {
                return dfg.value_type(value).is_int();
            }
            Some(&InstructionData::Ternary { opcode: Opcode::Select, args: [_, x, y] }) => {
                return is_bit(x) && is_bit(y);
            }
            Some(&InstructionData::Binary { opcode: Opcode::Band, args: [_, y] }) => {
                return is_bit(y);
            }
            Some(&InstructionData::Unary { opcode: Opcode::Uextend | Opcode::Ireduce, arg }) => {
                value = arg
            }
            _ => break,
        }
    }
    false
}

#[inline]
pub(crate) fn mask(ty: Type) -> u64 {
    u64::MAX >> 64_u32.saturating_sub(8 * bytes_in(ty)).min(63)
}

#[inline]
pub(crate) fn sign_extend(value: u64, ty: Type) -> i64 {
    let unused = 64 - 8 * bytes_in(ty);
    (value << unused) as i64 >> unused
}

struct Evaluator<'a> {
    dfg: &'a DataFlowGraph,
    given: &'a [(Value, Assumption)],
    steps: u32,
}

/// What an evaluation found.
#[derive(Clone, Copy)]
enum Known {
    Exactly(u64),
    NonZero,
}

impl Evaluator<'_> {
    fn value(&mut self, value: Value) -> Option<u64> {
        match self.known(value)? {
            Known::Exactly(number) => Some(number),
            Known::NonZero => None,
        }
    }

    fn truth(&mut self, value: Value) -> Option<bool> {
        Some(!matches!(self.known(value)?, Known::Exactly(0)))
    }

    fn known(&mut self, value: Value) -> Option<Known> {
        self.steps = self.steps.checked_sub(1)?;
        let ty = self.dfg.value_type(value);
        if !is_small_int(ty) {
            return None;
        }
        if !self.given.is_empty() {
            let value = resolve(self.dfg, value);
            let is_about =
                |it: &&(_, _)| it.0 == value && !matches!(it.1, Assumption::Compares(..));
            match self.given.iter().rev().find(is_about) {
                Some(&(_, Assumption::Equals(number))) => return Some(Known::Exactly(number)),
                Some(&(_, Assumption::Is(other))) => return self.known(other),
                Some((_, Assumption::NonZero)) => return Some(Known::NonZero),
                _ => {}
            }
        }
        let number = match *definition(self.dfg, value)? {
            InstructionData::UnaryImm { imm, .. } => imm.bits() as u64,
            InstructionData::StackAddr { .. } if ty.bits() == 64 => return Some(Known::NonZero),
            InstructionData::Unary { opcode: Opcode::Uextend, arg } => return self.known(arg),
            InstructionData::Unary { opcode, arg } => self.unary(opcode, arg)?,
            InstructionData::Binary { opcode, args } => self.binary(opcode, args, ty)?,
            InstructionData::IntCompare { cond, args, .. } => self.compare(cond, args)?.into(),
            InstructionData::Ternary { opcode: Opcode::Select, args: [test, yes, no] } => {
                let chosen = if self.truth(test)? { yes } else { no };
                return self.known(chosen);
            }
            _ => return None,
        };
        Some(Known::Exactly(number & mask(ty)))
    }

    fn unary(&mut self, opcode: Opcode, arg: Value) -> Option<u64> {
        Some(match opcode {
            Opcode::Ireduce => self.value(arg)?,
            Opcode::Sextend => sign_extend(self.value(arg)?, self.dfg.value_type(arg)) as u64,
            Opcode::Bnot => !self.value(arg)?,
            Opcode::Ineg => self.value(arg)?.wrapping_neg(),
            _ => return None,
        })
    }

    fn binary(&mut self, opcode: Opcode, [x, y]: [Value; 2], ty: Type) -> Option<u64> {
        let apply: fn(u64, u64, Type) -> u64 = match opcode {
            Opcode::Iadd => |x, y, _| x.wrapping_add(y),
            Opcode::Isub => |x, y, _| x.wrapping_sub(y),
            Opcode::Imul => |x, y, _| x.wrapping_mul(y),
            Opcode::Band => |x, y, _| x & y,
            Opcode::Bor => |x, y, _| x | y,
            Opcode::Bxor => |x, y, _| x ^ y,
            Opcode::Ishl => |x, y, ty| x << (y % u64::from(ty.bits())),
            Opcode::Ushr => |x, y, ty| x >> (y % u64::from(ty.bits())),
            Opcode::Sshr => |x, y, ty| (sign_extend(x, ty) >> (y % u64::from(ty.bits()))) as u64,
            _ => return None,
        };
        Some(apply(self.value(x)?, self.value(y)?, ty))
    }

    /// The value that a parameter is assumed to be, or the value itself.
    fn passed(&self, value: Value) -> Value {
        self.given.iter().rev().fold(self.dfg.resolve_aliases(value), |value, given| match *given {
            (param, Assumption::Is(arg)) if param == value => self.dfg.resolve_aliases(arg),
            _ => value,
        })
    }

    fn compared_before(&self, cond: IntCC, x: Value, y: Value) -> Option<bool> {
        use IntCC::*;
        let implies = |known, asked| {
            known == asked
                || matches!(
                    (known, asked),
                    (UnsignedLessThan, UnsignedLessThanOrEqual | NotEqual)
                        | (UnsignedGreaterThan, UnsignedGreaterThanOrEqual | NotEqual)
                        | (SignedLessThan, SignedLessThanOrEqual | NotEqual)
                        | (SignedGreaterThan, SignedGreaterThanOrEqual | NotEqual)
                )
        };
        let mut operands = None;
        self.given.iter().find_map(|&(left, assumption)| {
            let Assumption::Compares(known, right) = assumption else { return None };
            let (x, y) = *operands.get_or_insert_with(|| (self.passed(x), self.passed(y)));
            let is_same = |a, b| {
                a == b || literal(self.dfg, a).is_some_and(|it| Some(it) == literal(self.dfg, b))
            };
            let known = match () {
                () if left == x && is_same(right, y) => known,
                () if left == y && right == x => known.swap_args(),
                () => return None,
            };
            [true, false]
                .into_iter()
                .find(|&it| implies(known, if it { cond } else { cond.complement() }))
        })
    }

    fn compare(&mut self, cond: IntCC, [x, y]: [Value; 2]) -> Option<bool> {
        if let Some(known) = self.compared_before(cond, x, y) {
            return Some(known);
        }
        let ty = self.dfg.value_type(x);
        let (y, is_equality) = (self.value(y)?, matches!(cond, IntCC::Equal | IntCC::NotEqual));
        let x = match self.known(x) {
            Some(Known::Exactly(x)) => x,
            Some(Known::NonZero) if is_equality && y == 0 => 1,
            _ if is_equality
                && y > 1
                && greatest(self.dfg, self.passed(x)).is_some_and(|it| it < y) =>
            {
                0
            }
            _ => return None,
        };
        let (signed_x, signed_y) = (sign_extend(x, ty), sign_extend(y, ty));
        Some(match cond {
            IntCC::Equal => x == y,
            IntCC::NotEqual => x != y,
            IntCC::SignedLessThan => signed_x < signed_y,
            IntCC::SignedGreaterThanOrEqual => signed_x >= signed_y,
            IntCC::SignedGreaterThan => signed_x > signed_y,
            IntCC::SignedLessThanOrEqual => signed_x <= signed_y,
            IntCC::UnsignedLessThan => x < y,
            IntCC::UnsignedGreaterThanOrEqual => x >= y,
            IntCC::UnsignedGreaterThan => x > y,
            IntCC::UnsignedLessThanOrEqual => x <= y,
        })
    }
}
