//! Tells the library which accesses cannot fault.
//!
//! ```text
//! store heap_oob x, start+12          store heap_oob x, start+12
//! store heap_oob y, start+8      =>   store notrap   y, start+8
//! ```
//!
//! Wasmtime gives every access a trap code. Memory is visible after a trap, so the library could
//! neither delete a store across one nor merge two stores. This marks as `notrap`:
//!
//! - an access to linear memory that lies below the minimum length, or below the end of a
//!   completed access at the same index (see [`Extents`](crate::ir::Extents));
//! - an access to a GC object, which faults only once the heap is corrupt.
//!
//! [`trap_codes`](super::trap_codes) puts the codes back once the library has run, so the marks
//! never reach machine code.
//!
//! It also clears the `aligned` that Wasmtime sets on unaligned copies. That flag is harmless
//! only while each load feeds nothing but its store.

use crate::ir::Access;
use cranelift_codegen::ir::{DataFlowGraph, Inst, MemFlagsData};
use rustc_hash::FxHashMap;
use wasmtime_hook::hook::{GC_HEAP_CORRUPT, RegionKind};

/// The accesses whose flags change if the library runs.
#[derive(Default)]
pub(crate) struct Marks {
    changes: Vec<(Inst, MemFlagsData)>,
    in_bounds: u64,
}

impl Marks {
    pub(super) fn note(&mut self, access: &Access, kind: RegionKind, is_in_bounds: bool) {
        let mut flags = unaligned(access.flags);
        self.in_bounds += u64::from(is_in_bounds && !flags.notrap());
        if is_in_bounds
            || (kind == RegionKind::GcHeap && flags.trap_code() == Some(GC_HEAP_CORRUPT))
        {
            flags.set_notrap();
        }
        if flags != access.flags {
            self.changes.push((access.inst, flags));
        }
    }

    /// Returns the number of accesses to linear memory that lost their trap code, or `None` if
    /// the function's table of flags is full, so that the library must not run.
    pub(crate) fn apply(self, dfg: &mut DataFlowGraph) -> Option<u64> {
        // Cranelift's own table has a slow hash.
        let mut interned = FxHashMap::default();
        for (inst, flags) in self.changes {
            let flags = *interned.entry(flags).or_insert_with(|| dfg.mem_flags.insert(flags).ok());
            *dfg.insts[inst].memflags_mut()? = flags?;
        }
        Some(self.in_bounds)
    }
}

fn unaligned(flags: MemFlagsData) -> MemFlagsData {
    if !flags.aligned() {
        return flags;
    }
    // Cranelift has no way to clear one flag. Dropping `readonly` and `can_move` is always safe.
    let plain = MemFlagsData::new().with_trap_code(flags.trap_code());
    let plain = plain.with_alias_region(flags.alias_region());
    flags.explicit_endianness().map_or(plain, |order| plain.with_endianness(order))
}
