use clif_memopt::{Config, Definition, Optimizer, Stats};
use cranelift_codegen::Context;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, ExtFuncData, ExternalName, FuncRef, Function, Inst, InstBuilder,
    MemFlagsData, Opcode, Signature, StackSlotData, StackSlotKind, UserExternalName, UserFuncName,
    Value,
};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

pub(crate) fn isa_for(triple: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    flags.set("enable_llvm_abi_extensions", "true").unwrap();
    isa::lookup_by_name(triple).unwrap().finish(settings::Flags::new(flags)).unwrap()
}

pub(crate) fn x64() -> OwnedTargetIsa {
    isa_for("x86_64-unknown-linux-gnu")
}

fn signature(call_conv: CallConv) -> Signature {
    let word = AbiParam::new(I64);
    Signature { params: vec![word; 3], returns: vec![word], call_conv }
}

/// A function that takes three `i64`s and returns the one that `body` does.
pub(crate) fn function(body: impl FnOnce(&mut FunctionBuilder, [Value; 3]) -> Value) -> Function {
    numbered(0, CallConv::triple_default(&target_lexicon::HOST), body)
}

/// The same, under the name that `import` gives to `number`.
pub(crate) fn numbered(
    number: u32,
    convention: CallConv,
    body: impl FnOnce(&mut FunctionBuilder, [Value; 3]) -> Value,
) -> Function {
    let name = UserFuncName::user(0, number);
    let mut func = Function::with_name_signature(name, signature(convention));
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let params = builder.block_params(entry).try_into().unwrap();
    let result = body(&mut builder, params);
    builder.ins().return_(&[result]);
    builder.seal_all_blocks();
    builder.finalize(x64().frontend_config());
    func
}

/// Declares a callee with the `tail` convention.
pub(crate) fn import(func: &mut Function, number: u32) -> FuncRef {
    let name = func.declare_imported_user_function(UserExternalName::new(0, number));
    let signature = func.import_signature(signature(CallConv::Tail));
    let name = ExternalName::user(name);
    func.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
}

pub(crate) fn call(b: &mut FunctionBuilder, number: u32, args: [Value; 3]) -> Value {
    let callee = import(b.func, number);
    let call = b.ins().call(callee, &args);
    b.inst_results(call)[0]
}

/// The address of a new slot.
pub(crate) fn slot(b: &mut FunctionBuilder, size: u32) -> Value {
    let slot = b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3));
    b.ins().stack_addr(I64, slot, 0)
}

pub(crate) fn copy(b: &mut FunctionBuilder, to: Value, from: Value, size: i64) {
    let size = b.ins().iconst(I64, size);
    b.call_memcpy(x64().frontend_config(), to, from, size);
}

/// Flags by their names in CLIF, which unlike their setters are the same in every release.
pub(crate) fn flags(names: &str) -> MemFlagsData {
    let mut flags = MemFlagsData::new();
    names.split(' ').for_each(|name| assert_eq!(flags.set_by_name(name), Ok(true)));
    flags
}

pub(crate) fn tagged(b: &mut FunctionBuilder) -> MemFlagsData {
    let region = AliasRegionData { user_id: 1, description: "heap".into() };
    flags("notrap").with_alias_region(Some(b.func.dfg.alias_regions.insert(region)))
}

/// Optimizes functions that may call each other. Returns the first, and what was done to it.
pub(crate) fn optimize<const N: usize>(
    mut all: [Function; N],
    config: Config,
) -> (Function, Stats) {
    let mut batch: Vec<_> = all.iter_mut().map(Definition::new).collect();
    let mut optimizer = Optimizer::new(config.verify_passes(true));
    let stats = optimizer.run_batch(&mut batch, &*x64()).unwrap();
    all.into_iter().zip(stats).next().unwrap()
}

pub(crate) fn ours(func: Function) -> Function {
    optimize([func], Config::default()).0
}

/// The function after Cranelift's own passes, and its machine code as text.
pub(crate) fn compile(func: Function) -> (Function, String) {
    let mut context = Context::for_function(func);
    context.set_disasm(true);
    let code = context.compile(&*x64(), &mut Default::default()).unwrap().vcode.clone();
    (context.func, code.unwrap())
}

pub(crate) fn instructions(func: &Function, opcode: Opcode) -> Vec<Inst> {
    let all = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    all.filter(|&inst| func.dfg.insts[inst].opcode() == opcode).collect()
}

pub(crate) fn count(func: &Function, opcode: Opcode) -> usize {
    instructions(func, opcode).len()
}

/// Runs a `function` on two arrays and a number.
pub(crate) fn run(func: Function, a: &mut [i64], b: &mut [i64], number: i64) -> i64 {
    let builder = JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names());
    let mut module = JITModule::new(builder.unwrap());
    let id = module.declare_anonymous_function(&func.signature).unwrap();
    module.define_function(id, &mut Context::for_function(func)).unwrap();
    module.finalize_definitions().unwrap();
    // SAFETY: that is the signature of every `function`.
    let code: extern "C" fn(*mut i64, *mut i64, i64) -> i64 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };
    code(a.as_mut_ptr(), b.as_mut_ptr(), number)
}
