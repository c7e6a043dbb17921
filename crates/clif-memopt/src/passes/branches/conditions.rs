//! Makes a branch test the comparison behind its condition.
//!
//! A flag or tag that went through a slot leaves a trail of `select`s, extensions and masks. That
//! would be evaluated for each edge that may decide the branch, and copied for each that does.
//!
//! # Soundness
//!
//! The condition is evaluated for both outcomes of the comparison, from constants alone.

use crate::model::constant::{Assumption, definition, literal, truth_given};
use crate::model::value::resolve;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};

/// The longest trail that is followed.
const LONGEST_TRAIL: usize = 8;

pub(super) fn simplify(unit: &mut Unit) {
    for node in unit.cfg.nodes() {
        let (dfg, branch) = (&unit.func.dfg, unit.cfg.terminator(node));
        let InstructionData::Brif { arg, .. } = dfg.insts[branch] else { continue };
        let Some(test) = deciding_comparison(dfg, arg) else { continue };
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

/// The earliest other comparison from which constants alone make `condition`.
#[inline]
fn deciding_comparison(dfg: &DataFlowGraph, condition: Value) -> Option<Value> {
    let (mut value, mut found) = (condition, None);
    for step in 0..LONGEST_TRAIL {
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
                opcode: Opcode::Band | Opcode::Bxor,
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
    found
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
