//! Arithmetic, comparisons and conversions.

use super::Translator;
use super::scalar::Scalar;
use crate::llvm::{self, LLVMIntPredicate, LLVMOpcode, LLVMOpcode::*, LLVMRealPredicate};
use anyhow::{Result, bail, ensure};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I32, I64, I128};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

impl Translator<'_> {
    pub(super) fn arithmetic(
        &mut self,
        it: llvm::Value,
        operands: &[llvm::Value],
    ) -> Result<Value> {
        match (it.opcode(), operands) {
            (LLVMICmp, &[a, b]) => self.compare(int_condition(it.int_predicate()), a, b),
            (LLVMFCmp, &[a, b]) => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                Ok(self.builder.ins().fcmp(float_condition(it.real_predicate())?, a, b))
            }
            (LLVMFence | LLVMAtomicRMW | LLVMAtomicCmpXchg, _) => bail!("an atomic operation"),
            (opcode, &[a]) => self.unary(opcode, a, Scalar::of(it.ty())?),
            (opcode, &[a, b]) => self.binary(opcode, a, b),
            (opcode, _) => bail!("{opcode:?}"),
        }
    }

    /// Two operands of one type, with their signs in their spare bits if `signed`.
    fn pair(&mut self, a: llvm::Value, b: llvm::Value, signed: bool) -> Result<(Value, Value)> {
        let ty = Scalar::of(a.ty())?.ty;
        Ok((self.resized(a, ty, signed)?, self.resized(b, ty, signed)?))
    }

    pub(super) fn compare(
        &mut self,
        condition: IntCC,
        a: llvm::Value,
        b: llvm::Value,
    ) -> Result<Value> {
        let (a, b) = self.pair(a, b, condition != condition.unsigned())?;
        Ok(self.builder.ins().icmp(condition, a, b))
    }

    fn binary(&mut self, opcode: LLVMOpcode, a: llvm::Value, b: llvm::Value) -> Result<Value> {
        let scalar = Scalar::of(a.ty())?;
        let divides = matches!(opcode, LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem);
        ensure!(!divides || scalar.ty != I128, "a division of 128 bits");
        let (a, b) = self.pair(a, b, matches!(opcode, LLVMSDiv | LLVMSRem | LLVMAShr))?;
        let ins = self.builder.ins();
        let overflowing = match opcode {
            LLVMAdd => ins.iadd(a, b),
            LLVMSub => ins.isub(a, b),
            LLVMMul => ins.imul(a, b),
            LLVMSDiv => ins.sdiv(a, b),
            LLVMSRem => ins.srem(a, b),
            LLVMShl => ins.ishl(a, b),
            LLVMAShr => ins.sshr(a, b),
            _ => {
                return Ok(match opcode {
                    LLVMUDiv => ins.udiv(a, b),
                    LLVMURem => ins.urem(a, b),
                    LLVMLShr => ins.ushr(a, b),
                    LLVMAnd => ins.band(a, b),
                    LLVMOr => ins.bor(a, b),
                    LLVMXor => ins.bxor(a, b),
                    LLVMFAdd => ins.fadd(a, b),
                    LLVMFSub => ins.fsub(a, b),
                    LLVMFMul => ins.fmul(a, b),
                    LLVMFDiv => ins.fdiv(a, b),
                    _ => bail!("{opcode:?}"),
                });
            }
        };
        Ok(self.wrap(scalar, overflowing))
    }

    fn unary(&mut self, opcode: LLVMOpcode, source: llvm::Value, to: Scalar) -> Result<Value> {
        match opcode {
            LLVMTrunc | LLVMZExt | LLVMSExt | LLVMPtrToInt | LLVMPtrToAddr | LLVMIntToPtr => {
                let value = self.resized(source, to.ty, opcode == LLVMSExt)?;
                Ok(if opcode == LLVMZExt { value } else { self.wrap(to, value) })
            }
            LLVMFPToSI | LLVMFPToUI => self.truncate_float(source, to, opcode == LLVMFPToSI),
            LLVMSIToFP | LLVMUIToFP => self.make_float(source, to, opcode == LLVMSIToFP),
            _ => {
                let value = self.value(source)?;
                let ins = self.builder.ins();
                Ok(match opcode {
                    LLVMFNeg => ins.fneg(value),
                    LLVMFPExt => ins.fpromote(to.ty, value),
                    LLVMFPTrunc => ins.fdemote(to.ty, value),
                    LLVMBitCast => ins.bitcast(to.ty, MemFlagsData::new(), value),
                    _ => bail!("{opcode:?}"),
                })
            }
        }
    }

    /// Converts to an integer. Only one of 32 or 64 bits saturates.
    pub(super) fn truncate_float(
        &mut self,
        source: llvm::Value,
        to: Scalar,
        signed: bool,
    ) -> Result<Value> {
        ensure!(to.ty != I128, "a conversion to 128 bits");
        let (value, ty) = (self.value(source)?, if to.ty == I64 { I64 } else { I32 });
        let ins = self.builder.ins();
        let value =
            if signed { ins.fcvt_to_sint_sat(ty, value) } else { ins.fcvt_to_uint_sat(ty, value) };
        let value = self.resize(value, to.ty, signed);
        Ok(self.wrap(to, value))
    }

    fn make_float(&mut self, source: llvm::Value, to: Scalar, signed: bool) -> Result<Value> {
        let from = Scalar::of(source.ty())?.ty;
        ensure!(from != I128, "a conversion from 128 bits");
        let value = self.resized(source, from, signed)?;
        let ins = self.builder.ins();
        Ok(if signed { ins.fcvt_from_sint(to.ty, value) } else { ins.fcvt_from_uint(to.ty, value) })
    }
}

fn int_condition(predicate: LLVMIntPredicate) -> IntCC {
    use LLVMIntPredicate::*;
    match predicate {
        LLVMIntEQ => IntCC::Equal,
        LLVMIntNE => IntCC::NotEqual,
        LLVMIntUGT => IntCC::UnsignedGreaterThan,
        LLVMIntUGE => IntCC::UnsignedGreaterThanOrEqual,
        LLVMIntULT => IntCC::UnsignedLessThan,
        LLVMIntULE => IntCC::UnsignedLessThanOrEqual,
        LLVMIntSGT => IntCC::SignedGreaterThan,
        LLVMIntSGE => IntCC::SignedGreaterThanOrEqual,
        LLVMIntSLT => IntCC::SignedLessThan,
        LLVMIntSLE => IntCC::SignedLessThanOrEqual,
    }
}

fn float_condition(predicate: LLVMRealPredicate) -> Result<FloatCC> {
    use LLVMRealPredicate::*;
    Ok(match predicate {
        LLVMRealOEQ => FloatCC::Equal,
        LLVMRealOGT => FloatCC::GreaterThan,
        LLVMRealOGE => FloatCC::GreaterThanOrEqual,
        LLVMRealOLT => FloatCC::LessThan,
        LLVMRealOLE => FloatCC::LessThanOrEqual,
        LLVMRealONE => FloatCC::OrderedNotEqual,
        LLVMRealORD => FloatCC::Ordered,
        LLVMRealUNO => FloatCC::Unordered,
        LLVMRealUEQ => FloatCC::UnorderedOrEqual,
        LLVMRealUGT => FloatCC::UnorderedOrGreaterThan,
        LLVMRealUGE => FloatCC::UnorderedOrGreaterThanOrEqual,
        LLVMRealULT => FloatCC::UnorderedOrLessThan,
        LLVMRealULE => FloatCC::UnorderedOrLessThanOrEqual,
        LLVMRealUNE => FloatCC::NotEqual,
        LLVMRealPredicateFalse | LLVMRealPredicateTrue => bail!("a constant comparison"),
    })
}
