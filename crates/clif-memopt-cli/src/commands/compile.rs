//! `memopt compile`.

use crate::backend::{Code, link};
use crate::input::target::Destination;
use crate::input::{DUMP_ADVICE, Program};
use crate::session::{Optimized, Session};
use crate::{guard, output};
use anyhow::{Context, Result};
use cranelift_module::{FuncId, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::collections::{HashMap, HashSet};
use std::path::Path;

pub(super) fn run(mut session: Session, input: &Path, output: &Path) -> Result<()> {
    let program = session.read(input, Destination::Object)?;
    // The file's name is left out, so that the object depends only on the file's contents.
    let builder = ObjectBuilder::new(program.isa.clone(), "memopt", default_libcall_names())
        .with_context(|| format!("cannot make an object file for {}", program.isa.triple()))?;
    let mut module = ObjectModule::new(builder);
    refuse_repeats(&program)?;

    let optimized = session.optimize(&program)?;
    let own = declare(&mut module, &program, &optimized)?;
    if let Some(dump) = &program.dump {
        let defined = guard::cranelift(|| dump.define_data(&mut module));
        defined.flatten().with_context(|| program.source.name.clone())?;
    }
    let codes = session.compile(&program, &optimized);
    for ((parsed, it), code) in program.functions.iter().zip(&optimized).zip(codes) {
        let Some(code) = code else { continue };
        let defined = code.and_then(|code| define(&mut module, &own, it, &code));
        defined.map_err(|error| program.error(parsed, error))?;
    }
    let emitted = guard::cranelift(|| module.finish().emit());
    let bytes = emitted.and_then(|bytes| Ok(bytes?)).context(program.source.name)?;
    output::write(output, &bytes, session.streams.stdout)?;
    session.finish()
}

/// The functions that the object file defines, by symbol.
type Own = HashMap<String, FuncId>;

fn refuse_repeats(program: &Program) -> Result<()> {
    let mut symbols = HashSet::new();
    let mut own = program.functions.iter().filter(|it| it.linkage.is_definable());
    match own.find(|it| !symbols.insert(link::defined_symbol(&it.func))) {
        Some(it) => Err(program
            .error(it, format!("an object file cannot define this name twice; {DUMP_ADVICE}"))),
        None => Ok(()),
    }
}

fn declare(module: &mut ObjectModule, program: &Program, optimized: &[Optimized]) -> Result<Own> {
    let mut own = Own::new();
    for (parsed, _) in program.functions.iter().zip(optimized).filter(|it| it.1.is_emitted) {
        let symbol = link::defined_symbol(&parsed.func);
        let id = module.declare_function(&symbol, parsed.linkage, &parsed.func.signature)?;
        own.insert(symbol, id);
    }
    Ok(own)
}

fn define(module: &mut ObjectModule, own: &Own, it: &Optimized, code: &Code) -> Result<()> {
    let id = own[&link::defined_symbol(&it.func)];
    let local = |symbol: &str| own.get(symbol).copied();
    guard::cranelift(|| link::define(module, id, &it.func, code, local))?
}
