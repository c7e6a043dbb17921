use clif_memopt::{Config, Definition, Optimizer, OptimizingModule, Stats};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{ExternalName, Function, Inst, Opcode, UserExternalName};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};

/// A value passes through a slot, and through a field that is written twice.
pub(crate) const SAMPLE: &str = "
function %sample(i64, i64) -> i64 {
    ss0 = explicit_slot 8
block0(v0: i64, v1: i64):
    v2 = stack_addr.i64 ss0
    store notrap v1, v2
    store notrap v0, v0
    v3 = load.i64 notrap v2
    store notrap v3, v0
    v4 = load.i64 notrap v0
    return v4
}";

/// `%caller` lends a pair to `%add`, and then reads a field again. It returns `2 * x + y`.
pub(crate) const ADD: &str = "
function %add(i64) -> i64 {
block0(v0: i64):
    v1 = load.i64 v0
    v2 = load.i64 v0+8
    v3 = iadd v1, v2
    return v3
}";
pub(crate) const CALLER: &str = "
function %caller(i64, i64) -> i64 {
    ss0 = explicit_slot 16
    fn0 = %add(i64) -> i64
block0(v0: i64, v1: i64):
    v2 = stack_addr.i64 ss0
    store v0, v2
    store v1, v2+8
    v3 = call fn0(v2)
    v4 = load.i64 v2
    v5 = iadd v3, v4
    return v5
}";

pub(crate) fn isa_for(triple: &str) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    isa::lookup_by_name(triple).unwrap().finish(settings::Flags::new(flags)).unwrap()
}

pub(crate) fn x64() -> OwnedTargetIsa {
    isa_for("x86_64-unknown-linux-gnu")
}

pub(crate) fn parse_all(text: &str) -> Vec<Function> {
    cranelift_reader::parse_functions(text).unwrap()
}

pub(crate) fn parse(text: &str) -> Function {
    parse_all(text).remove(0)
}

pub(crate) fn optimize(text: &str, config: Config) -> (Function, Stats) {
    let mut func = parse(text);
    let stats = Optimizer::new(config.verify_passes(true)).run(&mut func, &*x64()).unwrap();
    (func, stats)
}

pub(crate) fn optimize_batch(functions: &mut [Function], config: Config) -> Vec<Stats> {
    let mut batch: Vec<_> = functions.iter_mut().map(Definition::new).collect();
    Optimizer::new(config).run_batch(&mut batch, &*x64()).unwrap()
}

pub(crate) fn instructions(func: &Function, opcode: Opcode) -> Vec<Inst> {
    let all = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    all.filter(|&inst| func.dfg.insts[inst].opcode() == opcode).collect()
}

pub(crate) fn count(func: &Function, opcode: Opcode) -> usize {
    instructions(func, opcode).len()
}

pub(crate) type Jit = OptimizingModule<JITModule>;

pub(crate) fn jit(config: Config, symbols: &[(&str, *const u8)]) -> Jit {
    let flags = [("opt_level", "speed")];
    let mut builder = JITBuilder::with_flags(&flags, default_libcall_names()).unwrap();
    builder.symbols(symbols.iter().copied());
    OptimizingModule::with_config(JITModule::new(builder), config)
}

/// Declares a function and its callees by name, and makes it call them by `FuncId`, as a frontend
/// would.
pub(crate) fn declare(module: &mut impl Module, linkage: Linkage, text: &str) -> (FuncId, Context) {
    let mut func = parse(text);
    let convention = module.isa().default_call_conv();
    func.signature.call_conv = convention;
    func.dfg.signatures.values_mut().for_each(|it| it.call_conv = convention);
    for import in func.dfg.ext_funcs.keys() {
        let data = func.dfg.ext_funcs[import].clone();
        if let ExternalName::TestCase(name) = &data.name {
            let signature = &func.dfg.signatures[data.signature];
            let id = module.declare_function(&name.to_string()[1..], Linkage::Import, signature);
            let name = UserExternalName::new(0, id.unwrap().as_u32());
            let name = func.declare_imported_user_function(name);
            func.dfg.ext_funcs[import].name = ExternalName::user(name);
        }
    }
    let id = module.declare_function(&func.name.to_string()[1..], linkage, &func.signature);
    (id.unwrap(), Context::for_function(func))
}

/// Defines an exported function, and returns it as it was compiled.
pub(crate) fn define(module: &mut impl Module, text: &str) -> Context {
    let (id, mut context) = declare(module, Linkage::Export, text);
    module.define_function(id, &mut context).unwrap();
    context
}

/// Calls a function that takes two `i64`s and returns one.
pub(crate) fn call(module: &mut JITModule, name: &str, x: i64, y: i64) -> i64 {
    module.finalize_definitions().unwrap();
    let Some(FuncOrDataId::Func(id)) = module.get_name(name) else { panic!("no function {name}") };
    let signature = &module.declarations().get_function_decl(id).signature;
    assert!(signature.to_string().starts_with("(i64, i64) -> i64 "));
    // SAFETY: the signature was just checked.
    let code: extern "C" fn(i64, i64) -> i64 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };
    code(x, y)
}

pub(crate) fn object_module(config: Config) -> OptimizingModule<ObjectModule> {
    let builder = ObjectBuilder::new(x64(), "test", default_libcall_names()).unwrap();
    OptimizingModule::with_config(ObjectModule::new(builder), config)
}

pub(crate) fn loads_and_calls(func: &Function) -> [usize; 2] {
    [count(func, Opcode::Load), count(func, Opcode::Call)]
}
