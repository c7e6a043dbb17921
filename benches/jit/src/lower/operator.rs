//! Arithmetic, comparisons, logic and casts. Integers are unsigned, and wrap.

use super::{Lowering, Operand};
use crate::error;
use crate::types::Type;
use anyhow::Result;
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I64};
use syn::{BinOp, ExprBinary, ExprCast, ExprUnary, UnOp};

impl Lowering<'_, '_> {
    pub(super) fn unary(&mut self, expr: &ExprUnary) -> Result<Operand> {
        let Operand { ty, value } = self.expression(&expr.expr)?;
        let value = match (expr.op, &ty) {
            (UnOp::Neg(_), Type::Float) => self.builder.ins().fneg(value),
            (UnOp::Not(_), Type::Bool) => self.builder.ins().bxor_imm_u(value, 1),
            _ => return Err(error(expr, format!("`{ty}` has no such operator"))),
        };
        Ok(Operand { ty, value })
    }

    pub(super) fn cast(&mut self, expr: &ExprCast) -> Result<Operand> {
        let (from, to) = (self.expression(&expr.expr)?, self.program.resolve(&expr.ty)?);
        let value = match (&from.ty, &to) {
            (Type::Int, Type::Float) => self.builder.ins().fcvt_from_uint(F64, from.value),
            (Type::Float, Type::Int) => self.builder.ins().fcvt_to_uint_sat(I64, from.value),
            (Type::Bool, Type::Int) => from.value,
            (from, _) => return Err(error(expr, format!("cannot cast `{from}` to `{to}`"))),
        };
        Ok(Operand { ty: to, value })
    }

    pub(super) fn binary(&mut self, expr: &ExprBinary) -> Result<Operand> {
        use BinOp::{AddAssign, And, BitXorAssign, MulAssign, Or, SubAssign};
        match expr.op {
            And(_) | Or(_) => self.short_circuit(expr),
            AddAssign(_) | SubAssign(_) | MulAssign(_) | BitXorAssign(_) => self.scoped(|this| {
                let right = this.expression(&expr.right)?;
                let place = this.place(&expr.left)?;
                let left = this.take(&place);
                let result = this.operate(expr.op, left, right)?;
                this.put(&place, result.value);
                Ok(this.unit())
            }),
            op => {
                let (left, right) = (self.expression(&expr.left)?, self.expression(&expr.right)?);
                self.operate(op, left, right)
            }
        }
    }

    fn short_circuit(&mut self, expr: &ExprBinary) -> Result<Operand> {
        let result = self.slot(Type::Bool);
        let left = self.typed(&expr.left, &Type::Bool)?;
        self.put(&result, left);
        let (undecided, done) = (self.builder.create_block(), self.builder.create_block());
        match expr.op {
            BinOp::And(_) => self.builder.ins().brif(left, undecided, &[], done, &[]),
            _ => self.builder.ins().brif(left, done, &[], undecided, &[]),
        };
        self.builder.switch_to_block(undecided);
        let right = self.typed(&expr.right, &Type::Bool)?;
        self.put(&result, right);
        self.jump_then_resume(done, done);
        Ok(self.take(&result))
    }

    fn operate(&mut self, op: BinOp, left: Operand, right: Operand) -> Result<Operand> {
        use BinOp::*;
        use Type::{Float, Int};
        let (a, b, ins) = (left.value, right.value, self.builder.ins());
        let value = match (&left.ty, &right.ty, op, comparison(op)) {
            (Int, Int, _, Some((condition, _))) => ins.icmp(condition, a, b),
            (Int, Int, Add(_) | AddAssign(_), _) => ins.iadd(a, b),
            (Int, Int, Sub(_) | SubAssign(_), _) => ins.isub(a, b),
            (Int, Int, Mul(_) | MulAssign(_), _) => ins.imul(a, b),
            (Int, Int, Div(_), _) => ins.udiv(a, b),
            (Int, Int, Rem(_), _) => ins.urem(a, b),
            (Int, Int, BitAnd(_), _) => ins.band(a, b),
            (Int, Int, BitOr(_), _) => ins.bor(a, b),
            (Int, Int, BitXor(_) | BitXorAssign(_), _) => ins.bxor(a, b),
            (Int, Int, Shl(_), _) => ins.ishl(a, b),
            (Int, Int, Shr(_), _) => ins.ushr(a, b),
            (Float, Float, _, Some((_, condition))) => ins.fcmp(condition, a, b),
            (Float, Float, Add(_) | AddAssign(_), _) => ins.fadd(a, b),
            (Float, Float, Sub(_) | SubAssign(_), _) => ins.fsub(a, b),
            (Float, Float, Mul(_) | MulAssign(_), _) => ins.fmul(a, b),
            (Float, Float, Div(_), _) => ins.fdiv(a, b),
            (left, right, ..) => {
                return Err(error(&op, format!("`{left}` and `{right}` have no such operator")));
            }
        };
        Ok(match comparison(op) {
            Some(_) => Operand { ty: Type::Bool, value: self.builder.ins().uextend(I64, value) },
            None => Operand { ty: left.ty, value },
        })
    }
}

fn comparison(op: BinOp) -> Option<(IntCC, FloatCC)> {
    Some(match op {
        BinOp::Eq(_) => (IntCC::Equal, FloatCC::Equal),
        BinOp::Ne(_) => (IntCC::NotEqual, FloatCC::NotEqual),
        BinOp::Lt(_) => (IntCC::UnsignedLessThan, FloatCC::LessThan),
        BinOp::Le(_) => (IntCC::UnsignedLessThanOrEqual, FloatCC::LessThanOrEqual),
        BinOp::Gt(_) => (IntCC::UnsignedGreaterThan, FloatCC::GreaterThan),
        BinOp::Ge(_) => (IntCC::UnsignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual),
        _ => return None,
    })
}
