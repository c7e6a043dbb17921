//! Frees the hot accesses of a slot that is needed in memory only on rare paths.
//!
//! ```text
//! loop: v1 = load ss0 ...                  loop: v1 = load ss1 ...
//! cold: call panic(ss0)           =>       cold: store (load ss1), ss0
//!                                                call panic(ss0)
//! ```
//!
//! The hot accesses go to a new slot, which is then promoted. Its bytes are copied to the old one
//! on the way into the blocks that an escape can reach, and there and back round a callee that
//! only borrows it.
//!
//! # Soundness
//!
//! Outside those blocks the slot has not escaped, so its ops are all its accesses, and nobody sees
//! it after a trap. No path leads back out of them. Each access therefore finds the bytes that it
//! found before.

use crate::Set;
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::{Kind, Marker, Op, Scan, UNKNOWN_SIZE};
use crate::model::access::Flags;
use crate::model::bytes::carrier;
use crate::model::constant::is_zero;
use crate::passes::Changed;
use crate::remark::Obstacle;
use crate::rewrite::slots::redirect;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Inst, InstBuilder, StackSlot, StackSlotData, StackSlotKind};
use cranelift_entity::EntityRef;

/// The most bytes of one slot that go to registers.
const LARGEST: u32 = 64;
/// The accesses that are saved must run this many times as often as those that are added.
const LEAST_GAIN: f32 = 2.0;
/// This many accesses may be added for each that is saved.
const MOST_GROWTH: usize = 3;

/// What is to be done with one slot.
#[derive(Default)]
struct Split {
    /// The ops that go to the new slot, and the markers of its life.
    moved: Vec<OpIndex>,
    markers: Vec<Inst>,
    /// The calls that borrow the old one, each with whether it may write.
    borrowers: Vec<(Inst, bool)>,
    /// The edges to the blocks that an escape can reach, each by its target and its index there.
    entries: Vec<(Node, usize)>,
    /// The offset and size of each access that copies the bytes.
    words: Vec<(u32, u32)>,
}

fn is_direct(op: &Op) -> bool {
    matches!(op.kind, Kind::Load | Kind::Store | Kind::CopyFrom | Kind::CopyTo | Kind::Fill)
}

pub(crate) fn run(unit: &mut Unit) -> Changed {
    let uses = promising_uses(unit).unwrap_or_default();
    let mut splits = Vec::new();
    for uses in uses.chunk_by(|a, b| a.0 == b.0) {
        let slot = uses[0].0;
        if let Some(split) = plan(unit, uses).filter(|_| unit.allow(Rule::StoreWhenNeeded, slot)) {
            splits.push((slot, split));
        }
    }
    splits.iter().for_each(|(slot, split)| rewrite(unit, *slot, split));
    Changed::USES.and(Changed::SLOTS)
}

/// What keeps a slot in memory or accesses it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Touch {
    EscapeIn(Node),
    Op(OpIndex),
}

/// The uses of the slots that are accessed much more often than they escape or are lent, by slot.
fn promising_uses(unit: &mut Unit) -> Option<Vec<(StackSlot, Touch)>> {
    unit.need_loops();
    let (scan, loops) = (&*unit.scan, &*unit.loops);
    let mut frequencies = alloc::vec![(0.0, 0.0); unit.func.sized_stack_slots.len()];
    let slot_of = |op: &Op| scan.objects[op.origin.object()?].slot();
    for op in scan.ops.iter().filter(|op| op.kind != Kind::Reset) {
        if let Some((direct, lent)) = slot_of(op).map(|it| &mut frequencies[it.index()]) {
            *(if is_direct(op) { direct } else { lent }) += loops.frequency(op.node());
        }
    }
    scan.escapes
        .iter()
        .for_each(|&(slot, node)| frequencies[slot.index()].1 += loops.frequency(node));
    let is_promising = |slot: StackSlot| {
        let ((direct, pinned), data) =
            (frequencies[slot.index()], &scan.objects[Scan::slot_object(slot)]);
        pinned > 0.0
            && direct > LEAST_GAIN * pinned
            && data.is_traced
            && !(data.is_pinned
                || data.is_chosen
                || matches!(data.escape, Some((Obstacle::OutOfRange, _))))
    };
    unit.func.sized_stack_slots.keys().any(is_promising).then_some(())?;
    let ops = scan.ops.keyed().filter_map(|(at, op)| Some((slot_of(op)?, Touch::Op(at))));
    let escapes = scan.escapes.iter().map(|&(slot, node)| (slot, Touch::EscapeIn(node)));
    let mut uses: Vec<_> = ops.chain(escapes).filter(|it| is_promising(it.0)).collect();
    uses.sort_unstable();
    Some(uses)
}

/// The nodes that can be reached from an escape, or from a borrower that ends its block.
fn exposed_nodes(unit: &mut Unit, uses: &[(StackSlot, Touch)]) -> Option<Set<Node>> {
    let starts = uses.iter().filter_map(|it| match it.1 {
        Touch::EscapeIn(node) => Some(node),
        Touch::Op(at) => Some(unit.scan.ops[at].node())
            .filter(|&it| unit.cfg.terminator(it) == unit.scan.ops[at].inst),
    });
    let (mut pending, mut exposed): (Vec<Node>, _) = (starts.collect(), Set::default());
    while let Some(node) = pending.pop() {
        (node > Node::ENTRY && unit.gate.spend(4)).then_some(())?;
        if exposed.insert(node) {
            pending.extend(unit.cfg.successors(node));
        }
    }
    Some(exposed)
}

fn plan(unit: &mut Unit, uses: &[(StackSlot, Touch)]) -> Option<Split> {
    let exposed = exposed_nodes(unit, uses)?;
    let (scan, loops, mut split) = (&*unit.scan, &*unit.loops, Split::default());
    let (mut saved, mut copies, mut last_zeroed) = (0.0, 0.0, None);
    let mut ranges = Vec::new();
    for at in uses.iter().filter_map(|it| if let Touch::Op(at) = it.1 { Some(at) } else { None }) {
        let op = &scan.ops[at];
        (op.region.is_none() && !op.is_volatile).then_some(())?;
        if exposed.contains(&op.node()) {
            continue;
        } else if op.kind == Kind::Reset {
            split.markers.push(op.inst);
        } else if is_direct(op) {
            let start =
                u32::try_from(op.origin.offset()?).ok().filter(|_| op.size != UNKNOWN_SIZE)?;
            // An access outside the slot may never run, but our copies would.
            (start.checked_add(op.size)? <= unit.func.sized_stack_slots[uses[0].0].size)
                .then_some(())?;
            // Zeros may be there to wipe what a borrower has left in memory.
            if op.is_writer() && op.value.expand().is_some_and(|it| is_zero(&unit.func.dfg, it)) {
                split.borrowers.is_empty().then_some(())?;
                last_zeroed = Some(op.node());
            }
            ranges.push((start, start + op.size));
            split.moved.push(at);
            saved += loops.frequency(op.node());
        } else {
            op.value.is_none().then_some(())?;
            // Round a cycle, earlier zeros follow this borrower too.
            let cycle = unit.cfg.cycle_span(op.node());
            (!last_zeroed.is_some_and(|it| cycle.contains(it))).then_some(())?;
            match split.borrowers.last_mut().filter(|it| it.0 == op.inst) {
                Some(known) => known.1 |= op.is_writer(),
                None => split.borrowers.push((op.inst, op.is_writer())),
            }
            copies += loops.frequency(op.node());
        }
    }
    let mut targets: Vec<Node> = exposed.iter().copied().collect();
    targets.sort_unstable();
    for node in targets {
        for (which, edge) in unit
            .cfg
            .predecessors(node)
            .iter()
            .enumerate()
            .filter(|it| !exposed.contains(&it.1.from()))
        {
            split.entries.push((node, which));
            copies += loops.edge_frequency(unit.cfg, edge.from(), node);
        }
    }
    split.words = words(ranges)?;
    let (words, places) = (split.words.len(), split.entries.len() + 2 * split.borrowers.len());
    (saved >= LEAST_GAIN * copies * words as f32
        && words * places <= MOST_GROWTH * split.moved.len())
    .then_some(split)
}

/// Covers the ranges with accesses of up to 8 bytes, none of which spans the end of one.
fn words(mut ranges: Vec<(u32, u32)>) -> Option<Vec<(u32, u32)>> {
    ranges.sort_unstable();
    ranges.dedup();
    let (mut next, end) = (ranges.first()?.0, ranges.iter().map(|it| it.1).max()?);
    let mut words = Vec::new();
    (end - next <= LARGEST).then_some(())?;
    while next < end {
        let cut = ranges.iter().flat_map(|it| [it.0, it.1]).filter(|&it| it > next).min()?;
        let size = 1 << (cut - next).min(8).ilog2();
        words.extend(ranges.iter().any(|it| (it.0..it.1).contains(&next)).then_some((next, size)));
        next += size;
    }
    Some(words)
}

fn rewrite(unit: &mut Unit, old: StackSlot, split: &Split) {
    let size = unit.func.sized_stack_slots[old].size;
    let new = unit.func.instructions_mut().create_sized_stack_slot(StackSlotData::new(
        StackSlotKind::ExplicitSlot,
        size,
        4,
    ));
    let copy = |unit: &mut Unit, next: Inst, from, to| {
        let at = &mut before(unit.func, next);
        let [from, to] = [from, to].map(|slot| at.ins().stack_addr(I64, slot, 0));
        for &(offset, size) in &split.words {
            let value = Flags::NO_TRAP.load(at, carrier(size), from, offset as i32);
            Flags::NO_TRAP.store(at, value, to, offset as i32);
        }
    };
    for op in split.moved.iter().map(|&at| &unit.scan.ops[at]) {
        let address = before(unit.func, op.inst).ins().stack_addr(I64, new, 0);
        redirect(unit.func, op, address, op.origin.offset().expect("it is constant").into());
    }
    for &inst in &split.markers {
        let marker = Marker { slot: new, ..unit.around.lifetimes[&inst] };
        unit.around.lifetimes.insert(before(unit.func, inst).ins().nop(), marker);
    }
    for &(call, writes) in &split.borrowers {
        copy(unit, call, new, old);
        if writes {
            copy(unit, unit.func.layout.next_inst(call).expect("a terminator follows"), old, new);
        }
    }
    for &(node, which) in &split.entries {
        let next = match unit.cfg.predecessors(node) {
            [_] => {
                unit.func.layout.first_inst(unit.cfg.block(node)).expect("a block has a terminator")
            }
            _ => unit.point_on_edge(node, which),
        };
        copy(unit, next, new, old);
    }
}
