//! Every workaround for a fault of Cranelift's. `model/release.rs` turns off those that a release has
//! mended.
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
//! | A store without a region that stands for a copy, then an access with one | The same, where no region counts as a region | The same |
//! | An `interrupt_poll` between accesses with a region | Merges the two | A `sequence_point` |
//! | A trapping store of what was just loaded there | Deletes it, though the page may be read-only | A `sequence_point` |
//! | A poll, a volatile access or an atomic store after another access to its address | Merges the two | A `sequence_point` |
//!
//! `narrow_atomics.rs` works around a fault of the aarch64 back end, and `unlowerable.rs` around
//! the shapes at which compilation stops. `readonly.rs` and `volatile.rs` adjust flags.
//!
//! # Soundness
//!
//! Neither instruction has any effect when it runs.

mod merged_accesses;
mod narrow_atomics;
mod overwritten_stores;
mod polls;
mod readonly;
mod unlowerable;
mod view;
mod volatile;
mod write_backs;

use crate::analysis::scan::Census;
use crate::model::release::{self, fault};
use crate::rewrite::editor::Editor;
use crate::rewrite::values::{at_entry, before};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{Constant, InstBuilder, Opcode, TrapCode};
use merged_accesses::{
    find_atomic_stores, find_interrupt_polls, find_tagged_after_untagged,
    find_untagged_after_tagged, find_volatile,
};
use overwritten_stores::{find_endless_paths, find_repeated_stores};
use polls::find_polls;
use view::has_regions;
use write_backs::find_write_backs;

pub(crate) use narrow_atomics::clean_atomic_operands;
pub(crate) use readonly::withdraw_readonly;
pub(crate) use unlowerable::{computes_on_rare_types, hide_wide_shapes};
pub(crate) use volatile::protect_marked_accesses;

/// The constant pool numbers a new entry by its length, and panics if that number is taken, as it
/// may be when text leaves gaps.
pub(crate) fn fill_constant_gaps(func: &mut Editor) {
    let pool = &func.dfg.constants;
    if pool.iter().all(|it| (it.0.as_u32() as usize) < pool.len()) {
        return;
    }
    let taken: Vec<u32> = pool.iter().map(|it| it.0.as_u32()).collect();
    // Numbers beyond this are out of the reach of the entries that we add.
    let end = taken[taken.len() - 1].min(1 << 16);
    for gap in (0..end).filter(|it| taken.binary_search(it).is_err()) {
        func.dfg.constants.set(Constant::from_u32(gap), gap.to_le_bytes()[..].into());
    }
}

/// Whether a function with this scan may hold one of the shapes.
pub(crate) fn is_at_risk(census: &Census, unit: &Unit) -> bool {
    unit.target.egraph
        && ((census.has_cycles && census.loads + census.stores + census.transfers > 1)
            || census.has_volatile
            || (fault::MERGES_ATOMIC_STORES && census.barriers > 1)
            || (release::UNTAGGED_IS_A_REGION && has_regions(unit.func))
            || (census.has_tagged_store && (census.has_untagged_access || census.transfers > 0))
            || census.trapping_stores > 0)
}

/// `input` is the census of the function as it was given.
pub(crate) fn protect(unit: &mut Unit, input: &Census) {
    let census = unit.scan.census;
    let mut fences = Vec::new();
    if census.has_tagged_store && census.has_untagged_access {
        find_untagged_after_tagged(unit, &mut fences);
    }
    // The frontend's own accesses keep the two kinds apart, unless a call came between.
    let has_lost_call = input.transfers + input.allocations > 0
        || census.calls < input.calls
        || [Rule::InlineCall, Rule::InlineFastPath].iter().any(|&it| unit.gate.stats.count(it) > 0);
    if release::UNTAGGED_IS_A_REGION && has_lost_call && has_regions(unit.func) {
        find_tagged_after_untagged(unit, &mut fences);
    }
    if release::UNTAGGED_IS_A_REGION && has_regions(unit.func) {
        find_interrupt_polls(unit, &mut fences);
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
    if fault::MERGES_ATOMIC_STORES && census.barriers > 1 {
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
        find_endless_paths(unit, &mut readers);
    }
    if census.stores > 1 && (unit.cfg.has_cycles || census.trapping_stores > 1) {
        find_repeated_stores(unit, &mut readers);
    }
    let mut one = None;
    for inst in readers {
        let one = *one.get_or_insert_with(|| at_entry(unit.func).ins().iconst(I8, 1));
        before(unit.func, inst).ins().trapz(one, TrapCode::HEAP_OUT_OF_BOUNDS);
    }
}
