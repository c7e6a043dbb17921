//! Finds where each piece is assigned and where those assignments meet, and declares the SSA variables that the pieces need.

use super::crowding;
use super::pieces::Piece;
use super::plan::Plan;
use crate::analysis::index::{Node, OpIndex, Table};
use crate::analysis::reset;
use crate::analysis::scan::{Kind, Op};
use crate::limits;
use crate::model::bytes::Part;
use crate::remark::Obstacle;
use crate::rule::Rule;
use crate::simplify::Simplifier;
use crate::unit::Unit;
use alloc::vec::Vec;
use core::ops::Range;

/// An argument on an edge costs Cranelift far more than it costs us.
const STEPS_PER_ARGUMENT: usize = 12;

/// A search along an edge that needs no argument costs far less than a step.
const SEARCHED_EDGES_PER_STEP: usize = 8;

/// What is known about one piece.
#[derive(Clone, Default)]
pub(super) struct State {
    /// The node of its latest assignment.
    latest: Option<Node>,
    /// The node of its first access, if that is an assignment that dominates all the others.
    scope: Option<Node>,
    is_seen: bool,
    /// How many nodes assign it.
    assigners: u32,
    /// How many ops access it, and how many edges lead to the joins where it may need a parameter.
    pub(super) accesses: u32,
    pub(super) edges: u32,
    /// The last node that reads what another may have written.
    last_read: Option<Node>,
    /// Its entries in [`Scratch::assignments`] and in [`Scratch::joins`].
    pub(super) assignments: Range<usize>,
    pub(super) joins: Range<usize>,
}

#[derive(Default)]
pub(super) struct Scratch {
    pub(super) states: Vec<State>,
    /// Each piece with each node that assigns it.
    pub(super) assignments: Vec<(u32, Node)>,
    /// Each piece with the nodes that read what another may have written.
    pub(super) reads: Vec<(u32, Node)>,
    /// The nodes at which each piece's assignments meet, piece after piece.
    pub(super) joins: Vec<Node>,
    /// For each node, how many pieces meet there, and the last of them.
    meeting: Table<Node, (u16, u32)>,
    /// The bytes of the removed loads that only fed stores, and each store's share by its position.
    pub(super) in_flight: Vec<Part>,
    pub(super) arriving: Table<OpIndex, Option<Range<u32>>>,
}

pub(super) fn bytes_of(plan: &Plan, op: &Op, start: Option<u32>) -> Range<u32> {
    match (op.kind, op.origin.object(), start) {
        (Kind::Reset, Some(object), _) => plan.windows.bytes_of(object),
        (.., Some(start)) => start..start + op.size,
        _ => 0..0,
    }
}

/// Makes each piece the variable with its own number. Says whether any is to be promoted.
pub(super) fn declare_all(
    unit: &mut Unit,
    plan: &mut Plan,
    scratch: &mut Scratch,
    simplifier: &mut Simplifier,
) -> bool {
    unit.need_dominators();
    find_assignments(unit, plan, scratch);
    if !choose_slots(unit, plan, scratch) {
        return false;
    }
    simplifier.reset();
    for (piece, state) in plan.pieces.iter().zip(&scratch.states) {
        let variable = simplifier.ssa.declare(piece.shape());

        let headers =
            scratch.joins[state.joins.clone()].iter().filter(|&&it| unit.cfg.is_header(it));
        headers.for_each(|&header| simplifier.carry(variable, header));
    }
    true
}

impl State {
    /// Whether a read can be reached by several assignments, or by none.
    fn may_need_param(&self) -> bool {
        self.last_read.is_some() && self.assigners > u32::from(self.scope.is_some())
    }
}

fn find_assignments(unit: &Unit, plan: &Plan, scratch: &mut Scratch) {
    reset(&mut scratch.states, plan.pieces.len(), State::default());
    scratch.assignments.clear();
    scratch.reads.clear();
    for it in &plan.uses {
        let op = &unit.scan.ops[it.at];
        if let Some(piece) = plan.whole_piece(it) {
            note_access(unit, scratch, piece, op, op.kind == Kind::Load);
            continue;
        }
        let bytes = bytes_of(plan, op, it.start);
        for index in plan.pieces_in(bytes.clone()) {
            let piece = &plan.pieces[index];
            let reads = op.is_reader() || piece.start < bytes.start || piece.end() > bytes.end;
            note_access(unit, scratch, index, op, reads);
        }
    }
    scratch.assignments.retain(|it| scratch.states[it.0 as usize].may_need_param());
    scratch.assignments.sort_unstable();
}

#[inline(always)]
fn note_access(unit: &Unit, scratch: &mut Scratch, piece: usize, op: &Op, reads: bool) {
    let (state, node) = (&mut scratch.states[piece], op.node());
    state.accesses += 1;
    if state.latest == Some(node) {
        return;
    }
    if !core::mem::replace(&mut state.is_seen, true) {
        state.scope = (!reads).then_some(node);
    }
    if reads {
        scratch.reads.push((piece as u32, node));
        state.last_read = Some(node);
        state.scope = state.scope.filter(|&it| unit.dominators.dominates(it, op.node()));
    }
    if op.is_writer() {
        state.latest = Some(node);
        state.assigners += 1;
        scratch.assignments.push((piece as u32, node));
    }
}

/// Withdraws the pieces that cannot be afforded. Says whether any is left.
fn choose_slots(unit: &mut Unit, plan: &mut Plan, scratch: &mut Scratch) -> bool {
    scratch.joins.clear();
    scratch.meeting.reset(unit.cfg.len(), (0, u32::MAX));
    let mut assigned = 0;
    for piece in 0..plan.pieces.len() {
        let state = &mut scratch.states[piece];
        if state.may_need_param() {
            state.assignments = assigned..assigned + state.assigners as usize;
            assigned = state.assignments.end;
            if !find_joins(unit, scratch, piece) {
                withdraw(unit, plan, piece, Obstacle::TooFar);
            }
        }
    }
    crowding::relieve(unit, plan, scratch);
    let (mut first, mut any) = (0, false);
    while let Some(&Piece { object, .. }) = plan.pieces.get(first) {
        let pieces =
            first..first + plan.pieces[first..].iter().take_while(|it| it.object == object).count();
        let (mut is_used, mut promoted) = (false, 0);
        for piece in pieces.clone().filter(|&it| !plan.is_withdrawn(it)) {
            is_used |= scratch.states[piece].is_seen;
            promoted += plan.pieces[piece].len;
        }
        let slot = unit.scan.objects[object].slot().expect("only slots have pieces");
        let is_whole = promoted as usize == plan.windows.bytes_of(object).len()
            && !unit.scan.objects[object].is_indexed;
        if is_used && unit.allow(if is_whole { Rule::PromoteSlot } else { Rule::SplitSlot }, slot) {
            any = true;
        } else {
            plan.withdraw(object);
        }
        first = pieces.end;
    }
    any
}

/// Leaves one piece in memory after all.
pub(super) fn withdraw(unit: &mut Unit, plan: &mut Plan, piece: usize, why: Obstacle) {
    let slot = unit.scan.objects[plan.pieces[piece].object].slot();
    unit.gate.blocked(slot.expect("only slots have pieces"), why, None);
    plan.withdraw_piece(piece);
}

/// Lists the iterated dominance frontier of a piece's assignments, as far as it can lead to a read.
/// Says whether a parameter at each can be afforded.
fn find_joins(unit: &mut Unit, scratch: &mut Scratch, piece: usize) -> bool {
    if !unit.gate.spend(1) || !unit.need_frontiers() {
        return false;
    }
    let Scratch { states, assignments, joins, meeting, .. } = scratch;
    let (state, first) = (&mut states[piece], joins.len());
    let (Some(frontiers), Some(last_read)) = (unit.frontiers.as_ref(), state.last_read) else {
        return false;
    };
    let end = unit.cfg.cycle_span(last_read).end.max(last_read + 1);
    let is_in_scope = |&join: &Node| {
        join < end && state.scope.is_none_or(|it| it != join && unit.dominators.dominates(it, join))
    };
    let own = &assignments[state.assignments.clone()];
    let (mut assigners, mut followed, mut fits) = (own.iter().map(|it| it.1), first, true);
    while let Some(node) =
        assigners.next().or_else(|| joins.get(followed).copied().inspect(|_| followed += 1))
    {
        for join in frontiers.of(node).filter(is_in_scope) {
            let (count, last) = &mut meeting[join];
            if core::mem::replace(last, piece as u32) != piece as u32 {
                *count = count.saturating_add(1);
                fits &= *count <= limits::PARAMS_PER_BLOCK;
                joins.push(join);
            }
        }
    }
    state.joins = first..joins.len();
    state.edges = joins[first..].iter().map(|&it| unit.cfg.predecessors(it).len() as u32).sum();
    let searched = unit.cfg.edges_into(own[0].1.min(end).until(end)) / SEARCHED_EDGES_PER_STEP;
    let steps = 4 * (own.len() + state.joins.len()) + STEPS_PER_ARGUMENT * state.edges as usize;
    unit.gate.spend(steps + searched) && fits
}
