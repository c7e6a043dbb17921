//! Gives every access to a linear memory or the GC heap its trap code again.
//!
//! A fault at an instruction without one kills the process. With them back, even a wrong proof in
//! [`in_bounds`](super::in_bounds) or a corrupt heap ends in a trap, as in stock Wasmtime.

use super::set_flags;
use crate::ir::{Access, Heaps};
use cranelift_codegen::ir::{Function, Opcode, TrapCode};
use cranelift_codegen::{CodegenError, CodegenResult};
use wasmtime_hook::hook::{GC_HEAP_CORRUPT, RegionKind};

/// Returns whether the function has Spectre guards, which the same walk can tell.
pub(crate) fn restore(func: &mut Function, heaps: &Heaps<'_>) -> CodegenResult<bool> {
    let (layout, dfg) = (&func.stencil.layout, &mut func.stencil.dfg);
    let mut has_guards = false;
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        has_guards |= dfg.insts[inst].opcode() == Opcode::SelectSpectreGuard;
        let Some(access) = Access::of(dfg, inst).filter(|it| it.flags.notrap()) else { continue };
        let code = match heaps.kind_of(&access) {
            RegionKind::LinearMemory => TrapCode::HEAP_OUT_OF_BOUNDS,
            RegionKind::GcHeap if !access.flags.can_move() => GC_HEAP_CORRUPT,
            _ => continue,
        };
        set_flags(dfg, inst, access.flags.with_trap_code(Some(code)))
            .ok_or(CodegenError::ImplLimitExceeded)?;
    }
    Ok(has_guards)
}
