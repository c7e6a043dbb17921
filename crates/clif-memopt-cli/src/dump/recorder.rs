//! A module that compiles nothing, so that what it is handed stays in the contexts.

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleError, ModuleReloc,
    ModuleResult,
};
use std::collections::HashSet;

pub(super) struct Recorder {
    isa: OwnedTargetIsa,
    declarations: ModuleDeclarations,
    defined: HashSet<FuncId>,
}

impl Recorder {
    pub(super) fn new(isa: OwnedTargetIsa) -> Self {
        Self { isa, declarations: ModuleDeclarations::default(), defined: HashSet::new() }
    }
}

impl Module for Recorder {
    fn isa(&self) -> &dyn TargetIsa {
        &*self.isa
    }

    fn declarations(&self) -> &ModuleDeclarations {
        &self.declarations
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        Ok(self.declarations.declare_function(name, linkage, signature)?.0)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        self.declarations.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        Ok(self.declarations.declare_data(name, linkage, writable, tls)?.0)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.declarations.declare_anonymous_data(writable, tls)
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        _: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.define_function_bytes(id, 1, &[], &[])
    }

    /// Refuses what a real module does.
    fn define_function_bytes(
        &mut self,
        id: FuncId,
        _: u64,
        _: &[u8],
        _: &[ModuleReloc],
    ) -> ModuleResult<()> {
        let declared = self.declarations.get_function_decl(id);
        let name = || declared.linkage_name(id).into_owned();
        if !declared.linkage.is_definable() {
            Err(ModuleError::InvalidImportDefinition(name()))
        } else if !self.defined.insert(id) {
            Err(ModuleError::DuplicateDefinition(name()))
        } else {
            Ok(())
        }
    }

    fn define_data(&mut self, _: DataId, _: &DataDescription) -> ModuleResult<()> {
        Ok(())
    }
}
