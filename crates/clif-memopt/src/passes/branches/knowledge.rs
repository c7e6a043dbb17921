//! What the branches already taken say about values, and so about later branches.

use crate::analysis::cfg::{Edge, Node};
use crate::analysis::reset;
use crate::limits;
use crate::model::constant::{
    Assumption, constant_given, definition, is_boolean, literal, truth_given,
};
use crate::model::value::resolve;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstructionData, Opcode, Value};
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

#[derive(Default)]
pub(super) struct Knowledge {
    given: Vec<(Value, Assumption)>,
    /// For each node, the value that its branch is about.
    subjects: Vec<PackedOption<Value>>,
    /// For each value, how many branches are about it.
    tests: Vec<u8>,
}

/// The value from which a test is computed with the help of constants alone.
fn subject(dfg: &DataFlowGraph, mut value: Value) -> Value {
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
    /// Notes what each branch is about. Most are about a value that no other is, and then nothing
    /// need be learnt on the way to them.
    pub(super) fn survey(&mut self, unit: &Unit) {
        let dfg = &unit.func.dfg;
        reset(&mut self.tests, dfg.num_values(), 0);
        self.subjects.clear();
        for node in unit.cfg.nodes() {
            let subject = match dfg.insts[unit.cfg.terminator(node)] {
                InstructionData::Brif { arg, .. } | InstructionData::BranchTable { arg, .. } => {
                    Some(subject(dfg, arg))
                }
                _ => None,
            };
            if let Some(subject) = subject {
                self.tests[subject.index()] = self.tests[subject.index()].saturating_add(1);
            }
            self.subjects.push(subject.into());
        }
    }

    pub(super) fn subject(&self, node: Node) -> Option<Value> {
        self.subjects[node].expand()
    }

    /// How many branches are about the same value as a test of `value` would be.
    pub(super) fn tests_of(&self, dfg: &DataFlowGraph, value: Value) -> u8 {
        self.tests.get(subject(dfg, value).index()).copied().unwrap_or(0)
    }

    pub(super) fn is_retested(&self, subject: Value) -> bool {
        self.tests[subject.index()] > 1
    }

    pub(super) fn forget(&mut self) {
        self.given.clear();
    }

    /// Learns what holds whenever `node` is entered, from the branches that share their subject.
    pub(super) fn enter(&mut self, unit: &Unit, mut node: Node, about: Value) {
        let about = Some(subject(&unit.func.dfg, about));
        for _ in 0..limits::DOMINATORS_ASKED {
            if let [edge] = *unit.cfg.predecessors(node)
                && self.subject(edge.from()) == about
            {
                self.take(unit.func, edge.branch, edge.index as usize);
            }
            node = unit.dominators.parent(node);
        }
    }

    /// Learns from a branch going to its destination `index`.
    pub(super) fn take(&mut self, func: &Function, branch: Inst, index: usize) {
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
                self.assume(func, arg, Assumption::Equals(index as u64 - 1), limits::OUTCOME_DEPTH);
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
