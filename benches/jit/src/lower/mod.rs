//! Checks types and emits CLIF, in one walk over the syntax tree.
//!
//! An expression's value is owned by whoever receives it: an aggregate is a fresh copy, and each
//! reference in it has been retained. A callee owns its arguments. Aggregates are passed by
//! address, and returned through a last parameter.

mod call;
mod control;
mod expression;
mod memory;
mod operator;

use crate::program::{Function, Program};
use crate::types::Type;
use crate::{error, runtime};
use anyhow::Result;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, UserFuncName, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{DataId, FuncId, Linkage, Module};
use memory::Place;
use std::collections::HashMap;
use syn::spanned::Spanned;

/// Declares a program's functions in `module`, and returns their CLIF in the source's order.
pub fn lower(program: &Program, module: &mut dyn Module) -> Result<Vec<(FuncId, Context)>> {
    let mut symbols = Symbols::declare(program, module)?;
    let mut builder_context = FunctionBuilderContext::new();
    let mut lowered = Vec::new();
    for function in &program.functions {
        let (id, _) = symbols.functions[function.name.as_str()];
        let mut context = module.make_context();
        context.func.name = UserFuncName::user(0, id.as_u32());
        context.func.signature = module.declarations().get_function_decl(id).signature.clone();
        let lowering = Lowering {
            program,
            function,
            symbols: &mut symbols,
            module,
            builder: FunctionBuilder::new(&mut context.func, &mut builder_context),
            locals: Vec::new(),
            loops: Vec::new(),
            result_buffer: None,
        };
        lowering.body()?;
        lowered.push((id, context));
    }
    Ok(lowered)
}

/// What has been declared in the module.
struct Symbols<'p> {
    allocate: FuncId,
    retain: FuncId,
    release: FuncId,
    functions: HashMap<&'p str, (FuncId, &'p Function)>,
    shapes: HashMap<String, DataId>,
}

impl<'p> Symbols<'p> {
    fn declare(program: &'p Program, module: &mut dyn Module) -> Result<Self> {
        let mut declare = |name: &str, linkage, params: Vec<&Type>, result: &Type| -> Result<_> {
            let mut signature = module.make_signature();
            signature.params.extend(params.iter().map(|ty| AbiParam::new(ty.clif())));
            match result {
                Type::Unit => {}
                ty if ty.is_aggregate() => signature.params.push(AbiParam::new(ty.clif())),
                ty => signature.returns.push(AbiParam::new(ty.clif())),
            }
            Ok(module.declare_function(name, linkage, &signature)?)
        };
        let mut functions = HashMap::new();
        for function in &program.functions {
            let params = function.params.iter().map(|(_, ty)| ty).collect();
            let id = declare(&function.name, Linkage::Local, params, &function.result)?;
            if functions.insert(function.name.as_str(), (id, function)).is_some() {
                return Err(error(&function.body, "this function is already defined"));
            }
        }
        let mut helper = |name, result| declare(name, Linkage::Import, vec![&Type::Int], result);
        Ok(Self {
            allocate: helper(runtime::ALLOCATE, &Type::Int)?,
            retain: helper(runtime::RETAIN, &Type::Unit)?,
            release: helper(runtime::RELEASE, &Type::Unit)?,
            functions,
            shapes: HashMap::new(),
        })
    }
}

/// An expression's value: a scalar, the address of an aggregate, or a dummy for `()`.
#[derive(Clone)]
struct Operand {
    ty: Type,
    value: Value,
}

/// The state of one function's translation.
struct Lowering<'a, 'p> {
    program: &'p Program,
    function: &'p Function,
    symbols: &'a mut Symbols<'p>,
    module: &'a mut dyn Module,
    builder: FunctionBuilder<'a>,
    /// The locals in scope, the innermost last. A temporary that must be released has no name.
    locals: Vec<(String, Place)>,
    /// For each enclosing loop: its exit, and how many locals were in scope outside it.
    loops: Vec<(ir::Block, usize)>,
    result_buffer: Option<Value>,
}

impl Lowering<'_, '_> {
    fn body(mut self) -> Result<()> {
        let function = self.function;
        let entry = self.builder.create_block();
        self.builder.append_block_params_for_function_params(entry);
        self.builder.switch_to_block(entry);
        let arguments = self.builder.block_params(entry).to_vec();
        self.result_buffer = arguments.get(function.params.len()).copied();
        for ((name, ty), value) in function.params.iter().zip(arguments) {
            self.bind(name, Operand { ty: ty.clone(), value });
        }

        let result = self.block(&function.body)?;
        self.leave(expect(result, &function.result, &function.body)?);
        self.builder.seal_all_blocks();
        self.builder.finalize(self.module.target_config());
        Ok(())
    }

    fn integer(&mut self, ty: Type, bits: u64) -> Operand {
        Operand { value: self.builder.ins().iconst(ty.clif(), bits.cast_signed()), ty }
    }

    fn unit(&mut self) -> Operand {
        self.integer(Type::Unit, 0)
    }
}

/// Checks that `operand`, which came from `source`, can be used as a `ty`.
fn expect(operand: Operand, ty: &Type, source: &impl Spanned) -> Result<Operand> {
    if !ty.accepts(&operand.ty) {
        return Err(error(source, format!("expected `{ty}`, found `{}`", operand.ty)));
    }
    Ok(Operand { ty: ty.clone(), ..operand })
}
