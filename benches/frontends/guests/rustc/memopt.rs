//! Runs clif-memopt on each codegen unit, and tells it what CLIF cannot say.

mod imports;
#[rustfmt::skip] // It is copied here from the folder above.
mod switch;

pub(crate) use clif_memopt::OptimizingModule;
pub(crate) use clif_memopt::facts::FunctionFacts;
use clif_memopt::facts::Inline;
use clif_memopt::{Config, Facts};
pub(crate) use imports::{complete_unit, import_bodies};
use rustc_hir::attrs::InlineAttr;
use rustc_middle::middle::codegen_fn_attrs::CodegenFnAttrFlags;
use rustc_span::Symbol;
use rustc_target::callconv::{ArgAttribute, FnAbi, PassMode};

use super::CodegenedFunction;
use crate::prelude::*;

/// Puts the library in front of a unit's module.
pub(crate) fn wrap<M: Module>(module: M, cgu_name: &str) -> OptimizingModule<M> {
    let config = match switch::config() {
        // A data race is undefined behaviour, and `mark_volatile` sees every volatile access.
        Some(config) => config
            .facts(Facts::default().memory_is_never_polled())
            .optimize_visible_memory(true)
            .libcalls(true),
        None => Config::default().passes([]).inlining(false),
    };
    let mut module = OptimizingModule::with_config(module, config);
    switch::dump(cgu_name, |path| module.dump_to(path));
    module
}

/// With the library on, takes a unit's functions and defines them as one batch. Those that only
/// this unit can call are dropped if it no longer does.
pub(crate) fn define_functions(
    module: &mut OptimizingModule<impl Module>,
    mut debug_context: Option<&mut DebugContext>,
    global_asm: &mut String,
    functions: &mut Vec<CodegenedFunction>,
) -> Result<(), String> {
    if switch::config().is_none() {
        return Ok(());
    }
    let (mut contexts, mut debug_contexts) = (Vec::new(), Vec::new());
    for function in functions.drain(..) {
        module.describe(function.func_id, function.facts);
        global_asm.push_str(&function.inline_asm);
        contexts.push((function.func_id, Context::for_function(function.func)));
        debug_contexts.push(function.func_debug_cx);
    }
    let mut batch: Vec<_> = contexts.iter_mut().map(|(id, context)| (*id, context)).collect();
    module
        .define_reachable(&mut batch)
        .map_err(|err| format!("cannot define a function: {err:?}"))?;

    for ((id, context), func_debug_cx) in contexts.iter().zip(debug_contexts) {
        if let Some(debug_context) = debug_context.as_deref_mut()
            && context.compiled_code().is_some()
        {
            func_debug_cx.unwrap().finalize(debug_context, *id, context);
        }
    }
    Ok(())
}

/// What a function's attributes and the types of its parameters say.
pub(crate) fn facts_of<'tcx>(
    tcx: TyCtxt<'tcx>,
    instance: Instance<'tcx>,
    fn_abi: &FnAbi<'tcx, Ty<'tcx>>,
) -> FunctionFacts {
    let mut facts = attribute_facts(tcx, instance);
    let returned = fn_abi.ret.is_indirect().then_some(&fn_abi.ret);
    let params = returned.into_iter().chain(&*fn_abi.args).map_while(|arg| match arg.mode {
        PassMode::Ignore => Some([None, None]),
        PassMode::Direct(attrs) => Some([Some(attrs), None]),
        PassMode::Pair(first, second) => Some([Some(first), Some(second)]),
        PassMode::Indirect { attrs, meta_attrs, on_stack: false } => {
            Some([Some(attrs), meta_attrs])
        }
        // These take a varying number of parameters, so the later ones stay undescribed.
        PassMode::Indirect { .. } | PassMode::Cast { .. } => None,
    });
    for (index, attrs) in params.flatten().flatten().enumerate() {
        if attrs.regular.contains(ArgAttribute::NoAlias) {
            facts = facts.no_alias(index);
        }
        // The size holds on entry. It holds throughout only if the pointee cannot be freed.
        if attrs.regular.contains(ArgAttribute::NonNull | ArgAttribute::NoFree) {
            facts = facts.readable(index, attrs.pointee_size.bytes().try_into().unwrap_or(0));
        }
    }
    facts
}

fn attribute_facts<'tcx>(tcx: TyCtxt<'tcx>, instance: Instance<'tcx>) -> FunctionFacts {
    let attrs = tcx.codegen_instance_attrs(instance.def);
    let facts = FunctionFacts::default().inline(match attrs.inline {
        InlineAttr::Always | InlineAttr::Force { .. } => Inline::Always,
        InlineAttr::Never => Inline::Never,
        _ => Inline::Auto,
    });
    if attrs.flags.contains(CodegenFnAttrFlags::COLD) { facts.cold() } else { facts }
}

/// Keeps the accesses of a volatile intrinsic, whose instructions are all but the first `old_insts`.
pub(crate) fn mark_volatile(fx: &mut FunctionCx<'_, '_, '_>, intrinsic: Symbol, old_insts: usize) {
    if !intrinsic.as_str().contains("volatile") || switch::config().is_none() {
        return;
    }
    let func = &mut *fx.bcx.func;
    for inst in (old_insts..func.dfg.num_insts()).map(|index| Inst::from_u32(index as u32)) {
        if let Some(flags) = func.dfg.insts[inst].memflags_data(&func.dfg) {
            let flags = clif_memopt::volatile(func, flags);
            let flags = func.dfg.mem_flags.insert_unchecked(flags);
            *func.dfg.insts[inst].memflags_mut().unwrap() = flags;
        } else if func.dfg.insts[inst].opcode().is_call() {
            // A call to `memcpy` or `memset` cannot carry the mark.
            fx.facts.optimize = false;
        }
    }
}
