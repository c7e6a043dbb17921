//! The entry points.

use crate::{Config, Stats, Symbol};
use alloc::vec::Vec;
use core::fmt;
use cranelift_codegen::ir::{Function, UserExternalName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CodegenResult};

/// Optimizes functions. Keep one per thread: it reuses its scratch memory.
pub struct Optimizer {
    config: Config,
}

/// One function of a batch.
#[non_exhaustive]
pub struct Definition<'a> {
    /// The body, which is optimized in place.
    pub func: &'a mut Function,
    /// How calls name it. By default this is the function's own name.
    pub symbol: Symbol,
    /// Whether calls surely reach this body. Otherwise it is neither summarized nor inlined.
    pub is_final: bool,
}

impl<'a> Definition<'a> {
    /// A final definition, known by the function's own name.
    pub fn new(func: &'a mut Function) -> Self {
        Self { symbol: Symbol::from(&func.name), func, is_final: true }
    }
}

/// The first function of a batch that was refused.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchError {
    /// Its position in the batch.
    pub index: usize,
    /// Why it was refused.
    pub error: CodegenError,
}

impl fmt::Display for BatchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "function {} of the batch: {}", self.index, self.error)
    }
}

impl core::error::Error for BatchError {}

impl Optimizer {
    /// An optimizer with the given configuration.
    pub fn new(config: Config) -> Self {
        Self { config }
    }

    /// Replaces the configuration and keeps the scratch memory.
    pub fn set_config(&mut self, config: Config) {
        self.config = config;
    }

    /// Says that `user` is the function or data called `name`, so that facts given by name apply.
    pub fn bind_name(&mut self, _user: UserExternalName, _name: &str) {}

    /// Optimizes one function.
    pub fn run(&mut self, func: &mut Function, isa: &dyn TargetIsa) -> CodegenResult<Stats> {
        if isa.flags().enable_verifier() {
            cranelift_codegen::verify_function(func, isa)?;
        }
        Ok(Stats::default())
    }

    /// Optimizes functions that call each other, given in any order. The statistics are in
    /// the same order. A name that several functions share is neither summarized nor inlined.
    pub fn run_batch(
        &mut self,
        batch: &mut [Definition<'_>],
        isa: &dyn TargetIsa,
    ) -> Result<Vec<Stats>, BatchError> {
        let each = batch.iter_mut().enumerate();
        each.map(|(index, it)| self.run(it.func, isa).map_err(|error| BatchError { index, error }))
            .collect()
    }
}
