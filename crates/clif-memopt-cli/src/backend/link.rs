//! Puts machine code into a `Module`, resolving the names that CLIF text uses.

use super::Code;
use anyhow::Result;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::function::FunctionParameters;
use cranelift_codegen::ir::{ExternalName, Function, Signature, UserExternalName, UserFuncName};
use cranelift_codegen::{FinalizedMachReloc, FinalizedRelocTarget};
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module, ModuleReloc, ModuleRelocTarget};

/// The symbol that a function defines: `name` for `%name`, and `u0_12` for `u0:12`.
pub(crate) fn defined_symbol(func: &Function) -> String {
    match &func.name {
        UserFuncName::Testcase(name) => String::from_utf8_lossy(name.raw()).into(),
        UserFuncName::User(name) => user_symbol(name),
    }
}

/// The symbol that a function means by `name`, unless it is one that only a linker knows.
pub(crate) fn used_symbol(params: &FunctionParameters, name: &ExternalName) -> Option<String> {
    match name {
        ExternalName::TestCase(name) => Some(String::from_utf8_lossy(name.raw()).into()),
        ExternalName::User(name) => params.user_named_funcs().get(*name).map(user_symbol),
        ExternalName::LibCall(call) => Some(cranelift_module::default_libcall_names()(*call)),
        ExternalName::KnownSymbol(_) => None,
    }
}

pub(crate) fn user_symbol(name: &UserExternalName) -> String {
    format!("u{}_{}", name.namespace, name.index)
}

/// The symbol that a relocation in the code of `func` needs.
pub(crate) fn needed_symbol(func: &Function, reloc: &FinalizedMachReloc) -> Option<String> {
    match &reloc.target {
        FinalizedRelocTarget::ExternalName(name) => used_symbol(&func.params, name),
        FinalizedRelocTarget::Func(_) => None,
    }
}

/// Defines `id` as `code`, which was compiled from `func`. A symbol that is not `local` is imported.
pub(crate) fn define(
    module: &mut dyn Module,
    id: FuncId,
    func: &Function,
    code: &Code,
    local: impl Fn(&str) -> Option<FuncId>,
) -> Result<()> {
    let buffer = &code.compiled.buffer;
    let mut relocs = Vec::new();
    for reloc in buffer.relocs() {
        let Some(symbol) = needed_symbol(func, reloc) else {
            relocs.push(ModuleReloc::from_mach_reloc(reloc, func, id));
            continue;
        };
        let name = match local(&symbol) {
            Some(callee) => callee.into(),
            None => import(module, &symbol, reloc.kind)?,
        };
        let (offset, kind, addend) = (reloc.offset, reloc.kind, reloc.addend);
        relocs.push(ModuleReloc { offset, kind, name, addend });
    }
    Ok(module.define_function_bytes(id, buffer.alignment.into(), buffer.data(), &relocs)?)
}

/// A linker needs to know only whether a symbol is thread-local. We give it no signature, since
/// calls to a variadic function have several.
fn import(module: &mut dyn Module, symbol: &str, kind: Reloc) -> Result<ModuleRelocTarget> {
    Ok(match module.get_name(symbol) {
        Some(FuncOrDataId::Func(id)) => id.into(),
        Some(FuncOrDataId::Data(id)) => id.into(),
        None if is_thread_local(kind) => {
            module.declare_data(symbol, Linkage::Import, true, true)?.into()
        }
        None => {
            let signature = Signature::new(module.isa().default_call_conv());
            module.declare_function(symbol, Linkage::Import, &signature)?.into()
        }
    })
}

fn is_thread_local(kind: Reloc) -> bool {
    matches!(
        kind,
        Reloc::ElfX86_64TlsGd
            | Reloc::MachOX86_64Tlv
            | Reloc::X86SecRel
            | Reloc::MachOAarch64TlsAdrPage21
            | Reloc::Aarch64TlsDescAdrPage21
            | Reloc::RiscvTlsGdHi20
            | Reloc::S390xTlsGd64
    )
}
