//! What the branches already taken say about values, and so about later branches.

use crate::analysis::cfg::{Edge, Node};
use crate::model::constant::{Assumption, constant_given, definition, literal, truth_given};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value};

/// How many dominators are asked which way their branch went.
const DOMINATORS: usize = 6;

#[derive(Default)]
pub(super) struct Knowledge(Vec<(Value, Assumption)>);

impl Knowledge {
    /// Starts afresh with what holds whenever `node` is entered.
    pub(super) fn on_entering(&mut self, unit: &Unit, mut node: Node) {
        self.0.clear();
        for _ in 0..if unit.is_fast() { 0 } else { DOMINATORS } {
            if let [edge] = *unit.cfg.predecessors(node) {
                self.take(unit.func, edge.branch, edge.index as usize);
            }
            node = unit.dominators.parent(node);
        }
    }

    /// Learns from a branch going to its destination `index`.
    pub(super) fn take(&mut self, func: &Function, branch: Inst, index: usize) {
        match func.dfg.insts[branch] {
            InstructionData::Brif { arg, .. } => self.learn(func, arg, index == 0),
            InstructionData::BranchTable { arg, .. } if index > 0 => {
                self.assume(func, arg, Assumption::Equals(index as u64 - 1));
            }
            _ => {}
        }
    }

    /// Learns which values an edge gives to the parameters of its target.
    pub(super) fn pass(&mut self, func: &Function, edge: Edge) {
        let (call, pool) = (edge.call(&func.dfg), &func.dfg.value_lists);
        for (&param, arg) in func.dfg.block_params(call.block(pool)).iter().zip(call.args(pool)) {
            self.0.extend(arg.as_value().map(|it| (param, Assumption::Is(it))));
        }
    }

    fn assume(&mut self, func: &Function, value: Value, assumption: Assumption) {
        let value = func.dfg.resolve_aliases(value);
        self.0.push((value, assumption));
        if let Some(&InstructionData::Unary { opcode: Opcode::Uextend, arg }) =
            definition(&func.dfg, value)
        {
            self.0.push((func.dfg.resolve_aliases(arg), assumption));
        }
    }

    fn learn(&mut self, func: &Function, test: Value, is_true: bool) {
        let dfg = &func.dfg;
        let Some(&InstructionData::IntCompare { cond, args: [x, y], .. }) = definition(dfg, test)
        else {
            return self.assume(
                func,
                test,
                if is_true { Assumption::NonZero } else { Assumption::Equals(0) },
            );
        };
        let (x, y) = (dfg.resolve_aliases(x), dfg.resolve_aliases(y));
        let cond = if is_true { cond } else { cond.complement() };
        match (cond, literal(dfg, y)) {
            (IntCC::Equal, Some(number)) => self.assume(func, x, Assumption::Equals(number)),
            (IntCC::NotEqual, Some(0)) => self.assume(func, x, Assumption::NonZero),
            _ => self.0.push((x, Assumption::Compares(cond, y))),
        }
    }

    /// Which destination a branch takes, if that is known.
    pub(super) fn decide(&self, func: &Function, branch: Inst) -> Option<usize> {
        match func.dfg.insts[branch] {
            InstructionData::Brif { arg, .. } => {
                Some(usize::from(!truth_given(&func.dfg, arg, &self.0)?))
            }
            InstructionData::BranchTable { arg, table, .. } => {
                let case = constant_given(&func.dfg, arg, &self.0)? as usize;
                Some(if case < func.dfg.jump_tables[table].as_slice().len() { case + 1 } else { 0 })
            }
            _ => None,
        }
    }
}
