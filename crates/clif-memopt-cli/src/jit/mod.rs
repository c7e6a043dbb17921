//! Loads a file's machine code into this process and calls it.

mod isolate;
mod trampoline;

use crate::backend::{self, Code, link};
use crate::guard;
use crate::input::Program;
use crate::session::{Optimized, Session};
use anyhow::{Result, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, GlobalValueData, Signature, TrapCode};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use isolate::Ending;
use std::collections::HashMap;
use std::time::Duration;

/// Why a call gave no results.
#[derive(Clone)]
pub(crate) enum Refusal {
    /// This host cannot run the function.
    Skip(String),
    /// The function is wrong, or we made it so.
    Fail(String),
}

/// The functions that a file defines, by symbol.
pub(crate) struct Definitions(HashMap<String, Vec<usize>>);

impl Definitions {
    pub(crate) fn new(program: &Program) -> Self {
        let mut indices = HashMap::<_, Vec<_>>::new();
        for (index, parsed) in program.functions.iter().enumerate() {
            indices.entry(link::defined_symbol(&parsed.func)).or_default().push(index);
        }
        Self(indices)
    }

    /// The function that `symbol` means in function `user`. Where a name is repeated, that is
    /// the last definition up to there, or else the first.
    pub(crate) fn find(&self, symbol: &str, user: usize) -> Option<usize> {
        let indices = self.0.get(symbol)?;
        Some(indices[indices.partition_point(|&index| index <= user).saturating_sub(1)])
    }
}

/// A file's functions, in executable memory.
pub(crate) struct Loaded<'a> {
    program: &'a Program,
    /// Present until we are dropped.
    module: Option<JITModule>,
    functions: Vec<Result<(FuncId, Code), Refusal>>,
    trampolines: HashMap<Signature, FuncId>,
}

impl<'a> Loaded<'a> {
    /// Compiles and links every function that can run here.
    pub(crate) fn new(
        session: &mut Session,
        program: &'a Program,
        names: &Definitions,
        mut optimized: Vec<Optimized>,
    ) -> Result<Self> {
        optimized.iter_mut().for_each(|it| expect_distant_imports(&mut it.func, names));
        let codes = session.compile(program, &optimized);

        let builder = JITBuilder::with_isa(program.isa.clone(), default_libcall_names());
        let mut module = guard::cranelift(|| JITModule::new(builder))?;
        let mut functions = Vec::new();
        for (parsed, code) in program.functions.iter().zip(codes) {
            let id = module.declare_anonymous_function(&parsed.func.signature)?;
            let code = match code {
                Some(code) => code.map_err(|error| blame(program, &parsed.func, &error)),
                None => Err(Refusal::Skip(format!("{} is not compiled here", parsed.func.name))),
            };
            functions.push(code.map(|code| (id, code)));
        }
        let mut loaded =
            Self { program, module: Some(module), functions, trampolines: HashMap::new() };
        loaded.refuse_incomplete(names, &optimized)?;
        guard::cranelift(|| loaded.link(names, &optimized))??;
        Ok(loaded)
    }

    fn module(&mut self) -> &mut JITModule {
        self.module.as_mut().expect("the module is there until it is dropped")
    }

    /// Refuses each function that needs a missing symbol or, however indirectly, a refused function.
    fn refuse_incomplete(&mut self, names: &Definitions, optimized: &[Optimized]) -> Result<()> {
        let mut users = vec![Vec::new(); optimized.len()];
        for (index, it) in optimized.iter().enumerate() {
            let Ok((_, code)) = &self.functions[index] else { continue };
            let relocs = code.compiled.buffer.relocs().iter();
            let symbols: Vec<_> = relocs.filter_map(|r| link::needed_symbol(&it.func, r)).collect();
            for symbol in symbols {
                if let Some(used) = names.find(&symbol, index) {
                    users[used].push(index);
                } else if !host_defines(self.module(), &symbol)? {
                    let reason = format!("neither the file nor this process defines `{symbol}`");
                    self.functions[index] = Err(Refusal::Skip(reason));
                }
            }
        }

        let mut refused: Vec<_> =
            (0..users.len()).filter(|&i| self.functions[i].is_err()).collect();
        while let Some(index) = refused.pop() {
            for &user in &users[index] {
                if let (Err(refusal), Ok(_)) = (&self.functions[index], &self.functions[user]) {
                    self.functions[user] = Err(refusal.clone());
                    refused.push(user);
                }
            }
        }
        Ok(())
    }

    fn link(&mut self, names: &Definitions, optimized: &[Optimized]) -> Result<()> {
        let module = self.module.as_mut().expect("the module is there until it is dropped");
        for (index, (function, it)) in self.functions.iter().zip(optimized).enumerate() {
            let Ok((id, code)) = function else { continue };
            let local = |symbol: &str| {
                let callee = self.functions[names.find(symbol, index)?].as_ref();
                callee.ok().map(|(id, _)| *id)
            };
            link::define(module, *id, &it.func, code, local)?;
        }
        Ok(module.finalize_definitions()?)
    }

    /// Calls a function with arguments of its parameters' types. Returns the results, and the
    /// time that the call took.
    pub(crate) fn call(
        &mut self,
        index: usize,
        arguments: &[DataValue],
        timeout_seconds: u32,
    ) -> Result<(Vec<DataValue>, Duration), Refusal> {
        let id = self.functions[index].as_ref().map_err(Refusal::clone)?.0;
        let signature = &self.program.functions[index].func.signature;
        let trampoline = self.trampoline(signature).map_err(|error| {
            Refusal::Skip(format!("cannot call a function with this signature: {error:#}"))
        })?;
        let [entry, callee] = [trampoline, id].map(|id| self.module().get_finalized_function(id));

        let mut cells = trampoline::pack(arguments, signature);
        // SAFETY: `entry` and `cells` were made for the callee's signature. What the callee does
        // is up to the user who asked us to run it.
        let call = |cells: &mut [u8]| unsafe { trampoline::call(entry, callee, cells) };
        match isolate::run(call, &mut cells, timeout_seconds) {
            Ok(Ending::Returned(time)) => Ok((trampoline::unpack(&cells, signature), time)),
            Ok(Ending::Trapped { address }) => Err(Refusal::Fail(match self.trap_at(address) {
                Some((index, code)) => {
                    format!("trapped with `{code}` in {}", self.program.functions[index].func.name)
                }
                None => "met an illegal instruction".into(),
            })),
            Ok(Ending::Died(how)) => Err(Refusal::Fail(how)),
            Err(error) => Err(Refusal::Fail(format!("cannot start a process: {error}"))),
        }
    }

    fn trampoline(&mut self, signature: &Signature) -> Result<FuncId> {
        if let Some(&id) = self.trampolines.get(signature) {
            return Ok(id);
        }
        ensure!(trampoline::fits(signature), "a result is wider than 128 bits");
        let isa = &*self.program.isa;
        let func = guard::cranelift(|| trampoline::build(signature, isa))?;
        let code = backend::compile(&func, isa, false)?;
        let module = self.module();
        let id = module.declare_anonymous_function(&func.signature)?;
        link::define(module, id, &func, &code, |_| None)?;
        guard::cranelift(|| module.finalize_definitions().map_err(anyhow::Error::from))??;
        self.trampolines.insert(signature.clone(), id);
        Ok(id)
    }

    /// The function and the trap that an instruction's address belongs to.
    fn trap_at(&self, address: usize) -> Option<(usize, TrapCode)> {
        self.functions.iter().enumerate().find_map(|(index, function)| {
            let (id, code) = function.as_ref().ok()?;
            let start = self.module.as_ref()?.get_finalized_function(*id).addr();
            let mut traps = code.compiled.buffer.traps().iter();
            traps
                .find(|trap| start + trap.offset as usize == address)
                .map(|trap| (index, trap.code))
        })
    }
}

impl Drop for Loaded<'_> {
    fn drop(&mut self) {
        if let Some(module) = self.module.take() {
            // SAFETY: no call is under way, and no pointer to the code is kept.
            unsafe { module.free_memory() };
        }
    }
}

/// A function that does not compile is our fault only if it did before we changed it.
fn blame(program: &Program, input: &Function, error: &anyhow::Error) -> Refusal {
    let name = &input.name;
    match backend::compile(input, &*program.isa, false) {
        Ok(_) => Refusal::Fail(format!("{name} compiles only without our passes: {error:#}")),
        Err(error) => Refusal::Skip(format!("{name} does not compile for this host: {error:#}")),
    }
}

/// A linker could put `colocated` imports nearby, but this process's libraries are far away.
fn expect_distant_imports(func: &mut Function, names: &Definitions) {
    let params = &func.params;
    let is_local = |name: &_| {
        link::used_symbol(params, name).is_some_and(|symbol| names.find(&symbol, 0).is_some())
    };
    for callee in func.stencil.dfg.ext_funcs.values_mut() {
        callee.colocated &= is_local(&callee.name);
    }
    for value in func.stencil.global_values.values_mut() {
        if let GlobalValueData::Symbol { name, colocated, .. } = value {
            *colocated &= is_local(name);
        }
    }
}

/// The JIT gives a null address for a preemptible symbol that it cannot find.
fn host_defines(module: &mut JITModule, symbol: &str) -> Result<bool> {
    let signature = Signature::new(module.isa().default_call_conv());
    let id = module.declare_function(symbol, Linkage::Preemptible, &signature)?;
    Ok(!module.get_address(&id.into()).is_null())
}
