//! Turns the optimizer on in a JIT, by wrapping its `Module`.

use clif_memopt::OptimizingModule;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, StackSlotData, StackSlotKind};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};

fn main() -> anyhow::Result<()> {
    let builder = JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names())?;
    // This is the only line that differs from a JIT without the optimizer.
    let mut module = OptimizingModule::new(JITModule::new(builder));

    // `area(width, height)` keeps its arguments in a structure on the stack.
    let mut context = module.make_context();
    context.func.signature.params.extend([AbiParam::new(I64); 2]);
    context.func.signature.returns.push(AbiParam::new(I64));
    let mut scratch = FunctionBuilderContext::new();
    let mut body = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = body.create_block();
    body.append_block_params_for_function_params(entry);
    body.switch_to_block(entry);
    body.seal_block(entry);
    let size = body.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 16, 3));
    for (index, offset) in [(0, 0), (1, 8)] {
        let field = body.block_params(entry)[index];
        body.ins().stack_store(I64, field, size, offset);
    }
    let [width, height] = [0, 8].map(|offset| body.ins().stack_load(I64, I64, size, offset));
    let product = body.ins().imul(width, height);
    body.ins().return_(&[product]);
    body.finalize(module.target_config());

    let id = module.declare_function("area", Linkage::Export, &context.func.signature)?;
    module.define_function(id, &mut context)?;
    module.finalize_definitions()?;
    // SAFETY: the function was declared with this signature.
    let area: extern "C" fn(i64, i64) -> i64 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };

    assert_eq!(area(6, 7), 42);
    assert_eq!(context.func.fixed_stack_size(), 0);
    println!("area(6, 7) = {}, after {} rewrites", area(6, 7), module.stats().rewrites());
    Ok(())
}

#[test]
fn runs() -> anyhow::Result<()> {
    main()
}
