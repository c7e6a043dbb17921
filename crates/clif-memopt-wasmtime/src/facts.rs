//! What Wasmtime knows and its IR does not say, in the library's terms.
//!
//! The rest needs no fact. Every call that is not described here may do anything, which covers
//! `memory.grow`, collections, and the calls that fuel and epochs make. Fuel is counted in SSA
//! values and stored before calls. The library pins the slots of stack maps by itself.

use crate::ir::{Builtin, Heaps};
use clif_memopt::Facts;
use clif_memopt::facts::{FunctionFacts, Memory};
use cranelift_codegen::ir::Function;
use wasmtime_hook::hook::{Environment, RegionKind};

/// Stands for the memories, tables and objects that a function reaches only through a builtin,
/// and so has no region for. Wasmtime gives no region this `user_id`.
const UNDECLARED: u32 = u32::MAX;

pub(crate) fn derive(func: &Function, env: &Environment<'_>, heaps: &Heaps<'_>) -> Facts {
    // A memory or table never shrinks. If it moves, the code loads its base anew.
    // What other threads can change is marked volatile below.
    let mut facts = Facts::default().memory_stays_mapped().memory_is_never_polled();
    let shared = &env.origin.shared_regions;
    let mut bulk_regions = vec![UNDECLARED];
    for (region, data) in func.dfg.alias_regions.iter() {
        let (kind, id) = (heaps.kind(region), data.user_id);
        // Other threads change these behind plain loads.
        let is_volatile = match kind {
            RegionKind::EpochCounter | RegionKind::Host => true,
            RegionKind::LinearMemory => shared.contains(&id),
            RegionKind::MemoryLength => !shared.is_empty(),
            _ => false,
        };
        if is_volatile {
            facts = facts.volatile_region(id);
        } else if kind == RegionKind::LinearMemory {
            facts = facts.contiguous_region(id);
        }
        use RegionKind::{GcHeap, LinearMemory, Segment, Table};
        if matches!(kind, LinearMemory | Table | GcHeap | Segment) {
            bulk_regions.push(id);
        }
    }

    // These get checked ranges, so they cannot trap. They never reach a global or a memory's base.
    let bulk = Memory::Regions(bulk_regions);
    for name in func.params.user_named_funcs().values() {
        let reads = match Builtin::named(name) {
            Some(Builtin::Copy) => bulk.clone(),
            Some(Builtin::Fill) => Memory::Nothing,
            None => continue,
        };
        facts =
            facts.function(name.clone(), FunctionFacts::pure().reads(reads).writes(bulk.clone()));
    }
    facts
}
