//! Takes definitions through the optimizer and into the inner module.

use super::constants::constant_data;
use super::names::{self, Names};
use crate::batch::reach::references;
use crate::dump::{Dump, Run};
use crate::facts::{FunctionFacts, SymbolRef};
use crate::optimizer::{Job, forget_analyses};
use crate::{Config, Definition, Emit, Map, Obstacle, Optimizer, Stats, Symbol};
use alloc::format;
use alloc::vec::Vec;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Function, InstBuilder, LibCall, Signature, TrapCode, UserExternalName,
};
use cranelift_codegen::{CodegenError, CompiledCode, Context};
use cranelift_entity::EntitySet;
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleError, ModuleRelocTarget,
    ModuleResult, default_libcall_names,
};

/// What becomes of the local functions of a batch that nothing refers to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unreached {
    Define,
    Drop,
}

/// Why a batch was not optimized.
pub(super) struct Refusal {
    /// The function at fault, if one is.
    pub(super) id: Option<FuncId>,
    pub(super) error: ModuleError,
}

#[derive(Default)]
pub(super) struct Definer {
    pub(super) optimizer: Optimizer,
    pub(super) stats: Stats,
    names: Names,
    /// The functions that earlier definitions may refer to, or that the embedder will ask for.
    kept: EntitySet<FuncId>,
    dropped: EntitySet<FuncId>,
    has_dropped: bool,
    /// The bodies of imports to which nothing has referred yet.
    imported_bodies: Map<FuncId, Function>,
    /// The code of a dropped function.
    trap: Option<CompiledCode>,
    /// Whether a dump that began now would miss something.
    has_begun: bool,
}

impl Definer {
    pub(super) fn new(config: Config) -> Self {
        let mut optimizer = Optimizer::new(config);
        optimizer.program.is_module = true;
        Self { optimizer, ..Self::default() }
    }

    pub(super) fn dump_to(&mut self, path: &std::path::Path) -> std::io::Result<()> {
        if self.has_begun { Err(Dump::too_late()) } else { self.optimizer.dump_to(path) }
    }

    fn dump(&mut self) -> Option<&mut Dump> {
        self.has_begun = true;
        self.optimizer.dump.as_mut()
    }

    pub(super) fn describe(&mut self, id: FuncId, facts: FunctionFacts) {
        if let Some(dump) = self.dump() {
            dump.describe(id, &facts);
        }
        self.optimizer.program.handed_facts.insert(id.into(), facts);
    }

    pub(super) fn keep(&mut self, id: FuncId) {
        if let Some(dump) = self.dump() {
            dump.keep(id);
        }
        self.kept.insert(id);
    }

    pub(super) fn import_body(&mut self, inner: &dyn Module, id: FuncId, mut func: Function) {
        self.learn_names(inner, id, &func);
        if let Some(dump) = self.dump() {
            dump.body(inner.isa(), &definition(id, &mut func, true, Emit::Never));
            dump.note_run(Run::Import);
        }
        self.imported_bodies.insert(id, func);
    }

    pub(super) fn declare_function(
        &mut self,
        inner: &mut dyn Module,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        if self.has_dropped
            && !matches!(linkage, Linkage::Import | Linkage::Local)
            && let Some(FuncOrDataId::Func(id)) = inner.get_name(name)
        {
            self.check_not_dropped(inner, id)?;
        }
        let id = inner.declare_function(name, linkage, signature)?;
        // Summaries of its callers may rest on its own, so this cannot wait for a call to it.
        if linkage == Linkage::Preemptible && self.has_begun {
            self.learn(inner, FuncOrDataId::Func(id));
        }
        Ok(id)
    }

    /// Stops relying on the contents of data that may now be replaced.
    pub(super) fn distrust_data(&mut self, inner: &dyn Module, id: DataId) {
        if self.optimizer.program.data.remove(&UserExternalName::new(1, id.as_u32())).is_some() {
            self.optimizer.program.distrust_definitions();
            self.learn(inner, FuncOrDataId::Data(id));
        }
    }

    pub(super) fn define_data(
        &mut self,
        inner: &mut dyn Module,
        id: DataId,
        data: &DataDescription,
    ) -> ModuleResult<()> {
        let functions = data.function_relocs.iter().map(|it| &data.function_decls[it.1]);
        let others = data.data_relocs.iter().map(|it| &data.data_decls[it.1]);
        self.keep_targets(inner, functions.chain(others))?;
        inner.define_data(id, data)?;
        if let Some(constant) = constant_data(inner.declarations(), id, data) {
            let callees = constant.functions().map(|it| FuncId::from_u32(it.index));
            callees.for_each(|it| self.learn(inner, FuncOrDataId::Func(it)));
            self.optimizer.program.data.insert(UserExternalName::new(1, id.as_u32()), constant);
        }
        match self.dump() {
            Some(dump) => Ok(dump.contents(inner.declarations(), id, data)?),
            None => Ok(()),
        }
    }

    /// Notes the targets of relocations that do not come from CLIF.
    pub(super) fn keep_targets<'a>(
        &mut self,
        inner: &dyn Module,
        targets: impl Iterator<Item = &'a ModuleRelocTarget>,
    ) -> ModuleResult<()> {
        for target in targets {
            let id = match *target {
                ModuleRelocTarget::User { namespace: 0, index } => FuncId::from_u32(index),
                ModuleRelocTarget::FunctionOffset(id, _) => id,
                _ => continue,
            };
            self.check_not_dropped(inner, id)?;
            self.keep(id);
        }
        Ok(())
    }

    pub(super) fn define(
        &mut self,
        inner: &mut dyn Module,
        id: FuncId,
        ctx: &mut Context,
        plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.admit(inner, id, &mut ctx.func)?;
        if let Some(dump) = self.dump() {
            dump.run(Run::Function)?;
        }
        let mut imports = self.take_imported_bodies(inner, [&ctx.func]);
        if !imports.is_empty() {
            let mut batch: Vec<_> = imports.iter_mut().map(imported).collect();
            let stats = self.optimizer.define_batch(&mut batch, inner.isa(), true);
            stats.map_err(|it| it.error)?.iter().for_each(|it| self.stats += it);
        }

        let (optimizer, symbol) = (&mut self.optimizer, Symbol::from(id));
        let Optimizer { config, program, workspace, .. } = optimizer;
        program.grant_growth(&ctx.func);
        if config.remarks {
            program.note_refusal(&symbol, Some(Obstacle::Recursive));
        }
        let is_exported = config.learns_from_callees() && linkage(inner, id).is_final();
        let growth = program.spare_growth;
        let job = Job { symbol: symbol.borrowed(), facts: None, is_exported, growth };
        let outcome = workspace.optimize(config, program, &mut ctx.func, inner.isa(), &job)?;
        optimizer.spend_fuel(&outcome.stats);
        self.stats += &outcome.stats;
        self.hand_over(inner, id, ctx, plane)?;
        self.optimizer.program.spare_growth -= outcome.growth;
        self.optimizer.program.define(&symbol, outcome.defined);
        if self.optimizer.config.remarks {
            let is_final = linkage(inner, id).is_final();
            let refusal = if is_final { outcome.refusal } else { Some(Obstacle::Replaceable) };
            self.optimizer.program.note_refusal(&symbol, refusal);
        }
        Ok(())
    }

    /// Optimizes functions, each of which must then go to [`Self::finish`].
    pub(super) fn optimize_batch(
        &mut self,
        inner: &dyn Module,
        mut functions: Vec<(FuncId, &mut Function)>,
        unreached: Unreached,
    ) -> Result<Vec<Stats>, Refusal> {
        for (id, func) in &mut functions {
            self.admit(inner, *id, func).map_err(|error| Refusal { id: Some(*id), error })?;
        }
        if let Some(dump) = self.dump() {
            let run = if unreached == Unreached::Drop { Run::Reachable } else { Run::Batch };
            dump.run(run).map_err(|error| Refusal { id: None, error: error.into() })?;
        }
        if unreached == Unreached::Drop {
            self.kept.extend(libcall_definitions(inner));
        }
        let mut imports = self.take_imported_bodies(inner, functions.iter().map(|it| &*it.1));
        let count = functions.len();
        let ids: Vec<_> =
            functions.iter().map(|it| it.0).chain(imports.iter().map(|it| it.0)).collect();
        let own = functions.into_iter().map(|(id, func)| {
            let linkage = linkage(inner, id);
            let is_needed = unreached == Unreached::Define
                || linkage != Linkage::Local
                || self.kept.contains(id);
            let emit = if is_needed { Emit::Always } else { Emit::IfReached };
            definition(id, func, linkage.is_final(), emit)
        });
        let mut batch: Vec<_> = own.chain(imports.iter_mut().map(imported)).collect();
        let mut stats =
            self.optimizer.define_batch(&mut batch, inner.isa(), true).map_err(|it| {
                self.note_failure();
                Refusal { id: Some(ids[it.index]), error: it.error.into() }
            })?;
        stats.iter().for_each(|it| self.stats += it);
        stats.truncate(count);
        if stats.iter().any(|it| it.dropped_functions > 0) {
            // A body that is kept for inlining may refer to a dropped function.
            self.optimizer.program.distrust_definitions();
        }
        Ok(stats)
    }

    /// Defines one function of an optimized batch.
    pub(super) fn finish(
        &mut self,
        inner: &mut dyn Module,
        id: FuncId,
        ctx: &mut Context,
        stats: &Stats,
    ) -> ModuleResult<()> {
        let defined = if stats.dropped_functions > 0 {
            ctx.take_compiled_code();
            self.define_as_trap(inner, id)
        } else {
            self.hand_over(inner, id, ctx, &mut ControlPlane::default())
        };
        defined.inspect_err(|_| self.note_failure())
    }

    /// Other bodies may yet take the place of a failed batch's, or the optimized ones come again.
    fn note_failure(&mut self) {
        self.optimizer.program.distrust_definitions();
        self.optimizer.program.may_repeat = true;
    }

    /// Checks and records a function that is about to be optimized.
    fn admit(&mut self, inner: &dyn Module, id: FuncId, func: &mut Function) -> ModuleResult<()> {
        if self.has_dropped {
            referenced_functions(func).try_for_each(|it| self.check_not_dropped(inner, it))?;
        }
        self.imported_bodies.remove(&id);
        self.learn_names(inner, id, func);
        if let Some(dump) = self.dump() {
            dump.body(inner.isa(), &definition(id, func, true, Emit::Always));
        }
        Ok(())
    }

    fn learn_names(&mut self, inner: &dyn Module, id: FuncId, func: &Function) {
        let declarations = inner.declarations();
        names::mentioned(declarations, id, func).for_each(|it| self.learn(inner, it));
        let Optimizer { config, program, dump, .. } = &mut self.optimizer;
        for helper in names::helpers(declarations, &config.facts) {
            self.names.learn_helper(program, declarations, helper);
            dump.iter_mut().for_each(|dump| dump.declarations(declarations, helper));
        }
    }

    fn learn(&mut self, inner: &dyn Module, id: FuncOrDataId) {
        let declarations = inner.declarations();
        self.names.learn(&mut self.optimizer.program, declarations, id);
        self.optimizer.record(|dump| dump.declarations(declarations, id));
    }

    /// The imported bodies that `users` refer to, however indirectly.
    fn take_imported_bodies<'a>(
        &mut self,
        inner: &dyn Module,
        users: impl IntoIterator<Item = &'a Function>,
    ) -> Vec<(FuncId, Function)> {
        let mut taken = Vec::new();
        if self.imported_bodies.is_empty() {
            return taken;
        }
        let mut wanted: Vec<_> = users.into_iter().flat_map(referenced_functions).collect();
        while let Some(id) = wanted.pop() {
            if let Some(func) = self.imported_bodies.remove(&id)
                && linkage(inner, id) == Linkage::Import
                && !referenced_functions(&func).any(|it| self.dropped.contains(it))
            {
                wanted.extend(referenced_functions(&func));
                taken.push((id, func));
            }
        }
        taken
    }

    fn hand_over(
        &mut self,
        inner: &mut dyn Module,
        id: FuncId,
        ctx: &mut Context,
        plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        for used in names::mentioned(inner.declarations(), id, &ctx.func) {
            if let FuncOrDataId::Func(used) = used {
                self.kept.insert(used);
            }
        }
        forget_analyses(ctx);
        inner.define_function_with_control_plane(id, ctx, plane)
    }

    fn define_as_trap(&mut self, inner: &mut dyn Module, id: FuncId) -> ModuleResult<()> {
        if self.trap.is_none() {
            let mut ctx = inner.make_context();
            let block = ctx.func.dfg.make_block();
            let mut cursor = FuncCursor::new(&mut ctx.func);
            cursor.insert_block(block);
            cursor.ins().trap(TrapCode::unwrap_user(1));
            ctx.compile(inner.isa(), &mut ControlPlane::default())?;
            self.trap = ctx.take_compiled_code();
        }
        let code = self.trap.as_ref().expect("it has just been compiled");
        let alignment = inner.isa().function_alignment().minimum.into();
        inner.define_function_bytes(id, alignment, code.code_buffer(), &[])?;
        self.dropped.insert(id);
        self.has_dropped = true;
        Ok(())
    }

    fn check_not_dropped(&self, inner: &dyn Module, id: FuncId) -> ModuleResult<()> {
        if !self.dropped.contains(id) {
            return Ok(());
        }
        let name = inner.declarations().get_function_decl(id).linkage_name(id);
        let cause = format!("`{name}` was dropped because nothing reached it; `keep` it first");
        Err(ModuleError::Compilation(CodegenError::Unsupported(cause)))
    }
}

fn linkage(inner: &dyn Module, id: FuncId) -> Linkage {
    inner.declarations().get_function_decl(id).linkage
}

fn definition(id: FuncId, func: &mut Function, is_final: bool, emit: Emit) -> Definition<'_> {
    Definition { func, symbol: id.into(), is_final, emit, facts: None }
}

fn imported((id, func): &mut (FuncId, Function)) -> Definition<'_> {
    definition(*id, func, true, Emit::Never)
}

fn referenced_functions(func: &Function) -> impl Iterator<Item = FuncId> {
    references(func).filter_map(|(symbol, _)| match symbol {
        SymbolRef::User(user) if user.namespace == 0 => Some(FuncId::from_bits(user.index)),
        _ => None,
    })
}

/// An object file binds a libcall to its own function of that name, even a local one.
fn libcall_definitions(inner: &dyn Module) -> impl Iterator<Item = FuncId> {
    let name = default_libcall_names();
    LibCall::all_libcalls().iter().filter_map(move |&it| match inner.get_name(&name(it))? {
        FuncOrDataId::Func(id) => Some(id),
        FuncOrDataId::Data(_) => None,
    })
}
