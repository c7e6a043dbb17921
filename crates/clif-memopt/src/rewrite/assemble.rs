//! Builds a value out of the bytes of others, exactly as stores and a load would.

use crate::analysis::accessible::byte_mask;
use crate::model::access::{Access, Extension, bitcast};
use crate::model::bytes::{Bytes, Part, Parts, WIDEST, carrier, clip};
use crate::model::constant::{definition, mask};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I8X16, I32, I64, I64X2, I128};
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Type, Value};

/// A value of type `ty` that has these parts. Its other bytes are arbitrary.
pub(crate) fn assemble(at: &mut FuncCursor, ty: Type, parts: &[Part]) -> Value {
    if let [Part { at: 0, bytes: Bytes::Of { value, from: 0 }, .. }] = *parts
        && at.func.dfg.value_type(value) == ty
    {
        return value;
    }
    let parts = clip(parts, 0, ty.bytes());
    if let [Part { at: start, bytes: Bytes::Of { value, from }, .. }] = parts[..]
        && let Some(direct) = from.checked_sub(start).and_then(|it| reinterpret(at, ty, value, it))
    {
        return direct;
    }
    let constant = parts.iter().try_fold(0, |bits, it| Some(bits | it.bits()? << (8 * it.at)));
    match (ty, constant) {
        (F32, Some(bits)) => at.ins().f32const(Ieee32::with_bits(bits as u32)),
        (F64, Some(bits)) => at.ins().f64const(Ieee64::with_bits(bits as u64)),
        _ if ty.bytes() < WIDEST => {
            let bits = integer(at, carrier(ty.bytes()), &parts);
            bitcast(at, ty, bits)
        }
        _ if ty.is_vector() => vector(at, ty, &parts),
        _ => {
            let [low, high] = [0, 8].map(|it| integer(at, I64, &clip(&parts, it, it + 8)));
            let whole = at.ins().iconcat(low, high);
            bitcast(at, ty, whole)
        }
    }
}

/// What a load yields if it finds these parts in memory.
pub(crate) fn loaded(at: &mut FuncCursor, load: &Access, parts: &[Part]) -> Value {
    let ty = at.func.dfg.value_type(load.value);
    let is_signed = load.extension == Extension::Sign;
    if load.extension == Extension::None {
        assemble(at, ty, parts)
    } else if ty.is_vector() {
        let narrow = assemble(at, as_lanes(load.ty.lane_type()), parts);
        if is_signed { at.ins().swiden_low(narrow) } else { at.ins().uwiden_low(narrow) }
    } else {
        let narrow = assemble(at, load.ty, parts);
        if is_signed { at.ins().sextend(ty, narrow) } else { at.ins().uextend(ty, narrow) }
    }
}

/// The 16-byte vector type with these lanes.
fn as_lanes(lane: Type) -> Type {
    lane.by(WIDEST / lane.bytes()).expect("a vector type")
}

/// The value of type `ty` at byte `from` of `value`, if that is the whole of it or one lane.
fn reinterpret(at: &mut FuncCursor, ty: Type, value: Value, from: u32) -> Option<Value> {
    let source = at.func.dfg.value_type(value);
    let is_one_move = source == ty
        || (source.is_vector() && ty.is_vector())
        || (ty.bytes() < WIDEST && (source.is_int() || ty.is_int()));
    if source.bytes() == ty.bytes() {
        return (from == 0 && is_one_move).then(|| bitcast(at, ty, value));
    }
    let is_lane =
        source.is_vector() && source.bytes() == WIDEST && (ty.is_int() || ty == F32 || ty == F64);
    (is_lane && from.is_multiple_of(ty.bytes())).then(|| {
        let lanes = bitcast(at, as_lanes(ty), value);
        at.ins().extractlane(lanes, (from / ty.bytes()) as u8)
    })
}

/// An integer of up to 8 bytes that holds byte `from` of `value`, and where it starts there.
fn word_around(at: &mut FuncCursor, value: Value, from: u32) -> (Value, u32) {
    let ty = at.func.dfg.value_type(value);
    if ty.bytes() < WIDEST {
        return (bitcast(at, carrier(ty.bytes()), value), 0);
    }
    let half = from / 8;
    let word = match definition(&at.func.dfg, value) {
        // Cranelift does not simplify a split of a concatenation.
        Some(&InstructionData::Binary { opcode: Opcode::Iconcat, args }) => args[half as usize],
        _ if ty.is_vector() => {
            let halves = bitcast(at, I64X2, value);
            at.ins().extractlane(halves, half as u8)
        }
        _ => {
            let whole = bitcast(at, I128, value);
            let (low, high) = at.ins().isplit(whole);
            if half == 0 { low } else { high }
        }
    };
    (word, 8 * half)
}

/// Cuts or zero-extends an integer to another integer type.
pub(crate) fn resize(at: &mut FuncCursor, ty: Type, value: Value) -> Value {
    match at.func.dfg.value_type(value).bits().cmp(&ty.bits()) {
        core::cmp::Ordering::Less => at.ins().uextend(ty, value),
        core::cmp::Ordering::Equal => value,
        core::cmp::Ordering::Greater => at.ins().ireduce(ty, value),
    }
}

fn number(at: &mut FuncCursor, ty: Type, bits: u64) -> Value {
    at.ins().iconst(ty, (bits & mask(ty)) as i64)
}

fn integer(at: &mut FuncCursor, ty: Type, parts: &[Part]) -> Value {
    let defined = parts.iter().fold(0, |bytes, it| bytes | byte_mask(it.at, it.end()));
    let (mut constant, mut result) = (0, None);
    let mut rest: Parts = parts.iter().rev().copied().collect();
    while let Some(mut part) = rest.pop() {
        let (value, occupied) = match part.bytes {
            Bytes::Undefined | Bytes::Constant(_) => {
                constant |= (part.bits().unwrap_or(0) as u64) << (8 * part.at);
                continue;
            }
            Bytes::Repeated(byte) => (spread(at, ty, byte), u64::MAX),
            Bytes::Of { value, from } => {
                let (word, start) = word_around(at, value, from);
                let inside = part.len.min(start + 8 - from);
                if inside < part.len {
                    let bytes = part.bytes.skip(inside);
                    rest.push(Part { at: part.at + inside, len: part.len - inside, bytes });
                    part.len = inside;
                }
                shift_into(at, ty, word, from - start, part.at)
            }
        };
        let mut value = value;
        if occupied & defined & !byte_mask(part.at, part.end()) != 0 {
            let own = number(at, ty, byte_mask(8 * part.at, 8 * part.end()));
            value = at.ins().band(value, own);
        }
        result = Some(result.map_or(value, |others| at.ins().bor(others, value)));
    }
    match result {
        Some(result) if constant == 0 => result,
        _ => {
            let constant = number(at, ty, constant);
            result.map_or(constant, |others| at.ins().bor(others, constant))
        }
    }
}

/// Moves byte `from` of `word` to byte `to` of a `ty`. Also says which bytes may not be zero.
fn shift_into(at: &mut FuncCursor, ty: Type, mut word: Value, from: u32, to: u32) -> (Value, u64) {
    let mut occupied = byte_mask(0, at.func.dfg.value_type(word).bytes());
    if from > to {
        let bits = number(at, I32, (8 * (from - to)).into());
        (word, occupied) = (at.ins().ushr(word, bits), occupied >> (from - to));
    }
    word = resize(at, ty, word);
    if from < to {
        let bits = number(at, I32, (8 * (to - from)).into());
        (word, occupied) = (at.ins().ishl(word, bits), occupied << (to - from));
    }
    (word, occupied)
}

fn spread(at: &mut FuncCursor, ty: Type, byte: Value) -> Value {
    let byte = resize(at, I8, byte);
    if ty == I8 {
        return byte;
    }
    let (wide, ones) = (resize(at, ty, byte), number(at, ty, u64::MAX / 0xff));
    at.ins().imul(wide, ones)
}

/// Starts from whatever supplies the most bytes at once, and inserts the lanes that differ.
fn vector(at: &mut FuncCursor, ty: Type, parts: &[Part]) -> Value {
    let dfg = &at.func.dfg;
    let in_place = |part: &Part| match part.bytes {
        Bytes::Of { value, from } => {
            let source = dfg.value_type(value);
            (from == part.at && source.is_vector() && source.bytes() == WIDEST)
                .then_some(Bytes::Of { value, from: 0 })
        }
        Bytes::Repeated(_) => Some(part.bytes),
        Bytes::Undefined | Bytes::Constant(_) => None,
    };
    let base = parts.iter().find_map(in_place);
    let is_in_base =
        |it: &&Part| if base.is_some() { in_place(it) == base } else { it.bits().is_some() };
    let others: Parts = parts.iter().filter(|it| !is_in_base(it)).copied().collect();
    let constant = parts.iter().fold(0, |bits, it| bits | it.bits().unwrap_or(0) << (8 * it.at));
    let size = 1 << others.iter().fold(8, |bits, it| bits | it.at | it.len).trailing_zeros();
    // Parts that would fall into many narrow lanes are put together in words first.
    let lanes: u32 = others.iter().map(|it| it.len / size).sum();
    let size = if lanes > 2 * others.len() as u32 { 8 } else { size };
    let is_float =
        |it: &Part| matches!(it.bytes, Bytes::Of { value, .. } if dfg.value_type(value).is_float());
    let lane = match size {
        4 if others.iter().all(is_float) => F32,
        8 if others.iter().all(is_float) => F64,
        _ => carrier(size),
    };
    let mut result = match base {
        Some(Bytes::Of { value, .. }) => value,
        Some(Bytes::Repeated(byte)) => {
            let byte = resize(at, I8, byte);
            at.ins().splat(I8X16, byte)
        }
        _ => vconst(at, if others.is_empty() { ty } else { as_lanes(lane) }, constant),
    };
    for start in (0..WIDEST).step_by(size as usize) {
        if others.iter().any(|it| it.at < start + size && start < it.end()) {
            let scalar = assemble(at, lane, &clip(parts, start, start + size));
            result = bitcast(at, as_lanes(lane), result);
            result = at.ins().insertlane(result, scalar, (start / size) as u8);
        }
    }
    bitcast(at, ty, result)
}

fn vconst(at: &mut FuncCursor, ty: Type, bits: u128) -> Value {
    let handle = at.func.dfg.constants.insert(bits.to_le_bytes()[..].into());
    at.ins().vconst(ty, handle)
}
