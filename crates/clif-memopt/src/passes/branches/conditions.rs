//! Makes a branch test the comparison behind its condition.
//!
//! A flag or tag that went through a slot leaves a trail of `select`s, extensions and masks. That
//! would be evaluated for each edge that may decide the branch, and copied for each that does.
//!
//! # Soundness
//!
//! The condition is evaluated for each outcome of the comparison, two or three, from constants alone.

use super::shape::unroll_table;
use crate::limits;
use crate::model::constant::{Assumption, ThreeWay, definition, literal, three_way, truth_given};
use crate::model::value::resolve;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value, ValueDef,
};

pub(super) fn simplify(unit: &mut Unit) {
    for node in unit.cfg.nodes() {
        let (dfg, branch) = (&unit.func.dfg, unit.cfg.terminator(node));
        let InstructionData::Brif { arg, .. } = dfg.insts[branch] else { continue };
        let (test, source) = trail(dfg, arg);
        if order_for(unit, branch, arg, source).is_some() {
            continue;
        }
        let (dfg, Some(test)) = (&unit.func.dfg, test) else { continue };
        let outcome = |bit| truth_given(dfg, arg, &[(test, Assumption::Equals(bit))]);
        let is_negated = match (outcome(1), outcome(0)) {
            (Some(yes), Some(no)) if yes != no => no,
            _ => continue,
        };
        if unit.allow(Rule::SimplifyCondition, branch) {
            let test = if is_negated { negation(unit.func, branch, test) } else { test };
            unit.func.dfg.inst_args_mut(branch)[0] = test;
        }
    }
}

/// Turns the jump tables on the results of three-way comparisons into branches, which can then
/// compare the operands themselves.
pub(super) fn unroll_orderings(unit: &mut Unit) {
    let rewrites = unit.gate.rewrites;
    for node in unit.cfg.nodes() {
        let (dfg, branch) = (&unit.func.dfg, unit.cfg.terminator(node));
        let InstructionData::BranchTable { arg, .. } = dfg.insts[branch] else { continue };
        let source = trail(dfg, arg).1;
        let arriving = match dfg.value_def(source) {
            ValueDef::Param(block, index) if block == unit.cfg.block(node) => {
                unit.cfg.predecessors(node).first().and_then(|it| it.arg(dfg, index))
            }
            _ => Some(source),
        };
        if arriving.is_some_and(|it| three_way(dfg, it).is_some()) {
            unroll_table(unit, branch);
        }
    }
    if unit.gate.rewrites != rewrites {
        unit.graph_changed();
        unit.need_dominators();
    }
}

/// Makes a branch on the result of a three-way comparison, `source`, compare its operands.
fn order_for(unit: &mut Unit, branch: Inst, condition: Value, source: Value) -> Option<()> {
    let dfg = &unit.func.dfg;
    let ThreeWay { operands: [x, y], is_greater, is_less, less } = three_way(dfg, source)?;
    let outcome = |greater, less| {
        truth_given(
            dfg,
            condition,
            &[(is_greater, Assumption::Equals(greater)), (is_less, Assumption::Equals(less))],
        )
    };
    let cond = match (outcome(0, 1)?, outcome(0, 0)?, outcome(1, 0)?) {
        (true, false, false) => less,
        (false, true, true) => less.complement(),
        (false, false, true) => less.swap_args(),
        (true, true, false) => less.swap_args().complement(),
        (false, true, false) => IntCC::Equal,
        (true, false, true) => IntCC::NotEqual,
        _ => return None,
    };
    unit.allow(Rule::SimplifyCondition, branch).then_some(())?;
    let test = before(unit.func, branch).ins().icmp(cond, x, y);
    unit.func.dfg.inst_args_mut(branch)[0] = test;
    Some(())
}

/// The earliest other comparison from which constants alone make `condition`, and the earliest
/// value of any kind.
#[inline]
fn trail(dfg: &DataFlowGraph, condition: Value) -> (Option<Value>, Value) {
    let (mut value, mut found) = (condition, None);
    for step in 0..limits::CONDITION_STEPS {
        value = match definition(dfg, value) {
            Some(&InstructionData::IntCompare { args: [x, y], .. }) => {
                found = (step > 0).then(|| resolve(dfg, value));
                if literal(dfg, y).is_none() {
                    break;
                }
                x
            }
            Some(&InstructionData::Unary {
                opcode: Opcode::Uextend | Opcode::Sextend | Opcode::Ireduce,
                arg,
            }) => arg,
            Some(&InstructionData::Binary {
                opcode: Opcode::Band | Opcode::Bxor | Opcode::Iadd,
                args: [x, y],
            }) if literal(dfg, y).is_some() => x,
            Some(&InstructionData::Ternary { opcode: Opcode::Select, args: [test, x, y] })
                if literal(dfg, x).is_some() && literal(dfg, y).is_some() =>
            {
                test
            }
            _ => break,
        };
    }
    (found, value)
}

/// Computes, before `branch`, a value that is true just when `test` is not.
pub(super) fn negation(func: &mut Function, branch: Inst, test: Value) -> Value {
    match definition(&func.dfg, test) {
        Some(&InstructionData::IntCompare { cond, args: [x, y], .. }) => {
            before(func, branch).ins().icmp(cond.complement(), x, y)
        }
        _ => before(func, branch).ins().icmp_imm_u(IntCC::Equal, test, 0),
    }
}
