//! Compiles and runs a program, with the optimizer or without.

use crate::facts::facts;
use crate::{Program, lower, runtime};
use anyhow::Result;
use clif_memopt::{Config, OptimizingModule};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use std::mem::ManuallyDrop;

/// The steps by which a JIT adopts the optimizer. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Optimization {
    /// Cranelift alone
    Stock,
    /// The one-line switch
    Switch,
    /// With facts about the runtime and the calling convention
    Facts,
    /// With facts and inlining
    Inlining,
}

/// A program's machine code.
pub struct Jit {
    module: ManuallyDrop<JITModule>,
    entry: FuncId,
}

impl Jit {
    /// Compiles a program for this machine, at one of Cranelift's `opt_level`s.
    pub fn compile(program: &Program, opt_level: &str, optimization: Optimization) -> Result<Self> {
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        let flags = [("opt_level", opt_level), ("enable_verifier", verify)];
        let mut builder = JITBuilder::with_flags(&flags, default_libcall_names())?;
        builder.symbols(runtime::symbols());
        let (entry, mut module) = define(program, JITModule::new(builder), optimization)?;
        module.finalize_definitions()?;
        Ok(Self { module: ManuallyDrop::new(module), entry })
    }

    /// Calls the program's `run`.
    #[inline(never)]
    pub fn run(&self, argument: usize) -> usize {
        let code = self.module.get_finalized_function(self.entry);
        // SAFETY: `Program::parse` checked the signature, and `lower` uses C's calling convention.
        let run = unsafe { std::mem::transmute::<*const u8, extern "C" fn(usize) -> usize>(code) };
        run(argument)
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: no pointer to the code outlives `run`, and `module` is not used again.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

/// Compiles a program into a module, and returns the entry point with it.
pub fn define<M: Module>(
    program: &Program,
    mut module: M,
    optimization: Optimization,
) -> Result<(FuncId, M)> {
    let config = || Config::default().facts(facts(program));
    let mut optimizing = match optimization {
        Optimization::Stock => return Ok((define_functions(program, &mut module)?, module)),
        // This is the switch: the wrapper is a `Module` too, so nothing else changes.
        Optimization::Switch => OptimizingModule::new(module),
        Optimization::Facts => OptimizingModule::with_config(module, config()),
        Optimization::Inlining => OptimizingModule::with_config(module, config().inlining(true)),
    };
    Ok((define_functions(program, &mut optimizing)?, optimizing.into_inner()))
}

/// Goes in the source's order. The optimizer knows most about a callee that was defined before its
/// caller.
fn define_functions(program: &Program, module: &mut dyn Module) -> Result<FuncId> {
    let mut functions = lower(program, module)?;
    for (id, context) in &mut functions {
        module.define_function(*id, context)?;
    }
    Ok(functions[program.entry].0)
}
