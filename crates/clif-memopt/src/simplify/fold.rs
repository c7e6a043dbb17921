//! Emits a block's terminator: as a jump if its outcome is known, and else after threading.

use super::graph::Entry;
use super::knowledge::subject;
use super::{Simplifier, blocks_since, conditions, tables};
use crate::analysis::cfg::destinations;
use crate::model::constant::{definition, three_way};
use crate::rewrite::edges::fold_branch;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Value, ValueDef};

impl Simplifier {
    /// Ends the latest node.
    #[inline]
    pub(super) fn leave(&mut self, unit: &mut Unit, branch: Inst) {
        match unit.func.dfg.insts[branch] {
            InstructionData::Brif { .. } if self.simplifies_branches => {
                self.choose(unit, branch, true)
            }
            InstructionData::BranchTable { arg, .. } if self.simplifies_branches => {
                self.switch(unit, branch, arg);
            }
            _ => self.ssa.graph.link(unit.func, self.ssa.graph.latest(), branch),
        }
    }

    /// A jump table on the result of a three-way comparison becomes branches, which can then compare
    /// the operands themselves.
    fn switch(&mut self, unit: &mut Unit, branch: Inst, index: Value) {
        let (dfg, graph) = (&unit.func.dfg, &self.ssa.graph);
        let (data, source) = (graph.nodes[graph.latest()], conditions::trail(dfg, index).1);
        let arriving = match dfg.value_def(source) {
            ValueDef::Param(block, index) if block == data.block => {
                graph.edges_into(block).first().and_then(|it| it.arg(dfg, index))
            }
            _ => Some(source),
        };
        let blocks = dfg.num_blocks();
        if arriving.is_none_or(|it| three_way(dfg, it).is_none()) || !tables::unroll(unit, branch) {
            return self.choose(unit, branch, true);
        }
        let terminator = |unit: &Unit, it| unit.func.layout.last_inst(it).expect("it has one");
        let new = blocks_since(unit, blocks);
        self.leave(unit, terminator(unit, data.block));
        for block in new {
            if self.ssa.graph.edges_mut(block).is_empty() {
                unit.func.layout.remove_block_and_insts(block);
            } else {
                self.push(block, Entry::Forward, data.source, None);
                self.rename(unit);
                self.leave(unit, terminator(unit, block));
            }
        }
    }

    /// Ends the latest node with a `brif` or `br_table`.
    pub(super) fn choose(&mut self, unit: &mut Unit, branch: Inst, may_thread: bool) {
        let node = self.ssa.graph.latest();
        conditions::simplify(unit, branch);
        let subject = subject(&unit.func.dfg, unit.func.dfg.inst_args(branch)[0]);
        if let Some(taken) = self.outcome(unit, branch, subject)
            && unit.allow(Rule::FoldBranch, branch)
        {
            fold_branch(unit.func, branch, taken);
        } else if may_thread && !self.thread(unit, branch, subject) {
            return;
        } else {
            self.knowledge.note_test(node, subject);
        }
        self.ssa.graph.link(unit.func, node, branch);
    }

    /// The destination that the latest node's branch takes whichever way the node is entered.
    fn outcome(&mut self, unit: &Unit, branch: Inst, subject: Value) -> Option<usize> {
        let dfg = &unit.func.dfg;
        let (calls, pool) = (destinations(dfg, branch), &dfg.value_lists);
        let is_pointless = calls[1..].iter().all(|it| {
            it.block(pool) == calls[0].block(pool) && it.args(pool).eq(calls[0].args(pool))
        });
        if is_pointless {
            return Some(0);
        }
        let graph = &self.ssa.graph;
        let is_tested = self.knowledge.start(unit.func, graph, graph.latest(), subject);
        (is_tested || !is_unknowable(dfg, subject))
            .then(|| self.knowledge.decide(unit.func, branch))?
    }
}

/// Whether a value is a block parameter, or comes from memory or a callee.
fn is_unknowable(dfg: &DataFlowGraph, value: Value) -> bool {
    matches!(
        definition(dfg, value),
        None | Some(InstructionData::Load { .. } | InstructionData::Call { .. })
    )
}
