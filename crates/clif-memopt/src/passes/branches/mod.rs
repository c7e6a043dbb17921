//! The clean-up that promotion makes possible: folds branches whose outcome is known, sends an
//! edge past a branch that it decides, and removes the blocks and parameters that are left over.
//!
//! ```text
//! block1: jump block3(1, v1)                 block1: jump block4
//! block2: jump block3(0, v2)           =>    block2: jump block5
//! block3(v3, v4): brif v3, block4, block5
//! ```
//!
//! # Soundness
//!
//! Every execution runs the same instructions with the same values as before, apart from
//! branches whose outcome follows from constants and from the branches taken on the way there.

mod conditions;
mod copy;
mod knowledge;
mod params;
mod rotate;
mod selects;
mod shape;
mod thread;

pub(crate) use shape::run as shape;

use crate::analysis::cfg::{Node, destinations};
use crate::model::constant::definition;
use crate::rewrite::edges::{fold_branch, merge_into, retarget};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Value};
use knowledge::Knowledge;

/// Each round can expose more constants to the next.
const ROUNDS: usize = 2;

#[derive(Default)]
pub(crate) struct Scratch {
    knowledge: Knowledge,
    copies: copy::Scratch,
}

/// Does what copies no code, so that there is less to copy once unused values are gone.
pub(crate) fn simplify(unit: &mut Unit, scratch: &mut Scratch) {
    let rewrites = unit.gate.rewrites;
    unit.need_dominators();
    params::remove_trivial(unit);
    conditions::simplify(unit);
    fold_and_tidy(unit, &mut scratch.knowledge);
    if unit.gate.rewrites != rewrites {
        unit.instructions_changed();
    }
}

pub(crate) fn thread(unit: &mut Unit, scratch: &mut Scratch) {
    unit.need_dominators();
    scratch.knowledge.survey(unit);
    for _ in 0..ROUNDS {
        if !thread::run(unit, &mut scratch.knowledge, &mut scratch.copies) {
            break;
        }
        params::remove_trivial(unit);
        conditions::simplify(unit);
        if fold_and_tidy(unit, &mut scratch.knowledge) {
            scratch.knowledge.survey(unit);
        }
    }
    straighten(unit);
}

pub(crate) fn rotate_loops(unit: &mut Unit, scratch: &mut Scratch) {
    if rotate::run(unit, &mut scratch.copies) {
        params::remove_trivial(unit);
        fold(unit, &mut scratch.knowledge);
        straighten(unit);
    }
}

fn fold_and_tidy(unit: &mut Unit, knowledge: &mut Knowledge) -> bool {
    let has_folded = fold(unit, knowledge);
    if has_folded {
        unit.need_dominators();
        params::remove_trivial(unit);
    }
    has_folded
}

/// Removing an edge never makes a dominator false, so the tree serves throughout.
fn fold(unit: &mut Unit, knowledge: &mut Knowledge) -> bool {
    knowledge.survey(unit);
    let rewrites = unit.gate.rewrites;
    for node in unit.cfg.nodes() {
        let Some(subject) = knowledge.subject(node) else { continue };
        let (branch, dfg) = (unit.cfg.terminator(node), &unit.func.dfg);
        let (calls, pool) = (destinations(dfg, branch), &dfg.value_lists);
        let is_pointless = calls[1..].iter().all(|it| {
            it.block(pool) == calls[0].block(pool) && it.args(pool).eq(calls[0].args(pool))
        });
        knowledge.forget();
        if knowledge.is_retested(subject) {
            knowledge.enter(unit, node, subject);
        } else if !is_pointless && is_unknowable(dfg, subject) {
            continue;
        }
        let taken = if is_pointless { Some(0) } else { knowledge.decide(unit.func, branch) };
        if let Some(taken) = taken
            && unit.allow(Rule::FoldBranch, branch)
        {
            fold_branch(unit.func, branch, taken);
        }
    }
    let has_folded = unit.gate.rewrites != rewrites;
    if has_folded {
        unit.prune_graph();
    }
    has_folded
}

/// Whether a value is a block parameter, or comes from memory or a callee.
fn is_unknowable(dfg: &DataFlowGraph, value: Value) -> bool {
    matches!(
        definition(dfg, value),
        None | Some(InstructionData::Load { .. } | InstructionData::Call { .. })
    )
}

/// Joins blocks that always run one after the other, and skips those that only jump.
fn straighten(unit: &mut Unit) {
    let mut is_allowed = None;
    for node in unit.cfg.nodes().skip(1) {
        let block = unit.cfg.block(node);
        if unit.func.dfg.num_block_params(block) > 0 {
            continue;
        }
        let jump = match *unit.cfg.predecessors(node) {
            [edge] if unit.func.dfg.insts[edge.branch].opcode() == Opcode::Jump => {
                Some(edge.branch)
            }
            _ => None,
        };
        let onward = skippable(unit, node);
        if jump.is_none() && onward.is_none() {
            continue;
        }
        if !*is_allowed.get_or_insert_with(|| unit.allow(Rule::JoinBlocks, block)) {
            return;
        }
        if let Some(jump) = jump {
            merge_into(unit.func, jump, block);
        } else if let Some(target) = onward {
            for &edge in unit.cfg.predecessors(node) {
                retarget(unit.func, edge, unit.cfg.block(target));
            }
        }
    }
    if is_allowed.is_some() {
        unit.prune_graph();
    }
}

/// The join to which a block only jumps, without arguments.
fn skippable(unit: &Unit, node: Node) -> Option<Node> {
    let (func, jump) = (&*unit.func, unit.cfg.terminator(node));
    let InstructionData::Jump { destination, .. } = func.dfg.insts[jump] else { return None };
    let target = unit.cfg.successors(node).next()?;
    let is_skippable = func.layout.prev_inst(jump).is_none()
        && destination.len(&func.dfg.value_lists) == 0
        && !unit.cfg.is_header(node)
        && unit.cfg.predecessors(target).len() > 1
        && func.layout.is_cold(unit.cfg.block(node)) <= func.layout.is_cold(unit.cfg.block(target));
    is_skippable.then_some(target)
}
