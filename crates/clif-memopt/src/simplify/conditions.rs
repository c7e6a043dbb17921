//! Makes a branch test the comparison behind its condition.
//!
//! A flag or tag that went through a slot leaves a trail of `select`s, extensions and masks. That
//! would be evaluated for each edge that may decide the branch, and copied for each that does.
//!
//! # Soundness
//!
//! The condition is evaluated for each outcome of the comparison, two or three, from constants alone.

use crate::limits;
use crate::model::constant::{Assumption, ThreeWay, definition, literal, three_way, truth_given};
use crate::model::value::resolve;
use crate::rewrite::editor::Editor;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstBuilder, InstructionData, Opcode, Value};

pub(super) fn simplify(unit: &mut Unit, branch: Inst) -> Option<()> {
    let InstructionData::Brif { arg, .. } = unit.func.dfg.insts[branch] else { return None };
    let (test, source) = trail(&unit.func.dfg, arg);
    if order_for(unit, branch, arg, source).is_some() {
        return Some(());
    }
    let (dfg, test) = (&unit.func.dfg, test?);
    let outcome = |bit| truth_given(dfg, arg, &[(test, Assumption::Equals(bit))]);
    let (yes, is_negated) = (outcome(1)?, outcome(0)?);
    (yes != is_negated && unit.allow(Rule::SimplifyCondition, branch)).then_some(())?;
    let test = if is_negated { negation(unit.func, branch, test) } else { test };
    unit.func.change(branch).inst_args_mut(branch)[0] = test;
    Some(())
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
    unit.func.change(branch).inst_args_mut(branch)[0] = test;
    Some(())
}

/// The earliest other comparison from which constants alone make `condition`, and the earliest
/// value of any kind.
#[inline]
pub(super) fn trail(dfg: &DataFlowGraph, condition: Value) -> (Option<Value>, Value) {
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
pub(crate) fn negation(func: &mut Editor, branch: Inst, test: Value) -> Value {
    match definition(&func.dfg, test) {
        Some(&InstructionData::IntCompare { cond, args: [x, y], .. }) => {
            before(func, branch).ins().icmp(cond.complement(), x, y)
        }
        _ => before(func, branch).ins().icmp_imm_u(IntCC::Equal, test, 0),
    }
}
