//! Finds where each piece is assigned, and declares the SSA variables that the pieces need.

use super::crowding;
use super::pieces::Piece;
use super::plan::Plan;
use crate::analysis::cfg::Node;
use crate::analysis::reset;
use crate::analysis::scan::{Kind, Op};
use crate::limits;
use crate::model::bytes::{Bytes, Part};
use crate::remark::Obstacle;
use crate::rewrite::ssa::{Ssa, Variable};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use core::ops::Range;

/// An argument on an edge costs Cranelift far more than it costs us.
const STEPS_PER_ARGUMENT: usize = 12;

/// What is known about one piece.
#[derive(Clone, Default)]
pub(super) struct State {
    /// The node of its latest assignment, and the bytes assigned.
    pub(super) latest: Option<(u32, Bytes)>,
    /// The node of its first access, if that is an assignment that dominates all the others.
    scope: Option<u32>,
    is_seen: bool,
    /// How many nodes assign it.
    assigners: u32,
    /// How many ops access it, and how many edges lead to the joins where it may need a parameter.
    pub(super) accesses: u32,
    pub(super) edges: u32,
    /// The last node that reads what another may have written.
    last_read: u32,
    /// Its SSA variable, which it needs only if a read can be reached from several blocks' writes.
    pub(super) variable: Option<Variable>,
}

#[derive(Default)]
pub(super) struct Scratch {
    pub(super) states: Vec<State>,
    /// Each piece with each node that assigns it.
    assignments: Vec<(u32, u32)>,
    /// Each piece with the nodes that read what another may have written.
    pub(super) reads: Vec<(u32, u32)>,
    joins: Vec<u16>,
    pub(super) ssa: Ssa<Bytes, usize>,
    /// The bytes of the removed loads that only fed stores, and each store's share by its position.
    pub(super) in_flight: Vec<Part>,
    pub(super) arriving: Vec<Option<Range<u32>>>,
}

pub(super) fn bytes_of(plan: &Plan, op: &Op, start: Option<u32>) -> Range<u32> {
    match (op.kind, op.origin.object(), start) {
        (Kind::Reset, Some(object), _) => plan.windows.bytes_of(object),
        (.., Some(start)) => start..start + op.size,
        _ => 0..0,
    }
}

pub(super) fn find_assignments(unit: &Unit, plan: &Plan, scratch: &mut Scratch) {
    reset(&mut scratch.states, plan.pieces.len(), State::default());
    scratch.assignments.clear();
    scratch.reads.clear();
    for it in &plan.uses {
        let op = &unit.scan.ops[it.at as usize];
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
    for state in &mut scratch.states {
        state.variable.take_if(|_| state.assigners == 1 && state.scope.is_some());
        state.latest = None;
    }
    scratch.assignments.retain(|it| scratch.states[it.0 as usize].variable.is_some());
    scratch.assignments.sort_unstable();
}

#[inline(always)]
fn note_access(unit: &Unit, scratch: &mut Scratch, piece: usize, op: &Op, reads: bool) {
    let (state, node) = (&mut scratch.states[piece], op.node() as u32);
    state.accesses += 1;
    if state.latest.as_ref().is_some_and(|it| it.0 == node) {
        return;
    }
    if !core::mem::replace(&mut state.is_seen, true) {
        state.scope = (!reads).then_some(node);
    }
    if reads {
        scratch.reads.push((piece as u32, node));
        (state.variable, state.last_read) = (Some(Variable::default()), node);
        state.scope = state.scope.filter(|&it| unit.dominators.dominates(it as Node, op.node()));
    }
    if op.is_writer() {
        state.latest = Some((node, Bytes::Undefined));
        state.assigners += 1;
        scratch.assignments.push((piece as u32, node));
    }
}

/// Declares each slot's variables, and withdraws the slots that cannot be afforded.
pub(super) fn choose_slots(unit: &mut Unit, plan: &mut Plan, scratch: &mut Scratch) -> bool {
    scratch.ssa.reset(unit.cfg);
    reset(&mut scratch.joins, unit.cfg.len(), 0);
    let mut assigned = 0;
    for piece in 0..plan.pieces.len() {
        let state = &scratch.states[piece];
        if state.variable.is_some() {
            let own = assigned..assigned + state.assigners as usize;
            assigned = own.end;
            if !declare(unit, scratch, piece, own) {
                let slot = unit.scan.objects[plan.pieces[piece].object].slot();
                unit.gate.blocked(slot.expect("only slots have pieces"), Obstacle::TooFar, None);
                plan.withdraw_piece(piece);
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

fn declare(
    unit: &mut Unit,
    scratch: &mut Scratch,
    piece: usize,
    assignments: Range<usize>,
) -> bool {
    let state = &mut scratch.states[piece];
    let has_joins = assignments.len() > usize::from(state.scope.is_some());
    if !unit.gate.spend(1) || (has_joins && !unit.need_frontiers()) {
        return false;
    }
    let nodes = scratch.assignments[assignments].iter().map(|it| it.1 as Node);
    let (frontiers, size) = (has_joins.then_some(&*unit.frontiers), scratch.ssa.size());
    let scope = state.scope.map(|it| it as Node);
    let end = unit.cfg.cycle_span(state.last_read as Node).end.max(state.last_read as Node + 1);
    state.variable = Some(scratch.ssa.declare(unit.dominators, frontiers, nodes, (scope, end)));
    let mut fits = unit.gate.spend(4 * (scratch.ssa.size() - size));
    for node in scratch.ssa.joins_since(size) {
        scratch.joins[node] = scratch.joins[node].saturating_add(1);
        fits &= scratch.joins[node] <= limits::PARAMS_PER_BLOCK;
        fits &= unit.gate.spend(STEPS_PER_ARGUMENT * unit.cfg.predecessors(node).len());
        state.edges += unit.cfg.predecessors(node).len() as u32;
    }
    fits
}
