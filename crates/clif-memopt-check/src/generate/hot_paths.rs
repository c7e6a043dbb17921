//! Idioms in which a rare path, or one use, keeps much else in memory.

use super::areas::{Area, Owner};
use super::body::Body;
use super::calls::plain;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, TrapCode};

impl Body<'_, '_> {
    fn initialized_slot(&mut self, size: u32) -> Area {
        let slot = self.new_slot(size);
        self.initialize(slot);
        slot
    }

    fn show(&mut self, area: Area) {
        let pointer = self.pointer(area);
        self.call_named("keep", &[pointer], &[]);
    }
}

/// A function that calls or traps only now and then.
pub(super) fn slow_path(body: &mut Body) {
    if body.dice.percent(30) {
        super::accesses::update(body);
    }
    let condition = body.unlikely();
    body.if_then(condition, |body| {
        body.mark_cold();
        if body.dice.percent(70) { plain(body) } else { super::control::conditional_trap(body) }
    });
}

/// A function that only reads, in a loop.
pub(super) fn pure_loop(body: &mut Body) {
    body.repeat(super::accesses::load);
}

/// A local of a loop, whose address only a failure takes.
pub(super) fn shown_on_failure(body: &mut Body) {
    let size = body.dice.pick(&[8, 16, 32]);
    let local = body.initialized_slot(size);
    body.repeat(|body| {
        body.increase(local.part(0, 8), I64);
        body.interruption();
        let condition = body.unlikely();
        body.exit_if(condition, |body, join| {
            if body.dice.percent(70) {
                body.mark_cold();
            }
            if body.dice.percent(50) {
                body.show(local)
            } else {
                body.pass_to_some_callee(local)
            }
            if !body.plan.native && body.dice.percent(30) {
                body.call_named("abort", &[], &[]);
            }
            match body.dice.below(3) {
                0 => _ = body.ins().jump(join, &[]),
                1 => _ = body.ins().trap(TrapCode::unwrap_user(3)),
                _ => body.leave(),
            }
        });
        body.inspect(local);
    });
    body.inspect(local);
}

/// Each arm has a slot of its own that escapes. In a loop, one run may use them all.
pub(super) fn slots_in_arms(body: &mut Body) {
    let arms = |body: &mut Body| {
        body.choice(|body, _| {
            let size = body.dice.pick(&[32, 64, 160]);
            let slot = body.initialized_slot(size);
            body.show(slot);
            body.work_on(slot);
        });
    };
    if body.dice.percent(25) { body.repeat(arms) } else { arms(body) }
}

/// A product is stored before a loop, which reads it after a way out.
pub(super) fn invariant_after_exit(body: &mut Body) {
    let (local, word, factor) = (body.new_slot(8), body.word, body.value(I64));
    let product = body.ins().imul(word, factor);
    let product = body.ins().imul(product, product);
    body.store(local, product);
    let [exit] = body.blocks();
    body.repeat(|body| {
        for _ in 0..2 {
            super::accesses::store(body);
            let condition = body.unlikely();
            body.exit_if(condition, |body, _| _ = body.ins().jump(exit, &[]));
        }
        body.observe(local, I64);
    });
    body.ins().jump(exit, &[]);
    body.builder.switch_to_block(exit);
}

/// An array and its neighbour, with an index that only a test bounds.
pub(super) fn checked_index(body: &mut Body) {
    let (slot, index) = (body.initialized_slot(40), body.wide_selector(7));
    // With the larger limits, the last element is the neighbour.
    let (test, limit) = body.dice.pick(&[
        (IntCC::UnsignedLessThan, 4),
        (IntCC::UnsignedLessThan, 4),
        (IntCC::UnsignedLessThan, 5),
        (IntCC::UnsignedLessThanOrEqual, 3),
        (IntCC::UnsignedLessThanOrEqual, 4),
        (IntCC::SignedLessThan, 5),
    ]);
    let is_inside = body.ins().icmp_imm_u(test, index, limit);
    body.touch(slot.part(32, 8), I64);
    let access = |body: &mut Body| {
        let (start, offset) = (body.pointer(slot), body.ins().ishl_imm_u(index, 3));
        let pointer = body.ins().iadd(start, offset);
        body.touch(Area { size: 8, align: 1, ..slot.through(pointer) }, I64);
    };
    if body.dice.percent(70) {
        body.if_then(is_inside, access);
    } else {
        body.ins().trapz(is_inside, TrapCode::HEAP_OUT_OF_BOUNDS);
        access(body);
    }
    body.observe(slot.part(32, 8), I64);
}

/// A table is copied, so that one element can be read.
pub(super) fn element_of_copy(body: &mut Body) {
    let count = body.dice.pick(&[8, 16, 64]);
    let (table, copy) = (body.span(4 * count, true), body.new_slot(4 * count));
    body.copy(copy, table);
    body.interruption();
    let element = body.element(copy, 4, count);
    body.observe(element, I32);
}

/// `state = step(state)`, with a copy on the way in and on the way out.
pub(super) fn state_by_value(body: &mut Body) {
    let Some((callee, argument)) = body.callee_and_temporary(|_| true) else { return plain(body) };
    let state = body.initialized_slot(argument.size);
    body.repeat(|body| {
        body.copy(argument, state);
        body.call(&callee, Some(argument));
        body.rare_interruption();
        body.copy(state, argument);
    });
    body.inspect(state);
}

/// Many ways to one block, which reads many locals.
pub(super) fn shared_cleanup(body: &mut Body) {
    let (count, exits) = body.dice.pick(&[(3, 3), (3, 3), (6, 5), (20, 14)]);
    let (locals, [cleanup]) = (body.initialized_slot(8 * count), body.blocks());
    for exit in 0..exits {
        body.increase(locals.part(8 * (exit % count), 8), I64);
        let control = body.control;
        let bits = body.ins().band_imm_u(control, 7 << exit);
        let [next] = body.blocks();
        body.ins().brif(bits, next, &[], cleanup, &[]);
        body.builder.switch_to_block(next);
    }
    body.ins().jump(cleanup, &[]);
    body.builder.switch_to_block(cleanup);
    (0..count).for_each(|index| body.observe(locals.part(8 * index, 8), I64));
}

/// A field is used before and after a row of branches, which mostly write others.
pub(super) fn across_ifs(body: &mut Body) {
    let (field, ty) = body.field();
    body.touch(field, ty);
    for _ in 0..body.dice.pick(&[2, 3, 8]) {
        let (condition, (other, ty)) = (body.condition(), body.field_in_passing(body.areas[0]));
        body.if_then(condition, |body| body.assign(other, ty));
    }
    body.observe(field, ty);
}

/// Two globals, each named afresh at every use.
pub(super) fn globals(body: &mut Body) {
    for _ in 0..body.dice.between(2, 4) {
        let (name, colocated) = body.dice.pick(&[("near", true), ("near", true), ("far", false)]);
        let offset = body.dice.pick(&[0, 0, 4, 8]);
        let pointer = body.symbol_address(name, offset, colocated);
        let area = Area { region: body.region(6), ..body.area_at(pointer, 16, Owner::Buffer) };
        let (field, ty) = body.field_in_passing(area);
        body.touch(field, ty);
        body.interruption();
    }
}
