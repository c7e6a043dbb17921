//! Places in memory, and the copying and reference counting that go with using them.

use super::{Lowering, Operand};
use crate::error;
use crate::program::name_of;
use crate::types::{Type, WORD};
use anyhow::Result;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, TrapCode, Value,
};
use cranelift_module::FuncId;
use syn::{Expr, ExprField, ExprIndex, Member};

const NULL_REFERENCE: TrapCode = TrapCode::unwrap_user(1);

#[derive(Clone, Copy)]
enum Base {
    Slot(StackSlot),
    Pointer(Value),
}

/// Where a value is stored.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) ty: Type,
    base: Base,
    offset: u32,
}

impl Place {
    pub(super) fn at(pointer: Value, ty: Type) -> Self {
        Self { ty, base: Base::Pointer(pointer), offset: 0 }
    }

    pub(super) fn part(&self, offset: u32, ty: Type) -> Self {
        Self { ty, base: self.base, offset: self.offset + offset }
    }
}

impl Lowering<'_, '_> {
    pub(super) fn slot(&mut self, ty: Type) -> Place {
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.size().max(WORD), 3);
        Place { ty, base: Base::Slot(self.builder.create_sized_stack_slot(slot)), offset: 0 }
    }

    /// Moves a value into a new local.
    pub(super) fn bind(&mut self, name: &str, operand: Operand) -> Place {
        let place = self.slot(operand.ty.clone());
        self.put(&place, operand.value);
        self.locals.push((name.into(), place.clone()));
        place
    }

    /// Releases the locals after the first `depth`, for code that leaves their scope.
    pub(super) fn release_locals(&mut self, depth: usize) {
        for index in (depth..self.locals.len()).rev() {
            self.count_references(self.symbols.release, &self.locals[index].1.clone());
        }
    }

    /// Runs `emit` in a scope of its own.
    pub(super) fn scoped<T>(&mut self, emit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.locals.len();
        let result = emit(self)?;
        self.release_locals(depth);
        self.locals.truncate(depth);
        Ok(result)
    }

    /// Calls `helper` on each reference that a place holds.
    pub(super) fn count_references(&mut self, helper: FuncId, place: &Place) {
        for offset in place.ty.references(0) {
            let object = self.take(&place.part(offset, Type::Int)).value;
            self.call_function(helper, &[object]);
        }
    }

    fn address(&mut self, place: &Place) -> Value {
        match place.base {
            Base::Slot(slot) => self.builder.ins().stack_addr(I64, slot, place.offset as i32),
            Base::Pointer(pointer) if place.offset == 0 => pointer,
            Base::Pointer(pointer) => {
                self.builder.ins().iadd_imm_u(pointer, i64::from(place.offset))
            }
        }
    }

    /// Moves the value out of a place. An aggregate stays where it is.
    pub(super) fn take(&mut self, place: &Place) -> Operand {
        let mut value = self.address(place);
        if !place.ty.is_aggregate() {
            value = self.builder.ins().load(place.ty.clif(), MemFlagsData::trusted(), value, 0);
        }
        Operand { ty: place.ty.clone(), value }
    }

    /// Moves a value into a place that holds none.
    pub(super) fn put(&mut self, place: &Place, value: Value) {
        let (address, flags) = (self.address(place), MemFlagsData::trusted());
        if place.ty.is_aggregate() {
            let (target, size) = (self.module.target_config(), place.ty.size().into());
            self.builder.emit_small_memory_copy(target, address, value, size, 8, 8, true, flags);
        } else {
            self.builder.ins().store(flags, value, address, 0);
        }
    }

    /// Copies the value in a place.
    pub(super) fn read(&mut self, place: &Place) -> Operand {
        let operand = self.take(place);
        if let Type::Ref(_) = operand.ty {
            self.call_function(self.symbols.retain, &[operand.value]);
        }
        if !operand.ty.is_aggregate() {
            return operand;
        }
        self.count_references(self.symbols.retain, place);
        let copy = self.slot(operand.ty);
        self.put(&copy, operand.value);
        self.take(&copy)
    }

    /// Replaces the value in a place. The old one is released last, when the scope ends, since
    /// that may free the place itself.
    pub(super) fn write(&mut self, place: &Place, value: Value) {
        if !place.ty.references(0).is_empty() {
            let old = self.take(place);
            self.bind("", old);
        }
        self.put(place, value);
    }

    /// The place that an expression names. Any other value goes into a temporary.
    pub(super) fn place(&mut self, expr: &Expr) -> Result<Place> {
        let name = name_of(expr);
        let local = self.locals.iter().rev().find(|(local, _)| Some(local) == name.as_ref());
        match (expr, local) {
            (_, Some((_, place))) => Ok(place.clone()),
            (Expr::Field(field), _) => self.field(field),
            (Expr::Index(index), _) => self.index(index),
            (Expr::Path(_), _) => Err(error(expr, "unknown variable")),
            _ => self.expression(expr).map(|operand| self.bind("", operand)),
        }
    }

    fn field(&mut self, expr: &ExprField) -> Result<Place> {
        let mut place = self.place(&expr.base)?;
        if let Type::Ref(name) = &place.ty
            && let Some(definition) = self.program.structs.get(name)
        {
            let object = self.take(&place).value;
            self.builder.ins().trapz(object, NULL_REFERENCE);
            place = Place::at(object, Type::Int).part(WORD, Type::Struct(definition.clone()));
        }
        if let (Type::Struct(definition), Member::Named(name)) = (&place.ty, &expr.member)
            && let Some(field) = definition.fields.iter().find(|field| name == &field.name)
        {
            return Ok(place.part(field.offset, field.ty.clone()));
        }
        Err(error(&expr.member, format!("`{}` has no such field", place.ty)))
    }

    fn index(&mut self, expr: &ExprIndex) -> Result<Place> {
        // The index comes first, so that it cannot free the object that the array is in.
        let index = self.typed(&expr.index, &Type::Int)?;
        let array = self.place(&expr.expr)?;
        let Type::Array(_, length) = array.ty else {
            return Err(error(&expr.expr, format!("`{}` is not an array", array.ty)));
        };
        let inside =
            self.builder.ins().icmp_imm_u(IntCC::UnsignedLessThan, index, i64::from(length));
        self.builder.ins().trapz(inside, TrapCode::HEAP_OUT_OF_BOUNDS);
        Ok(self.element(&array, index))
    }

    /// An array's element at an index that is known to be in bounds.
    pub(super) fn element(&mut self, array: &Place, index: Value) -> Place {
        let Type::Array(element, _) = &array.ty else { unreachable!("callers pass an array") };
        let start = self.address(array);
        let offset = self.builder.ins().imul_imm_u(index, i64::from(element.size()));
        Place::at(self.builder.ins().iadd(start, offset), Type::clone(element))
    }
}
