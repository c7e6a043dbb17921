//! All that differs between Cranelift's releases. No other module names one.

use cranelift_codegen::ir::{FuncRef, Function, GlobalValueData, MemFlagsData};
use cranelift_codegen::settings;

pub(crate) fn with_aligned(flags: MemFlagsData) -> MemFlagsData {
    cfg_select! {
        cranelift_since = "0.138" => flags.with_aligned(true),
        _ => flags.with_aligned(),
    }
}

/// Whether the settings let work move out of loops. Patch releases have added the setting, so it
/// is looked up by name.
pub(crate) fn allows_licm(flags: &settings::Flags) -> bool {
    !flags.iter().any(|flag| flag.name == "enable_licm" && flag.as_bool() == Some(false))
}

/// Whether the prologue checks the stack pointer against a limit.
pub(crate) fn has_stack_limit(func: &Function) -> bool {
    cfg_select! {
        cranelift_since = "0.139" => func.stack_limit.limit().is_some(),
        _ => func.stack_limit.is_some(),
    }
}

/// Makes `has_stack_limit` true of a body that will never be compiled by itself.
pub(crate) fn mark_stack_limit(body: &mut Function) {
    let limit = body.create_global_value(GlobalValueData::VMContext);
    body.stack_limit = cfg_select! {
        cranelift_since = "0.139" => cranelift_codegen::ir::StackLimit::Trap { limit },
        _ => Some(limit),
    };
}

/// The function to which the prologue goes when the stack is full.
pub(crate) fn stack_limit_handler(func: &Function) -> Option<FuncRef> {
    cfg_select! {
        cranelift_since = "0.139" => match func.stack_limit {
            cranelift_codegen::ir::StackLimit::Call { func, .. } => Some(func),
            _ => None,
        },
        _ => {
            let _ = func;
            None
        }
    }
}
