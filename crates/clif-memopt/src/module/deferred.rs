//! A module that holds its functions, to optimize them all as one batch.

use super::OptimizingModule;
use super::definer::Unreached;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use cranelift_entity::EntitySet;
use cranelift_module::{FuncId, Module, ModuleError, ModuleResult};

/// An [`OptimizingModule`] that holds a copy of each function until it is finalized, finished or
/// [flushed](Self::flush), so that the order of the definitions does not matter. With the
/// `parallel` feature they are then optimized side by side. Cranelift compiles them in turn.
///
/// This changes two things about `define_function`:
///
/// - It compiles nothing, so `Context::compiled_code` is `None` afterwards. If you read stack maps,
///   trap tables or debug information there, use [`OptimizingModule::define_functions`].
/// - It reports only a repeated definition, a definition of an import and, with `enable_verifier`,
///   invalid CLIF. Other errors come with the flush, as a [`ModuleError::Backend`] that names the
///   function. That one is then undefined, and the next flush defines whichever others are left.
///
/// It dereferences to the inner module only for reading, so nothing can be finalized too early:
///
/// ```compile_fail
/// # use clif_memopt::DeferredModule;
/// fn too_early(module: &mut DeferredModule<cranelift_jit::JITModule>) {
///     cranelift_jit::JITModule::finalize_definitions(module).unwrap();
/// }
/// ```
pub type DeferredModule<M> = OptimizingModule<M, true>;

#[derive(Default)]
pub(super) struct Held {
    functions: Vec<(FuncId, Function)>,
    /// Those, and the ones that have been defined from here.
    ids: EntitySet<FuncId>,
}

impl Held {
    pub(super) fn add(
        &mut self,
        inner: &dyn Module,
        id: FuncId,
        ctx: &mut Context,
    ) -> ModuleResult<()> {
        if !inner.declarations().get_function_decl(id).linkage.is_definable() {
            return Err(ModuleError::InvalidImportDefinition(name(inner, id)));
        }
        self.check_absent(inner, id)?;
        ctx.verify_if(inner.isa())?;
        ctx.take_compiled_code();
        self.ids.insert(id);
        self.functions.push((id, ctx.func.clone()));
        Ok(())
    }

    pub(super) fn check_absent(&self, inner: &dyn Module, id: FuncId) -> ModuleResult<()> {
        match self.ids.contains(id) {
            true => Err(ModuleError::DuplicateDefinition(name(inner, id))),
            false => Ok(()),
        }
    }

    /// Gives up on a function, so that another body may take its place.
    fn refuse(&mut self, inner: &dyn Module, id: FuncId, error: ModuleError) -> ModuleError {
        self.ids.remove(id);
        self.functions.retain(|it| it.0 != id);
        ModuleError::Backend(Failure { function: name(inner, id), error }.into())
    }
}

fn name(inner: &dyn Module, id: FuncId) -> String {
    inner.declarations().get_function_decl(id).linkage_name(id).into_owned()
}

#[derive(Debug)]
struct Failure {
    function: String,
    error: ModuleError,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot define `{}`: {}", self.function, self.error)
    }
}

impl core::error::Error for Failure {
    fn source(&self) -> Option<&(dyn core::error::Error + 'static)> {
        self.error.source()
    }
}

impl<M: Module> OptimizingModule<M> {
    /// Holds the functions that are defined from now on; see [`DeferredModule`].
    pub fn deferred(self) -> DeferredModule<M> {
        let Self { inner, definer, held } = self;
        DeferredModule { inner, definer, held }
    }
}

impl<M: Module> DeferredModule<M> {
    /// Optimizes and defines all the functions that are held, and lends the inner module.
    ///
    /// # Errors
    ///
    /// See [`DeferredModule`].
    pub fn flush(&mut self) -> ModuleResult<&mut M> {
        self.define_held(Unreached::Define)
    }

    /// As [`flush`](Self::flush), but drops the local functions that nothing reaches, as
    /// [`define_reachable`](OptimizingModule::define_reachable) does.
    ///
    /// # Errors
    ///
    /// See [`DeferredModule`].
    pub fn flush_reachable(&mut self) -> ModuleResult<&mut M> {
        self.define_held(Unreached::Drop)
    }

    /// [Flushes](Self::flush) the module and unwraps it.
    ///
    /// # Errors
    ///
    /// See [`DeferredModule`].
    pub fn into_inner(mut self) -> ModuleResult<M> {
        self.flush()?;
        Ok(self.inner)
    }

    fn define_held(&mut self, unreached: Unreached) -> ModuleResult<&mut M> {
        let Self { inner, definer, held } = self;
        if held.functions.is_empty() {
            return Ok(inner);
        }
        let bodies = held.functions.iter_mut().map(|(id, func)| (*id, func)).collect();
        let stats = definer.optimize_batch(inner, bodies, unreached);
        let stats = stats.map_err(|refusal| match refusal.id {
            Some(id) => held.refuse(inner, id, refusal.error),
            None => refusal.error,
        })?;
        let mut ctx = Context::new();
        let mut functions = core::mem::take(&mut held.functions).into_iter();
        for stats in &stats {
            let (id, func) = functions.next().expect("each function has statistics");
            ctx.clear();
            ctx.func = func;
            if let Err(error) = definer.finish(inner, id, &mut ctx, stats) {
                held.functions.extend(functions);
                return Err(held.refuse(inner, id, error));
            }
        }
        Ok(inner)
    }
}

#[cfg(feature = "jit")]
impl DeferredModule<cranelift_jit::JITModule> {
    /// [Flushes](Self::flush) the module and finalizes it. No function is dropped, since
    /// `get_finalized_function` can ask for any.
    ///
    /// # Errors
    ///
    /// See [`DeferredModule`] and `JITModule::finalize_definitions`.
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        self.flush()?.finalize_definitions()
    }
}

#[cfg(feature = "object")]
impl DeferredModule<cranelift_object::ObjectModule> {
    /// Defines the functions that the object file [needs](Self::flush_reachable), and finishes it.
    /// [Keep](Self::keep) any local function that you will refer to through the product.
    ///
    /// # Errors
    ///
    /// See [`DeferredModule`].
    pub fn finish(mut self) -> ModuleResult<cranelift_object::ObjectProduct> {
        self.flush_reachable()?;
        Ok(self.inner.finish())
    }
}
