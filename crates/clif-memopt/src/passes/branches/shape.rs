//! Gives branches the shapes for which Cranelift makes the fewest spills and jumps.
//!
//! Cranelift lays a `brif`'s second target out next, and its register allocator takes everything
//! between a loop's first and last block for part of the loop. With the exit second, as frontends
//! emit it, the rest of the function lands inside the loop and competes with it for registers,
//! which hurts most once slots have become values.

use super::selects;
use crate::analysis::index::Node;
use crate::rewrite::editor::Editor;
use crate::rule::Rule;
use crate::simplify::conditions::negation;
use crate::simplify::tables;
use crate::unit::Unit;
use cranelift_codegen::ir::{Inst, InstructionData, Opcode};

pub(crate) fn run(unit: &mut Unit) {
    unit.need_loops();

    // None of these changes what the analyses say about a later branch.
    for node in unit.cfg.nodes() {
        let branch = unit.cfg.terminator(node);
        match unit.func.dfg.insts[branch].opcode() {
            Opcode::BrTable => _ = tables::unroll(unit, branch),
            Opcode::Brif if selects::convert(unit, node).is_some() => {}
            Opcode::Brif if should_swap(unit, node) && unit.allow(Rule::SwapArms, branch) => {
                swap_arms(unit.func, branch);
            }
            _ => {}
        }
    }
    if unit.gate.rewrites != 0 && !unit.loops.is_cold(Node::ENTRY) {
        for node in unit.cfg.nodes().filter(|&it| unit.loops.is_cold(it)) {
            unit.func.mark_cold(unit.cfg.block(node));
        }
    }
}

/// Whether the first target is the one to stay near.
fn should_swap(unit: &Unit, node: Node) -> bool {
    let rank = |index| {
        let target = unit.cfg.successor(node, index);
        let stays = unit.loops.innermost(node).is_some_and(|it| unit.loops.contains(it, target));
        (stays, !unit.loops.is_cold(target))
    };
    // A header has its place already.
    unit.cfg.successor(node, 0) > node && rank(0) > rank(1)
}

fn swap_arms(func: &mut Editor, branch: Inst) {
    let InstructionData::Brif { opcode, arg, blocks: [yes, no] } = func.dfg.insts[branch] else {
        return;
    };
    let opposite = negation(func, branch, arg);
    func.dfg.insts[branch] = InstructionData::Brif { opcode, arg: opposite, blocks: [no, yes] };
}
