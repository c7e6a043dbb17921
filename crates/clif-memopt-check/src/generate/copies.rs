//! Idioms of copies, fills, temporaries and allocations.

use super::areas::{Area, Base, Owner};
use super::body::Body;
use super::plan::CONSTANT_SIZE;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

impl Body<'_, '_> {
    fn copy_size(&mut self) -> u32 {
        match self.dice.below(20) {
            0 => self.dice.pick(&[64, 130, 160, 300]),
            1..5 => self.dice.between(1, 40),
            _ => self.dice.pick(&[8, 12, 16, 16, 24, 32, 32, 40]),
        }
    }

    /// Calls a libcall, or its namesake in C. Unless it must be `exact`, the length may be less.
    pub(super) fn call_mem(&mut self, name: &str, to: Area, second: Value, exact: bool) {
        let pointer = self.pointer(to);
        let length = match self.dice.below(25) {
            0 if !exact => self.int(I64, 0),
            1 | 2 if !exact => self.wide_selector(to.size),
            _ => self.int(I64, to.size.into()),
        };
        let name = if self.dice.percent(12) { name.to_lowercase() } else { name.into() };
        let result = self.call_named(&name, &[pointer, second, length], &[I64])[0];
        if !exact && self.dice.percent(8) {
            let (field, ty) = self.field_in_passing(to.through(result));
            self.touch(field, ty);
        }
    }

    /// A field of an area that other idioms must not learn of.
    pub(super) fn field_in_passing(&mut self, area: Area) -> (Area, Type) {
        let field = self.field_of(area);
        self.recent.pop();
        field
    }

    pub(super) fn inspect(&mut self, area: Area) {
        for _ in 0..self.dice.between(1, 2) {
            let (field, ty) = self.field_in_passing(area);
            self.observe(field, ty);
        }
    }

    pub(super) fn fill(&mut self, area: Area) {
        self.fill_up_to(area, true);
    }

    fn fill_up_to(&mut self, area: Area, exact: bool) {
        let byte = match self.dice.below(8) {
            0 => self.value(I32),
            1 => {
                let byte = self.value(I8);
                self.ins().uextend(I32, byte)
            }
            2 | 3 => self.int(I32, 0x1a5),
            _ => self.int(I32, 0),
        };
        self.call_mem("Memset", area, byte, exact);
    }

    pub(super) fn copy(&mut self, to: Area, from: Area) {
        self.copy_up_to(to, from, true);
    }

    /// Copies with a call, or field by field.
    fn copy_up_to(&mut self, to: Area, from: Area, exact: bool) {
        if to.is_safe() && from.is_safe() && (to.size > 40 || self.dice.percent(65)) {
            let name =
                if to.is_apart_from(from) && self.dice.percent(80) { "Memcpy" } else { "Memmove" };
            let source = self.pointer(from);
            return self.call_mem(name, to, source, exact);
        }
        let (fields, loads_first) = (self.fields(from), self.dice.percent(55));
        let mut pending = Vec::new();
        for index in self.dice.order(fields.len() as u32) {
            let (field, ty) = fields[index as usize];
            pending.push((
                to.part((field.offset - from.offset) as u32, field.size),
                self.load(field, ty),
            ));
            if !loads_first {
                self.store_all(&mut pending);
            }
        }
        self.rare_interruption();
        self.store_all(&mut pending);
    }

    /// A new slot, or sometimes memory that is in use.
    fn waypoint(&mut self, size: u32) -> Area {
        if self.dice.percent(60) { self.new_slot(size) } else { self.span(size, true) }
    }

    /// Gives a temporary a reason to stay in memory, if there is a callee for that.
    fn lend(&mut self, area: Area) {
        if self.dice.percent(60) {
            self.pass_to_some_callee(area);
        }
    }
}

pub(super) fn copy(body: &mut Body) {
    let size = body.copy_size();
    let (to, from) = (body.span(size, false), body.span(size, false));
    body.copy_up_to(to, from, false);
}

pub(super) fn fill(body: &mut Body) {
    let size = body.copy_size();
    let area = body.span(size, true);
    body.fill_up_to(area, false);
}

/// Copies a copy, or part of it, onwards or back.
pub(super) fn chain(body: &mut Body) {
    let size = body.copy_size();
    let (source, middle) = (body.span(size, true), body.waypoint(size));
    body.copy(middle, source);
    body.interruption();
    let length = if body.dice.percent(70) { size } else { body.dice.between(1, size) };
    let from = body.part_of(middle, length);
    let to =
        if body.dice.percent(20) { body.part_of(source, length) } else { body.span(length, true) };
    body.copy(to, from);
    if body.dice.percent(25) {
        body.inspect(middle);
    }
}

/// Fills memory, and then copies out of it, over it, or within it.
pub(super) fn fill_then_copy(body: &mut Body) {
    let size = body.copy_size();
    let whole = body.span(size, true);
    let filled = if body.dice.percent(80) { whole } else { whole.part(0, size.div_ceil(2)) };
    body.fill(filled);
    body.interruption();
    let length = if body.dice.percent(40) { size } else { body.dice.between(1, size) };
    let part = body.part_of(whole, length);
    let other =
        if body.dice.percent(25) { body.part_of(whole, length) } else { body.span(length, true) };
    if body.dice.percent(50) { body.copy(other, part) } else { body.copy(part, other) }
}

/// Fills and copies with lengths that only the run knows, and that may be one value.
pub(super) fn variable_lengths(body: &mut Body) {
    let (area, other) = (body.span(15, true), body.span(15, true));
    let (pointer, other_pointer) = (body.pointer(area), body.pointer(other));
    let (byte, filled) = (body.value(I32), body.wide_selector(15));
    let copied = if body.dice.percent(40) { filled } else { body.wide_selector(15) };
    body.call_named("Memset", &[pointer, byte, filled], &[I64]);
    body.interruption();
    let name = if area.is_apart_from(other) { "Memcpy" } else { "Memmove" };
    let (to, from) =
        if body.dice.percent(65) { (pointer, other_pointer) } else { (other_pointer, pointer) };
    body.call_named(name, &[to, from, copied], &[I64]);
    body.inspect(area);
}

/// Copies or fills, and then overwrites one end.
pub(super) fn copy_then_patch(body: &mut Body) {
    let size = body.copy_size();
    let area = body.span(size, true);
    body.initialize(area);
    body.interruption();
    let length = body.dice.pick(&[4, 8, 16, 32]).min(size);
    let end = area.part(if body.dice.percent(50) { 0 } else { size - length }, length);
    body.initialize(end);
}

/// Moves an aggregate from one slot to another, while callees use both.
pub(super) fn move_between_slots(body: &mut Body) {
    let size = body.dice.pick(&[16, 24, 32, 32, 160]);
    let (old, new) = (body.new_slot(size), body.new_slot(size));
    body.initialize(old);
    body.lend(old);
    body.copy(new, old);
    body.lend(new);
    body.work_on(new);
    if body.dice.percent(30) {
        body.work_on(old);
        body.inspect(new);
    }
}

/// Copies an aggregate with padding, or with nothing in it yet.
pub(super) fn partly_written(body: &mut Body) {
    let size = body.dice.pick(&[4, 8, 16, 24, 48, 200]);
    let first = body.new_slot(size);
    let mut written = body.fields(first);
    let share = if size > 64 { body.dice.pick(&[0, 0, 4]) } else { body.dice.pick(&[0, 50, 70]) };
    written.retain(|_| body.dice.percent(share));
    written.iter().for_each(|&(field, ty)| body.assign(field, ty));
    body.interruption();
    let (second, sink) = (body.new_slot(size), body.sink(size));
    body.copy(second, first);
    for (field, ty) in written.into_iter().take(2) {
        body.observe(second.part(field.offset as u32, field.size), ty);
    }
    if body.dice.percent(70) {
        let source = body.dice.pick(&[first, second]);
        body.copy(sink, source);
    }
}

/// Slots with short lives, which may share their space.
pub(super) fn temporary(body: &mut Body) {
    for _ in 0..body.dice.between(1, 2) {
        let size = body.dice.pick(&[8, 16, 32, 32, 40, 64]);
        let slot = body.new_slot(size);
        let used = if body.dice.percent(80) { slot } else { body.part_of(slot, size / 2) };
        body.initialize(used);
        body.lend(used);
        body.work_on(used);
    }
}

pub(super) fn allocation(body: &mut Body) {
    let size = body.dice.pick(&[8, 16, 32, 40, 200]);
    let (length, is_zeroed) = (body.int(I64, size.into()), body.dice.percent(35));
    let block = if is_zeroed {
        let one = body.int(I64, 1);
        body.call_named("calloc", &[one, length], &[I64])[0]
    } else {
        body.call_named("malloc", &[length], &[I64])[0]
    };
    let area = Area { align: 16, ..body.area_at(block, size, Owner::Unique(block)) };
    let live = |body: &mut Body| {
        body.rare_interruption();
        if body.dice.percent(50) {
            let zero = body.int(I32, 0);
            body.call_mem("Memset", area, zero, true);
        } else if is_zeroed {
            let (field, ty) = body.field_in_passing(area);
            let zero = body.constant_of(ty, 0);
            body.store(field, zero);
        } else {
            body.initialize(area);
        }
        body.work_on(area);
        end_of_life(body, area, block);
    };
    if body.dice.percent(30) { body.if_then(block, live) } else { live(body) }
}

fn end_of_life(body: &mut Body, area: Area, block: Value) {
    match body.dice.below(8) {
        0 => {
            let (sink, null) = (body.sink(8), body.int(I64, 0));
            body.assign(sink, I64);
            body.call_named("free", &[null], &[]);
        }
        1..4 => {
            let sink = body.sink(8);
            body.store(sink, block);
        }
        4 => {
            let length = body.int(I64, i64::from(area.size) + 8);
            let moved = body.call_named("realloc", &[block, length], &[I64])[0];
            body.inspect(area.through(moved));
            body.call_named("free", &[moved], &[]);
        }
        _ => _ = body.call_named("free", &[block], &[]),
    }
}

/// Reads data that the facts give.
pub(super) fn constant_data(body: &mut Body) {
    let (name, offset) = (body.dice.pick(&["table", "blank"]), body.dice.pick(&[0, 0, 8]));
    let pointer = body.symbol_address(name, offset, false);
    let (size, owner) = (CONSTANT_SIZE - offset, Owner::Unique(pointer));
    let area = Area {
        base: Base::Value(pointer),
        offset: 0,
        size,
        align: 1,
        owner,
        region: body.region(6),
    };
    if body.dice.percent(40) {
        return body.inspect(area);
    }
    let length = body.copy_size().min(size);
    let (to, from) = (body.span(length, true), body.part_of(area, length));
    body.copy(to, from);
}
