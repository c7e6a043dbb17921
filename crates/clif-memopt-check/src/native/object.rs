//! Compiles many versions of many modules into one object file.

use crate::generate::Program;
use crate::machine::symbol_of;
use anyhow::{Result, anyhow};
use clif_memopt::Symbol;
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Signature, TrapCode,
    types,
};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{Context, FinalizedRelocTarget, MachTrap};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{
    DataDescription, FuncId, Linkage, Module, ModuleReloc, default_libcall_names,
};
use cranelift_object::{ObjectBuilder, ObjectModule};

/// The name by which an entry calls its function.
const CALLEE: &str = "callee";

pub(super) struct Object {
    module: ObjectModule,
    /// The runtime's table of functions, with their traps.
    table: Vec<(FuncId, Vec<MachTrap>)>,
}

/// The traps of the functions in the runtime's table.
pub(super) struct Traps(Vec<Vec<MachTrap>>);

impl Traps {
    pub(super) fn code_at(&self, function: usize, offset: u32) -> Option<TrapCode> {
        self.0.get(function)?.iter().find(|trap| trap.offset == offset).map(|trap| trap.code)
    }
}

/// Symbols need a signature, but only relocations use them here.
fn any_signature() -> Signature {
    Signature::new(CallConv::SystemV)
}

impl Object {
    pub(super) fn new(isa: OwnedTargetIsa) -> Result<Self> {
        let module =
            ObjectModule::new(ObjectBuilder::new(isa, "programs", default_libcall_names())?);
        Ok(Self { module, table: Vec::new() })
    }

    /// Adds one version of a program. Gives the table index of each function's entry.
    pub(super) fn add(
        &mut self,
        program: &Program,
        functions: &[(&Function, &dyn TargetIsa)],
    ) -> Result<Vec<usize>> {
        let declare = |_| Ok(self.module.declare_anonymous_function(&any_signature())?);
        let ids = functions.iter().map(declare).collect::<Result<Vec<_>>>()?;
        let mut entries = Vec::new();
        for (&(func, isa), &id) in functions.iter().zip(&ids) {
            self.define(id, func.clone(), isa, |module, symbol| {
                if let Some(index) =
                    functions.iter().position(|it| Symbol::from(&it.0.name) == symbol)
                {
                    return Ok(ids[index]);
                }
                let name = match program.import_number(&symbol) {
                    Some(number) => format!("import{number}"),
                    None => symbol.to_string().trim_start_matches('%').to_lowercase(),
                };
                Ok(module.declare_function(&name, Linkage::Import, &any_signature())?)
            })?;
            entries.push(self.table.len());
            let entry_id = self.module.declare_anonymous_function(&any_signature())?;
            self.define(
                entry_id,
                entry(&func.signature, isa),
                isa,
                |module, symbol| match symbol {
                    Symbol::Name(name) if name == CALLEE => Ok(id),
                    // The back end copies by-value arguments with a call.
                    _ => {
                        Ok(module.declare_function("memcpy", Linkage::Import, &any_signature())?)
                    }
                },
            )?;
        }
        Ok(entries)
    }

    fn define(
        &mut self,
        id: FuncId,
        func: Function,
        isa: &dyn TargetIsa,
        link: impl Fn(&mut ObjectModule, Symbol) -> Result<FuncId>,
    ) -> Result<()> {
        let mut context = Context::for_function(func);
        context
            .compile(isa, &mut Default::default())
            .map_err(|it| anyhow!("{}\n{}", it.inner, it.func))?;
        let buffer = &context.compiled_code().expect("it has just been compiled").buffer;
        let mut relocations = Vec::new();
        for it in buffer.relocs() {
            relocations.push(match &it.target {
                FinalizedRelocTarget::ExternalName(name) => {
                    let name = link(&mut self.module, symbol_of(&context.func, name))?.into();
                    ModuleReloc { offset: it.offset, kind: it.kind, name, addend: it.addend }
                }
                _ => ModuleReloc::from_mach_reloc(it, &context.func, id),
            });
        }
        self.module.define_function_bytes(
            id,
            buffer.alignment.into(),
            buffer.data(),
            &relocations,
        )?;
        self.table.push((id, buffer.traps().to_vec()));
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<(Vec<u8>, Traps)> {
        let mut data = DataDescription::new();
        data.define(vec![0; 8 * (self.table.len() + 1)].into());
        data.set_align(8);
        for (offset, (id, _)) in (0..).step_by(8).zip(&self.table) {
            let function = self.module.declare_func_in_data(*id, &mut data);
            data.write_function_addr(offset, function);
        }
        let table = self.module.declare_data("functions", Linkage::Export, true, false)?;
        self.module.define_data(table, &data)?;
        Ok((self.module.finish().emit()?, Traps(self.table.into_iter().map(|it| it.1).collect())))
    }
}

/// A C function that takes the arguments from an array of words, and leaves the results there.
fn entry(signature: &Signature, isa: &dyn TargetIsa) -> Function {
    let mut func = Function::new();
    func.signature = Signature { params: vec![AbiParam::new(types::I64)], ..any_signature() };
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut context);
    let block = builder.create_block();
    builder.append_block_params_for_function_params(block);
    builder.switch_to_block(block);
    let (values, flags) = (builder.block_params(block)[0], MemFlagsData::trusted());
    let load = |(offset, param): (i32, &AbiParam)| {
        builder.ins().load(param.value_type, flags, values, offset)
    };
    let args: Vec<_> = (0..).step_by(8).zip(&signature.params).map(load).collect();
    let (name, signature) =
        (ExternalName::testcase(CALLEE), builder.import_signature(signature.clone()));
    let callee =
        builder.import_function(ExtFuncData { name, signature, colocated: true, patchable: false });
    let call = builder.ins().call(callee, &args);
    for (offset, result) in (0..).step_by(8).zip(builder.inst_results(call).to_vec()) {
        builder.ins().store(flags, result, values, offset);
    }
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(isa.frontend_config());
    func
}
