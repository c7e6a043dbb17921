//! Copy optimization: lets data be made where it is needed, or used where it already is.
//!
//! ```text
//! call make(ss0)
//! call memcpy(ss1, ss0, 96)       =>      call make(ss1)
//! ```
//!
//! A copy is a call to `memcpy` or `memmove`, or a run of loads that only feed stores. The rules
//! are in three files, each with the reason why it is sound: `source` looks at what a copy reads,
//! `readers` at who reads what it wrote, and `temporaries` makes its two ends one.

mod fills;
mod readers;
mod runs;
mod source;
mod temporaries;

use crate::analysis::alias::Place;
use crate::analysis::index::{OpIndex, Span};
use crate::analysis::reset;
use crate::analysis::scan::{Kind, Op};
use crate::limits;
use crate::passes::Changed;
use crate::rewrite::slots::{Moves, readdress, reset_moves};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::StackSlot;
use cranelift_entity::EntityRef;

#[derive(Clone)]
struct Copy {
    /// Its ops, with no others among them. Every read comes before any write that it may overlap.
    ops: Span<OpIndex>,
    /// The ops that read and write its first byte.
    read: OpIndex,
    write: OpIndex,
    from: Place,
    to: Place,
    /// Whether its loads have other users, or lie apart. Its ops are then only the stores.
    is_loose: bool,
}

impl Copy {
    fn is_call(&self, unit: &Unit) -> bool {
        unit.scan.ops[self.write].kind == Kind::CopyTo
    }
}

#[derive(Default)]
pub(crate) struct Scratch {
    copies: Vec<Copy>,
    /// The ops on slots, by slot and then position.
    slot_ops: Vec<(StackSlot, OpIndex)>,
    moves: Moves,
    /// The slots whose ops no longer say what they do.
    is_changed: Vec<bool>,
}

impl Scratch {
    fn ops_on(&self, slot: StackSlot) -> &[(StackSlot, OpIndex)] {
        let rest = &self.slot_ops[self.slot_ops.partition_point(|it| it.0 < slot)..];
        &rest[..rest.partition_point(|it| it.0 == slot)]
    }

    fn slots_of(unit: &Unit, copy: &Copy) -> impl Iterator<Item = StackSlot> + use<> {
        [copy.read, copy.write]
            .map(|at| unit.scan.slot_of(&unit.scan.ops[at]))
            .into_iter()
            .flatten()
    }
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) -> Changed {
    for _ in 0..limits::COPY_ROUNDS {
        unit.need_scan();
        if !runs::may_find(unit.scan) {
            break;
        }
        unit.need_places();
        unit.need_dominators();
        let rewrites = unit.gate.rewrites;
        if unit.scan.census.transfers > 0 {
            fills::run(unit);
        }
        if unit.gate.rewrites == rewrites {
            round(unit, scratch);
        }
        if unit.gate.rewrites == rewrites {
            break;
        }
        unit.commit();
    }
    Changed::USES.and(Changed::SLOTS)
}

fn round(unit: &mut Unit, scratch: &mut Scratch) {
    runs::find(unit, &mut scratch.copies);
    if scratch.copies.is_empty() {
        return;
    }
    let scan = &*unit.scan;
    scratch.slot_ops.clear();
    scratch.slot_ops.extend(scan.ops.keyed().filter_map(|(at, op)| Some((scan.slot_of(op)?, at))));
    scratch.slot_ops.sort_unstable();
    reset_moves(&mut scratch.moves, unit.func);
    reset(&mut scratch.is_changed, unit.func.sized_stack_slots.len(), false);

    // Making two ends one changes what other ops alias, so nothing else happens in such a round.
    let rewrites = unit.gate.rewrites;
    for index in 0..scratch.copies.len() {
        let copy = scratch.copies[index].clone();
        let is_fresh = Scratch::slots_of(unit, &copy).all(|it| !scratch.is_changed[it.index()]);
        if is_fresh
            && !copy.is_loose
            && unit.gate.spend(32)
            && temporaries::fuse(unit, scratch, &copy)
        {
            Scratch::slots_of(unit, &copy).for_each(|it| scratch.is_changed[it.index()] = true);
        }
    }
    if unit.gate.rewrites != rewrites {
        return readdress(unit.func, unit.cfg, &scratch.moves);
    }
    for copy in &scratch.copies {
        if unit.gate.spend(32) && !(copy.is_call(unit) && source::simplify(unit, copy)) {
            readers::redirect_all(unit, scratch, copy);
        }
    }
}

/// Whether an op may access its bytes under a region, which other bytes need not belong to. A
/// callee's regions matter only if they keep their meaning when it is inlined.
fn may_be_tagged(unit: &Unit, op: &Op) -> bool {
    let is_callees = matches!(op.kind, Kind::Read | Kind::Write | Kind::Init);
    op.region.is_some() || (is_callees && unit.config.module_wide_regions)
}
