//! Lets another crate rewrite each Wasm function's IR just before Cranelift compiles it.
//!
//! A `wasmtime::Config` can carry only text to its compiler. So the other crate [`install`]s a
//! factory, and each engine whose `Config` sets [`SETTING`] gets a [`Hook`] made from that text.
//! Other engines are untouched.

mod origin;
mod region;

pub use origin::{Definition, Memory, Origin};
pub use region::RegionKind;
pub use wasmtime_environ as environ;

use cranelift_codegen::ir::{Function, TrapCode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::print_errors::pretty_error;
use cranelift_codegen::{CodegenResult, Context};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use wasmtime_environ::error::{Error, Result};
use wasmtime_environ::{CompileError, FlagValue, Tunables};

/// The name to give `Config::cranelift_flag_set`.
pub const SETTING: &str = "wasmtime_ir_hook";

/// The trap code of accesses to GC objects, which fault only if the collector has a bug.
pub const GC_HEAP_CORRUPT: TrapCode = crate::TRAP_GC_HEAP_CORRUPT;

/// A setting that is gone from Cranelift, but that Wasmtime's loader accepts with any value.
const IGNORED_FLAG: &str = "regalloc";

/// One engine's pass. Several threads may call it at once.
pub trait Hook: Send + Sync {
    /// Words that tell this hook's output from any other's, for the compilation cache.
    fn cache_key(&self) -> Vec<&'static str>;

    /// Rewrites a Wasm function, after inlining. Trampolines do not come here.
    fn run(&self, func: &mut Function, env: &Environment<'_>) -> CodegenResult<()>;

    /// Hears how long Cranelift took over a function or trampoline.
    fn compiled(&self, time: Duration);
}

/// What a function was translated from, and for.
pub struct Environment<'a> {
    /// The target.
    pub isa: &'a dyn TargetIsa,
    /// The engine's settings.
    pub tunables: &'a Tunables,
    /// The function's module.
    pub origin: &'a Origin,
}

/// Makes a hook from the value of [`SETTING`].
pub type Factory = fn(&str) -> Result<Arc<dyn Hook>>;

static FACTORY: OnceLock<Factory> = OnceLock::new();

/// Sets the process's factory, unless it has one.
pub fn install(factory: Factory) {
    FACTORY.get_or_init(|| factory);
}

pub(crate) fn create(setting: &str) -> Result<Arc<dyn Hook>> {
    FACTORY.get().ok_or_else(|| Error::msg("no IR hook is installed"))?(setting)
}

type Flags = Vec<(&'static str, FlagValue<'static>)>;

/// The flags are hashed into the cache's key, and checked when an artifact is loaded.
pub(crate) fn with_cache_key(mut flags: Flags, hook: Option<&dyn Hook>) -> Flags {
    let words = hook.into_iter().flat_map(Hook::cache_key);
    flags.extend(words.map(|word| (IGNORED_FLAG, FlagValue::Enum(word))));
    flags
}

/// Runs the hook, if there is one, and then `compile`.
pub(crate) fn around<T>(
    hook: Option<&dyn Hook>,
    origin: Option<Origin>,
    tunables: &Tunables,
    context: &mut Context,
    isa: &dyn TargetIsa,
    compile: impl FnOnce(&mut Context) -> Result<T, CompileError>,
) -> Result<T, CompileError> {
    let Some(hook) = hook else { return compile(context) };
    if let Some(origin) = &origin {
        hook.run(&mut context.func, &Environment { isa, tunables, origin })
            .map_err(|error| CompileError::Codegen(pretty_error(&context.func, error)))?;
    }
    let start = Instant::now();
    let code = compile(context);
    hook.compiled(start.elapsed());
    code
}
