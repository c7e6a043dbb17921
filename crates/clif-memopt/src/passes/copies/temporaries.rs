//! Makes the two ends of a copy one: either the source is built in the destination, or the
//! destination lives on in the source.
//!
//! # Soundness
//!
//! The slot that goes is private and never compared, and the copy covers all of it that is used.
//! Building in place writes the destination early, so from the first use of the temporary the
//! destination must be writable, untouched, and unseen if the function is left. Living on in the
//! source needs the source to be dead, or both to be only read, after the copy. Either way the
//! survivor is at least as well aligned as both were.

use super::{Copy, Scratch, may_be_tagged};
use crate::analysis::accessible::{Permission, byte_mask};
use crate::analysis::conflicts::{Direction, Move};
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::{Kind, ObjectData, Scan};
use crate::limits;
use crate::rewrite::slots::can_redirect;
use crate::rewrite::transfer::Transfer;
use crate::rewrite::values::{before, can_recompute, recompute};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{Function, StackSlot, Value};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

type Positions = SmallVec<[OpIndex; 16]>;

/// A slot at one end of a copy.
struct End {
    slot: StackSlot,
    data: ObjectData,
    /// Where the copy starts in it.
    offset: i64,
    /// Its other ops, without the markers of its life.
    ops: Positions,
    markers: Positions,
}

impl End {
    fn new(unit: &Unit, scratch: &Scratch, copy: &Copy, at: OpIndex) -> Option<Self> {
        let op = &unit.scan.ops[at];
        let (slot, offset) = (unit.scan.slot_of(op)?, op.origin.offset()?.into());
        let (all, data) = (scratch.ops_on(slot), unit.scan.objects[Scan::slot_object(slot)]);
        if all.len() > limits::TEMPORARY_OPS
            || data.is_compared
            || data.is_pinned
            || all
                .iter()
                .map(|it| &unit.scan.ops[it.1])
                .any(|op| may_be_tagged(unit, op) || op.is_volatile)
        {
            return None;
        }
        let others = all.iter().map(|it| it.1).filter(|&it| !copy.ops.contains(it));
        let (markers, ops) = others.partition(|&it| unit.scan.ops[it].kind == Kind::Reset);
        Some(Self { slot, data, offset, ops, markers })
    }

    /// Whether `size` bytes from the copy's start are all of it that may be used.
    fn is_covered(&self, size: u32) -> bool {
        let is_known = self.data.is_private() && !self.data.is_indexed;
        let (start, end) = if is_known {
            (self.data.accessed.start, self.data.accessed.end)
        } else {
            (0, self.data.readable.into())
        };
        self.offset <= start && end <= self.offset + i64::from(size)
    }

    fn alignment(&self, unit: &Unit) -> u32 {
        let is_relied_on =
            !self.data.is_private() || self.ops.iter().any(|&at| unit.scan.ops[at].alignment > 0);
        needed_alignment(unit, self.slot, is_relied_on)
    }
}

/// Cranelift aligns every slot to a word, and a frontend that asks for less may rely on that.
pub(super) fn needed_alignment(unit: &Unit, slot: StackSlot, is_relied_on: bool) -> u32 {
    1 << unit.func.sized_stack_slots[slot].align_shift.clamp(if is_relied_on { 3 } else { 0 }, 4)
}

/// The alignment that an op's address surely has.
pub(super) fn alignment(unit: &Unit, at: OpIndex) -> u32 {
    let op = &unit.scan.ops[at];
    match (unit.scan.slot_of(op), op.origin.offset()) {
        (Some(slot), Some(offset)) => {
            1 << offset.trailing_zeros().min(needed_alignment(unit, slot, true).ilog2())
        }
        // Some frontends call every access aligned, but no scalar needs more than the target forgives.
        _ if op.alignment > 0 => op.size.min(8),
        _ => 1,
    }
}

/// Says whether the copy is gone.
pub(super) fn fuse(unit: &mut Unit, scratch: &mut Scratch, copy: &Copy) -> bool {
    let (source, target) =
        (End::new(unit, scratch, copy, copy.read), End::new(unit, scratch, copy, copy.write));
    let Some(source) = source.filter(|it| {
        copy.to.is_sized() && it.data.is_private() && !unit.scan.may_alias(&copy.from, &copy.to)
    }) else {
        return false;
    };
    if target.as_ref().is_some_and(|it| it.slot == source.slot) {
        return false;
    }
    let is_fused =
        target.as_ref().is_some_and(|target| live_on(unit, scratch, copy, &source, target))
            || build_in_place(unit, copy, &source);
    if is_fused {
        match copy.is_call(unit) {
            true => Transfer::of(unit.func, unit.scan.ops[copy.write].inst).remove(unit.func),
            false => copy.ops.clone().for_each(|at| unit.func.remove(unit.scan.ops[at].inst)),
        }
    }
    is_fused
}

/// Whether the source's ops can see nothing from an earlier round of a loop.
fn is_fresh(unit: &Unit, copy: &Copy, source: &End) -> bool {
    let (scan, node) = (&*unit.scan, unit.scan.ops[copy.read].node());
    let first = source.ops.first().map_or(copy.read, |&it| it);
    let home = scan.ops[first].node();
    if unit.cfg.cycle_span(node).is_empty() && unit.cfg.cycle_span(home).is_empty() {
        return true;
    }
    // What happens before a loop that holds the copy is not repeated with it.
    let is_in_same_round = |start: Node| {
        node < start + limits::TEMPORARY_OPS
            && !(start + 1).through(node).any(|it| unit.cfg.is_header(it))
    };
    let is_start_of_life = |&it: &OpIndex| {
        it < first
            && unit.around.lifetimes[&scan.ops[it].inst].begins
            && is_in_same_round(scan.ops[it].node())
    };
    if source.markers.first().is_some_and(is_start_of_life) {
        return true;
    }
    let mut written = 0;
    for &at in source
        .ops
        .iter()
        .take_while(|&&it| scan.ops[it].node() == home && !scan.ops[it].is_reader())
    {
        if scan.ops[at].kind != Kind::Write && scan.places[at].covers(&copy.from) {
            written = u64::MAX;
        } else if let Some((start, end @ ..=64)) =
            copy.from.shared_with(&scan.places[at]).filter(|_| scan.ops[at].kind != Kind::Write)
        {
            written |= byte_mask(start, end);
        }
    }
    let needed = if copy.from.size <= 64 { byte_mask(0, copy.from.size) } else { u64::MAX };
    let is_dominated = |&at: &OpIndex| unit.dominators.dominates(home, scan.ops[at].node());
    written & needed == needed
        && is_in_same_round(home)
        && source.is_covered(copy.from.size)
        && source.ops.iter().chain([&copy.read]).all(is_dominated)
}

/// The destination's uses all follow the copy, and take over the source's space.
fn live_on(
    unit: &mut Unit,
    scratch: &mut Scratch,
    copy: &Copy,
    source: &End,
    target: &End,
) -> bool {
    let (scan, node) = (&*unit.scan, unit.scan.ops[copy.read].node());
    let shift = source.offset - target.offset;
    let follows =
        |&at: &OpIndex| at >= copy.ops.end && unit.dominators.dominates(node, scan.ops[at].node());
    let is_in_cycle = !unit.cfg.cycle_span(node).is_empty();
    let escapes_late = target.data.exposed_from >= copy.ops.end && !target.data.is_chosen;
    if !target.is_covered(copy.to.size)
        || !target.ops.iter().all(follows)
        || !escapes_late
        || shift % i64::from(target.alignment(unit)) != 0
    {
        return false;
    }
    let is_only_read =
        target.data.is_private() && target.ops.iter().all(|&at| scan.ops[at].is_reader());
    let mut later = source.ops.iter().filter(|&&at| at >= copy.ops.end);
    let is_safe = match is_only_read {
        true => later.all(|&at| scan.ops[at].is_reader()),
        false => match later.next() {
            None => !is_in_cycle || is_fresh(unit, copy, source),
            Some(&next) => is_replaced_by(unit, copy, target, next),
        },
    };
    if !is_safe || !unit.allow(Rule::FuseSlots, unit.scan.ops[copy.write].inst) {
        return false;
    }
    unit.func.align(source.slot, unit.func.sized_stack_slots[target.slot].align_shift);
    scratch.moves[target.slot.index()] = (source.slot, shift);
    drop_markers(unit, source);
    drop_markers(unit, target);
    true
}

/// Whether the source's next op, at `next`, overwrites all that was copied once the destination
/// is done with, as in `state = step(state)`.
fn is_replaced_by(unit: &Unit, copy: &Copy, target: &End, next: OpIndex) -> bool {
    let (scan, op) = (&*unit.scan, &unit.scan.ops[next]);
    matches!(op.kind, Kind::Store | Kind::CopyTo | Kind::Fill)
        && op.node() == scan.ops[copy.read].node()
        && scan.places[next].covers(&copy.from)
        && target.data.is_private()
        && target.ops.iter().all(|&at| at < scan.ops_of(next).start)
}

fn drop_markers(unit: &mut Unit, end: &End) {
    for &at in &end.markers {
        unit.func.remove(unit.scan.ops[at].inst);
    }
}

/// The source's uses all come before the copy in its block, and go to the destination instead.
fn build_in_place(unit: &mut Unit, copy: &Copy, source: &End) -> bool {
    let scan = &*unit.scan;
    let (write, node) = (scan.ops[copy.write], scan.ops[copy.write].node());
    let Some(first) = source.ops.first().map(|&it| scan.ops_of(it).start) else { return false };
    let is_movable = |&at: &OpIndex| {
        at < copy.ops.start
            && scan.ops[at].origin.offset().is_some()
            && can_redirect(unit.func, scan, &scan.ops[at])
    };
    let needed = source.alignment(unit);
    let can_align =
        scan.slot_of(&write).zip(write.origin.offset()).filter(|it| it.1 % needed as i32 == 0);
    let start = scan.ops[first].inst;
    let is_available = |func: &Function, value: Value| {
        let inst = func.dfg.value_def(value).inst();
        inst.is_none_or(|it| {
            func.layout.inst_block(it) != func.layout.inst_block(start)
                || func.layout.pp_cmp(it, start).is_lt()
        })
    };
    let is_possible = scan.ops[first].node() == node
        && copy.ops.start <= first + limits::TEMPORARY_OPS
        && source.is_covered(copy.from.size)
        && source.ops.iter().all(is_movable)
        && source.offset % i64::from(needed) == 0
        && (can_align.is_some() || alignment(unit, copy.write) >= needed)
        && is_fresh(unit, copy, source)
        && scan.can_load_untagged(&write)
        && can_recompute(unit.func, write.address(), &is_available);
    // The copy cannot fault, so it is proof enough if it is sure to follow.
    let is_writable = is_possible
        && (scan.is_accessible(
            (unit.cfg, unit.dominators),
            scan.point(first),
            &copy.to,
            Permission::Write,
        ) || first
            .until(copy.ops.start)
            .all(|at| !unit.may_leave(at) && !unit.scan.ops[at].may_unmap()));
    let moved = Move::write(copy.to, Direction::Earlier);
    // A handler in this function could read the destination, but a `try_call` ends its block.
    if !is_writable
        || first.until(copy.ops.start).any(|at| unit.conflicts(&moved, at))
        || !unit.allow(Rule::BuildInPlace, write.inst)
    {
        return false;
    }
    if let Some((slot, _)) = can_align {
        unit.func.align(slot, needed.ilog2() as u8);
    }
    let address = recompute(&mut before(unit.func, start), write.address(), &is_available);
    for &at in &source.ops {
        let op = unit.scan.ops[at];
        let inside = op.origin.offset().map_or(0, i64::from) - source.offset;
        unit.redirect_op(at, address, i64::from(write.offset) + inside, None);
    }
    true
}
