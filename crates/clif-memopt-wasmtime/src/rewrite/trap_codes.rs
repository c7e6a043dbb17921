//! Gives every access to a linear memory or the GC heap its trap code again.
//!
//! A fault at an instruction without one kills the process. With them back, even a wrong proof in
//! [`in_bounds`](super::in_bounds) or a corrupt heap ends in a trap, as in stock Wasmtime.

use crate::ir::Heaps;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, TrapCode};
use cranelift_codegen::{CodegenError, CodegenResult};
use rustc_hash::FxHashMap;
use wasmtime_hook::hook::{GC_HEAP_CORRUPT, RegionKind};

pub(crate) fn restore(dfg: &mut DataFlowGraph, heaps: &Heaps<'_>) -> CodegenResult<()> {
    // Cranelift's own table has a slow hash.
    let mut interned = FxHashMap::default();
    // This also visits deleted instructions, but is faster than following the layout.
    for inst in (0..dfg.num_insts() as u32).map(Inst::from_u32) {
        let (InstructionData::Load { flags, .. } | InstructionData::Store { flags, .. }) =
            &mut dfg.insts[inst]
        else {
            continue;
        };
        let old = dfg.mem_flags[*flags];
        let code = match old.alias_region().filter(|_| old.notrap()).map(|it| heaps.kind(it)) {
            Some(RegionKind::LinearMemory) => TrapCode::HEAP_OUT_OF_BOUNDS,
            Some(RegionKind::GcHeap) if !old.can_move() => GC_HEAP_CORRUPT,
            _ => continue,
        };
        let new = || dfg.mem_flags.insert(old.with_trap_code(Some(code))).ok();
        *flags =
            interned.entry(*flags).or_insert_with(new).ok_or(CodegenError::ImplLimitExceeded)?;
    }
    Ok(())
}
