//! Makes a dump's calls again, through the interface that the embedder used.

use super::lines::{Interface, Run};
use super::recorder::Recorder;
use super::{Body, Call, Dump};
use crate::input::Program;
use crate::session::Optimized;
use crate::setup::Setup;
use crate::{backend, guard};
use anyhow::{Error, Result, ensure};
use clif_memopt::{Definition, Emit, Optimizer, OptimizingModule, Symbol};
use cranelift_codegen::Context;
use cranelift_codegen::ir::UserFuncName;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_module::{FuncId, Module, ModuleError};
use std::mem;

/// A call that failed.
pub(crate) struct Failure {
    line: usize,
    /// The function that it was given, if it is known.
    body: Option<usize>,
    error: Error,
}

impl Failure {
    pub(crate) fn describe(self, program: &Program) -> Error {
        match self.body {
            Some(index) => program.error(&program.functions[index], self.error),
            None => program.source.error(self.line, format!("{:#}", self.error)),
        }
    }
}

impl Dump {
    /// Returns what becomes of each body. The command line's settings override the dump's.
    pub(crate) fn replay(
        &self,
        isa: &OwnedTargetIsa,
        setup: &Setup,
    ) -> Result<Vec<Optimized>, Failure> {
        let untouched = |body: &Body| Optimized {
            func: body.func.clone(),
            stats: Default::default(),
            is_emitted: false,
            changed: false,
        };
        let mut outputs: Vec<_> = self.bodies.iter().map(untouched).collect();
        let config = setup.config(None).map_err(|error| Failure { line: 1, body: None, error })?;
        let mut optimizer = Optimizer::new(config.clone());
        let mut module = OptimizingModule::with_config(Recorder::new(isa.clone()), config);
        for (line, call) in &self.calls {
            let made = match self.interface {
                Interface::Module => self.call_module(&mut module, call, setup, &mut outputs),
                Interface::Optimizer => {
                    self.call_optimizer(&mut optimizer, &**isa, call, setup, &mut outputs)
                }
            };
            let body = match call {
                Call::Run(_, bodies) if bodies.len() == 1 => Some(bodies.start),
                _ => None,
            };
            made.map_err(|error| Failure { line: *line, body, error })?;
        }
        for (output, body) in outputs.iter_mut().zip(&self.bodies) {
            output.changed = output.func != body.func;
        }
        Ok(outputs)
    }

    fn call_optimizer(
        &self,
        optimizer: &mut Optimizer,
        isa: &dyn TargetIsa,
        call: &Call,
        setup: &Setup,
        outputs: &mut [Optimized],
    ) -> Result<()> {
        match call {
            Call::Configure(recorded) => optimizer.set_config(setup.config(Some(recorded))?),
            Call::Refuel => optimizer.refuel(),
            Call::Bind(user, name) => optimizer.bind_name(user.clone(), name),
            Call::Run(Run::Function, range) => {
                for (it, body) in outputs[range.clone()].iter_mut().zip(&self.bodies[range.clone()])
                {
                    // The text may have had to give it another name.
                    let printed = mem::replace(&mut it.func.name, own_name(body));
                    let stats = match &body.facts {
                        Some(facts) => optimizer.run_with_facts(&mut it.func, facts, isa),
                        None => optimizer.run(&mut it.func, isa),
                    };
                    (it.stats, it.is_emitted) = (stats.map_err(backend::describe)?, true);
                    it.func.name = printed;
                }
            }
            Call::Run(_, range) => {
                let outputs = &mut outputs[range.clone()];
                let batch =
                    outputs.iter_mut().zip(&self.bodies[range.clone()]).map(|(it, body)| {
                        let mut definition = Definition::new(&mut it.func);
                        (definition.symbol, definition.facts) =
                            (body.symbol.clone(), body.facts.as_ref());
                        (definition.is_final, definition.emit) = (body.is_final, body.emit);
                        definition
                    });
                let mut batch: Vec<_> = batch.collect();
                let stats = optimizer.run_batch(&mut batch, isa)?;
                let emits: Vec<_> = batch.iter().map(|it| it.emit).collect();
                for ((it, stats), emit) in outputs.iter_mut().zip(stats).zip(emits) {
                    (it.stats, it.is_emitted) = (stats, emit == Emit::Always);
                }
            }
            _ => unreachable!("the reader refuses a module's lines here"),
        }
        Ok(())
    }

    fn call_module(
        &self,
        module: &mut OptimizingModule<Recorder>,
        call: &Call,
        setup: &Setup,
        outputs: &mut [Optimized],
    ) -> Result<()> {
        match call {
            Call::Configure(recorded) => module.set_config(setup.config(Some(recorded))?),
            Call::DeclareFunction(it) => {
                let id = match &it.name {
                    Some(name) => module.declare_function(name, it.linkage, &it.signature.0)?,
                    None => module.declare_anonymous_function(&it.signature.0)?,
                };
                ensure!(id.as_u32() == it.id, "this declares u0:{}", id.as_u32());
            }
            Call::DeclareData(it) => {
                let mut declare = || match &it.name {
                    Some(name) => Ok::<_, Error>(module.declare_data(
                        name,
                        it.linkage,
                        it.writable,
                        it.tls,
                    )?),
                    None => Ok(module.declare_anonymous_data(it.writable, it.tls)?),
                };
                let id = guard::cranelift(&mut declare)??;
                ensure!(id.as_u32() == it.id, "this declares u1:{}", id.as_u32());
            }
            Call::DefineData(id, data) => module.define_data(*id, data)?,
            Call::Describe(id, facts) => module.describe(*id, *facts.clone()),
            Call::Keep(id) => module.keep(*id),
            Call::Run(run, range) => {
                let id = |body: &Body| {
                    self.names.function(&body.symbol).map(|it| FuncId::from_u32(it.id))
                };
                let ids: Vec<_> = self.bodies[range.clone()].iter().filter_map(id).collect();
                define(module, *run, &ids, &mut outputs[range.clone()])?;
            }
            Call::Refuel | Call::Bind(..) => {
                unreachable!("the reader refuses an optimizer's lines here")
            }
        }
        Ok(())
    }
}

fn own_name(body: &Body) -> UserFuncName {
    match &body.symbol {
        Symbol::Name(name) => UserFuncName::testcase(name),
        _ => body.func.name.clone(),
    }
}

fn define(
    module: &mut OptimizingModule<Recorder>,
    run: Run,
    ids: &[FuncId],
    outputs: &mut [Optimized],
) -> Result<()> {
    let describe = |error| match error {
        ModuleError::Compilation(error) => backend::describe(error),
        other => other.into(),
    };
    let mut contexts: Vec<_> =
        outputs.iter().map(|it| Context::for_function(it.func.clone())).collect();
    let mut functions: Vec<_> = ids.iter().copied().zip(&mut contexts).collect();
    let mut stats = Vec::new();
    match run {
        Run::Import => {
            functions.iter().for_each(|(id, it)| module.import_body(*id, it.func.clone()))
        }
        Run::Function => {
            for (id, context) in functions {
                module.define_function(id, context).map_err(describe)?;
                stats.push(module.take_stats());
            }
        }
        Run::Batch | Run::Reachable => {
            // With all of them kept this is `define_functions`, which has no statistics for each.
            ids.iter().filter(|_| run == Run::Batch).for_each(|&id| module.keep(id));
            stats = module.define_reachable(&mut functions).map_err(describe)?;
            module.take_stats();
        }
    }
    for ((output, context), stats) in outputs.iter_mut().zip(contexts).zip(stats) {
        output.is_emitted = stats.dropped_functions() == 0;
        (output.func, output.stats) = (context.func, stats);
    }
    Ok(())
}
