//! Runs `; run:` lines as machine code.

use crate::case::position;
use anyhow::{Result, anyhow};
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ExternalName, Function, InstBuilder, MemFlagsData, UserExternalName,
};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use cranelift_reader::RunCommand;

/// Holds one argument or result.
type Cell = [u8; 16];

/// Runs the first of `functions`, which may call the others.
pub(crate) fn run(functions: &[Function], commands: &[RunCommand]) -> Result<()> {
    if commands.is_empty() {
        return Ok(());
    }
    let flags = [("opt_level", "speed"), ("enable_llvm_abi_extensions", "true")];
    let mut module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
    let tested = define_all(&mut module, functions)?;
    let driver = define_driver(&mut module, tested)?;
    module.finalize_definitions()?;
    // SAFETY: the driver has this signature.
    let driver: extern "C" fn(*mut Cell) =
        unsafe { std::mem::transmute(module.get_finalized_function(driver)) };

    let results = &functions[0].signature.returns;
    let call = |_: &str, args: &[DataValue]| {
        let mut cells = vec![Cell::default(); args.len().max(results.len())];
        args.iter().zip(&mut cells).for_each(|(arg, cell)| arg.write_to_slice_ne(cell));
        driver(cells.as_mut_ptr());
        let results = results.iter().zip(&cells);
        Ok(results.map(|(it, cell)| DataValue::read_from_slice_ne(cell, it.value_type)).collect())
    };
    commands.iter().try_for_each(|it| it.run(call).map_err(|message| anyhow!(message)))
}

/// Returns the id of the first.
fn define_all(module: &mut JITModule, functions: &[Function]) -> Result<FuncId> {
    let mut ids = Vec::new();
    for func in functions {
        ids.push(module.declare_anonymous_function(&func.signature)?);
    }
    for (func, &id) in functions.iter().zip(&ids) {
        let mut linked = func.clone();
        for (import, data) in &func.dfg.ext_funcs {
            if let Some(callee) = position(&data.name, functions) {
                let name = UserExternalName::new(0, ids[callee].as_u32());
                let name = linked.declare_imported_user_function(name);
                linked.dfg.ext_funcs[import].name = ExternalName::user(name);
            }
        }
        module.define_function(id, &mut Context::for_function(linked))?;
    }
    Ok(ids[0])
}

/// A function that takes `callee`'s arguments from an array of cells, and leaves its results there.
fn define_driver(module: &mut JITModule, callee: FuncId) -> Result<FuncId> {
    let params = module.declarations().get_function_decl(callee).signature.params.clone();
    let mut context = module.make_context();
    let func = &mut context.func;
    func.signature.params.push(AbiParam::new(I64));
    let (callee, block) = (module.declare_func_in_func(callee, func), func.dfg.make_block());
    let (cells, flags) = (func.dfg.append_block_param(block, I64), MemFlagsData::new());
    let offsets = || (0..).step_by(size_of::<Cell>());

    let mut at = FuncCursor::new(func);
    at.insert_block(block);
    let args = params.iter().zip(offsets());
    let args: Vec<_> =
        args.map(|(it, by)| at.ins().load(it.value_type, flags, cells, by)).collect();
    let call = at.ins().call(callee, &args);
    for (result, by) in at.func.dfg.inst_results(call).to_vec().into_iter().zip(offsets()) {
        at.ins().store(flags, result, cells, by);
    }
    at.ins().return_(&[]);

    let id = module.declare_anonymous_function(&context.func.signature)?;
    module.define_function(id, &mut context)?;
    Ok(id)
}
