//! A wrapper that optimizes each function on its way into a [`Module`].

#![expect(clippy::result_large_err, reason = "`ModuleError` is the trait's own error")]

mod constants;
mod deferred;
mod definer;
mod names;

pub use deferred::DeferredModule;
pub(crate) use names::declared;

use crate::facts::FunctionFacts;
use crate::{Config, Stats};
use alloc::vec::Vec;
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{self, Function, Signature};
use cranelift_codegen::isa::{TargetFrontendConfig, TargetIsa};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleReloc, ModuleResult,
};
use definer::{Definer, Unreached};

/// A [`Module`] that optimizes each function before it hands it to another, such as a `JITModule`
/// or an `ObjectModule`.
///
/// It dereferences to the inner module, so `finalize_definitions` and `get_finalized_function`
/// work as before. For `finish` and `free_memory`, call [`into_inner`](Self::into_inner) first.
///
/// A function benefits from what is known about the callees that were defined before it.
/// [`define_functions`](Self::define_functions) finds that order by itself, and so does a
/// [deferred](Self::deferred) module.
pub struct OptimizingModule<M, const DEFERRED: bool = false> {
    inner: M,
    definer: Definer,
    /// Empty unless `DEFERRED`.
    held: deferred::Held,
}

impl<M: Module> OptimizingModule<M> {
    /// Wraps a module, with the default configuration.
    pub fn new(inner: M) -> Self {
        Self::with_config(inner, Config::default())
    }

    /// Wraps a module.
    pub fn with_config(inner: M, config: Config) -> Self {
        Self { inner, definer: Definer::new(config), held: deferred::Held::default() }
    }

    /// The wrapped module. Functions defined through it are not optimized.
    pub fn inner_mut(&mut self) -> &mut M {
        &mut self.inner
    }

    /// Unwraps the module.
    pub fn into_inner(self) -> M {
        self.inner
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
        self.define_batch(functions, Unreached::Define).map(drop)
    }

    /// As [`define_functions`](Self::define_functions), but drops each function with
    /// [`Linkage::Local`] that nothing refers to after inlining. References count from the other
    /// compiled functions of the batch, and from all functions and data that were defined through
    /// this wrapper before. Call [`keep`](Self::keep) for a local function that you will need.
    ///
    /// A dropped function's context gets no compiled code. Since a module insists on a definition,
    /// it gets one that traps. Defining something that refers to it later is an error.
    ///
    /// Returns each function's statistics.
    ///
    /// # Errors
    ///
    /// As for [`define_functions`](Self::define_functions).
    pub fn define_reachable(
        &mut self,
        functions: &mut [(FuncId, &mut Context)],
    ) -> ModuleResult<Vec<Stats>> {
        self.define_batch(functions, Unreached::Drop)
    }

    fn define_batch(
        &mut self,
        functions: &mut [(FuncId, &mut Context)],
        unreached: Unreached,
    ) -> ModuleResult<Vec<Stats>> {
        let Self { inner, definer, .. } = self;
        let bodies = functions.iter_mut().map(|(id, ctx)| (*id, &mut ctx.func)).collect();
        let stats = definer.optimize_batch(inner, bodies, unreached).map_err(|it| it.error)?;
        let mut each = functions.iter_mut().zip(&stats);
        each.try_for_each(|((id, ctx), stats)| definer.finish(inner, *id, ctx, stats))?;
        Ok(stats)
    }
}

impl<M: Module, const DEFERRED: bool> OptimizingModule<M, DEFERRED> {
    /// Replaces the configuration. The rewrites made so far count against its [fuel](Config::fuel).
    pub fn set_config(&mut self, config: Config) {
        self.definer.optimizer.set_config(config);
    }

    /// Gives facts about one function, for its body and its callers, in place of any in the
    /// configuration. They hold for all that is optimized from now on.
    pub fn describe(&mut self, id: FuncId, facts: FunctionFacts) {
        self.definer.describe(id, facts);
    }

    /// Gives the body of an import that another module defines, to be inlined and summarized.
    /// Calls to `id` must reach code that was compiled from this body, and all that it refers to
    /// must link from here. It is optimized only once something refers to it, and never compiled.
    pub fn import_body(&mut self, id: FuncId, func: Function) {
        self.definer.import_body(&self.inner, id, func);
    }

    /// Says that a local function must exist even if nothing in the module refers to it.
    pub fn keep(&mut self, id: FuncId) {
        self.definer.keep(id);
    }

    /// Records all that this module is given in a new file, which the `memopt` command replays to
    /// the same machine code. Each function is written before it is optimized. If that fails, so
    /// does its definition.
    ///
    /// # Errors
    ///
    /// If the file cannot be created, or anything has been defined, described or kept already.
    pub fn dump_to(&mut self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        self.definer.dump_to(path.as_ref())
    }

    /// The wrapped module.
    pub fn inner(&self) -> &M {
        &self.inner
    }

    /// The sum of the statistics of the functions defined so far.
    pub fn stats(&self) -> &Stats {
        &self.definer.stats
    }

    /// Returns the statistics, and starts counting afresh.
    pub fn take_stats(&mut self) -> Stats {
        core::mem::take(&mut self.definer.stats)
    }
}

impl<M, const DEFERRED: bool> core::ops::Deref for OptimizingModule<M, DEFERRED> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

/// Not for a deferred module, whose inner one could then be finalized without what is held.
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

impl<M: Module, const DEFERRED: bool> Module for OptimizingModule<M, DEFERRED> {
    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        self.definer.declare_function(&mut self.inner, name, linkage, signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        let id = self.inner.declare_data(name, linkage, writable, tls)?;
        if linkage == Linkage::Preemptible {
            self.definer.distrust_data(&self.inner, id);
        }
        Ok(id)
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        ctx: &mut Context,
        plane: &mut ControlPlane,
    ) -> ModuleResult<()> {
        match DEFERRED {
            true => self.held.add(&self.inner, id, ctx),
            false => self.definer.define(&mut self.inner, id, ctx, plane),
        }
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocs: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.held.check_absent(&self.inner, id)?;
        self.definer.keep_targets(&self.inner, relocs.iter().map(|it| &it.name))?;
        self.inner.define_function_bytes(id, alignment, bytes, relocs)
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.definer.define_data(&mut self.inner, id, data)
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
        fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId>;
        fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId>;
        fn declare_func_in_func(&mut self, id: FuncId, func: &mut Function) -> ir::FuncRef;
    }
}
