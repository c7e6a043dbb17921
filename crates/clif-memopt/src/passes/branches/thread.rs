//! Jump threading: an edge that decides a later branch gets its own copy of the blocks up to it.
//!
//! No loop header is copied, so loops keep their single entry.

use super::copy::{Path, Scratch, copy_path, cost, finish};
use super::knowledge::Knowledge;
use crate::analysis::cfg::{Edge, Node};
use crate::limits;
use crate::model::constant::{definition, three_way};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{InstructionData, Opcode, Value, ValueDef};

/// Says whether any edge was threaded.
pub(super) fn run(unit: &mut Unit, knowledge: &mut Knowledge, scratch: &mut Scratch) -> bool {
    scratch.start(unit);
    let rewrites = unit.gate.rewrites;
    for node in unit.cfg.nodes() {
        let edges = unit.cfg.predecessors(node).len();
        let Some(subject) =
            (edges > 1).then(|| subject_ahead(unit, knowledge, scratch, node)).flatten()
        else {
            continue;
        };
        let param = match unit.func.dfg.value_def(subject) {
            ValueDef::Param(block, index) if block == unit.cfg.block(node) => Some(index),
            _ => None,
        };
        for which in 0..edges {
            let edge = unit.cfg.predecessors(node)[which];
            let passed = param.and_then(|it| edge.arg(&unit.func.dfg, it));
            knowledge.forget();
            match passed {
                Some(passed) if knowledge.tests_of(&unit.func.dfg, passed) > 0 => {
                    knowledge.enter(unit, edge.from(), passed)
                }
                None if knowledge.is_retested(subject) => {
                    knowledge.enter(unit, edge.from(), subject)
                }
                _ => {}
            }
            let mut path = find_path(unit, knowledge, scratch, edge, node);
            // In its own copy of the block, a branch on a three-way comparison becomes a plain one.
            let is_ordering = passed.is_some_and(|it| three_way(&unit.func.dfg, it).is_some());
            if path.is_empty()
                && is_ordering
                && knowledge.subject(node).is_some()
                && can_copy_branch(unit, node)
            {
                path.push((node, None));
            }
            if !path.is_empty()
                && unit.need_frontiers()
                && unit.allow(Rule::ThreadJump, edge.branch)
            {
                copy_path(unit, scratch, edge, &path);
            }
        }
    }
    finish(unit, scratch, rewrites)
}

/// Only a `brif` has targets of its own in a copy.
fn can_copy_branch(unit: &Unit, node: Node) -> bool {
    unit.func.dfg.insts[unit.cfg.terminator(node)].opcode() == Opcode::Brif
}

/// What the first branch from a node on is about, if the way there is short and an edge into the
/// node might decide it.
fn subject_ahead(
    unit: &Unit,
    knowledge: &Knowledge,
    scratch: &mut Scratch,
    start: Node,
) -> Option<Value> {
    let way = core::iter::successors(Some(start), |&it| {
        unit.cfg.successors(it).next().filter(|_| unit.cfg.successors(it).len() == 1)
    });
    let way = way.take(limits::THREADED_BLOCKS).take_while(|&it| !unit.cfg.is_header(it));
    let (length, subject) = way
        .clone()
        .enumerate()
        .find_map(|(index, it)| Some((index + 1, knowledge.subject(it)?)))?;
    let is_loaded =
        matches!(definition(&unit.func.dfg, subject), Some(InstructionData::Load { .. }));
    let is_made_here =
        !is_loaded && unit.cfg.node_defining(unit.func, subject).is_some_and(|it| it >= start);
    let is_promising = is_made_here || knowledge.is_retested(subject);
    (is_promising
        && way.take(length).all(|it| cost(unit, scratch, it) <= limits::THREADED_INSTRUCTIONS))
    .then_some(subject)
}

fn find_path(
    unit: &mut Unit,
    knowledge: &mut Knowledge,
    scratch: &mut Scratch,
    mut edge: Edge,
    mut node: Node,
) -> Path {
    let (mut path, mut decided, mut total) = (Path::new(), 0, 0);
    while path.len() < limits::THREADED_BLOCKS && unit.gate.spend(16) {
        total += cost(unit, scratch, node);
        if total > limits::THREADED_INSTRUCTIONS || unit.cfg.is_header(node) {
            break;
        }
        knowledge.take(unit.func, edge.branch, edge.index as usize);
        knowledge.pass(unit.func, edge);
        let branch = unit.cfg.terminator(node);
        let is_jump = unit.func.dfg.insts[branch].opcode() == Opcode::Jump;
        let Some(taken) = knowledge.decide(unit.func, branch).or(is_jump.then_some(0)) else {
            break;
        };
        path.push((node, Some(taken)));
        if !is_jump {
            decided = path.len();
        }
        edge = unit.cfg.edge(node, taken);
        node = unit.cfg.successor(node, taken);
    }
    path.truncate(decided);
    path
}
