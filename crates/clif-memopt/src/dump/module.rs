//! The lines that only a module's dump has.

use super::Dump;
use super::settings::{function, variant};
use super::toml::{Table, hex, list, string};
use crate::facts::FunctionFacts;
use alloc::string::ToString;
use alloc::vec::Vec;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::UserExternalName;
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Init, Linkage, ModuleDeclarations,
    ModuleRelocTarget,
};

/// Each declaration as it was last written, by its number.
#[derive(Default)]
pub(super) struct Declared {
    functions: Vec<Linkage>,
    /// With whether it is writable.
    data: Vec<(Linkage, bool)>,
}

impl Dump {
    /// Writes the declarations up to `id` that are new, and that of `id` if it has changed. They
    /// are read from the inner module, which may have been given them directly.
    pub(crate) fn declarations(&mut self, all: &ModuleDeclarations, id: FuncOrDataId) {
        match id {
            FuncOrDataId::Func(id) => {
                let first = id.as_u32().min(self.declared.functions.len() as u32);
                (first..=id.as_u32()).for_each(|it| self.function(all, FuncId::from_u32(it)));
            }
            FuncOrDataId::Data(id) => {
                let first = id.as_u32().min(self.declared.data.len() as u32);
                (first..=id.as_u32()).for_each(|it| self.data(all, DataId::from_u32(it)));
            }
        }
    }

    fn function(&mut self, all: &ModuleDeclarations, id: FuncId) {
        let declared = all.get_function_decl(id);
        if update(&mut self.declared.functions, id.as_u32(), declared.linkage) {
            let table = declaration(id.as_u32(), declared.name.as_deref(), declared.linkage);
            self.line("function", table.with("signature", string(&declared.signature.to_string())));
        }
    }

    fn data(&mut self, all: &ModuleDeclarations, id: DataId) {
        let declared = all.get_data_decl(id);
        if update(&mut self.declared.data, id.as_u32(), (declared.linkage, declared.writable)) {
            let table = declaration(id.as_u32(), declared.name.as_deref(), declared.linkage);
            self.line("data", table.with("writable", declared.writable).with("tls", declared.tls));
        }
    }

    pub(crate) fn contents(
        &mut self,
        all: &ModuleDeclarations,
        id: DataId,
        data: &DataDescription,
    ) -> CodegenResult<()> {
        self.declarations(all, FuncOrDataId::Data(id));
        let table = Table::new().with("id", id.as_u32());
        let table = match &data.init {
            Init::Bytes { contents } => table.with("init.hex", hex(contents)),
            Init::Zeros { size } => table.with("init.zeros", size),
            Init::Uninitialized => return Ok(()),
        };
        let mut pointers = Vec::new();
        for reloc in data.all_relocs(Reloc::Abs8) {
            if let ModuleRelocTarget::User { namespace, index } = reloc.name {
                let user = UserExternalName::new(namespace, index);
                crate::module::declared(all, &user).inspect(|&it| self.declarations(all, it));
            }
            let pointer = Table::new().with("at", reloc.offset);
            pointers.push(
                pointer.with("to", string(&reloc.name.to_string())).with("plus", reloc.addend),
            );
        }
        let table = table
            .with_some("align", data.align)
            .with_some("section", data.custom_section.as_deref().map(string))
            .with_some("used", data.used.then_some(true))
            .with("pointers", list(pointers));
        self.line("contents", table);
        self.flush()
    }

    pub(crate) fn describe(&mut self, id: FuncId, facts: &FunctionFacts) {
        self.line("describe", Table::new().with("id", id.as_u32()).with("facts", function(facts)));
    }

    pub(crate) fn keep(&mut self, id: FuncId) {
        self.line("keep", id.as_u32());
    }
}

fn declaration(id: u32, name: Option<&str>, linkage: Linkage) -> Table {
    let table = Table::new().with("id", id).with_some("name", name.map(string));
    table.with("linkage", string(&variant(linkage)))
}

/// Sets the entry at `index`, which may be the next new one, and returns whether that is a change.
fn update<T: Copy + PartialEq>(entries: &mut Vec<T>, index: u32, value: T) -> bool {
    match entries.get_mut(index as usize) {
        Some(entry) => core::mem::replace(entry, value) != value,
        None => {
            entries.push(value);
            true
        }
    }
}
