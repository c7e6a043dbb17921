//! A wrapper that optimizes each function on its way into a [`Module`].

#![expect(clippy::result_large_err, reason = "`ModuleError` is the trait's own error")]

use crate::model::program::Program;
use crate::optimizer::Job;
use crate::{Config, Definition, Optimizer, Stats, Symbol};
use alloc::string::String;
use alloc::vec::Vec;
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self, ExternalName, Function, Signature, UserExternalName};
use cranelift_codegen::isa::{TargetFrontendConfig, TargetIsa};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleError, ModuleReloc, ModuleResult,
};

/// A [`Module`] that optimizes each function before it hands it to another, such as a `JITModule`
/// or an `ObjectModule`.
///
/// It dereferences to the inner module, so `finalize_definitions` and `get_finalized_function`
/// work as before. For `finish` and `free_memory`, call [`into_inner`](Self::into_inner) first.
///
/// A function benefits from what is known about the callees that were defined before it.
/// [`define_functions`](Self::define_functions) finds that order by itself.
pub struct OptimizingModule<M> {
    inner: M,
    optimizer: Optimizer,
    stats: Stats,
}

impl<M: Module> OptimizingModule<M> {
    /// Wraps a module, with the default configuration.
    pub fn new(inner: M) -> Self {
        Self::with_config(inner, Config::default())
    }

    /// Wraps a module.
    pub fn with_config(inner: M, config: Config) -> Self {
        let mut optimizer = Optimizer::new(config);
        optimizer.program.declares_imports = true;
        Self { inner, optimizer, stats: Stats::default() }
    }

    /// Replaces the configuration, as is needed for facts about a `FuncId` that was declared since.
    pub fn set_config(&mut self, config: Config) {
        self.optimizer.set_config(config);
    }

    /// The wrapped module.
    pub fn inner(&self) -> &M {
        &self.inner
    }

    /// The wrapped module. Functions defined through it are not optimized.
    pub fn inner_mut(&mut self) -> &mut M {
        &mut self.inner
    }

    /// Unwraps the module.
    pub fn into_inner(self) -> M {
        self.inner
    }

    /// The sum of the statistics of the functions defined so far.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Returns the statistics, and starts counting afresh.
    pub fn take_stats(&mut self) -> Stats {
        core::mem::take(&mut self.stats)
    }

    /// Defines several functions, given in any order, optimizing callees before their callers.
    /// Afterwards each context holds its compiled code, as after `define_function`.
    ///
    /// # Errors
    ///
    /// As for `define_function`. Some of the functions may have been defined by then.
    pub fn define_functions(
        &mut self,
        functions: &mut [(FuncId, &mut Context)],
    ) -> ModuleResult<()> {
        functions.iter().for_each(|(id, ctx)| self.learn_names(*id, &ctx.func));
        let imports: Vec<usize> =
            functions.iter().map(|it| it.1.func.dfg.ext_funcs.len()).collect();
        let batch = functions.iter_mut().map(|(id, ctx)| Definition {
            func: &mut ctx.func,
            symbol: (*id).into(),
            is_final: self.is_final(*id),
        });
        let mut batch: Vec<Definition> = batch.collect();
        let stats = self.optimizer.define_batch(&mut batch, self.inner.isa(), true);
        let defined = stats.map_err(|it| ModuleError::Compilation(it.error)).and_then(|stats| {
            stats.iter().for_each(|it| self.stats += it);
            let mut each = functions.iter_mut().zip(imports);
            each.try_for_each(|((id, ctx), imports)| {
                self.hand_over(*id, ctx, imports, &mut ControlPlane::default())
            })
        });
        if defined.is_err() {
            // Other bodies may yet be defined in their place.
            self.optimizer.program.defined.extend(functions.iter().map(|it| (it.0.into(), None)));
        }
        defined
    }

    fn is_final(&self, id: FuncId) -> bool {
        self.inner.declarations().get_function_decl(id).linkage.is_final()
    }

    /// A function knows its callees only by number, and facts usually go by name.
    fn learn_names(&mut self, id: FuncId, func: &Function) {
        let (declarations, program) = (self.inner.declarations(), &mut self.optimizer.program);
        for user in func.params.user_named_funcs().values() {
            learn_name(program, declarations, user);
        }
        learn_name(program, declarations, &UserExternalName::new(0, id.as_u32()));
        // A helper that we might call may be declared already, and differently.
        let helpers = self.optimizer.config.facts.helper_names();
        for helper in helpers.filter_map(|name| declarations.get_name(name)) {
            let user = match helper {
                FuncOrDataId::Func(id) => {
                    let user = UserExternalName::new(0, id.as_u32());
                    let signature = || declarations.get_function_decl(id).signature.clone();
                    program.helper_signatures.entry(user.clone()).or_insert_with(signature);
                    user
                }
                FuncOrDataId::Data(id) => UserExternalName::new(1, id.as_u32()),
            };
            learn_name(program, declarations, &user);
        }
    }

    /// Declares the helpers that the optimizer imported by name, and defines the function.
    fn hand_over(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        old_imports: usize,
        plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let func = &mut ctx.func;
        for import in func.dfg.ext_funcs.keys().skip(old_imports) {
            let data = &func.dfg.ext_funcs[import];
            if let ExternalName::TestCase(name) = &data.name {
                let name = String::from_utf8_lossy(name.raw());
                let helper = self.inner.declare_function(
                    &name,
                    Linkage::Import,
                    &func.dfg.signatures[data.signature],
                )?;
                let user =
                    func.declare_imported_user_function(UserExternalName::new(0, helper.as_u32()));
                func.dfg.ext_funcs[import].name = ExternalName::user(user);
            }
        }
        // `compile` would verify these against the changed function.
        ctx.cfg.clear();
        ctx.domtree.clear();
        self.inner.define_function_with_control_plane(id, ctx, plane)
    }
}

/// Binds `user` to its declared name, and notes whether it is one of the module's own functions.
fn learn_name(program: &mut Program, declarations: &ModuleDeclarations, user: &UserExternalName) {
    let name = match user.namespace {
        0 => {
            let declared = declarations.get_function_decl(FuncId::from_u32(user.index));
            if declared.linkage != Linkage::Import {
                program.defined.entry(user.clone().into()).or_insert(None);
            }
            &declared.name
        }
        1 => &declarations.get_data_decl(DataId::from_u32(user.index)).name,
        _ => &None,
    };
    if let Some(name) = name.as_ref().filter(|_| !program.is_bound(user)) {
        program.bind_name(user.clone(), name);
    }
}

impl<M> core::ops::Deref for OptimizingModule<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

impl<M> core::ops::DerefMut for OptimizingModule<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.inner
    }
}

/// Forwards methods, including those with a default that the inner module may have replaced.
macro_rules! forward {
    ($(fn $name:ident(&self $(, $arg:ident: $ty:ty)*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self $(, $arg: $ty)*) $(-> $result)? { self.inner.$name($($arg),*) })*
    };
    ($(fn $name:ident(&mut self $(, $arg:ident: $ty:ty)*) -> $result:ty;)*) => {
        $(fn $name(&mut self $(, $arg: $ty)*) -> $result { self.inner.$name($($arg),*) })*
    };
}

impl<M: Module> Module for OptimizingModule<M> {
    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.learn_names(id, &ctx.func);
        let (symbol, imports) = (Symbol::from(id), ctx.func.dfg.ext_funcs.len());
        self.optimizer.program.grant_growth(&ctx.func);
        let growth = self.optimizer.program.spare_growth;
        let is_exported = self.optimizer.config.learns_from_callees() && self.is_final(id);
        let job = Job { symbol: symbol.borrowed(), is_exported, growth };
        let outcome = self.optimizer.run_job(&mut ctx.func, self.inner.isa(), &job)?;
        self.stats += &outcome.stats;
        self.hand_over(id, ctx, imports, plane)?;
        self.optimizer.program.spare_growth -= outcome.growth;
        self.optimizer.program.define(&symbol, outcome.defined);
        Ok(())
    }

    forward! {
        fn isa(&self) -> &dyn TargetIsa;
        fn declarations(&self) -> &ModuleDeclarations;
        fn get_name(&self, name: &str) -> Option<FuncOrDataId>;
        fn target_config(&self) -> TargetFrontendConfig;
        fn make_context(&self) -> Context;
        fn clear_context(&self, ctx: &mut Context);
        fn make_signature(&self) -> Signature;
        fn clear_signature(&self, signature: &mut Signature);
        fn declare_data_in_func(&self, data: DataId, func: &mut Function) -> ir::GlobalValue;
        fn declare_func_in_data(&self, id: FuncId, data: &mut DataDescription) -> ir::FuncRef;
        fn declare_data_in_data(&self, id: DataId, data: &mut DataDescription) -> ir::GlobalValue;
    }

    forward! {
        fn declare_function(&mut self, name: &str, linkage: Linkage, signature: &Signature) -> ModuleResult<FuncId>;
        fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId>;
        fn declare_data(&mut self, name: &str, linkage: Linkage, writable: bool, tls: bool) -> ModuleResult<DataId>;
        fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId>;
        fn declare_func_in_func(&mut self, id: FuncId, func: &mut Function) -> ir::FuncRef;
        fn define_function_bytes(&mut self, id: FuncId, alignment: u64, bytes: &[u8], relocs: &[ModuleReloc]) -> ModuleResult<()>;
        fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()>;
    }
}
