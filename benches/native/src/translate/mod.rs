//! Translates LLVM IR to CLIF one instruction at a time, as a frontend for Cranelift would.
//!
//! A struct or array value becomes one CLIF value per scalar in it. An integer of unusual width
//! lives in the next wider type, with the spare bits zero.

mod arithmetic;
mod call;
mod control;
mod intrinsic;
mod memory;
mod scalar;
#[cfg(test)]
mod tests;
mod value;
mod volatile;

pub(crate) use volatile::Volatile;

use crate::llvm::{self, LLVMOpcode, Layout, Module};
use anyhow::{Result, ensure};
use cranelift_codegen::ir::{Block, FuncRef, Function, GlobalValue, Signature, StackSlot};
use cranelift_codegen::ir::{UserFuncName, Value};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use std::collections::HashMap;
use target_lexicon::PointerWidth;

const TARGET: TargetFrontendConfig = TargetFrontendConfig {
    default_call_conv: CallConv::SystemV,
    pointer_width: PointerWidth::U64,
    page_size_align_log2: 12,
};

/// Each function's name, with its CLIF or with what it uses that cannot be translated.
pub(crate) fn translate(module: &Module, volatile: Volatile) -> Vec<(String, Result<Function>)> {
    module
        .definitions()
        .map(|it| (it.name(), translate_function(it, module.layout(), volatile)))
        .collect()
}

fn translate_function(source: llvm::Value, layout: Layout, volatile: Volatile) -> Result<Function> {
    ensure!(!source.function_type().is_variadic(), "variable arguments");
    let name = UserFuncName::testcase(source.name());
    let mut function = Function::with_name_signature(name, call::signature(source, layout)?);
    let mut context = FunctionBuilderContext::new();
    let mut translator = Translator {
        layout,
        volatile,
        builder: FunctionBuilder::new(&mut function, &mut context),
        values: HashMap::new(),
        blocks: HashMap::new(),
        slots: HashMap::new(),
        addresses: HashMap::new(),
        symbols: HashMap::new(),
        callees: HashMap::new(),
    };
    translator.body(source)?;
    translator.builder.seal_all_blocks();
    translator.builder.finalize(TARGET);
    Ok(function)
}

struct Translator<'a> {
    layout: Layout,
    volatile: Volatile,
    builder: FunctionBuilder<'a>,
    values: HashMap<llvm::Value, Vec<Value>>,
    blocks: HashMap<llvm::Value, Block>,
    slots: HashMap<llvm::Value, StackSlot>,
    /// The result of each `getelementptr`, as a value plus a constant.
    addresses: HashMap<llvm::Value, (Value, i64)>,
    symbols: HashMap<llvm::Value, GlobalValue>,
    /// A variadic function has one entry for each way in which it is called.
    callees: HashMap<(String, Signature), FuncRef>,
}

impl Translator<'_> {
    /// Translates an instruction or a constant expression, and returns its result.
    fn operation(&mut self, it: llvm::Value) -> Result<Vec<Value>> {
        use LLVMOpcode::*;
        let operands = it.operands();
        let nothing = |()| Vec::new();
        match it.opcode() {
            LLVMRet | LLVMBr | LLVMSwitch | LLVMUnreachable => self.terminator(it).map(nothing),
            LLVMLoad => self.load(it, operands[0]),
            LLVMStore => self.store(it, operands[0], operands[1]).map(nothing),
            LLVMGetElementPtr => {
                self.element_address(it).map(|address| vec![self.displace(address)])
            }
            LLVMCall => self.call(it),
            LLVMSelect => self.select(&operands),
            LLVMExtractValue | LLVMInsertValue => self.access_member(it, &operands),
            LLVMFreeze => self.parts(operands[0]),
            _ => Ok(vec![self.arithmetic(it, &operands)?]),
        }
    }
}
