//! The scalars that LLVM's types are made of, and integers of any width up to 128 bits.

use super::Translator;
use crate::llvm::{self, Layout, Shape};
use anyhow::{Result, bail, ensure};
use cranelift_codegen::ir::types::{F32, F64, I64, I128};
use cranelift_codegen::ir::{InstBuilder, Type, Value};
use std::cmp::Ordering;

/// The most members that a struct or array may have when it is a value rather than in memory.
const MAX_MEMBERS: u64 = 64;

#[derive(Clone, Copy)]
pub(super) struct Scalar {
    pub(super) ty: Type,
    /// The width that LLVM gives it, which may be less than `ty`'s.
    pub(super) bits: u32,
}

impl Scalar {
    pub(super) fn of(ty: llvm::Type) -> Result<Self> {
        let (ty, bits) = match ty.shape() {
            Shape::Int(bits) => (Type::int_with_byte_size(container_bytes(bits)), bits),
            Shape::Float => (Some(F32), 32),
            Shape::Double => (Some(F64), 64),
            _ => (None, 0),
        };
        let Some(ty) = ty else { bail!("a vector or a very wide number") };
        Ok(Self { ty, bits })
    }

    pub(super) fn spare_bits(self) -> u32 {
        self.ty.bits() - self.bits
    }

    pub(super) fn mask(self) -> u128 {
        u128::MAX >> (128 - self.bits)
    }
}

fn container_bytes(bits: u32) -> u16 {
    bits.div_ceil(8).next_power_of_two().try_into().unwrap_or(u16::MAX)
}

/// The offset and type of each member of a struct or array; nothing for other types.
pub(super) fn members(ty: llvm::Type, layout: Layout) -> Result<Option<Vec<(u64, llvm::Type)>>> {
    Ok(match ty.shape() {
        Shape::Void => Some(Vec::new()),
        Shape::Struct(fields) => {
            Some((0..).map(|at| layout.offset(ty, at)).take(fields.len()).zip(fields).collect())
        }
        Shape::Array(element, length) => {
            ensure!(length <= MAX_MEMBERS, "a large array as a value");
            Some((0..length).map(|at| (at * layout.size(element), element)).collect())
        }
        _ => None,
    })
}

/// The scalars in a type, with their offsets.
pub(super) fn flatten(ty: llvm::Type, layout: Layout) -> Result<Vec<(u64, Scalar)>> {
    let Some(members) = members(ty, layout)? else { return Ok(vec![(0, Scalar::of(ty)?)]) };
    let mut scalars = Vec::new();
    for (start, member) in members {
        scalars.extend(flatten(member, layout)?.into_iter().map(|(at, it)| (start + at, it)));
    }
    Ok(scalars)
}

impl Translator<'_> {
    pub(super) fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    pub(super) fn integer(&mut self, scalar: Scalar, value: u128) -> Value {
        let value = value & scalar.mask();
        if scalar.ty != I128 {
            return self.builder.ins().iconst(scalar.ty, value as i64);
        }
        let [low, high] =
            [value, value >> 64].map(|half| self.builder.ins().iconst(I64, half as i64));
        self.builder.ins().iconcat(low, high)
    }

    /// Clears the spare bits.
    pub(super) fn wrap(&mut self, scalar: Scalar, value: Value) -> Value {
        if scalar.spare_bits() == 0 {
            return value;
        }
        let mask = self.integer(scalar, u128::MAX);
        self.builder.ins().band(value, mask)
    }

    /// Fills the spare bits with the sign, if `signed`.
    pub(super) fn extend_in_place(&mut self, scalar: Scalar, value: Value, signed: bool) -> Value {
        if !signed || scalar.spare_bits() == 0 {
            return value;
        }
        let spare = self.builder.ins().iconst(I64, i64::from(scalar.spare_bits()));
        let raised = self.builder.ins().ishl(value, spare);
        self.builder.ins().sshr(raised, spare)
    }

    pub(super) fn resize(&mut self, value: Value, to: Type, signed: bool) -> Value {
        match self.type_of(value).bits().cmp(&to.bits()) {
            Ordering::Equal => value,
            Ordering::Greater => self.builder.ins().ireduce(to, value),
            Ordering::Less if signed => self.builder.ins().sextend(to, value),
            Ordering::Less => self.builder.ins().uextend(to, value),
        }
    }

    /// An integer operand's value in the type `to`.
    pub(super) fn resized(&mut self, source: llvm::Value, to: Type, signed: bool) -> Result<Value> {
        let value = self.value(source)?;
        let value = self.extend_in_place(Scalar::of(source.ty())?, value, signed);
        Ok(self.resize(value, to, signed))
    }
}
