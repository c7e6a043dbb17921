//! Operands: earlier results, constants and symbols; and values that have several parts.

use super::scalar::{Scalar, flatten, members};
use super::{Translator, call};
use crate::llvm::{self, LLVMValueKind::*};
use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::ir::types::{F32, F64, I64};
use cranelift_codegen::ir::{ExternalName, GlobalValueData, InstBuilder, Value};

impl Translator<'_> {
    /// The value of a scalar operand.
    pub(super) fn value(&mut self, source: llvm::Value) -> Result<Value> {
        Scalar::of(source.ty())?;
        Ok(self.parts(source)?[0])
    }

    /// The parts of all of these operands, in one list.
    pub(super) fn all_parts(&mut self, sources: &[llvm::Value]) -> Result<Vec<Value>> {
        Ok(sources.iter().map(|&it| self.parts(it)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// An operand's scalars. Constants and addresses are made anew at each use.
    pub(super) fn parts(&mut self, source: llvm::Value) -> Result<Vec<Value>> {
        if let Some(parts) = self.values.get(&source) {
            return Ok(parts.clone());
        }
        if let Some(&slot) = self.slots.get(&source) {
            return Ok(vec![self.builder.ins().stack_addr(I64, slot, 0)]);
        }
        if let Some(&address) = self.addresses.get(&source) {
            return Ok(vec![self.displace(address)]);
        }
        if let Some(members) = members(source.ty(), self.layout)? {
            return self.all_parts(&Vec::from_iter((0..members.len()).map(|at| source.member(at))));
        }
        Ok(vec![self.constant(source)?])
    }

    fn constant(&mut self, source: llvm::Value) -> Result<Value> {
        let scalar = Scalar::of(source.ty())?;
        Ok(match source.kind() {
            LLVMConstantIntValueKind => {
                self.integer(scalar, source.as_integer().context("a very wide number")? as u128)
            }
            LLVMConstantFPValueKind => self.real(scalar, source.as_real()),
            LLVMConstantPointerNullValueKind | LLVMUndefValueValueKind | LLVMPoisonValueKind => {
                if scalar.ty.is_float() {
                    self.real(scalar, 0.0)
                } else {
                    self.integer(scalar, 0)
                }
            }
            LLVMConstantExprValueKind => self.operation(source)?[0],
            LLVMFunctionValueKind => {
                let signature = call::signature(source, self.layout)?;
                let function = self.callee(&source.name(), source.is_colocated(), signature);
                self.builder.ins().func_addr(I64, function)
            }
            LLVMGlobalVariableValueKind => self.variable(source)?,
            other => bail!("an operand of the kind {other:?}"),
        })
    }

    fn real(&mut self, scalar: Scalar, value: f64) -> Value {
        match scalar.ty {
            F32 => self.builder.ins().f32const(value as f32),
            F64 => self.builder.ins().f64const(value),
            other => unreachable!("{other} is no floating-point scalar"),
        }
    }

    fn variable(&mut self, source: llvm::Value) -> Result<Value> {
        ensure!(!source.is_thread_local(), "a thread-local variable");
        let symbol = *self.symbols.entry(source).or_insert_with(|| {
            self.builder.create_global_value(GlobalValueData::Symbol {
                name: ExternalName::testcase(source.name()),
                offset: 0.into(),
                colocated: source.is_colocated(),
                tls: false,
            })
        });
        Ok(self.builder.ins().symbol_value(I64, symbol))
    }

    pub(super) fn select(&mut self, operands: &[llvm::Value]) -> Result<Vec<Value>> {
        let condition = self.value(operands[0])?;
        let pairs = self.parts(operands[1])?.into_iter().zip(self.parts(operands[2])?);
        Ok(pairs.map(|(yes, no)| self.builder.ins().select(condition, yes, no)).collect())
    }

    /// Translates `extractvalue` and `insertvalue`.
    pub(super) fn access_member(
        &mut self,
        it: llvm::Value,
        operands: &[llvm::Value],
    ) -> Result<Vec<Value>> {
        let (mut ty, mut start) = (operands[0].ty(), 0);
        for &index in it.indices() {
            let members = members(ty, self.layout)?.context("a member of a scalar")?;
            for &(_, earlier) in &members[..index as usize] {
                start += flatten(earlier, self.layout)?.len();
            }
            ty = members[index as usize].1;
        }
        let member = start..start + flatten(ty, self.layout)?.len();
        let mut parts = self.parts(operands[0])?;
        let Some(&inserted) = operands.get(1) else { return Ok(parts[member].to_vec()) };
        parts[member].copy_from_slice(&self.parts(inserted)?);
        Ok(parts)
    }
}
