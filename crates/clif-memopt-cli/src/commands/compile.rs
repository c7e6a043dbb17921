//! `memopt compile`.

use crate::backend::{Code, link};
use crate::input::Program;
use crate::input::target::Destination;
use crate::session::{Optimized, Session};
use crate::{guard, output};
use anyhow::{Context, Result};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::collections::HashMap;
use std::path::Path;

pub(super) fn run(mut session: Session, input: &Path, output: &Path) -> Result<()> {
    let program = session.read(input, Destination::Object)?;
    // The file's name is left out, so that the object depends only on the file's contents.
    let builder = ObjectBuilder::new(program.isa.clone(), "memopt", default_libcall_names())
        .with_context(|| format!("cannot make an object file for {}", program.isa.triple()))?;
    let mut module = ObjectModule::new(builder);
    let exports = declare_exports(&mut module, &program)?;

    let optimized = session.optimize(&program)?;
    let codes = session.compile(&program, &optimized);
    for ((parsed, it), code) in program.functions.iter().zip(&optimized).zip(codes) {
        let defined = code.and_then(|code| define(&mut module, &exports, it, &code));
        defined.map_err(|error| program.error(parsed, error))?;
    }
    let emitted = guard::cranelift(|| module.finish().emit());
    let bytes = emitted.and_then(|bytes| Ok(bytes?)).context(program.source.name)?;
    output::write(output, &bytes, session.streams.stdout)?;
    session.finish()
}

type Exports = HashMap<String, FuncId>;

fn declare_exports(module: &mut ObjectModule, program: &Program) -> Result<Exports> {
    let mut exports = Exports::new();
    for parsed in &program.functions {
        let symbol = link::defined_symbol(&parsed.func);
        if exports.contains_key(&symbol) {
            return Err(program.error(parsed, "an object file cannot define this name twice"));
        }
        let id = module.declare_function(&symbol, Linkage::Export, &parsed.func.signature)?;
        exports.insert(symbol, id);
    }
    Ok(exports)
}

fn define(module: &mut ObjectModule, exports: &Exports, it: &Optimized, code: &Code) -> Result<()> {
    let id = exports[&link::defined_symbol(&it.func)];
    let local = |symbol: &str| exports.get(symbol).copied();
    guard::cranelift(|| link::define(module, id, &it.func, code, local))?
}
