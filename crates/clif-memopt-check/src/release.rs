//! All that differs between Cranelift's releases. No other module names one.

use cranelift_codegen::ir::{MemFlagsData, Opcode};

#[cfg(not(cranelift_since = "0.137"))]
pub(crate) use cranelift_codegen::FinalizedRelocTarget as RelocTarget;
#[cfg(cranelift_since = "0.137")]
pub(crate) use cranelift_codegen::RelocTarget;

/// Whether a byte that one access names without a region is in no region.
pub(crate) const UNTAGGED_IS_A_REGION: bool = cfg!(cranelift_since = "0.139");

/// Whether the bytes that any `readonly` load reads must not be written afterwards.
pub(crate) const READONLY_FORBIDS_LATER_WRITES: bool = cfg!(cranelift_since = "0.138");

pub(crate) const HAS_LICM_SETTING: bool =
    !cfg!(cranelift_since = "0.136") || cfg!(cranelift_since = "0.137");

/// Defines functions that set one flag each.
macro_rules! setters {
    ($($name:ident),*) => {$(
        pub(crate) fn $name(flags: MemFlagsData) -> MemFlagsData {
            cfg_select! {
                cranelift_since = "0.138" => flags.$name(true),
                _ => flags.$name(),
            }
        }
    )*};
}

setters!(with_aligned, with_readonly, with_can_move);

/// The same flags with Cranelift's own `volatile`, where it has that.
pub(crate) fn with_volatile(flags: MemFlagsData) -> Option<MemFlagsData> {
    cfg_select! {
        cranelift_since = "0.138" => Some(flags.with_volatile(true)),
        _ => {
            let _ = flags;
            None
        }
    }
}

pub(crate) fn is_volatile(flags: MemFlagsData) -> bool {
    with_volatile(flags) == Some(flags)
}

/// A safepoint that is no call, and gives its first operand.
pub(crate) const INTERRUPT_POLL: Option<Opcode> = cfg_select! {
    cranelift_since = "0.139" => Some(Opcode::InterruptPoll),
    _ => None,
};
