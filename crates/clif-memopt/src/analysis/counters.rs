//! Proves that loops end, by a counter that steps towards a limit.

use super::cfg::Cfg;
use super::dominators::Dominators;
use super::index::Node;
use super::loops::Loops;
use crate::model::constant::{comparison, definition, literal, mask};
use crate::model::value::resolve;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{DataFlowGraph, Function, InstructionData, Opcode, Value, ValueDef};

/// A value, and the constant that is added to it.
pub(super) fn split_step(dfg: &DataFlowGraph, value: Value) -> (Value, u64) {
    let parts = match definition(dfg, value) {
        Some(&InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] }) => {
            literal(dfg, y).map(|step| (x, step))
        }
        Some(&InstructionData::Binary { opcode: Opcode::Isub, args: [x, y] }) => {
            literal(dfg, y).map(|step| (x, step.wrapping_neg() & mask(dfg.value_type(x))))
        }
        _ => None,
    };
    let (start, step) = parts.unwrap_or((value, 0));
    (resolve(dfg, start), step)
}

pub(crate) fn all_loops_end(func: &Function, graph: (&Cfg, &Dominators, &Loops)) -> bool {
    let (cfg, dominators, loops) = graph;
    let ends = |header: Node| {
        let [_, latch] = *cfg.predecessors(header) else { return false };
        // The test is looked for where frontends put it.
        [header, latch.from()].into_iter().filter(|&it| loops.innermost(it) == Some(header)).any(
            |node| {
                let InstructionData::Brif { arg, .. } = func.dfg.insts[cfg.terminator(node)] else {
                    return false;
                };
                let stays = [0, 1].map(|index| loops.contains(header, cfg.successor(node, index)));
                stays[0] != stays[1] && comes_to_fail(func, cfg, header, arg, stays[0]).is_some()
            },
        )
    };
    dominators.is_reducible && cfg.nodes().filter(|&it| cfg.is_header(it)).all(ends)
}

/// Whether a test that each round makes cannot come out as `outcome` forever.
fn comes_to_fail(
    func: &Function,
    cfg: &Cfg,
    header: Node,
    test: Value,
    outcome: bool,
) -> Option<()> {
    let dfg = &func.dfg;
    let (cond, counter, limit) =
        comparison(dfg, test).map_or((IntCC::NotEqual, test, None), |it| (it.0, it.1, Some(it.2)));
    let cond = if outcome { cond } else { cond.complement() };
    let param = split_step(dfg, counter).0;
    let ValueDef::Param(block, index) = dfg.value_def(param) else { return None };
    let (stepped, step) = split_step(
        dfg,
        cfg.predecessors(header)[1].arg(dfg, index).filter(|_| block == cfg.block(header))?,
    );
    let constant = limit.and_then(|it| literal(dfg, it));
    let is_fixed = constant.is_some()
        || limit.is_none_or(|it| cfg.node_defining(func, it).is_some_and(|it| it < header));
    let largest = mask(dfg.value_type(param));
    let ends = match cond {
        IntCC::Equal => step != 0,
        // An odd step comes to every number, and some number fails the test.
        IntCC::NotEqual
        | IntCC::UnsignedLessThan
        | IntCC::SignedLessThan
        | IntCC::UnsignedGreaterThan
        | IntCC::SignedGreaterThan
            if step % 2 == 1 =>
        {
            true
        }
        // A longer step cannot jump over all the numbers from the limit up.
        IntCC::UnsignedLessThan => step > 0 && constant?.checked_add(step)? <= largest,
        IntCC::SignedLessThan => step > 0 && constant?.checked_add(step)? <= largest / 2,
        _ => false,
    };
    (stepped == param && is_fixed && ends).then_some(())
}
