//! What the branches already taken say about values, and so about later branches.

use super::graph::{Entry, Graph};
use crate::analysis::cfg::Edge;
use crate::analysis::index::{Node, Table};
use crate::limits;
use crate::model::constant::{
    Assumption, constant_given, definition, is_boolean, literal, truth_given,
};
use crate::model::value::resolve;

use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstructionData, Opcode, Value};
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

#[derive(Default)]
pub(super) struct Knowledge {
    given: Vec<(Value, Assumption)>,
    nodes: Table<Node, NodeData>,
    /// For each value, whether a branch so far is about it.
    is_tested: Vec<bool>,
}

#[derive(Clone, Copy)]
struct NodeData {
    /// The value that its branch is about.
    subject: PackedOption<Value>,
    /// The nearest dominator, or itself, that only one side of a branch leads to, with that edge.
    arm: Option<(Node, Edge)>,
}

/// The value from which a test is computed with the help of constants alone.
pub(super) fn subject(dfg: &DataFlowGraph, mut value: Value) -> Value {
    for _ in 0..limits::OUTCOME_DEPTH {
        value = match definition(dfg, value) {
            Some(
                &InstructionData::IntCompare { args: [x, _], .. }
                | &InstructionData::Unary { arg: x, .. },
            ) => x,
            Some(&InstructionData::Binary { args: [x, y], .. }) if literal(dfg, y).is_some() => x,
            Some(&InstructionData::Ternary { args: [test, x, y], .. })
                if literal(dfg, x).or(literal(dfg, y)).is_some() =>
            {
                test
            }
            _ => break,
        };
    }
    resolve(dfg, value)
}

impl Knowledge {
    pub(super) fn reset(&mut self) {
        self.nodes.clear();
        self.is_tested.clear();
    }

    /// Takes note of the graph's latest node.
    #[inline]
    pub(super) fn push(&mut self, graph: &Graph) {
        let node = graph.latest();
        let arm = match *graph.predecessors(node) {
            _ if node == Node::ENTRY => None,
            [edge]
                if self.nodes[edge.from()].subject.is_some()
                    && graph.nodes[node].entry != Entry::FromSide =>
            {
                Some((node, edge))
            }
            _ => self.nodes[graph.tree.parent(node)].arm,
        };
        self.nodes.push(NodeData { subject: None.into(), arm });
    }

    /// Notes what a node's branch is about. Most are about a value that no other is, and then nothing
    /// need be learnt on the way to them.
    pub(super) fn note_test(&mut self, node: Node, subject: Value) {
        self.nodes[node].subject = subject.into();
        if self.is_tested.len() <= subject.index() {
            self.is_tested.resize(2 * subject.index() + 1, false);
        }
        self.is_tested[subject.index()] = true;
    }

    pub(super) fn is_tested(&self, subject: Value) -> bool {
        self.is_tested.get(subject.index()) == Some(&true)
    }

    /// Starts with what holds whenever `node` is entered, by the branches about `subject`. Says whether
    /// there is any.
    pub(super) fn start(
        &mut self,
        func: &Function,
        graph: &Graph,
        node: Node,
        subject: Value,
    ) -> bool {
        self.given.clear();
        let mut next = self.nodes[node].arm.filter(|_| self.is_tested(subject));
        for _ in 0..limits::DOMINATORS_ASKED {
            let Some((arm, edge)) = next else { break };
            if self.nodes[edge.from()].subject == subject.into() {
                self.take(func, edge);
            }
            next = self.nodes[graph.tree.parent(arm)].arm;
        }
        !self.given.is_empty()
    }

    /// Learns from an edge being taken.
    pub(super) fn take(&mut self, func: &Function, Edge { branch, index, .. }: Edge) {
        match func.dfg.insts[branch] {
            InstructionData::Brif { arg, .. } => {
                self.assume(
                    func,
                    arg,
                    if index == 0 { Assumption::NonZero } else { Assumption::Equals(0) },
                    limits::OUTCOME_DEPTH,
                );
            }
            InstructionData::BranchTable { arg, .. } if index > 0 => {
                self.assume(
                    func,
                    arg,
                    Assumption::Equals(u64::from(index) - 1),
                    limits::OUTCOME_DEPTH,
                );
            }
            _ => {}
        }
    }

    /// Learns which values an edge gives to the parameters of its target.
    pub(super) fn pass(&mut self, func: &Function, edge: Edge) {
        let (call, pool) = (edge.call(&func.dfg), &func.dfg.value_lists);
        for (&param, arg) in func.dfg.block_params(call.block(pool)).iter().zip(call.args(pool)) {
            self.given.extend(arg.as_value().map(|it| (param, Assumption::Is(it))));
        }
    }

    /// Also learns what follows for the operands of the value, down to `depth` levels.
    fn assume(&mut self, func: &Function, value: Value, assumption: Assumption, depth: u32) {
        let (dfg, value) = (&func.dfg, func.dfg.resolve_aliases(value));
        self.given.push((value, assumption));
        let (Some(depth), Some(&data)) = (depth.checked_sub(1), definition(dfg, value)) else {
            return;
        };
        let number = if let Assumption::Equals(number) = assumption { Some(number) } else { None };
        let truth = |is_true| if is_true { Assumption::NonZero } else { Assumption::Equals(0) };
        match data {
            InstructionData::IntCompare { cond, args: [x, y], .. } => {
                let cond = if number == Some(0) { cond.complement() } else { cond };
                match (cond, literal(dfg, y)) {
                    (IntCC::Equal, Some(number)) => {
                        self.assume(func, x, Assumption::Equals(number), depth)
                    }
                    (IntCC::NotEqual, Some(0)) => self.assume(func, x, Assumption::NonZero, depth),
                    _ => self.given.push((
                        dfg.resolve_aliases(x),
                        Assumption::Compares(cond, dfg.resolve_aliases(y)),
                    )),
                }
                // A comparison that is true is exactly one.
                self.given.extend(number.is_none().then_some((value, Assumption::Equals(1))));
            }
            InstructionData::Unary { opcode: Opcode::Uextend, arg } => {
                self.assume(func, arg, assumption, depth)
            }
            InstructionData::Ternary { opcode: Opcode::Select, args: [test, yes, no] } => {
                let fits = |arm| {
                    literal(dfg, arm).is_none_or(|it| number.map_or(it != 0, |number| it == number))
                };
                if fits(yes) != fits(no) {
                    self.assume(func, test, truth(fits(yes)), depth);
                }
            }
            InstructionData::Binary { opcode: Opcode::Band, args: [x, y] }
                if literal(dfg, y) == Some(1) && is_boolean(dfg, x) =>
            {
                self.assume(func, x, assumption, depth);
            }
            InstructionData::Binary { opcode: Opcode::Bxor, args: [x, y] }
                if literal(dfg, y) == Some(1) && is_boolean(dfg, x) =>
            {
                self.assume(func, x, truth(number == Some(0)), depth);
            }
            InstructionData::Unary { opcode: Opcode::Ireduce, arg } if is_boolean(dfg, arg) => {
                self.assume(func, arg, assumption, depth)
            }
            _ => {}
        }
    }

    /// Which destination a branch takes, if that is known.
    pub(super) fn decide(&self, func: &Function, branch: Inst) -> Option<usize> {
        match func.dfg.insts[branch] {
            InstructionData::Brif { arg, .. } => {
                Some(usize::from(!truth_given(&func.dfg, arg, &self.given)?))
            }
            InstructionData::BranchTable { arg, table, .. } => {
                let case = constant_given(&func.dfg, arg, &self.given)? as usize;
                Some(if case < func.dfg.jump_tables[table].as_slice().len() { case + 1 } else { 0 })
            }
            _ => None,
        }
    }
}
