//! Idioms of loads and stores.

use super::areas::Area;
use super::body::Body;
use super::plan::NEVER_WRITTEN;
use super::values::int_of;
use crate::release;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AtomicRmwOp, Endianness, InstBuilder, MemFlagsData, Value};
use std::cmp::Ordering;

pub(super) fn load(body: &mut Body) {
    let (field, ty) = body.field();
    body.observe(field, ty);
}

pub(super) fn store(body: &mut Body) {
    let (field, ty) = body.field();
    body.assign(field, ty);
}

/// Extends a loaded integer, or what was made of it, several times and in either way.
pub(super) fn extend_repeatedly(body: &mut Body) {
    let (field, ty) = body.int_field();
    let mut values = vec![body.load(field, ty)];
    for _ in 0..body.dice.between(1, 4) {
        body.interruption();
        let (from, to) = (body.dice.pick(&values), body.dice.pick(&[I8, I16, I32, I64, I64]));
        values.push(match body.type_of(from).bits().cmp(&to.bits()) {
            Ordering::Less if body.dice.percent(50) => body.ins().sextend(to, from),
            Ordering::Less => body.ins().uextend(to, from),
            Ordering::Equal => from,
            Ordering::Greater => body.ins().ireduce(to, from),
        });
    }
    for value in values {
        if body.dice.percent(70) {
            body.consume(value);
        }
    }
}

/// Stores what is already there, or was.
pub(super) fn store_back(body: &mut Body) {
    let (field, ty) = body.field();
    let value = if body.dice.percent(60) {
        body.load(field, ty)
    } else {
        let value = body.value(ty);
        body.store(field, value);
        value
    };
    body.interruption();
    body.store(field, value);
}

/// Stores a value under a test of whether it is there.
pub(super) fn store_if_different(body: &mut Body) {
    let (field, ty) = body.int_field();
    let (old, new) = (body.load(field, ty), body.value(ty));
    body.interruption();
    let comparison = body.dice.pick(&[IntCC::Equal, IntCC::NotEqual]);
    let condition = body.ins().icmp(comparison, old, new);
    body.if_else(condition, |body, _| {
        if body.dice.percent(70) {
            body.interruption();
            body.store(field, new);
        }
    });
}

/// Writes a field, and then all or part of it again.
pub(super) fn overwrite(body: &mut Body) {
    let (field, ty) = body.field();
    let value = if body.dice.percent(50) { body.constant(ty) } else { body.value(ty) };
    body.store(field, value);
    body.interruption();
    match body.dice.below(4) {
        0 => {
            let odd_flags = body.dice.pick(&[body.style.odd_flags, 60]);
            body.with_odd_flags(odd_flags, |body| body.assign(field, ty));
        }
        1 => {
            let (part, ty) = body.field_of(field);
            let constant = body.constant(ty);
            body.store(part, constant);
        }
        2 => body.initialize_fields(field),
        _ => {
            let condition = body.condition();
            body.if_else(condition, |body, _| {
                body.interruption();
                body.assign(field, ty);
            });
        }
    }
}

/// Writes some fields, and reads across them.
pub(super) fn store_then_load(body: &mut Body) {
    let size = body.dice.pick(&[2, 4, 8, 8, 16]);
    let area = body.span(size, false);
    body.initialize_fields(area);
    body.interruption();
    let (field, ty) = body.field_of(area);
    body.observe(field, ty);
}

pub(super) fn update(body: &mut Body) {
    let (field, ty) = body.int_field();
    body.increase(field, ty);
}

/// Sets or clears bits in neighbouring fields.
pub(super) fn update_flags(body: &mut Body) {
    let (ty, count) = (body.dice.pick(&[I8, I8, I16, I32]), body.dice.pick(&[2, 2, 3, 4]));
    let area = body.span(ty.bytes() * count, false);
    // Only in cold code are such updates merged without evidence about earlier stores.
    let block = body.builder.current_block().expect("a block is being filled");
    if body.builder.func.layout.entry_block().is_some_and(|it| it != block) && body.dice.percent(50)
    {
        body.builder.set_cold_block(block);
    }
    let (usual, loads_first) = (body.dice.below(3), body.dice.percent(50));
    let mut pending = Vec::new();
    for index in body.dice.order(count) {
        let field = area.part(index * ty.bytes(), ty.bytes());
        let (old, mask) = (body.load(field, ty), body.constant(ty));
        let new = match if body.dice.percent(85) { usual } else { body.dice.below(3) } {
            0 => body.ins().bor(old, mask),
            1 => body.ins().band(old, mask),
            _ => body.ins().bxor(old, mask),
        };
        pending.push((field, new));
        if !loads_first {
            body.store_all(&mut pending);
        }
        body.rare_interruption();
    }
    body.store_all(&mut pending);
}

/// Writes constants to neighbouring fields.
pub(super) fn constant_run(body: &mut Body) {
    let size = body.dice.pick(&[2, 3, 4, 7, 8, 12, 16, 24, 32, 64, 272, 288]);
    // A long run becomes a fill only if nothing in it is odd, and something looks at it.
    let is_plain = size > 64 && body.dice.percent(70);
    let area = if is_plain { body.new_slot(size) } else { body.span(size, false) };
    let repeated = body.dice.pick(&[None, None, Some(0), Some(0), Some(0xabab_abab_abab_abab)]);
    let repeated = if size > 64 { repeated.or(Some(0)) } else { repeated };
    let fields = body.fields(area);
    let odd_flags = if is_plain { 0 } else { body.style.odd_flags };
    for index in body.dice.order(fields.len() as u32) {
        let (field, ty) = fields[index as usize];
        let value = match repeated {
            Some(bits) => body.constant_of(ty, bits),
            None => body.constant(ty),
        };
        body.with_odd_flags(odd_flags, |body| body.store(field, value));
        if !is_plain {
            body.rare_interruption();
        }
    }
    if is_plain {
        body.with_area(area, super::pointers::escape);
    }
}

/// The layout of an integer that is read or written in pieces.
struct Pieces {
    ty: Type,
    /// Each piece, and how far its bits are shifted.
    parts: Vec<(Area, i64)>,
}

fn pieces(body: &mut Body) -> Pieces {
    let (size, count) =
        body.dice.pick(&[(1, 2), (1, 3), (1, 4), (1, 4), (1, 8), (2, 2), (2, 4), (4, 2), (8, 2)]);
    let whole: u32 = size * count;
    let ty =
        if whole < 8 && body.dice.percent(30) { I64 } else { int_of(whole.next_power_of_two()) };
    let (area, is_reversed) = (body.span(whole, false), body.dice.percent(40));
    let part = |index: u32, body: &mut Body| {
        let rank = if is_reversed { count - 1 - index } else { index };
        let rank = if body.dice.percent(3) { body.dice.below(count) } else { rank };
        (area.part(index * size, size), i64::from(8 * size * rank))
    };
    Pieces {
        ty,
        parts: body.dice.order(count).into_iter().map(|index| part(index, body)).collect(),
    }
}

/// Loads an integer piece by piece, in either byte order.
pub(super) fn assemble_bytes(body: &mut Body) {
    let Pieces { ty, parts } = pieces(body);
    let mut whole: Option<Value> = None;
    for (field, shift) in parts {
        let is_signed = body.dice.percent(3);
        let piece = body.load_extended(field, ty, is_signed);
        if body.dice.percent(4) {
            body.consume(piece);
        }
        let piece = if shift == 0 { piece } else { body.shifted(piece, shift) };
        whole = Some(match whole {
            Some(rest) if body.dice.percent(10) => body.ins().iadd(rest, piece),
            Some(rest) => body.ins().bor(rest, piece),
            None => piece,
        });
        body.rare_interruption();
    }
    whole.into_iter().for_each(|whole| body.consume(whole));
}

/// Stores an integer piece by piece, in either byte order.
pub(super) fn scatter_bytes(body: &mut Body) {
    let Pieces { ty, parts } = pieces(body);
    let whole = body.value(ty);
    for (field, shift) in parts {
        let mut source = whole;
        if ty == I64 && field.size < 4 && body.dice.percent(5) {
            source = body.ins().ireduce(I32, whole);
        }
        let piece = if shift == 0 { source } else { body.shifted(source, -shift) };
        body.store_truncated(field, piece);
        body.rare_interruption();
    }
}

pub(super) fn atomic(body: &mut Body) {
    let ty = body.dice.pick(&[I8, I16, I32, I64]);
    let found = body.find(ty.bytes(), |area| area.align >= ty.bytes());
    let Some(field) = found.filter(|field| field.is_aligned(ty.bytes())) else {
        body.ins().fence();
        return;
    };
    // Stock aarch64 code compares the upper bits of some narrow operands, which a load clears.
    let (local, word) = (body.new_slot(8), body.value(I64));
    body.store(local, word);
    let (pointer, operand) = (body.pointer(field), body.load(local.part(0, ty.bytes()), ty));
    let flags = MemFlagsData::new().with_alias_region(field.region);
    let operation = body.dice.pick(AtomicRmwOp::all());
    let old = match body.dice.below(4) {
        0 => body.ins().atomic_load(ty, flags, pointer),
        1 => body.ins().atomic_rmw(ty, flags, operation, pointer, operand),
        2 => {
            // Always a store, since targets differ on a comparison that fails on a read-only page.
            let held = if body.dice.percent(75) { operand } else { body.constant(ty) };
            body.store(field, held);
            let replacement = body.constant(ty);
            let old = body.ins().atomic_cas(flags, pointer, operand, replacement);
            body.observe(field, ty);
            old
        }
        _ => {
            body.ins().atomic_store(flags, operand, pointer);
            operand
        }
    };
    body.consume(old);
}

/// Loads with flags that let Cranelift move and merge them, or with only some of those.
pub(super) fn readonly(body: &mut Body) {
    let mut flags = release::with_readonly(MemFlagsData::new().with_notrap());
    let field = match body.dice.below(8) {
        // In a callee this holds for one call only.
        0..5 if body.index + 1 < body.plan.defined.len() => body.areas[0].part(0, 8),
        0 => {
            flags = release::with_readonly(MemFlagsData::new());
            if release::READONLY_FORBIDS_LATER_WRITES {
                let local = body.new_slot(8);
                body.initialize(local);
                body.pass_to_some_callee(local);
                local
            } else {
                body.span(8, true)
            }
        }
        _ => {
            let address = body.int(I64, NEVER_WRITTEN as i64);
            Area { region: body.region(5), ..body.areas[0].through(address).part(0, 8) }
        }
    };
    if flags.notrap() {
        flags = release::with_can_move(flags);
    }
    if body.plan.big_endian && body.dice.percent(30) {
        flags.set_endianness(Endianness::Big);
    }
    let (base, offset) = body.address(field);
    let value = body.ins().load(I64, flags.with_alias_region(field.region), base, offset);
    body.consume(value);
}

impl Body<'_, '_> {
    /// For long idioms, which would otherwise never be whole.
    pub(super) fn rare_interruption(&mut self) {
        if self.dice.percent(15) {
            self.interruption();
        }
    }

    pub(super) fn store_all(&mut self, pending: &mut Vec<(Area, Value)>) {
        pending.drain(..).for_each(|(field, value)| self.store(field, value));
    }

    pub(super) fn int_field(&mut self) -> (Area, Type) {
        let (field, ty) = self.field();
        let size = ty.bytes().min(8);
        (field.part(0, size), int_of(size))
    }

    pub(super) fn increase(&mut self, field: Area, ty: Type) {
        let (old, step) = (self.load(field, ty), self.value(ty));
        let new = self.ins().iadd(old, step);
        self.store(field, new);
    }

    /// Shifts left, or right if `by` is negative.
    fn shifted(&mut self, value: Value, by: i64) -> Value {
        let amount = self.int(I32, by.abs());
        match by {
            0.. => self.ins().ishl(value, amount),
            _ if self.dice.percent(15) => self.ins().sshr(value, amount),
            _ => self.ins().ushr(value, amount),
        }
    }
}
