//! The module that we add to a JIT: it calls the library, and keeps the figures that we report.

mod switch;

use clif_memopt::{Config, Optimizer, OptimizingModule};
use cranelift::codegen::control::ControlPlane;
use cranelift::codegen::isa::TargetIsa;
use cranelift::codegen::{CodegenResult, CompiledCode, Context};
use cranelift_module::{FuncId, Module, ModuleResult};
use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// The time spent in the library and in Cranelift, and each function's machine code.
static COMPILED: Mutex<(Duration, Vec<Vec<u8>>)> = Mutex::new((Duration::ZERO, Vec::new()));

/// Puts the library in front of a module.
pub fn wrap<M: Module>(module: M) -> OptimizingModule<M> {
    let mut module = OptimizingModule::with_config(module, switch::config().unwrap_or_default());
    switch::dump("module", |path| module.dump_to(path));
    module
}

/// Stands in for `Module::define_function`.
pub fn define<M: Module>(
    module: &mut OptimizingModule<M>,
    id: FuncId,
    ctx: &mut Context,
) -> ModuleResult<()> {
    let module: &mut dyn Module =
        if switch::config().is_some() { module } else { module.inner_mut() };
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
        static OPTIMIZER: RefCell<Option<Optimizer>> = switch::config().map(new_optimizer).into();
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

fn new_optimizer(config: Config) -> Optimizer {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    let mut optimizer = Optimizer::new(config);
    let name = format!("thread-{}", THREADS.fetch_add(1, Ordering::Relaxed));
    switch::dump(&name, |path| optimizer.dump_to(path));
    optimizer
}

/// `--count` counts the instructions in this function, and in `running`.
#[inline(never)]
fn compiling<R>(ctx: &mut Context, compile: impl FnOnce(&mut Context) -> R) -> R {
    let start = Instant::now();
    let result = compile(ctx);
    let elapsed = start.elapsed();
    let (time, code) = &mut *COMPILED.lock().unwrap();
    *time += elapsed;
    code.extend(ctx.compiled_code().map(|code| code.code_buffer().to_vec()));
    result
}

/// Runs a compiled program, and prints its result and the figures for the benchmark harness.
pub fn run<R: Display>(program: impl FnOnce() -> R) {
    let (compile_time, code) = std::mem::take(&mut *COMPILED.lock().unwrap());
    let start = Instant::now();
    let result = running(program);
    let run_time = start.elapsed();
    assert!(COMPILED.lock().unwrap().1.is_empty(), "the run time includes some compiling");

    println!("{result}");
    eprintln!("run_seconds={}", run_time.as_secs_f64());
    eprintln!("compile_seconds={}", compile_time.as_secs_f64());
    eprintln!("code_bytes={}", code.iter().map(Vec::len).sum::<usize>());
    // To compare with what the dump replays to.
    switch::dump("machine-code", |path| {
        let lines = code.iter().map(|bytes| format!("{bytes:02x?}\n"));
        std::fs::write(path.with_extension("txt"), lines.collect::<String>())
    });
}

#[inline(never)]
fn running<R>(program: impl FnOnce() -> R) -> R {
    program()
}
