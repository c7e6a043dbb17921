//! Idioms that make a pointer hard to follow.

use super::areas::{Area, Owner};
use super::body::Body;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, TrapCode, Value};

/// Two areas that one pointer may lead to, most often slots.
fn alternatives(body: &mut Body) -> (Area, Area) {
    let size = body.dice.pick(&[4, 8, 8, 16]);
    if body.dice.percent(40) {
        let first = body.new_slot(size);
        let second = Area { region: first.region, ..body.new_slot(size) };
        body.initialize(first);
        body.initialize(second);
        return (first, second);
    }
    let first = body.span(size, false);
    let is_buffer = |area: Area| area.owner == Owner::Buffer;
    let second =
        body.find(size, |it| it.region == first.region && is_buffer(it) == is_buffer(first));
    (first, second.unwrap_or(first))
}

/// Works through a pointer that leads to one of two areas, and then looks at each.
fn work_on_either(body: &mut Body, (first, second): (Area, Area), pointer: Value) {
    let owner = match (first.owner, second.owner) {
        (a, b) if a == b => a,
        (Owner::Perilous, _) | (_, Owner::Perilous) => Owner::Perilous,
        _ => Owner::Unknown,
    };
    let align = first.through(pointer).align.min(second.through(pointer).align);
    body.work_on(Area { owner, align, ..first.through(pointer) });
    if body.dice.percent(20) {
        body.call_named("keep", &[pointer], &[]);
    }
    let either = body.dice.pick(&[first, second]);
    body.inspect(either);
}

pub(super) fn selected(body: &mut Body) {
    let areas = alternatives(body);
    let (condition, first, second) =
        (body.condition(), body.pointer(areas.0), body.pointer(areas.1));
    let pointer = body.ins().select(condition, first, second);
    body.interruption();
    work_on_either(body, areas, pointer);
}

/// Two pointers change places many times, so that the ways to reach each one multiply.
pub(super) fn swapped(body: &mut Body) {
    let areas = alternatives(body);
    let (mut a, mut b, control) = (body.pointer(areas.0), body.pointer(areas.1), body.control);
    for bit in 0..body.dice.pick(&[2, 3, 4, 13]) {
        let swaps = body.ins().band_imm_u(control, 1 << bit);
        (a, b) = (body.ins().select(swaps, b, a), body.ins().select(swaps, a, b));
    }
    work_on_either(body, areas, a);
}

/// The pointer is a block parameter: of a join, or of a loop in which it changes.
pub(super) fn merged(body: &mut Body) {
    let areas = alternatives(body);
    let variable = body.builder.declare_var(I64);
    let point = |body: &mut Body, area| {
        let pointer = body.pointer(area);
        body.builder.def_var(variable, pointer);
    };
    let work = |body: &mut Body| {
        let pointer = body.builder.use_var(variable);
        work_on_either(body, areas, pointer);
    };
    if body.dice.percent(25) {
        point(body, areas.0);
        return body.repeat(|body| {
            work(body);
            point(body, areas.1);
        });
    }
    let condition = body.condition();
    body.if_else(condition, |body, is_first| {
        let area = if is_first { areas.0 } else { areas.1 };
        point(body, area);
        if body.dice.percent(50) {
            let (field, ty) = body.field_in_passing(area);
            body.touch(field, ty);
        }
    });
    work(body);
}

/// The pointer goes through a slot, which may itself be copied.
pub(super) fn kept_in_slot(body: &mut Body) {
    let areas = alternatives(body);
    let size = body.dice.pick(&[8, 16]);
    let mut holder = body.new_slot(size);
    let keep = |body: &mut Body, area| {
        let pointer = body.pointer(area);
        body.store_pointer(holder.part(size - 8, 8), pointer);
    };
    keep(body, areas.0);
    if body.dice.percent(30) {
        let condition = body.condition();
        body.if_then(condition, |body| keep(body, areas.1));
    }
    body.interruption();
    if body.dice.percent(30) {
        let copy = body.new_slot(size);
        let (to, from, length) =
            (body.pointer(copy), body.pointer(holder), body.int(I64, size.into()));
        body.call_named("Memcpy", &[to, from, length], &[I64]);
        holder = copy;
    }
    let pointer = body.load_pointer(holder.part(size - 8, 8));
    work_on_either(body, areas, pointer);
}

/// An element of an array, at a bounded index.
pub(super) fn indexed(body: &mut Body) {
    let (size, count) = body.dice.pick(&[(1, 8), (1, 16), (2, 4), (4, 2), (4, 4), (8, 2), (8, 4)]);
    let array = body.span(size * count, false);
    let mut element = body.element(array, size, count);
    if body.dice.percent(15) {
        let (is_outside, null, pointer) =
            (body.unlikely(), body.int(I64, 0), body.pointer(element));
        let guarded = body.ins().select_spectre_guard(is_outside, null, pointer);
        element = Area { owner: Owner::Perilous, ..element.through(guarded) };
    }
    body.work_on(element);
    body.inspect(array);
}

/// The distance between two pointers into one array serves as an index into another.
pub(super) fn distance_as_index(body: &mut Body) {
    let (measured, array, holder) = (body.span(8, true), body.span(9, false), body.new_slot(8));
    let cursor = body.element(measured, 1, 8);
    let mut cursor = body.pointer(cursor);
    if body.dice.percent(60) {
        body.store_pointer(holder, cursor);
        cursor = body.load_pointer(holder);
    }
    let (end, start) = (body.pointer(measured.part(8, 0)), body.pointer(array));
    let distance = body.ins().isub(end, cursor);
    let pointer = body.ins().iadd(start, distance);
    body.work_on(Area { size: 1, align: 1, ..array.through(pointer) });
    body.inspect(array);
}

/// Accesses that are `notrap` only because of a test, or of an earlier access that would trap.
pub(super) fn checked(body: &mut Body) {
    let (target, is_valid) = (body.span(16, true), body.condition());
    let (pointer, null) = (body.pointer(target), body.int(I64, 0));
    let pointer = body.ins().select(is_valid, pointer, null);
    let (trusted, (first, ty)) =
        (target.through(pointer), body.field_in_passing(target.through(pointer)));
    let (first, proof) = (Area { owner: Owner::Perilous, ..first }, body.dice.below(3));
    let uses = |body: &mut Body| {
        if proof == 0 {
            return body.if_then(pointer, |body| body.work_on(trusted));
        }
        if proof == 1 {
            body.touch(first, ty)
        } else {
            _ = body.ins().trapz(pointer, TrapCode::HEAP_OUT_OF_BOUNDS)
        }
        body.inspect(trusted);
        body.touch(first, ty);
    };
    if body.dice.percent(40) { body.repeat(uses) } else { uses(body) }
}

/// Walks over an array until the pointer reaches its end.
pub(super) fn walk(body: &mut Body) {
    let (size, count) = (body.dice.pick(&[1, 4, 8]), body.dice.between(1, 4));
    let array = body.span(size * count, false);
    let (start, end) = (body.pointer(array), body.pointer(array.part(size * count, 0)));
    let (head, exit) = (body.builder.create_block(), body.builder.create_block());
    let cursor = body.builder.append_block_param(head, I64);
    body.ins().jump(head, &[start.into()]);
    body.builder.switch_to_block(head);
    body.work_on(Area { size, align: 1, ..array.through(cursor) });
    let next = body.ins().iadd_imm_s(cursor, i64::from(size));
    let comparison = body.dice.pick(&[IntCC::NotEqual, IntCC::UnsignedLessThan]);
    let more = body.ins().icmp(comparison, next, end);
    body.ins().brif(more, head, &[next.into()], exit, &[]);
    body.builder.switch_to_block(exit);
}

/// Accesses as Wasmtime spells them: `base + uextend(index) + offset`, perhaps behind a guard.
pub(super) fn linear_memory(body: &mut Body) {
    let (base, is_guarded) = (body.perilous, body.dice.percent(40));
    let memory = body.area_at(base, 8, Owner::Perilous);
    // A negative index comes into range only by wrapping round.
    let (mask, bias) = (body.dice.pick(&[4, 12, 15]), body.dice.pick(&[0, 0, 0, -4]));
    let bits = body.selector(mask);
    let index = if bias == 0 { bits } else { body.ins().iadd_imm_s(bits, bias) };
    let (bound, mut known) = (body.wide_selector(31), None);
    for _ in 0..body.dice.between(2, 4) {
        let (inner, outer) = (body.dice.pick(&[0, 0, 0, 4, 4, 8]), body.dice.pick(&[0, 0, 4, 8]));
        let sum = if inner == 0 { index } else { body.ins().iadd_imm_s(index, inner) };
        let extended = body.ins().uextend(I64, sum);
        let mut address = body.ins().iadd(base, extended);
        if outer != 0 {
            address = body.ins().iadd_imm_s(address, outer);
        }
        if is_guarded {
            let limit = body.ins().iadd_imm_s(bound, 8);
            let (is_outside, null) =
                (body.ins().icmp(IntCC::UnsignedGreaterThan, extended, limit), body.int(I64, 0));
            address = body.ins().select_spectre_guard(is_outside, null, address);
        }
        let ty = *known.get_or_insert(body.dice.pick(&[I32, I32, I64]));
        let ty = if body.dice.percent(75) { ty } else { body.type_within(8) };
        body.touch(memory.through(address).part(0, ty.bytes()), ty);
        body.interruption();
    }
}

/// Leaves a pointer where the world can find it.
pub(super) fn escape(body: &mut Body) {
    let area = body.span(1, true);
    let (pointer, sink) = (body.pointer(area), body.sink(8));
    if body.dice.percent(60) {
        return body.store_pointer(sink, pointer);
    }
    let holder = body.new_slot(8);
    body.store_pointer(holder, pointer);
    let outer = body.pointer(holder);
    body.call_named("keep", &[outer], &[]);
}

/// Looks at addresses themselves.
pub(super) fn compare(body: &mut Body) {
    let (first, second) = alternatives(body);
    let (a, b) = (body.pointer(first), body.pointer(second));
    let finding = match body.dice.below(5) {
        0 if first.base == second.base => body.ins().isub(a, b),
        1 => body.ins().icmp_imm_u(IntCC::Equal, a, 0),
        2 => body.ins().band_imm_u(a, i64::from(first.align - 1)),
        _ => body.ins().icmp(IntCC::Equal, a, b),
    };
    body.consume(finding);
}

impl Body<'_, '_> {
    /// One of `count` elements, which is a power of two.
    pub(super) fn element(&mut self, array: Area, size: u32, count: u32) -> Area {
        let (start, index) = (self.pointer(array), self.wide_selector(count - 1));
        let distance = match self.dice.below(2) {
            _ if size == 1 => index,
            0 => self.ins().imul_imm_u(index, i64::from(size)),
            _ => self.ins().ishl_imm_u(index, i64::from(size.ilog2())),
        };
        let pointer = self.ins().iadd(start, distance);
        let element = array.through(pointer);
        Area { size, align: element.align.min(size), ..element }
    }

    /// Pointers are kept in the machine's own byte order.
    pub(super) fn store_pointer(&mut self, field: Area, pointer: Value) {
        self.with_odd_flags(0, |body| body.store(field, pointer));
    }

    pub(super) fn load_pointer(&mut self, field: Area) -> Value {
        self.with_odd_flags(0, |body| body.load(field, I64))
    }
}
