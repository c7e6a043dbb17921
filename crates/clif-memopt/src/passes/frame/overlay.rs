//! Lays the slots of arms that exclude each other over one another, escaped or not.
//!
//! Each slot gets its space in the nearest block that dominates all its uses, on top of all the
//! space that any path to that block has given out. Two slots that one run uses are then apart.

use crate::analysis::index::Node;
use crate::rewrite::slots::Moves;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::StackSlot;
use cranelift_entity::EntityRef;

/// Less than this is not worth a change.
const LEAST_SAVED: u64 = 32;
const LARGEST_FRAME: u64 = 1 << 30;

/// `moves` says which of the `slots` already lie in another's space.
pub(super) fn run(
    unit: &mut Unit,
    slots: impl Iterator<Item = StackSlot>,
    moves: &mut Moves,
) -> Option<()> {
    let (scan, cfg) = (&*unit.scan, &*unit.cfg);
    let hosts: Vec<StackSlot> = slots.filter(|&it| moves[it.index()].0 == it).collect();
    (hosts.len() > 1 && cfg.len() > 2).then_some(())?;
    let mut homes = vec![None::<Node>; moves.len()];
    let ops = scan
        .ops
        .iter()
        .filter_map(|op| Some((scan.objects[op.origin.object()?].slot()?, op.node())));
    // A choice of addresses may be used anywhere.
    let chosen = scan.slots().filter(|it| it.1.is_chosen).map(|it| (it.0, Node::ENTRY));
    for (slot, node) in ops.chain(scan.escapes.iter().copied()).chain(chosen) {
        let home = &mut homes[moves[slot.index()].0.index()];
        *home = Some(home.map_or(node, |it| unit.dominators.common(it, node)));
    }
    // The blocks of a cycle may run in any order, so they count as one.
    let group = |node: Node| cfg.cycle_span(node).next().unwrap_or(node);
    let mut hosts: Vec<(Node, StackSlot)> =
        hosts.into_iter().filter_map(|it| Some((group(homes[it.index()]?), it))).collect();
    hosts.sort_unstable();

    let (mut heights, mut offsets, mut apart) = (cfg.table(0_u64), Vec::new(), 0);
    for node in cfg.nodes().filter(|&it| group(it) == it) {
        let members = node.until(cfg.cycle_span(node).end.max(node + 1));
        let edges = members.flat_map(|it| cfg.predecessors(it));
        heights[node] = edges.map(|edge| heights[group(edge.from())]).max().unwrap_or(0);
        while let Some(&(_, slot)) = hosts.get(offsets.len()).filter(|it| it.0 == node) {
            let data = &unit.func.sized_stack_slots[slot];
            let start = heights[node].next_multiple_of(1 << data.align_shift.clamp(3, 4));
            offsets.push(start);
            heights[node] = start + u64::from(data.size);
            apart += u64::from(data.size).next_multiple_of(8);
        }
    }
    let (size, shared) = (*heights.iter().max()?, hosts.first()?.1);
    (size + LEAST_SAVED <= apart
        && size <= LARGEST_FRAME
        && unit.allow(Rule::OverlaySlots, shared))
    .then_some(())?;

    let (mut new_offsets, mut align_shift) = (vec![None; moves.len()], 0);
    for (&(_, slot), offset) in hosts.iter().zip(offsets) {
        new_offsets[slot.index()] = Some(offset as i64);
        align_shift = unit.func.sized_stack_slots[slot].align_shift.max(align_shift);
        super::empty(unit, slot);
    }
    for (host, shift) in moves {
        if let Some(offset) = new_offsets[host.index()] {
            (*host, *shift) = (shared, *shift + offset);
        }
    }
    let data = &mut unit.func.instructions_mut().sized_stack_slots[shared];
    (data.size, data.align_shift) = (size as u32, align_shift);
    Some(())
}
