//! Ranges of memory, and the many ways to spell an access to one.

use super::body::Body;
use super::plan::{BUFFER_SIZE, Regions, SINK};
use crate::machine::MARK;
use crate::release;
use cranelift_codegen::ir::{
    AliasRegion, AliasRegionData, Endianness, InstBuilder, MemFlagsData, StackSlot, StackSlotData,
    StackSlotKey, StackSlotKind, TrapCode, Type, Value, types,
};

/// Whose memory an area is. Areas with different owners are disjoint, unless one is `Unknown`
/// or `Perilous`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Slot(StackSlot),
    /// A block or argument that only this value leads to.
    Unique(Value),
    Shared,
    Buffer,
    /// It may fault.
    Perilous,
    /// One of several, but not the buffer.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Base {
    Slot(StackSlot),
    Value(Value),
}

#[derive(Clone, Copy)]
pub(super) struct Area {
    pub(super) base: Base,
    pub(super) offset: i32,
    pub(super) size: u32,
    /// The alignment of the base.
    pub(super) align: u32,
    pub(super) owner: Owner,
    pub(super) region: Option<AliasRegion>,
}

impl Area {
    pub(super) fn part(self, offset: u32, size: u32) -> Self {
        Self { offset: self.offset + offset as i32, size, ..self }
    }

    /// The same memory, reached through a pointer to its start.
    pub(super) fn through(self, pointer: Value) -> Self {
        let align = 1 << (self.align | self.offset as u32).trailing_zeros();
        Self { base: Base::Value(pointer), offset: 0, align, ..self }
    }

    pub(super) fn is_aligned(self, to: u32) -> bool {
        self.align >= to && self.offset % to as i32 == 0
    }

    pub(super) fn is_safe(self) -> bool {
        self.owner != Owner::Perilous
    }

    pub(super) fn is_apart_from(self, other: Self) -> bool {
        let owners = [self.owner, other.owner];
        let ends_before = |a: Self, b: Self| a.offset + a.size as i32 <= b.offset;
        self.owner != other.owner && !owners.contains(&Owner::Unknown)
            || self.base == other.base && (ends_before(self, other) || ends_before(other, self))
    }
}

impl Body<'_, '_> {
    /// The region with this number, in a function that uses regions.
    pub(super) fn region(&mut self, number: u32) -> Option<AliasRegion> {
        let rotates = self.plan.regions == Regions::PerFunction && number <= 3;
        let user_id = if rotates { (number + self.index as u32 - 1) % 3 + 1 } else { number };
        let data = || AliasRegionData { user_id, description: "memory".into() };
        self.style.tags_regions.then(|| self.builder.func.dfg.alias_regions.insert(data()))
    }

    pub(super) fn area_at(&mut self, pointer: Value, size: u32, owner: Owner) -> Area {
        let region = self.region(match owner {
            Owner::Buffer => 2,
            Owner::Perilous => 3,
            _ => 1,
        });
        Area { base: Base::Value(pointer), offset: 0, size, align: 1, owner, region }
    }

    /// Memory that the caller sees and this module never reads.
    pub(super) fn sink(&mut self, size: u32) -> Area {
        let address = self.int(types::I64, SINK as i64);
        Area { region: self.region(4), ..self.area_at(address, size, Owner::Buffer) }
    }

    /// A slot that is not yet initialized, nor in scope for other idioms.
    pub(super) fn new_slot(&mut self, size: u32) -> Area {
        let align_shift = self.dice.pick(&[0, 2, 3, 3, 4]);
        let mut data = StackSlotData::new(StackSlotKind::ExplicitSlot, size, align_shift);
        let number = self.builder.func.sized_stack_slots.len() as u64;
        data.key =
            self.dice.percent(2).then(|| StackSlotKey::new(100 * self.index as u64 + number));
        let slot = self.builder.create_sized_stack_slot(data);
        if self.dice.percent(2) {
            let facts = &mut self.plan.defined[self.index].facts;
            *facts = Some(facts.take().unwrap_or_default().volatile_slot(slot));
        }
        let region = match self.dice.below(4) {
            0 if self.plan.regions == Regions::PerFunction => self.region(10 + slot.as_u32()),
            0 | 1 => self.region(1),
            _ => None,
        };
        Area {
            base: Base::Slot(slot),
            offset: 0,
            size,
            align: 1 << align_shift,
            owner: Owner::Slot(slot),
            region,
        }
    }

    /// Runs `inside` with one more area in scope, which it is likely to use.
    pub(super) fn with_area(&mut self, area: Area, inside: impl FnOnce(&mut Self)) {
        let (outer, recent) = (self.areas.len(), self.recent.clone());
        self.areas.extend([area; 3]);
        inside(self);
        self.areas.truncate(outer);
        self.recent = recent;
    }

    /// Uses an area a few times, among other things.
    pub(super) fn work_on(&mut self, area: Area) {
        self.with_area(area, |body| {
            for _ in 0..body.dice.between(1, 3) {
                let (field, ty) = body.field_of(area);
                body.touch(field, ty);
                body.interruption();
            }
        });
    }

    pub(super) fn touch(&mut self, field: Area, ty: Type) {
        if self.dice.percent(50) { self.observe(field, ty) } else { self.assign(field, ty) }
    }

    /// Part of `area`, most often aligned and near its start.
    pub(super) fn part_of(&mut self, area: Area, size: u32) -> Area {
        let room = area.size - size;
        let step = size.next_power_of_two().min(8);
        let offset = match self.dice.below(10) {
            0 => self.dice.between(0, room),
            1 => room,
            2..5 => 0,
            _ => step * self.dice.between(0, room.min(24) / step),
        };
        area.part(offset, size)
    }

    /// `size` bytes of some area that passes the test.
    pub(super) fn find(&mut self, size: u32, test: impl Fn(Area) -> bool) -> Option<Area> {
        let fitting: Vec<_> =
            self.areas.iter().copied().filter(|&it| it.size >= size && test(it)).collect();
        let area = (!fitting.is_empty()).then(|| self.dice.pick(&fitting))?;
        Some(self.part_of(area, size))
    }

    /// `size` bytes, which may fault unless they must be `safe`.
    pub(super) fn span(&mut self, size: u32, safe: bool) -> Area {
        self.find(size, |it| !safe || it.is_safe()).unwrap_or_else(|| {
            let buffer = self.area_at(self.buffer, BUFFER_SIZE, Owner::Buffer);
            self.part_of(buffer, size)
        })
    }

    pub(super) fn field_of(&mut self, area: Area) -> (Area, Type) {
        let ty = self.type_within(area.size);
        let field = (self.part_of(area, ty.bytes()), ty);
        self.recent.push(field);
        field
    }

    /// A place for one value: often one that was just used, or one that overlaps it.
    pub(super) fn field(&mut self) -> (Area, Type) {
        if self.recent.is_empty() || self.dice.percent(50) {
            let area = self.dice.pick(&self.areas);
            return self.field_of(area);
        }
        let (field, ty) = self.dice.pick(&self.recent[self.recent.len().saturating_sub(4)..]);
        if self.dice.percent(70) { (field, ty) } else { self.field_of(field) }
    }

    /// A value and a displacement whose sum is the area's address.
    pub(super) fn address(&mut self, area: Area) -> (Value, i32) {
        let first = match self.dice.below(8) {
            0 | 1 => area.offset,
            2 if self.dice.percent(30) => area.offset + area.size as i32,
            2 => area.offset / 2,
            _ => 0,
        };
        (self.displaced(area.base, first), area.offset - first)
    }

    pub(super) fn pointer(&mut self, area: Area) -> Value {
        self.displaced(area.base, area.offset)
    }

    fn displaced(&mut self, base: Base, by: i32) -> Value {
        let start = match base {
            Base::Slot(slot)
                if by < self.builder.func.sized_stack_slots[slot].size as i32
                    && self.dice.percent(70) =>
            {
                return self.ins().stack_addr(types::I64, slot, by);
            }
            Base::Slot(slot) => self.ins().stack_addr(types::I64, slot, 0),
            // Cranelift sees through this, and the library does not.
            Base::Value(value) if value == self.buffer && self.dice.percent(8) => {
                let inverse = self.ins().bnot(value);
                self.ins().bnot(inverse)
            }
            Base::Value(value) => value,
        };
        if by == 0 {
            return start;
        }
        let spelling = self.dice.below(8);
        let constant = self.int(types::I64, if spelling == 0 { -by } else { by }.into());
        match spelling {
            0 => self.ins().isub(start, constant),
            1 => self.ins().iadd(constant, start),
            _ => self.ins().iadd(start, constant),
        }
    }

    pub(super) fn flags(&mut self, field: Area, is_store: bool) -> MemFlagsData {
        let mut flags = MemFlagsData::new();
        if field.is_safe() && self.dice.percent(self.style.notrap) {
            flags.set_notrap();
        } else if self.dice.percent(self.style.odd_flags) {
            flags = flags.with_trap_code(Some(TrapCode::unwrap_user(self.dice.pick(&[1, 2]))));
        }
        if field.is_aligned(field.size) && self.dice.percent(40) {
            flags = release::with_aligned(flags);
        }
        if self.dice.percent(self.style.odd_flags) {
            let is_big = self.plan.big_endian && self.dice.percent(50);
            flags.set_endianness(if is_big { Endianness::Big } else { Endianness::Little });
        }
        let untagged =
            if is_store { self.style.untagged_stores } else { self.style.untagged_loads };
        flags = flags.with_alias_region(field.region.filter(|_| !self.dice.percent(untagged)));
        if self.dice.percent(self.style.volatile) { self.volatile(flags) } else { flags }
    }

    /// Marks an access with Cranelift's own flag, or with the region that stands for it.
    fn volatile(&mut self, flags: MemFlagsData) -> MemFlagsData {
        if self.dice.percent(60) {
            return release::with_volatile(flags)
                .unwrap_or_else(|| clif_memopt::volatile(self.builder.func, flags));
        }
        let mark = AliasRegionData { user_id: 7, description: MARK.into() };
        flags.with_alias_region(Some(self.builder.func.dfg.alias_regions.insert(mark)))
    }

    pub(super) fn load(&mut self, field: Area, ty: Type) -> Value {
        let (flags, (base, offset)) = (self.flags(field, false), self.address(field));
        self.ins().load(ty, flags, base, offset)
    }

    pub(super) fn store(&mut self, field: Area, value: Value) {
        let (flags, (base, offset)) = (self.flags(field, true), self.address(field));
        self.ins().store(flags, value, base, offset);
    }

    /// Loads an integer field into the wider type `ty`.
    pub(super) fn load_extended(&mut self, field: Area, ty: Type, is_signed: bool) -> Value {
        if ty == types::I128 || self.dice.percent(40) {
            let narrow = self.load(field, super::values::int_of(field.size));
            return if is_signed {
                self.ins().sextend(ty, narrow)
            } else {
                self.ins().uextend(ty, narrow)
            };
        }
        let (flags, (base, offset)) = (self.flags(field, false), self.address(field));
        match (field.size, is_signed) {
            (1, false) => self.ins().uload8(ty, flags, base, offset),
            (1, true) => self.ins().sload8(ty, flags, base, offset),
            (2, false) => self.ins().uload16(ty, flags, base, offset),
            (2, true) => self.ins().sload16(ty, flags, base, offset),
            (_, false) => self.ins().uload32(flags, base, offset),
            (_, true) => self.ins().sload32(flags, base, offset),
        }
    }

    /// Stores the low bytes of a wider integer.
    pub(super) fn store_truncated(&mut self, field: Area, value: Value) {
        if field.size == 8 || self.type_of(value) == types::I128 || self.dice.percent(50) {
            let narrow = self.ins().ireduce(super::values::int_of(field.size), value);
            return self.store(field, narrow);
        }
        let (flags, (base, offset)) = (self.flags(field, true), self.address(field));
        match field.size {
            1 => self.ins().istore8(flags, value, base, offset),
            2 => self.ins().istore16(flags, value, base, offset),
            _ => self.ins().istore32(flags, value, base, offset),
        };
    }

    /// Loads a field, and lets its value count.
    pub(super) fn observe(&mut self, field: Area, ty: Type) {
        let value = if ty.is_int() && field.size < 8 && self.dice.percent(35) {
            let wide =
                if field.size < 4 && self.dice.percent(50) { types::I32 } else { types::I64 };
            let is_signed = self.dice.percent(40);
            self.load_extended(field, wide, is_signed)
        } else if field.size == 8 && self.dice.percent(3) {
            let (flags, (base, offset)) = (self.flags(field, false), self.address(field));
            match self.dice.below(3) {
                0 => self.ins().uload8x8(flags, base, offset),
                1 => self.ins().sload16x4(flags, base, offset),
                _ => self.ins().uload32x2(flags, base, offset),
            }
        } else {
            self.load(field, ty)
        };
        self.consume(value);
    }

    /// Stores some value in a field.
    pub(super) fn assign(&mut self, field: Area, ty: Type) {
        if ty.is_int() && field.size < 8 && self.dice.percent(20) {
            let wide = self.value(types::I64);
            self.store_truncated(field, wide);
        } else {
            let value = self.value(ty);
            self.store(field, value);
        }
    }

    /// Cuts an area into fields.
    pub(super) fn fields(&mut self, area: Area) -> Vec<(Area, Type)> {
        let usual = if self.dice.percent(60) { self.type_within(area.size) } else { types::I64 };
        let is_uniform = area.size > 32 || self.dice.percent(60);
        let usual = if area.size > 8 * usual.bytes() { types::I64 } else { usual };
        let (mut fields, mut done) = (Vec::new(), 0);
        while done < area.size {
            let left = area.size - done;
            let ty =
                if is_uniform && usual.bytes() <= left { usual } else { self.type_within(left) };
            fields.push((area.part(done, ty.bytes()), ty));
            done += ty.bytes();
        }
        fields
    }

    /// Writes all of an area.
    pub(super) fn initialize(&mut self, area: Area) {
        match self.dice.below(if area.size > 40 { 2 } else { 5 }) {
            0 => self.fill(area),
            1 => {
                let source = self.span(area.size, true);
                self.copy(area, source);
            }
            _ => self.initialize_fields(area),
        }
    }

    pub(super) fn initialize_fields(&mut self, area: Area) {
        self.fields(area).into_iter().for_each(|(field, ty)| self.assign(field, ty));
    }
}
