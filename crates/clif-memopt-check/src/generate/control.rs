//! Idioms of branches and loops.

use super::areas::Owner;
use super::body::Body;
use super::plan::FLAG;
use super::{accesses, calls};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, TrapCode, Value};

impl Body<'_, '_> {
    pub(super) fn blocks<const N: usize>(&mut self) -> [Block; N] {
        std::array::from_fn(|_| self.builder.create_block())
    }

    /// Ends the current block with a jump to `block`, and goes on there.
    fn fall_into(&mut self, block: Block) {
        self.ins().jump(block, &[]);
        self.builder.switch_to_block(block);
    }

    /// Fills `block` with `inside`, and leads it to `next`.
    pub(super) fn arm(&mut self, block: Block, next: Block, inside: impl FnOnce(&mut Self)) {
        self.builder.switch_to_block(block);
        inside(self);
        self.ins().jump(next, &[]);
    }

    /// A branch whose arm ends in a terminator of its own.
    pub(super) fn exit_if(&mut self, condition: Value, inside: impl FnOnce(&mut Self, Block)) {
        let [arm, join] = self.blocks();
        self.ins().brif(condition, arm, &[], join, &[]);
        self.builder.switch_to_block(arm);
        inside(self, join);
        self.builder.switch_to_block(join);
    }

    pub(super) fn if_then(&mut self, condition: Value, inside: impl FnOnce(&mut Self)) {
        self.exit_if(condition, |body, join| {
            inside(body);
            body.ins().jump(join, &[]);
        });
    }

    pub(super) fn if_else(&mut self, condition: Value, mut inside: impl FnMut(&mut Self, bool)) {
        let [first, second, join] = self.blocks();
        self.ins().brif(condition, first, &[], second, &[]);
        self.arm(first, join, |body| inside(body, true));
        self.arm(second, join, |body| inside(body, false));
        self.builder.switch_to_block(join);
    }

    /// A `br_table` with `count` arms, which may share targets or go straight to the join.
    fn cases(&mut self, index: Value, count: u32, mut inside: impl FnMut(&mut Self, u32)) {
        let arms: Vec<_> = (0..count).map(|_| self.builder.create_block()).collect();
        let [join] = self.blocks();
        let default = self.dice.pick(&[arms[0], arms[0], join]);
        let dfg = &mut self.builder.func.dfg;
        let targets: Vec<_> = arms.iter().map(|&arm| dfg.block_call(arm, &[])).collect();
        let table = JumpTableData::new(dfg.block_call(default, &[]), &targets);
        let table = self.builder.create_jump_table(table);
        self.ins().br_table(index, table);
        (0..).zip(arms).for_each(|(case, arm)| self.arm(arm, join, |body| inside(body, case)));
        self.builder.switch_to_block(join);
    }

    /// Two arms, or more.
    pub(super) fn choice(&mut self, mut inside: impl FnMut(&mut Self, u32)) {
        if self.dice.percent(70) {
            let condition = self.condition();
            self.if_else(condition, |body, is_first| inside(body, is_first.into()));
        } else {
            let index = self.selector(3);
            self.cases(index, 3, inside);
        }
    }

    /// A loop of a few iterations, tested at the top or at the bottom, perhaps with a `break`.
    pub(super) fn repeat(&mut self, inside: impl FnOnce(&mut Self)) {
        let [head, first, exit] = self.blocks();
        let counter = self.builder.declare_var(I32);
        let count = if self.dice.percent(50) { self.selector(3) } else { self.int(I32, 3) };
        self.builder.def_var(counter, count);
        self.fall_into(head);
        let tests_first = self.dice.percent(40);
        if tests_first {
            let left = self.builder.use_var(counter);
            self.ins().brif(left, first, &[], exit, &[]);
            self.builder.switch_to_block(first);
        }
        self.counters.push(counter);
        inside(self);
        if self.dice.percent(20) {
            let condition = self.unlikely();
            self.exit_if(condition, |body, _| _ = body.ins().jump(exit, &[]));
            self.interruption();
        }
        self.counters.pop();
        let left = self.builder.use_var(counter);
        let next = self.ins().iadd_imm_s(left, -1);
        self.builder.def_var(counter, next);
        if tests_first {
            self.ins().jump(head, &[]);
        } else {
            self.ins().brif(left, head, &[], exit, &[]);
        }
        self.builder.switch_to_block(exit);
    }

    pub(super) fn mark_cold(&mut self) {
        let block = self.builder.current_block().expect("a block is being filled");
        self.builder.set_cold_block(block);
    }

    fn spin(&mut self, inside: impl FnOnce(&mut Self)) {
        let [head] = self.blocks();
        self.fall_into(head);
        inside(self);
        self.ins().jump(head, &[]);
    }
}

pub(super) fn diamond(body: &mut Body) {
    let condition = body.condition();
    if body.dice.percent(50) {
        body.if_then(condition, |body| body.statements(3));
    } else {
        body.if_else(condition, |body, _| body.statements(2));
    }
}

/// Arms that only compute, though one may divide by the condition.
pub(super) fn choice_of_values(body: &mut Body) {
    let ty = body.dice.pick(&[I8, I32, I64]);
    let (chosen, x, y) = (body.builder.declare_var(ty), body.value(ty), body.value(ty));
    body.builder.def_var(chosen, x);
    let compute = |body: &mut Body| {
        let value = match body.dice.below(8) {
            0 => body.ins().udiv(x, y),
            1 | 2 => body.constant(ty),
            3 | 4 => y,
            _ => body.ins().isub(x, y),
        };
        body.builder.def_var(chosen, value);
    };
    for _ in 0..body.dice.between(1, 2) {
        let condition = if body.dice.percent(30) { y } else { body.condition() };
        if body.dice.percent(50) {
            body.if_then(condition, compute);
        } else {
            body.if_else(condition, |body, _| compute(body));
        }
    }
    let value = body.builder.use_var(chosen);
    body.consume(value);
}

pub(super) fn switch(body: &mut Body) {
    let (index, count) = (body.selector(3), body.dice.between(2, 4));
    body.cases(index, count, |body, _| body.statements(1));
}

/// Every arm loads one field, or stores it, though perhaps with another type.
pub(super) fn same_access_in_arms(body: &mut Body) {
    let ((field, usual), is_store) = (body.field(), body.dice.percent(65));
    let arms = |body: &mut Body| {
        body.choice(|body, _| {
            body.interruption();
            let other = body.type_within(field.size);
            let ty =
                if other.bytes() == field.size && body.dice.percent(40) { other } else { usual };
            if is_store {
                body.assign(field, ty)
            } else {
                body.observe(field, ty)
            }
            body.interruption();
        });
    };
    if body.dice.percent(20) {
        let condition = body.condition();
        body.if_then(condition, arms);
    } else {
        arms(body);
    }
    if body.dice.percent(40) {
        body.observe(field, usual);
    }
}

/// A field is known on the fast path, and a slow path may change it.
pub(super) fn cold_path(body: &mut Body) {
    let (field, ty) = body.field();
    body.touch(field, ty);
    let condition = body.unlikely();
    body.if_then(condition, |body| {
        if body.dice.percent(70) {
            body.mark_cold();
        }
        if body.dice.percent(70) { calls::plain(body) } else { body.statement() }
    });
    body.observe(field, ty);
}

/// A load, or a store to a slot, that only one arm needs.
pub(super) fn needed_in_one_arm(body: &mut Body) {
    let (field, ty) = body.field();
    let (loaded, slot) = (body.dice.percent(50).then(|| body.load(field, ty)), body.new_slot(32));
    if loaded.is_none() {
        body.initialize_fields(slot);
    }
    body.interruption();
    let condition = body.unlikely();
    body.if_then(condition, |body| {
        if body.dice.percent(70) {
            body.mark_cold();
        }
        body.interruption();
        match loaded {
            Some(value) => body.consume(value),
            None => body.pass_to_some_callee(slot),
        }
    });
}

pub(super) fn counted_loop(body: &mut Body) {
    body.repeat(|body| body.statements(3));
}

/// A loop that keeps a sum in memory.
pub(super) fn accumulating_loop(body: &mut Body) {
    let (field, ty) = body.int_field();
    if body.dice.percent(65) {
        body.touch(field, ty);
    }
    body.repeat(|body| {
        body.interruption();
        if body.dice.percent(35) {
            // The path without the store is marked cold, but may be the only one taken.
            let control = body.control;
            let condition = body.ins().band_imm_u(control, 0x10);
            body.if_else(condition, |body, is_first| {
                if is_first { body.increase(field, ty) } else { body.mark_cold() }
            });
        } else {
            body.increase(field, ty);
        }
        if body.dice.percent(25) {
            conditional_trap(body);
        }
        if body.dice.percent(40) {
            accesses::load(body);
        }
    });
}

/// A loop over the fields of a state, with stores through a pointer that sometimes hits them.
pub(super) fn state_loop(body: &mut Body) {
    let state = body.areas[0];
    let ty = body.dice.pick(&[I32, I32, I64]);
    let count = (state.size / ty.bytes()).min(body.dice.between(2, 6));
    let fields: Vec<_> = (0..count).map(|i| state.part(i * ty.bytes(), ty.bytes())).collect();
    let other = body.find(16, |it| it.base != state.base && it.owner == Owner::Shared);
    let output = other.unwrap_or(state.part(0, 16));
    let round = |body: &mut Body| {
        for step in 0..body.dice.between(2, 3) {
            for &field in &fields {
                if body.dice.percent(25) {
                    body.increase(field, ty)
                } else {
                    body.observe(field, ty)
                }
            }
            if step == 0 || body.dice.percent(30) {
                let (size, count) = body.dice.pick(&[(1, 16), (1, 16), (4, 4), (8, 2)]);
                let element = body.element(output, size, count);
                body.assign(element, super::values::int_of(size));
            }
            body.rare_interruption();
        }
    };
    if body.dice.percent(30) { body.repeat(|body| body.repeat(round)) } else { body.repeat(round) }
}

/// A loop with two entries.
pub(super) fn irreducible_loop(body: &mut Body) {
    let [first, second, exit] = body.blocks();
    let (counter, count) = (body.builder.declare_var(I32), body.selector(3));
    body.builder.def_var(counter, count);
    let condition = body.condition();
    body.ins().brif(condition, first, &[], second, &[]);
    body.counters.push(counter);
    body.arm(first, second, |body| body.statements(2));
    body.builder.switch_to_block(second);
    body.statements(2);
    body.counters.pop();
    let left = body.builder.use_var(counter);
    let next = body.ins().iadd_imm_s(left, -1);
    body.builder.def_var(counter, next);
    body.ins().brif(left, first, &[], exit, &[]);
    body.builder.switch_to_block(exit);
}

pub(super) fn early_exit(body: &mut Body) {
    let condition = body.unlikely();
    body.exit_if(condition, |body, _| {
        body.interruption();
        match body.dice.below(3) {
            0 => _ = body.ins().trap(TrapCode::unwrap_user(3)),
            _ if calls::tail_call(body) => {}
            _ => body.leave(),
        }
    });
}

pub(super) fn conditional_trap(body: &mut Body) {
    let (bits, code) = (
        body.selector(7),
        body.dice.pick(&[TrapCode::HEAP_OUT_OF_BOUNDS, TrapCode::unwrap_user(1)]),
    );
    if body.dice.percent(60) {
        body.ins().trapz(bits, code);
    } else {
        let dividend = body.value(I32);
        let quotient = body.ins().udiv(dividend, bits);
        body.consume(quotient);
    }
}

/// Builds an `Option` or a `Result` in each arm, and then matches on it.
pub(super) fn tag_test(body: &mut Body) {
    let (slot, tag_type) = (body.new_slot(16), body.dice.pick(&[I8, I32, I64]));
    let (tag, payload) = (slot.part(0, tag_type.bytes()), slot.part(8, 8));
    let none = body.int(tag_type, 0);
    body.store(tag, none);
    body.choice(|body, case| {
        body.interruption();
        let value = if case > 0 && body.dice.percent(15) {
            body.value(tag_type)
        } else {
            body.int(tag_type, case.into())
        };
        body.store(tag, value);
        if case > 0 {
            body.assign(payload, I64);
        }
    });
    body.interruption();
    let arm = |body: &mut Body, is_some| {
        if is_some {
            body.observe(payload, I64);
        }
        body.statements(1);
    };
    let value = body.load(tag, tag_type);
    if tag_type == I32 && body.dice.percent(50) {
        return body.cases(value, 3, |body, case| arm(body, case > 0));
    }
    let is_some =
        if body.dice.percent(40) { value } else { body.ins().icmp_imm_u(IntCC::Equal, value, 1) };
    body.if_else(is_some, arm);
}

pub(super) fn endless_loop(body: &mut Body) {
    let condition = body.unlikely();
    body.exit_if(condition, |body, _| {
        body.interruption();
        body.spin(|body| {
            if body.dice.percent(25) {
                accesses::store(body)
            }
        });
    });
}

/// Two stores to one field, and a way between them that never ends. Cranelift's own dead-store
/// elimination gets this wrong once nothing else stands between the stores.
pub(super) fn overwrite_past_spin(body: &mut Body) {
    let ((field, ty), slot) = (body.field(), body.new_slot(8));
    let (flags, (base, offset)) = (body.flags(field, true), body.address(field));
    let store = |body: &mut Body| {
        let value = body.value(ty);
        body.ins().store(flags, value, base, offset);
    };
    store(body);
    let condition = body.unlikely();
    if body.dice.percent(60) {
        body.exit_if(condition, |body, _| {
            if body.dice.percent(70) {
                calls::plain(body);
            }
            body.spin(|_| {});
        });
    } else {
        let [head, exit] = body.blocks();
        body.fall_into(head);
        body.ins().brif(condition, head, &[], exit, &[]);
        body.builder.switch_to_block(exit);
    }
    body.assign(slot, I64);
    store(body);
}

/// Waits for another thread to clear a flag, or to unmap a page.
pub(super) fn poll(body: &mut Body) {
    if body.dice.percent(25) {
        let (condition, page) = (body.unlikely(), body.area_at(body.perilous, 4, Owner::Perilous));
        return body.exit_if(condition, |body, _| body.spin(|body| _ = body.load(page, I32)));
    }
    let (address, ty) = (body.int(I64, FLAG as i64), body.dice.pick(&[I8, I32]));
    let mut flag = body.area_at(address, ty.bytes(), Owner::Buffer);
    // What the other thread reads when it answers, or writes.
    let (mut message, message_type) = body.field();
    if body.dice.percent(35) {
        let shared = body.new_slot(8 + message.size);
        body.initialize(shared);
        let pointer = body.pointer(shared);
        body.call_named("keep", &[pointer], &[]);
        (flag, message) = (shared.part(0, ty.bytes()), shared.part(8, message.size));
    }
    match body.dice.below(6) {
        0 => body.assign(flag, ty),
        // This load races with the other thread, so its value must not outlive the poll.
        1 => {
            let (early, sink) = (body.load(flag, ty), body.sink(ty.bytes()));
            body.store(sink, early);
        }
        _ => {}
    }
    body.touch(message, message_type);
    body.interruption();
    let [head, exit] = body.blocks();
    body.fall_into(head);
    let mut is_set = body.load(flag, ty);
    if body.dice.percent(50) {
        is_set = body.ins().icmp_imm_u(IntCC::NotEqual, is_set, 0);
    }
    body.ins().brif(is_set, head, &[], exit, &[]);
    body.builder.switch_to_block(exit);
    body.touch(message, message_type);
}
