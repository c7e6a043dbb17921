//! Leaves in memory the pieces that would crowd a join.
//!
//! Where many edges meet, as at `goto fail` or a coroutine's exit, each parameter without a
//! register is copied on every edge. A piece that stays costs only its own accesses, and later
//! passes still keep it in a register in the loops where it is hot.

use super::plan::Plan;
use super::variables::{Scratch, bytes_of, withdraw};
use crate::analysis::index::Node;
use crate::analysis::pressure::room_at_join;
use crate::remark::Obstacle;
use crate::unit::Unit;
use crate::{Map, Set};
use alloc::vec::Vec;

/// A piece is worth this many copies on edges for each of its accesses.
const COPIES_PER_ACCESS: usize = 2;
/// So few parameters find registers anywhere.
const FEW_PARAMS: usize = 2;

struct Candidate {
    piece: usize,
    /// How often it is accessed in a run of the function.
    frequency: f32,
    /// The nodes at whose start it is read.
    reads: Vec<Node>,
}

pub(super) fn relieve(unit: &mut Unit, plan: &mut Plan, scratch: &Scratch) {
    let worth = |piece: usize| COPIES_PER_ACCESS * (scratch.states[piece].accesses as usize + 2);
    let is_costly = |&piece: &usize| scratch.states[piece].edges as usize > worth(piece);
    let (count, present) =
        (0..plan.pieces.len()).filter(is_costly).fold((0, 0), |(count, most), piece| {
            let joins = scratch.joins[scratch.states[piece].joins.clone()].iter();
            let params = joins.map(|&it| unit.func.dfg.num_block_params(unit.cfg.block(it)));
            (count + 1, params.fold(most, usize::max))
        });
    if count == 0 || count + present <= FEW_PARAMS {
        return;
    }
    unit.need_loops();
    let candidates = (0..plan.pieces.len()).filter(is_costly);
    let mut candidates: Vec<Candidate> =
        candidates.map(|piece| Candidate { piece, frequency: 0.0, reads: Vec::new() }).collect();
    for it in &plan.uses {
        let op = &unit.scan.ops[it.at];
        for piece in plan.pieces_in(bytes_of(plan, op, it.start)) {
            if let Ok(index) = candidates.binary_search_by_key(&piece, |it| it.piece) {
                candidates[index].frequency += unit.loops.frequency(op.node());
            }
        }
    }
    for &(piece, node) in &scratch.reads {
        if let Ok(index) = candidates.binary_search_by_key(&(piece as usize), |it| it.piece) {
            candidates[index].reads.push(node);
        }
    }
    candidates.sort_by(|a, b| b.frequency.total_cmp(&a.frequency));
    let mut room = Map::<Node, usize>::default();
    for Candidate { piece, reads, .. } in candidates {
        let Some(joins) = live_joins(unit, scratch, piece, reads) else {
            withdraw(unit, plan, piece, Obstacle::TooFar);
            continue;
        };
        let mut copies = 0;
        for &join in &joins {
            let left = room
                .entry(join)
                .or_insert_with(|| room_at_join(unit.func, unit.cfg, unit.scan, unit.target, join));
            copies += if *left == 0 { unit.cfg.predecessors(join).len() } else { 0 };
        }
        if copies > worth(piece) {
            withdraw(unit, plan, piece, Obstacle::Unprofitable);
        } else {
            joins
                .iter()
                .for_each(|it| _ = room.get_mut(it).map(|left| *left = left.saturating_sub(1)));
        }
    }
}

/// The nodes at which a piece will need a parameter, if it is read at the start of `reads`.
fn live_joins(
    unit: &mut Unit,
    scratch: &Scratch,
    piece: usize,
    reads: Vec<Node>,
) -> Option<Vec<Node>> {
    let state = &scratch.states[piece];
    let joins: Set<Node> = scratch.joins[state.joins.clone()].iter().copied().collect();
    let assigners = &scratch.assignments[state.assignments.clone()];
    let passes_on = |&node: &Node| assigners.binary_search_by_key(&node, |it| it.1).is_err();
    let (mut pending, mut seen, mut live) = (reads, Set::default(), Vec::new());
    while let Some(node) = pending.pop() {
        unit.gate.spend(1).then_some(())?;
        if node == Node::ENTRY || !seen.insert(node) {
            continue;
        }
        if joins.contains(&node) {
            live.push(node);
            pending
                .extend(unit.cfg.predecessors(node).iter().map(|it| it.from()).filter(passes_on));
        } else {
            pending.extend(Some(unit.dominators.parent(node)).filter(passes_on));
        }
    }
    Some(live)
}
