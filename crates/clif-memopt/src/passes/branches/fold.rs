//! Replaces a branch whose outcome is known by a jump.

use super::knowledge::Knowledge;
use crate::analysis::cfg::destinations;
use crate::model::constant::definition;
use crate::rewrite::edges::fold_branch;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Value};

/// Removing an edge never makes a dominator false, so the tree serves throughout.
pub(super) fn fold(unit: &mut Unit, knowledge: &mut Knowledge) -> bool {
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
