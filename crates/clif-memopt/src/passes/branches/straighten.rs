//! Joins blocks that always run one after the other, and skips those that only jump.

use crate::analysis::cfg::Node;
use crate::rewrite::edges::{merge_into, retarget};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode};

pub(super) fn straighten(unit: &mut Unit) {
    let mut is_allowed = None;
    for node in unit.cfg.nodes().skip(1) {
        let block = unit.cfg.block(node);
        if unit.func.dfg.num_block_params(block) > 0 {
            continue;
        }
        let jump = match *unit.cfg.predecessors(node) {
            // What follows a cold block may be hot all the same, as after a call that was inlined.
            [edge]
                if unit.func.dfg.insts[edge.branch].opcode() == Opcode::Jump
                    && !cools(unit, edge.branch, node) =>
            {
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

/// Whether joining a block to the one that ends in `jump` would make it cold.
fn cools(unit: &Unit, jump: Inst, node: Node) -> bool {
    let layout = &unit.func.layout;
    layout.inst_block(jump).is_some_and(|it| layout.is_cold(it))
        && !unit.func.is_effectively_cold(unit.cfg.block(node))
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
