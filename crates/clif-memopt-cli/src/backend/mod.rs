//! Cranelift's part: from CLIF to machine code, and from there to an object file or to memory.

pub(crate) mod link;

use crate::guard;
use anyhow::{Result, anyhow};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CompiledCode, Context};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// One function's machine code.
pub(crate) struct Code {
    pub compiled: CompiledCode,
    /// How long Cranelift took.
    pub time: Duration,
}

thread_local! {
    /// Reused from function to function, as an embedder would.
    static CONTEXT: Cell<Option<Box<Context>>> = const { Cell::new(None) };
}

/// Runs Cranelift's own passes and its back end. A `listing` fills `CompiledCode::vcode`.
pub(crate) fn compile(func: &Function, isa: &dyn TargetIsa, listing: bool) -> Result<Code> {
    let mut context = CONTEXT.take().unwrap_or_else(|| Box::new(Context::new()));
    context.clear();
    context.func = func.clone();
    context.set_disasm(listing);

    let start = Instant::now();
    guard::cranelift(|| {
        let result = context.compile(isa, &mut ControlPlane::default());
        result.map(drop).map_err(|error| describe(error.inner))
    })??;
    let time = start.elapsed();

    let compiled = context.take_compiled_code().expect("compilation has succeeded");
    CONTEXT.set(Some(context));
    Ok(Code { compiled, time })
}

/// Cranelift's error, with the details that its own message leaves out.
pub(crate) fn describe(error: CodegenError) -> anyhow::Error {
    match error {
        CodegenError::Verifier(errors) => anyhow!("{}", errors.to_string().trim_end()),
        CodegenError::Unsupported(message) => anyhow!(message),
        other => anyhow!("{other}"),
    }
}
