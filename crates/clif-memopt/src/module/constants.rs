//! Keeps what a module defines as read-only data, so that loads from it can be folded.

use super::names::declared;
use crate::limits;
use crate::model::data::{ConstantData, Pointee};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::UserExternalName;
use cranelift_module::{
    DataDescription, DataId, FuncOrDataId, Init, ModuleDeclarations, ModuleReloc, ModuleRelocTarget,
};

/// A copy of the data, if all that run the code will find these very contents.
pub(super) fn constant_data(
    declarations: &ModuleDeclarations,
    id: DataId,
    data: &DataDescription,
) -> Option<ConstantData> {
    let declared = declarations.get_data_decl(id);
    // Tools patch sections that have names of their own.
    let is_fixed = declared.linkage.is_final() && data.custom_section.is_none();
    (is_fixed && !declared.writable && !declared.tls).then_some(())?;
    let bytes = match &data.init {
        Init::Bytes { contents } if contents.len() <= limits::CONSTANT_DATA_BYTES => {
            contents.clone()
        }
        &Init::Zeros { size } if size <= limits::CONSTANT_DATA_BYTES => vec![0; size].into(),
        _ => return None,
    };
    let pointer = |it: ModuleReloc| {
        (it.offset as usize, pointee(declarations, &it).unwrap_or(Pointee::Other))
    };
    let mut pointers: Vec<_> = data.all_relocs(Reloc::Abs8).map(pointer).collect();
    pointers.sort_by_key(|it| it.0);
    // Some formats add what lies under a relocation to it, and others do not.
    for (offset, pointee) in &mut pointers {
        if bytes.get(*offset..*offset + 8) != Some(&[0; 8]) {
            *pointee = Pointee::Other;
        }
    }
    Some(ConstantData { bytes, pointers })
}

fn pointee(declarations: &ModuleDeclarations, reloc: &ModuleReloc) -> Option<Pointee> {
    let ModuleRelocTarget::User { namespace, index } = reloc.name else { return None };
    let name = UserExternalName::new(namespace, index);
    match declared(declarations, &name)? {
        FuncOrDataId::Func(id) => {
            let function = declarations.get_function_decl(id);
            let (signature, colocated) = (function.signature.clone(), function.linkage.is_final());
            (reloc.addend == 0).then_some(Pointee::Function { name, signature, colocated })
        }
        FuncOrDataId::Data(_) => Some(Pointee::Data { name, offset: reloc.addend }),
    }
}
