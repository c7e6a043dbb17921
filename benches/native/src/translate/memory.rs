//! Slots, addresses, loads, stores, copies and fills.

use super::scalar::{Scalar, flatten};
use super::{TARGET, Translator};
use crate::llvm::{self, Shape};
use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Type, Value};

impl Translator<'_> {
    pub(super) fn alloca(&mut self, it: llvm::Value, in_entry: bool) -> Result<()> {
        let count = it.operands()[0].as_integer().filter(|_| in_entry);
        let count = count.context("a slot of variable size")?;
        ensure!(it.alignment() <= 16, "a slot aligned above 16");
        let size = u32::try_from(count * i128::from(self.layout.size(it.allocated_type())))?;
        let slot =
            StackSlotData::new(StackSlotKind::ExplicitSlot, size, it.alignment().ilog2() as u8);
        self.slots.insert(it, self.builder.create_sized_stack_slot(slot));
        Ok(())
    }

    /// The value and the constant that an address is the sum of. As frontends do, we put the
    /// constant into each access, rather than keep the sum in a register.
    pub(super) fn address(&mut self, source: llvm::Value) -> Result<(Value, i64)> {
        match self.addresses.get(&source) {
            Some(&address) => Ok(address),
            None => Ok((self.value(source)?, 0)),
        }
    }

    pub(super) fn displace(&mut self, (base, offset): (Value, i64)) -> Value {
        if offset == 0 { base } else { self.builder.ins().iadd_imm_s(base, offset) }
    }

    /// Translates `getelementptr`.
    pub(super) fn element_address(&mut self, it: llvm::Value) -> Result<(Value, i64)> {
        let operands = it.operands();
        let (mut base, mut offset) = self.address(operands[0])?;
        let mut container = Shape::Array(it.indexed_type(), 0);
        let mut ty = it.indexed_type();
        for &index in &operands[1..] {
            let step;
            (ty, step) = match (container, index.as_integer()) {
                (Shape::Struct(fields), Some(at)) => {
                    (fields[at as usize], self.layout.offset(ty, at as usize))
                }
                (Shape::Array(element, _), Some(at)) => {
                    (element, self.layout.size(element).wrapping_mul(at as u64))
                }
                (Shape::Array(element, _), None) => {
                    let distance = self.scaled(index, self.layout.size(element))?;
                    base = self.builder.ins().iadd(base, distance);
                    (element, 0)
                }
                _ => bail!("an index into a vector"),
            };
            offset = offset.wrapping_add(step as i64);
            container = ty.shape();
        }
        Ok((base, offset))
    }

    fn scaled(&mut self, index: llvm::Value, stride: u64) -> Result<Value> {
        let index = self.resized(index, I64, true)?;
        Ok(if stride == 1 { index } else { self.builder.ins().imul_imm_u(index, stride as i64) })
    }

    pub(super) fn load(&mut self, it: llvm::Value, address: llvm::Value) -> Result<Vec<Value>> {
        ensure!(!it.is_atomic(), "an atomic operation");
        let (address, displacement) = self.address(address)?;
        let displacement = i32::try_from(displacement)?;
        let scalars = flatten(it.ty(), self.layout)?;
        let load_scalar = |(start, scalar): (u64, Scalar)| {
            let mut whole = None;
            for (at, ty) in pieces(scalar) {
                let offset = start as i32 + at;
                let flags = self.flags(it, offset, ty);
                let mut value = self.builder.ins().load(ty, flags, address, displacement + offset);
                value = self.resize(value, scalar.ty, false);
                if let Some(lower) = whole {
                    value = self.builder.ins().ishl_imm_u(value, i64::from(at) * 8);
                    value = self.builder.ins().bor(lower, value);
                }
                whole = Some(value);
            }
            let whole = whole.expect("a scalar has a piece");
            if scalar.bits % 8 == 0 { whole } else { self.wrap(scalar, whole) }
        };
        Ok(scalars.into_iter().map(load_scalar).collect())
    }

    pub(super) fn store(
        &mut self,
        it: llvm::Value,
        source: llvm::Value,
        address: llvm::Value,
    ) -> Result<()> {
        ensure!(!it.is_atomic(), "an atomic operation");
        let (parts, (address, displacement)) = (self.parts(source)?, self.address(address)?);
        let displacement = i32::try_from(displacement)?;
        for ((start, scalar), whole) in flatten(source.ty(), self.layout)?.into_iter().zip(parts) {
            for (at, ty) in pieces(scalar) {
                let shifted = match at {
                    0 => whole,
                    _ => self.builder.ins().ushr_imm_u(whole, i64::from(at) * 8),
                };
                let (value, offset) = (self.resize(shifted, ty, false), start as i32 + at);
                let flags = self.flags(it, offset, ty);
                self.builder.ins().store(flags, value, address, displacement + offset);
            }
        }
        Ok(())
    }

    fn flags(&mut self, access: llvm::Value, offset: i32, ty: Type) -> MemFlagsData {
        let aligned = (access.alignment() | offset as u32).is_multiple_of(ty.bytes());
        let flags = if aligned { notrap().with_aligned() } else { notrap() };
        if access.is_volatile() { self.mark_volatile(flags) } else { flags }
    }

    /// A `memcpy` or `memmove`. The frontend's own rule decides which small ones are expanded.
    pub(super) fn copy(&mut self, arguments: &[llvm::Value], disjoint: bool) -> Result<()> {
        let (to, from) = (self.value(arguments[0])?, self.value(arguments[1])?);
        if let Some(size) = arguments[2].as_integer() {
            self.builder.emit_small_memory_copy(
                TARGET,
                to,
                from,
                size as u64,
                1,
                1,
                disjoint,
                notrap(),
            );
            return Ok(());
        }
        let size = self.resized(arguments[2], I64, false)?;
        if disjoint {
            self.builder.call_memcpy(TARGET, to, from, size);
        } else {
            self.builder.call_memmove(TARGET, to, from, size);
        }
        Ok(())
    }

    pub(super) fn fill(&mut self, arguments: &[llvm::Value]) -> Result<()> {
        let to = self.value(arguments[0])?;
        if let (Some(byte), Some(size)) = (arguments[1].as_integer(), arguments[2].as_integer()) {
            self.builder.emit_small_memset(TARGET, to, byte as u8, size as u64, 1, notrap());
        } else {
            let (byte, size) = (self.value(arguments[1])?, self.resized(arguments[2], I64, false)?);
            self.builder.call_memset(TARGET, to, byte, size);
        }
        Ok(())
    }
}

/// The offsets and types of the accesses that cover a scalar's bytes, the widest first.
fn pieces(scalar: Scalar) -> Vec<(i32, Type)> {
    let bytes = scalar.bits.div_ceil(8) as u16;
    if u32::from(bytes) == scalar.ty.bytes() {
        return vec![(0, scalar.ty)];
    }
    let sizes = [8, 4, 2, 1].into_iter().filter(|size| bytes & size != 0);
    let piece =
        |size: u16| Some((i32::from(bytes & !(2 * size - 1)), Type::int_with_byte_size(size)?));
    sizes.filter_map(piece).collect()
}

/// In C and Rust an invalid access is undefined, rather than a trap.
pub(super) fn notrap() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}
