//! Signatures and calls, by the System V convention.

use super::scalar::flatten;
use super::{TARGET, Translator};
use crate::llvm::{self, LLVMValueKind, Layout, Position};
use anyhow::{Result, ensure};
use cranelift_codegen::ir::{AbiParam, ArgumentExtension, ArgumentPurpose, ExtFuncData};
use cranelift_codegen::ir::{ExternalName, FuncRef, InstBuilder, Signature, Value};

/// The signature of a function or of a call.
pub(super) fn signature(owner: llvm::Value, layout: Layout) -> Result<Signature> {
    ensure!(owner.has_c_convention(), "a special calling convention");
    let mut signature = Signature::new(TARGET.default_call_conv);
    for (index, param) in owner.params().into_iter().enumerate() {
        signature.params.extend(abi_params(owner, Position::Param(index), param.ty(), layout)?);
    }
    signature.returns =
        abi_params(owner, Position::Result, owner.function_type().result(), layout)?;
    let result_bytes: u32 = signature.returns.iter().map(|it| it.value_type.bytes().max(8)).sum();
    ensure!(result_bytes <= 16, "a result that needs over two registers");
    Ok(signature)
}

fn abi_params(
    owner: llvm::Value,
    at: Position,
    ty: llvm::Type,
    layout: Layout,
) -> Result<Vec<AbiParam>> {
    let has = |attribute| owner.has_attribute(at, attribute);
    let purpose = match owner.copied_type(at) {
        Some(ty) => {
            ArgumentPurpose::StructArgument(layout.size(ty).next_multiple_of(8).try_into()?)
        }
        None if has("sret") => ArgumentPurpose::StructReturn,
        None => ArgumentPurpose::Normal,
    };
    let extension = match (has("zeroext"), has("signext")) {
        (true, _) => ArgumentExtension::Uext,
        (_, true) => ArgumentExtension::Sext,
        _ => ArgumentExtension::None,
    };
    let scalars = flatten(ty, layout)?.into_iter();
    Ok(scalars.map(|(_, it)| AbiParam { value_type: it.ty, purpose, extension }).collect())
}

impl Translator<'_> {
    pub(super) fn call(&mut self, call: llvm::Value) -> Result<Vec<Value>> {
        let callee = call.callee();
        ensure!(callee.kind() != LLVMValueKind::LLVMInlineAsmValueKind, "inline assembly");
        ensure!(!call.has_attribute(Position::Function, "returns_twice"), "setjmp");
        let is_direct = callee.kind() == LLVMValueKind::LLVMFunctionValueKind;
        if is_direct && let Some(name) = callee.name().strip_prefix("llvm.") {
            return self.intrinsic(name, call);
        }

        let signature = signature(call, self.layout)?;
        // Such a callee needs the number of vector registers in `al`, which Cranelift does not set.
        let has_floats = signature.params.iter().any(|param| param.value_type.is_float());
        ensure!(!(has_floats && call.function_type().is_variadic()), "variable arguments");
        let arguments = self.all_parts(&call.params())?;
        let inst = if is_direct {
            let callee = self.callee(&callee.name(), callee.is_colocated(), signature);
            self.builder.ins().call(callee, &arguments)
        } else {
            let (signature, address) =
                (self.builder.import_signature(signature), self.value(callee)?);
            self.builder.ins().call_indirect(signature, address, &arguments)
        };
        let results = self.builder.inst_results(inst).to_vec();
        self.receive(call, Position::Result, call.ty(), &results)
    }

    pub(super) fn callee(&mut self, name: &str, colocated: bool, signature: Signature) -> FuncRef {
        *self.callees.entry((name.into(), signature)).or_insert_with_key(|(name, signature)| {
            let signature = self.builder.import_signature(signature.clone());
            let name = ExternalName::testcase(name);
            self.builder.import_function(ExtFuncData {
                name,
                signature,
                colocated,
                patchable: false,
            })
        })
    }

    /// Clears the spare bits of a parameter or result, which LLVM's code may leave arbitrary.
    pub(super) fn receive(
        &mut self,
        owner: llvm::Value,
        at: Position,
        ty: llvm::Type,
        parts: &[Value],
    ) -> Result<Vec<Value>> {
        if owner.has_attribute(at, "zeroext") {
            return Ok(parts.to_vec());
        }
        let scalars = flatten(ty, self.layout)?.into_iter();
        Ok(scalars.zip(parts).map(|((_, scalar), &part)| self.wrap(scalar, part)).collect())
    }
}
