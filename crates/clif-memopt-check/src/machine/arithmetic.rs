//! The operations through which we follow arbitrary bits and pointers. The rest are left to
//! Cranelift's interpreter.

use super::access::extend_lanes;
use super::memory::{Kind, Memory};
use super::value::{Val, ones, signed, upwards};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstructionData, Opcode, Type};

/// A program that realigns a slot looks at this many bits of its address. The slot then escapes,
/// so both runs place it alike.
const VISIBLE_ADDRESS_BITS: u32 = 12;

/// Evaluates an instruction with one result, of type `ty`. Its first argument has type `from`.
pub(super) fn evaluate(
    data: &InstructionData,
    ty: Type,
    from: Type,
    args: &[Val],
    memory: &mut Memory,
) -> Option<Val> {
    let opcode = data.opcode();
    let (size, lane_size) = (ty.bytes() as usize, ty.lane_type().bytes() as usize);
    Some(match (*data, args) {
        (InstructionData::UnaryImm { imm, .. }, _) => {
            Val::known(imm.bits() as u128 & ones(ty.bits()))
        }
        (InstructionData::IntCompare { cond, .. }, [a, b]) if from.is_int() => {
            compare(cond, from.bits(), a, b, memory)
        }
        (InstructionData::BinaryImm8 { imm, .. }, [vector]) if opcode == Opcode::Extractlane => {
            vector.lane(imm.into(), size)
        }
        (InstructionData::TernaryImm8 { imm, .. }, [vector, lane]) => {
            vector.with_lane(imm.into(), lane_size, lane)
        }
        (_, [a]) => match opcode {
            Opcode::Uextend => *a,
            Opcode::Sextend => a.sign_extend(from.bits(), ty.bits()),
            Opcode::Ireduce => a.lane(0, size),
            Opcode::Bswap => a.move_bits(|bits| bits.swap_bytes() >> (128 - ty.bits())),
            Opcode::Bnot => Val::new(!a.bits & ones(ty.bits()), a.arbitrary),
            Opcode::Fneg => Val::new(a.bits ^ sign_bits(ty), a.arbitrary),
            Opcode::Fabs => a.move_bits(|bits| bits & !sign_bits(ty)),
            Opcode::UwidenLow | Opcode::SwidenLow => {
                extend_lanes(a, from, ty, opcode == Opcode::SwidenLow)
            }
            Opcode::ScalarToVector => *a,
            Opcode::Splat => (1..size / lane_size).fold(*a, |v, i| v.with_lane(i, lane_size, a)),
            _ => return None,
        },
        (_, [a, b]) if opcode == Opcode::Iconcat => a.with_lane(1, size / 2, b),
        (_, [a, b]) => {
            on_pointers(opcode, ty, a, b, memory).or_else(|| binary(opcode, ty, a, b))?
        }
        (_, [condition, a, b]) if matches!(opcode, Opcode::Select | Opcode::SelectSpectreGuard) => {
            match condition.truth() {
                Some(true) => *a,
                Some(false) => *b,
                None => Val::new(a.bits, ones(ty.bits())),
            }
        }
        _ => return None,
    })
}

fn sign_bits(ty: Type) -> u128 {
    (1..=ty.lane_count()).fold(0, |bits, lane| bits | 1 << (lane * ty.lane_bits() - 1))
}

fn on_pointers(opcode: Opcode, ty: Type, a: &Val, b: &Val, memory: &mut Memory) -> Option<Val> {
    if a.arbitrary | b.arbitrary == 0 || ty != cranelift_codegen::ir::types::I64 {
        return None;
    }
    if let Some(result) = across_objects(opcode, a, b, memory) {
        return Some(result);
    }
    let commutes = matches!(opcode, Opcode::Iadd | Opcode::Band);
    let (a, b) = if commutes && a.object().is_none() { (b, a) } else { (a, b) };
    let object = a.object()?;
    if opcode == Opcode::Isub && b.object() == Some(object) {
        return Some(Val::known(a.low().wrapping_sub(b.low())));
    }
    let constant = b.exact()?;
    let is_address = !matches!(memory.objects[object].kind, Kind::Distance { .. });
    let is_low = |mask: u64| is_address && mask >> VISIBLE_ADDRESS_BITS == 0;
    match opcode {
        Opcode::Iadd => Some(a.offset(constant as i64)),
        Opcode::Isub => Some(a.offset(constant.wrapping_neg() as i64)),
        Opcode::Band if is_low(!constant) => Some(Val::pointer(object, a.low() & constant)),
        Opcode::Band if is_low(constant) => Some(Val::known(a.low() & constant)),
        Opcode::Urem if constant.is_power_of_two() && is_low(constant - 1) => {
            Some(Val::known(a.low() % constant))
        }
        _ => None,
    }
}

/// Takes the distance between two objects, or follows one.
fn across_objects(opcode: Opcode, a: &Val, b: &Val, memory: &mut Memory) -> Option<Val> {
    let ends = |value: &Val| match memory.objects[value.object()?].kind {
        Kind::Distance { from, to } => Some((Some(from), to)),
        _ => None,
    };
    let (sum, difference) = (a.low().wrapping_add(b.low()), a.low().wrapping_sub(b.low()));
    let is_in = |value: &Val, end| value.object() == end && (end.is_some() || value.arbitrary == 0);
    let (end, address) = match (opcode, ends(a), ends(b)) {
        (Opcode::Iadd, Some((from, to)), None) if is_in(b, from) => (to, sum),
        (Opcode::Iadd, None, Some((from, to))) if is_in(a, from) => (to, sum),
        (Opcode::Isub, None, Some((from, to))) if is_in(a, to) => (from, difference),
        (Opcode::Isub, None, None) if a.object() != b.object() && is_in(a, a.object()) => {
            return memory.distance(b.object()?, a.object(), difference);
        }
        _ => return None,
    };
    Some(end.map_or(Val::known(address), |id| Val::pointer(id, address)))
}

fn binary(opcode: Opcode, ty: Type, a: &Val, b: &Val) -> Option<Val> {
    let (width, all) = (ty.bits(), ones(ty.bits()));
    let either = a.arbitrary | b.arbitrary;
    let carrying = |bits: u128| Val::new(bits & all, upwards(either) & all);
    let amount = (b.bits % u128::from(width)) as u32;
    let rotate = |by| a.move_bits(|x| (x.unbounded_shl(by) | x.unbounded_shr(width - by)) & all);
    Some(match opcode {
        Opcode::Band => {
            Val::new(a.bits & b.bits, either & (a.bits | a.arbitrary) & (b.bits | b.arbitrary))
        }
        Opcode::Bor => {
            Val::new(a.bits | b.bits, either & (!a.bits | a.arbitrary) & (!b.bits | b.arbitrary))
        }
        Opcode::Bxor => Val::new(a.bits ^ b.bits, either),
        _ if !ty.is_int() => return None,
        Opcode::Iadd => carrying(a.bits.wrapping_add(b.bits)),
        Opcode::Isub => carrying(a.bits.wrapping_sub(b.bits)),
        Opcode::Imul => carrying(a.bits.wrapping_mul(b.bits)),
        _ if b.arbitrary != 0 => return None,
        Opcode::Ishl => a.move_bits(|bits| bits << amount & all),
        Opcode::Ushr => a.move_bits(|bits| bits >> amount),
        Opcode::Sshr => a.move_bits(|bits| (signed(bits, width) >> amount) as u128 & all),
        Opcode::Rotl => rotate(amount),
        Opcode::Rotr => rotate(width - amount),
        _ => return None,
    })
}

fn compare(condition: IntCC, width: u32, a: &Val, b: &Val, memory: &Memory) -> Val {
    let order = if condition.unsigned() == condition {
        a.bits.cmp(&b.bits)
    } else {
        signed(a.bits, width).cmp(&signed(b.bits, width))
    };
    let holds = match condition.unsigned() {
        IntCC::Equal => order.is_eq(),
        IntCC::NotEqual => order.is_ne(),
        IntCC::UnsignedLessThan => order.is_lt(),
        IntCC::UnsignedLessThanOrEqual => order.is_le(),
        IntCC::UnsignedGreaterThan => order.is_gt(),
        _ => order.is_ge(),
    };
    let either = a.arbitrary | b.arbitrary;
    let is_equality = matches!(condition, IntCC::Equal | IntCC::NotEqual);
    let known = either == 0
        || is_equality && (a.bits ^ b.bits) & !either != 0
        || width == 64 && pointers_compare(is_equality, a, b, memory);
    Val::new(holds.into(), (!known).into())
}

/// Whether a comparison comes out the same wherever the objects are placed.
fn pointers_compare(is_equality: bool, a: &Val, b: &Val, memory: &Memory) -> bool {
    // The end of one object may be the start of another.
    let inside = |val: &Val| memory.room_after(val).is_some_and(|room| room > 0);
    let in_bounds = |val: &Val| memory.room_after(val).is_some();
    match (a.object(), b.object()) {
        (Some(x), Some(y)) if x == y => is_equality || in_bounds(a) && in_bounds(b),
        (Some(_), Some(_)) => is_equality && inside(a) && inside(b),
        _ => is_equality && (in_bounds(a) && b.arbitrary == 0 || in_bounds(b) && a.arbitrary == 0),
    }
}
