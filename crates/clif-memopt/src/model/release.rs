//! All that differs between Cranelift's releases. No other module names one.

use cranelift_codegen::ir::{FuncRef, Function, MemFlagsData, Opcode};
use cranelift_codegen::settings;

/// Whether accesses have a `volatile` flag.
pub(crate) const HAS_VOLATILE_FLAG: bool = cfg!(cranelift_since = "0.138");

/// Whether an unused `notrap` load emits no code, even without the optimizer.
pub(crate) const DROPS_UNUSED_LOADS: bool = cfg!(cranelift_since = "0.136");

/// Whether a `readonly` load stands for a later one from its address, whatever lies between.
pub(crate) const MERGES_READONLY_LOADS: bool = cfg!(cranelift_since = "0.138");

/// Whether accesses without a region are taken to be apart from all that have one. Otherwise a
/// store without a region ends all that Cranelift knows about memory.
pub(crate) const UNTAGGED_IS_A_REGION: bool = cfg!(cranelift_since = "0.139");

/// The faults that `passes/upstream` works around, and that only some releases have.
pub(crate) mod fault {
    /// Of two equal atomic stores, the second is deleted.
    pub(crate) const MERGES_ATOMIC_STORES: bool = !cfg!(cranelift_since = "0.138");
    /// A store that can trap is deleted if it is made again after a loop, which may not end.
    pub(crate) const DELETES_STORE_BEFORE_LOOP: bool = !cfg!(cranelift_since = "0.138");
    /// A store without a region is taken to have no reader beyond a join with another path.
    pub(crate) const LOSES_UNTAGGED_STORE_AT_JOIN: bool = cfg!(cranelift_since = "0.139");
    /// aarch64's loops for narrow atomic `umin` and `umax` compare whole registers.
    pub(crate) const WIDE_ATOMIC_MIN_MAX: bool = !cfg!(cranelift_since = "0.136");
    /// So does its loop for a 32-bit `atomic_cas`.
    pub(crate) const WIDE_ATOMIC_CAS: bool = !cfg!(cranelift_since = "0.138");
    /// The minimum and maximum of `i128` are formed, but cannot be lowered.
    pub(crate) const CANNOT_LOWER_WIDE_MIN_MAX: bool = !cfg!(cranelift_since = "0.137");
    /// A bit test whose shift count is an `i128` panics on x86-64.
    pub(crate) const PANICS_ON_WIDE_SHIFT_COUNT: bool = !cfg!(cranelift_since = "0.138");
}

pub(crate) fn with_aligned(flags: MemFlagsData) -> MemFlagsData {
    cfg_select! {
        cranelift_since = "0.138" => flags.with_aligned(true),
        _ => flags.with_aligned(),
    }
}

pub(crate) fn with_readonly(flags: MemFlagsData) -> MemFlagsData {
    cfg_select! {
        cranelift_since = "0.138" => flags.with_readonly(true),
        _ => flags.with_readonly(),
    }
}

pub(crate) fn with_can_move(flags: MemFlagsData) -> MemFlagsData {
    cfg_select! {
        cranelift_since = "0.138" => flags.with_can_move(true),
        _ => flags.with_can_move(),
    }
}

/// Sets the `volatile` flag, if there is one, and clears those that it excludes.
pub(crate) fn with_volatile(flags: MemFlagsData) -> MemFlagsData {
    cfg_select! {
        cranelift_since = "0.138" => flags.with_readonly(false).with_can_move(false).with_volatile(true),
        _ => flags,
    }
}

#[inline]
pub(crate) fn is_volatile(_flags: MemFlagsData) -> bool {
    cfg_select! {
        cranelift_since = "0.138" => _flags.volatile(),
        _ => false,
    }
}

/// A safepoint that is no call, at which anything may run. Only the `tail` convention allows it.
#[inline]
pub(crate) fn is_interrupt_poll(_opcode: Opcode) -> bool {
    cfg_select! {
        cranelift_since = "0.138" => _opcode == Opcode::InterruptPoll,
        _ => false,
    }
}

/// Whether the settings let work move out of loops. Patch releases have added the setting, so it
/// is looked up by name.
pub(crate) fn allows_licm(flags: &settings::Flags) -> bool {
    !flags.iter().any(|flag| flag.name == "enable_licm" && flag.as_bool() == Some(false))
}

/// What a function's prologue does when the stack has passed its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    Unchecked,
    Trap,
    /// It hands its own arguments to a function, which no instruction names and which never
    /// returns.
    Handler,
}

impl Overflow {
    pub(crate) fn of(func: &Function) -> Self {
        let limit = cfg_select! {
            cranelift_since = "0.139" => func.stack_limit.limit(),
            _ => func.stack_limit,
        };
        match (limit, stack_limit_handler(func)) {
            (None, _) => Self::Unchecked,
            (_, None) => Self::Trap,
            _ => Self::Handler,
        }
    }
}

/// The function to which the prologue goes when the stack is full.
pub(crate) fn stack_limit_handler(_func: &Function) -> Option<FuncRef> {
    cfg_select! {
        cranelift_since = "0.139" => _func.stack_limit.handler(),
        _ => None,
    }
}
