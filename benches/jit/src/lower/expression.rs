//! Expressions: the dispatch over their kinds, literals and assignments.

use super::{Lowering, Operand, expect};
use crate::error;
use crate::program::name_of;
use crate::types::Type;
use anyhow::Result;
use cranelift_codegen::ir::{InstBuilder, Value};
use syn::{Expr, ExprArray, ExprAssign, ExprRepeat, ExprStruct, Lit, Member};

impl Lowering<'_, '_> {
    pub(super) fn expression(&mut self, expr: &Expr) -> Result<Operand> {
        if let Some(&value) = name_of(expr).and_then(|name| self.program.constants.get(&name)) {
            return Ok(self.integer(Type::Int, value));
        }
        match expr {
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => {
                self.scoped(|this| this.place(expr).map(|place| this.read(&place)))
            }
            Expr::Lit(literal) => self.literal(&literal.lit),
            Expr::Struct(literal) => self.struct_literal(literal),
            Expr::Array(literal) => self.array_literal(literal),
            Expr::Repeat(literal) => self.repeat_literal(literal),
            Expr::Assign(assignment) => self.assign(assignment),
            Expr::Paren(inner) => self.expression(&inner.expr),
            Expr::Unary(operation) => self.unary(operation),
            Expr::Binary(operation) => self.binary(operation),
            Expr::Cast(cast) => self.cast(cast),
            Expr::Call(call) => self.call(call),
            Expr::Block(block) => self.block(&block.block),
            Expr::If(choice) => self.if_else(choice),
            Expr::While(repeat) => self.while_loop(repeat),
            Expr::ForLoop(repeat) => self.for_loop(repeat),
            Expr::Break(exit) => self.break_loop(exit),
            Expr::Return(exit) => self.return_early(exit),
            _ => Err(error(expr, "the language has no such expression")),
        }
    }

    /// An expression that must have the type `ty`.
    pub(super) fn typed(&mut self, expr: &Expr, ty: &Type) -> Result<Value> {
        Ok(expect(self.expression(expr)?, ty, expr)?.value)
    }

    fn literal(&mut self, literal: &Lit) -> Result<Operand> {
        let invalid = |cause| error(literal, cause);
        Ok(match literal {
            Lit::Int(digits) => self.integer(Type::Int, digits.base10_parse().map_err(invalid)?),
            Lit::Bool(truth) => self.integer(Type::Bool, truth.value.into()),
            Lit::Float(digits) => {
                let number: f64 = digits.base10_parse().map_err(invalid)?;
                Operand { ty: Type::Float, value: self.builder.ins().f64const(number) }
            }
            _ => return Err(error(literal, "the language has no such literal")),
        })
    }

    fn struct_literal(&mut self, literal: &ExprStruct) -> Result<Operand> {
        let name = literal.path.get_ident().map(ToString::to_string);
        let definition = name.and_then(|name| self.program.structs.get(&name));
        let definition = definition.ok_or_else(|| error(&literal.path, "unknown struct"))?;
        let place = self.slot(Type::Struct(definition.clone()));
        let mut missing: Vec<_> = definition.fields.iter().collect();
        for given in &literal.fields {
            let is_given = |name| matches!(&given.member, Member::Named(it) if it == name);
            let position = missing.iter().position(|field| is_given(&field.name));
            let field = missing.remove(position.ok_or_else(|| error(given, "unexpected field"))?);
            let value = self.typed(&given.expr, &field.ty)?;
            self.put(&place.part(field.offset, field.ty.clone()), value);
        }
        match missing.first() {
            Some(field) => Err(error(literal, format!("`{}` is missing", field.name))),
            None => Ok(self.take(&place)),
        }
    }

    fn array_literal(&mut self, literal: &ExprArray) -> Result<Operand> {
        let elements = literal.elems.iter().map(|element| self.expression(element));
        let elements = elements.collect::<Result<Vec<_>>>()?;
        let ty = elements.first().ok_or_else(|| error(literal, "the array is empty"))?.ty.clone();
        let array = Type::array(ty.clone(), elements.len() as u64);
        let array = self.slot(array.ok_or_else(|| error(literal, "the array is too large"))?);
        for (index, (element, source)) in (0..).zip(elements.into_iter().zip(&literal.elems)) {
            self.put(
                &array.part(index * ty.size(), ty.clone()),
                expect(element, &ty, source)?.value,
            );
        }
        Ok(self.take(&array))
    }

    fn repeat_literal(&mut self, literal: &ExprRepeat) -> Result<Operand> {
        self.scoped(|this| {
            let original = this.expression(&literal.expr)?;
            let original = this.bind("", original);
            let array = this.slot(this.program.array(original.ty.clone(), &literal.len)?);
            let start = this.integer(Type::Int, 0).value;
            let end = this.integer(Type::Int, this.program.constant(&literal.len)?).value;
            this.count(start, end, |this, index| {
                let (copy, element) = (this.read(&original), this.element(&array, index));
                this.put(&element, copy.value);
                Ok(())
            })?;
            Ok(this.take(&array))
        })
    }

    fn assign(&mut self, assignment: &ExprAssign) -> Result<Operand> {
        self.scoped(|this| {
            let operand = this.expression(&assignment.right)?;
            let place = this.place(&assignment.left)?;
            this.write(&place, expect(operand, &place.ty, &assignment.right)?.value);
            Ok(this.unit())
        })
    }
}
