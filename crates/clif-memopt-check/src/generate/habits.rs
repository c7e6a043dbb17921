//! Idioms that work on Cranelift alone because of how it happens to compile them.

use super::areas::{Area, Base, Owner};
use super::body::Body;
use super::calls::plain;
use super::plan::{FOREIGN_BLOCK, NEVER_WRITTEN};
use crate::release;
use crate::world::ERRNO;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, ExternalName, GlobalValueData, InstBuilder, MemFlagsData, Signature, Type, Value,
};
use cranelift_codegen::isa::CallConv;

impl Body<'_, '_> {
    /// Puts a value in memory, where Cranelift alone will not find it again.
    fn hide(&mut self, value: Value) -> Area {
        let size = self.type_of(value).bytes();
        let cell = if self.dice.percent(70) || size == 8 {
            self.new_slot(size)
        } else {
            self.span(size, true)
        };
        self.store_pointer(cell, value);
        self.other_store();
        cell
    }

    fn other_store(&mut self) {
        let other = self.new_slot(4);
        self.assign(other, I32);
    }

    /// An `i8` or an `i16` whose upper bits only a load has cleared.
    pub(super) fn loaded_narrow(&mut self, ty: Type) -> Value {
        let load = |body: &mut Self| {
            let (a, b) = (body.value(ty), body.value(ty));
            let sum = body.ins().iadd(a, b);
            let cell = body.hide(sum);
            body.load(cell, ty)
        };
        let first = load(self);
        let variable = self.builder.declare_var(ty);
        self.builder.def_var(variable, first);
        match self.dice.below(4) {
            0 => {
                let (condition, second) = (self.condition(), load(self));
                return self.ins().select(condition, first, second);
            }
            1 => {
                let condition = self.condition();
                self.if_then(condition, |body| {
                    let second = load(body);
                    body.builder.def_var(variable, second);
                });
            }
            _ => {}
        }
        self.builder.use_var(variable)
    }

    /// The difference of two values, perhaps from a function of the module.
    fn subtract(&mut self, a: Value, b: Value) -> Value {
        let Some(helper) = self.plan.subtraction().filter(|_| self.dice.percent(70)) else {
            return self.ins().isub(a, b);
        };
        let callee = self.import(&helper.symbol, || helper.signature());
        let call = self.ins().call(callee, &[a, b]);
        self.finish_call(call)[0]
    }

    pub(super) fn wipe(&mut self, area: Area) {
        if self.dice.percent(40) {
            let zero = self.int(I32, 0);
            return self.call_mem("Memset", area, zero, true);
        }
        for (field, ty) in self.fields(area) {
            let zero = self.constant_of(ty, 0);
            self.store(field, zero);
        }
    }
}

/// Passes a narrow value without `uext`.
pub(super) fn narrow_argument(body: &mut Body) {
    let value = body.loaded_narrow(body.plan.narrow);
    body.rare_interruption();
    body.call_named("narrow", &[value], &[]);
}

/// A load that may move stays behind a null test only because its address comes from there.
pub(super) fn movable_load_behind_test(body: &mut Body) {
    let (is_valid, address, null) =
        (body.condition(), body.int(I64, NEVER_WRITTEN as i64), body.int(I64, 0));
    let pointer = body.ins().select(is_valid, address, null);
    let cell = body.new_slot(8);
    let cell = if body.dice.percent(60) { cell } else { body.span(8, true) };
    body.store_pointer(cell, pointer);
    let guarded = |body: &mut Body| {
        body.other_store();
        let tested = body.load_pointer(cell);
        body.other_store();
        body.if_then(tested, |body| {
            let mut object = match body.plan.subtraction() {
                Some(_) if body.dice.percent(50) => body.subtract(pointer, null),
                _ => body.load_pointer(cell),
            };
            if body.dice.percent(30) {
                object = body.ins().iadd_imm_s(object, 8);
            }
            let flags = MemFlagsData::new().with_notrap().with_alias_region(body.region(5));
            let flags = release::with_can_move(release::with_readonly(flags));
            let length = body.ins().load(I64, flags, object, 8);
            body.consume(length);
        });
    };
    if body.dice.percent(80) { body.repeat(guarded) } else { guarded(body) }
}

/// A callee fills a key, which is zeroed before its memory dies.
pub(super) fn wiped_key(body: &mut Body) {
    let size = body.dice.pick(&[8, 16, 32]);
    let block = match body.dice.below(4) {
        0 => {
            let length = body.int(I64, size.into());
            Some(body.call_named("malloc", &[length], &[I64])[0])
        }
        1 if body.counters.is_empty() && body.plan.take_foreign_block(body.index) => {
            Some(body.int(I64, FOREIGN_BLOCK as i64))
        }
        _ => None,
    };
    let key = match block {
        Some(block) => body.area_at(block, size, Owner::Unique(block)),
        None => body.new_slot(size),
    };
    body.initialize(key);
    body.pass_to_some_callee(key);
    body.inspect(key);
    body.wipe(key);
    body.rare_interruption();
    if let Some(block) = block {
        body.call_named("free", &[block], &[]);
    }
}

/// An object is kept in a slot that is never read, for a collector that scans the stack.
pub(super) fn scanned_root(body: &mut Body) {
    let root = body.new_slot(8);
    for _ in 0..body.dice.between(1, 2) {
        let mut object = body.word;
        if body.dice.percent(50) {
            object = body.call_named("unknown", &[object], &[I64])[0];
        }
        body.store_pointer(root, object);
        body.interruption();
        if body.dice.percent(70) { plain(body) } else { super::calls::defined(body) }
    }
}

/// One area is reached from another, by way of their distance.
pub(super) fn relative_pointer(body: &mut Body) {
    let anchor = if body.dice.percent(80) { body.new_slot(8) } else { body.span(8, true) };
    let target = if body.dice.percent(70) { body.new_slot(8) } else { body.span(8, true) };
    body.initialize(target);
    let (from, to) = (body.pointer(anchor), body.pointer(target));
    let mut distance = body.subtract(to, from);
    if body.dice.percent(60) {
        let cell = body.new_slot(8);
        body.store_pointer(cell, distance);
        body.other_store();
        distance = body.load_pointer(cell);
    }
    body.touch(target, I64);
    let from = body.pointer(anchor);
    let pointer = body.ins().iadd(from, distance);
    body.touch(target.through(pointer), I64);
    body.inspect(target);
}

/// A slot is as aligned as its place in the frame makes it, whatever it declares.
pub(super) fn alignment_by_layout(body: &mut Body) {
    let size = body.dice.pick(&[8, 16, 16, 32]);
    let slot = body.new_slot(size);
    body.initialize(slot);
    let (pointer, null) = (body.pointer(slot), body.int(I64, 0));
    if body.dice.percent(50) {
        body.call_named("keep", &[pointer], &[]);
        return;
    }
    let Base::Slot(number) = slot.base else { unreachable!("it was just made") };
    let align = crate::machine::alignments(body.builder.func).nth(number.as_u32() as usize);
    let address = body.subtract(pointer, null);
    let low = body.ins().band_imm_u(address, align.expect("it is a slot") as i64 - 1);
    body.consume(low);
}

/// A local changes between `setjmp` and a call that may go back there.
pub(super) fn long_jump(body: &mut Body) {
    // The whole function is then left alone, which tests little else.
    if body.dice.percent(70) {
        return plain(body);
    }
    let local = body.new_slot(8);
    body.assign(local.part(0, 4), I32);
    let name = body.dice.pick(&["setjmp", "_setjmp"]);
    let (params, returns) = (vec![AbiParam::new(I64)], vec![AbiParam::new(I32)]);
    let (signature, word) =
        (Signature { params, returns, call_conv: CallConv::SystemV }, body.word);
    let address = match body.dice.below(3) {
        0 => None,
        1 => {
            let callee = body.import(&name.into(), || signature.clone());
            Some(body.ins().func_addr(I64, callee))
        }
        _ => Some(body.symbol_address(name, 0, false)),
    };
    let has_jumped = match address {
        Some(mut address) => {
            if body.dice.percent(30) {
                let cell = body.hide(address);
                address = body.load_pointer(cell);
            }
            let signature = body.builder.import_signature(signature);
            let call = body.ins().call_indirect(signature, address, &[word]);
            body.finish_call(call)[0]
        }
        None => body.call_named(name, &[word], &[I32])[0],
    };
    body.if_else(has_jumped, |body, has_jumped| {
        if has_jumped {
            body.observe(local.part(0, 4), I32);
        } else {
            body.assign(local.part(0, 4), I32);
            body.call_named("unknown", &[word], &[I64]);
        }
    });
}

impl Body<'_, '_> {
    pub(super) fn symbol_address(&mut self, name: &str, offset: u32, colocated: bool) -> Value {
        let (name, offset) = (ExternalName::testcase(name), i64::from(offset).into());
        let data = GlobalValueData::Symbol { name, offset, colocated, tls: false };
        let symbol = self.builder.create_global_value(data);
        self.ins().symbol_value(I64, symbol)
    }
}

/// Reads `errno` after an allocation that may fail.
pub(super) fn failed_allocation(body: &mut Body) {
    let address = body.int(I64, ERRNO as i64);
    let errno = Area { region: body.region(8), ..body.area_at(address, 4, Owner::Buffer) };
    body.touch(errno, I32);
    let (fails, huge, small) = (body.condition(), body.int(I64, -1), body.int(I64, 8));
    let size = if body.dice.percent(50) { huge } else { body.ins().select(fails, huge, small) };
    let (one, null) = (body.int(I64, 1), body.int(I64, 0));
    let block = match body.dice.below(3) {
        0 => body.call_named("calloc", &[one, size], &[I64]),
        1 => body.call_named("realloc", &[null, size], &[I64]),
        _ => body.call_named("malloc", &[size], &[I64]),
    };
    body.observe(errno, I32);
    let sink = body.sink(8);
    body.store_pointer(sink, block[0]);
}
