//! Every workaround for a fault of Cranelift 0.135's. Check each when moving to a new release.
//!
//! Its alias analysis miscompiles some shapes, and removing a store or a call can turn harmless
//! code into one of them. So each is defused, whoever made it, by an instruction that emits no
//! code.
//!
//! | Shape | What Cranelift does | What we insert |
//! |---|---|---|
//! | A store, a path that may never end, the same store again | Deletes the first, though the path reads it or it would have trapped | A `trapz` of a constant, which counts as a reader and is then folded away |
//! | A store in a loop, or one that can trap, and the same store again | Deletes the first, though a call or trap in the loop sees it, or a load needs it to trap first | The same |
//! | A store with a region, then an access without | Ignores the store | A `sequence_point`, which ends what it remembers |
//! | A trapping store of what was just loaded there | Deletes it, though the page may be read-only | A `sequence_point` |
//! | A poll, a volatile access or an atomic store after another access to its address | Merges the two | A `sequence_point` |
//!
//! `narrow_atomics.rs` works around a fault of the aarch64 back end, and `unlowerable.rs` around
//! the shapes at which compilation stops.
//!
//! # Soundness
//!
//! Neither instruction has any effect when it runs.

mod merged_accesses;
mod narrow_atomics;
mod overwritten_stores;
mod polls;
mod unlowerable;
mod view;
mod write_backs;

use crate::rewrite::values::before;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Constant, Function, InstBuilder, Opcode, TrapCode};
use merged_accesses::{find_atomic_stores, find_untagged_after_tagged, find_volatile};
use overwritten_stores::{find_endless_paths, find_repeated_stores};
use polls::find_polls;
use write_backs::find_write_backs;

pub(crate) use merged_accesses::fence_marked_accesses;
pub(crate) use narrow_atomics::clean_atomic_operands;
pub(crate) use unlowerable::{computes_on_rare_types, hide_wide_shapes};

/// The constant pool numbers a new entry by its length, and panics if that number is taken, as it
/// may be when text leaves gaps.
pub(crate) fn fill_constant_gaps(func: &mut Function) {
    let pool = &mut func.dfg.constants;
    if pool.iter().all(|it| (it.0.as_u32() as usize) < pool.len()) {
        return;
    }
    let taken: Vec<u32> = pool.iter().map(|it| it.0.as_u32()).collect();
    // Numbers beyond this are out of the reach of the entries that we add.
    let end = taken[taken.len() - 1].min(1 << 16);
    for gap in (0..end).filter(|it| taken.binary_search(it).is_err()) {
        pool.set(Constant::from_u32(gap), gap.to_le_bytes()[..].into());
    }
}

/// Whether a function with this scan may hold one of the shapes.
pub(crate) fn is_at_risk(unit: &Unit) -> bool {
    let census = &unit.scan.census;
    unit.target.egraph
        && ((unit.cfg.has_cycles && census.loads + census.stores + census.transfers > 1)
            || census.has_volatile
            || census.barriers > 1
            || (census.has_tagged_store && (census.has_untagged_access || census.transfers > 0))
            || census.trapping_stores > 0)
}

pub(crate) fn protect(unit: &mut Unit) {
    unit.need_scan();
    let census = unit.scan.census;
    let mut fences = Vec::new();
    if census.has_tagged_store && census.has_untagged_access {
        find_untagged_after_tagged(unit, &mut fences);
    }
    if census.trapping_stores > 0 && census.loads > 0 {
        find_write_backs(unit, &mut fences);
    }
    if census.has_volatile {
        find_volatile(unit, &mut fences);
    }
    if census.loads > 0 && unit.cfg.has_cycles {
        find_polls(unit, &mut fences);
    }
    if census.barriers > 1 {
        find_atomic_stores(unit, &mut fences);
    }
    fences.sort_unstable();
    fences.dedup();
    for inst in fences {
        let previous = unit.func.layout.prev_inst(inst).map(|it| unit.func.dfg.insts[it].opcode());
        if previous == Some(Opcode::SequencePoint) {
            continue;
        }
        before(unit.func, inst).ins().sequence_point();
    }
    let mut readers = Vec::new();
    if census.stores > 1 && unit.cfg.has_cycles {
        let blocks = find_endless_paths(unit).into_iter().map(|it| unit.cfg.block(it));
        readers.extend(blocks.filter_map(|it| unit.func.layout.first_inst(it)));
    }
    if census.stores > 1 && (unit.cfg.has_cycles || census.trapping_stores > 1) {
        find_repeated_stores(unit, &mut readers);
    }
    let mut one = None;
    for inst in readers {
        let one = *one.get_or_insert_with(|| {
            let entry = unit.cfg.block(0);
            FuncCursor::new(unit.func).at_first_inst(entry).ins().iconst(I8, 1)
        });
        before(unit.func, inst).ins().trapz(one, TrapCode::HEAP_OUT_OF_BOUNDS);
    }
}
