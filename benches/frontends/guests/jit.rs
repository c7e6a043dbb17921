//! The module that we add to a JIT: it calls the library, and keeps the figures that we report.

mod switch;

use clif_memopt::{Optimizer, OptimizingModule};
use cranelift::codegen::control::ControlPlane;
use cranelift::codegen::isa::TargetIsa;
use cranelift::codegen::{CodegenResult, CompiledCode, Context};
use cranelift_module::{FuncId, Module, ModuleResult};
use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The time spent in the library and in Cranelift, and the bytes of code that came of it.
static COMPILED: Mutex<(Duration, usize)> = Mutex::new((Duration::ZERO, 0));

/// Puts the library in front of a module.
pub fn wrap<M: Module>(module: M) -> OptimizingModule<M> {
    OptimizingModule::with_config(module, switch::config().unwrap_or_default())
}

/// Stands in for `Module::define_function`.
pub fn define<M: Module>(
    module: &mut OptimizingModule<M>,
    id: FuncId,
    ctx: &mut Context,
) -> ModuleResult<()> {
    let module: &mut dyn Module = if switch::config().is_some() { module } else { module.inner_mut() };
    compiling(ctx, |ctx| module.define_function(id, ctx))
}

/// Stands in for `Context::compile`.
///
/// # Panics
///
/// In place of any error, since a frontend might hide a fault by falling back to an interpreter.
pub fn compile<'a>(
    ctx: &'a mut Context,
    isa: &dyn TargetIsa,
    plane: &mut ControlPlane,
) -> CodegenResult<&'a CompiledCode> {
    thread_local! {
        static OPTIMIZER: RefCell<Option<Optimizer>> = switch::config().map(Optimizer::new).into();
    }
    compiling(ctx, |ctx| {
        OPTIMIZER.with_borrow_mut(|optimizer| {
            if let Some(optimizer) = optimizer {
                optimizer.run(&mut ctx.func, isa).expect("the library refuses the function");
            }
        });
        ctx.compile(isa, plane).map(drop).expect("Cranelift refuses the function");
    });
    Ok(ctx.compiled_code().expect("it was just compiled"))
}

#[inline(never)]
fn compiling<R>(ctx: &mut Context, compile: impl FnOnce(&mut Context) -> R) -> R {
    let start = Instant::now();
    let result = compile(ctx);
    let elapsed = start.elapsed();
    let (time, bytes) = &mut *COMPILED.lock().unwrap();
    *time += elapsed;
    *bytes += ctx.compiled_code().map_or(0, |code| code.code_buffer().len());
    result
}

/// Runs a compiled program, and prints its result and the figures for the benchmark harness.
#[inline(never)]
pub fn running<R: Display>(program: impl FnOnce() -> R) {
    let before = *COMPILED.lock().unwrap();
    let start = Instant::now();
    let result = program();
    let run_seconds = start.elapsed().as_secs_f64();
    assert_eq!(before, *COMPILED.lock().unwrap(), "the run time includes some compiling");
    let (compile_seconds, code_bytes) = (before.0.as_secs_f64(), before.1);
    println!("{result}");
    eprintln!("run_seconds={run_seconds} compile_seconds={compile_seconds} code_bytes={code_bytes}");
}
