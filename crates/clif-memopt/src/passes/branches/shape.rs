//! Gives branches the shapes for which Cranelift makes the fewest spills and jumps.
//!
//! Cranelift lays a `brif`'s second target out next, and its register allocator takes everything
//! between a loop's first and last block for part of the loop. With the exit second, as frontends
//! emit it, the rest of the function lands inside the loop and competes with it for registers,
//! which hurts most once slots have become values.

use super::conditions::negation;
use super::selects;
use crate::analysis::cfg::{Node, destinations};
use crate::rewrite::edges::new_block;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    BlockArg, BlockCall, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use smallvec::SmallVec;

/// The most comparisons that replace a jump table.
const MOST_TESTS: usize = 5;

pub(crate) fn run(unit: &mut Unit) {
    unit.need_loops();
    let rewrites = unit.gate.rewrites;
    // None of these changes what the analyses say about a later branch.
    for node in unit.cfg.nodes() {
        let branch = unit.cfg.terminator(node);
        match unit.func.dfg.insts[branch].opcode() {
            Opcode::BrTable => unroll_table(unit, branch),
            Opcode::Brif if selects::convert(unit, node).is_some() => {}
            Opcode::Brif if should_swap(unit, node) && unit.allow(Rule::SwapArms, branch) => {
                swap_arms(unit.func, branch);
            }
            _ => {}
        }
    }
    if unit.gate.rewrites != 0 && !unit.loops.is_cold(0) {
        for node in unit.cfg.nodes().filter(|&it| unit.loops.is_cold(it)) {
            unit.func.layout.set_cold(unit.cfg.block(node));
        }
    }
    if unit.gate.rewrites != rewrites {
        unit.graph_changed();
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

fn swap_arms(func: &mut Function, branch: Inst) {
    let InstructionData::Brif { opcode, arg, blocks: [yes, no] } = func.dfg.insts[branch] else {
        return;
    };
    let opposite = negation(func, branch, arg);
    func.dfg.insts[branch] = InstructionData::Brif { opcode, arg: opposite, blocks: [no, yes] };
}

/// A jump table costs a load and an indirect jump, which a few comparisons beat.
pub(super) fn unroll_table(unit: &mut Unit, branch: Inst) {
    let InstructionData::BranchTable { arg: index, .. } = unit.func.dfg.insts[branch] else {
        return;
    };
    let (calls, pool) = (destinations(&unit.func.dfg, branch), &unit.func.dfg.value_lists);
    let is_same = |a: &BlockCall, b: &BlockCall| {
        a.block(pool) == b.block(pool) && a.args(pool).eq(b.args(pool))
    };
    // Each run of cases with one target: its first case, its length and that target.
    let mut runs = SmallVec::<[(i64, i64, BlockCall); MOST_TESTS]>::new();
    let mut case = 0;
    for run in calls[1..].chunk_by(is_same) {
        if !is_same(&run[0], &calls[0]) {
            runs.push((case, run.len() as i64, run[0]));
        }
        case += run.len() as i64;
        if runs.len() > MOST_TESTS {
            return;
        }
    }
    let default = calls[0];
    if !unit.allow(Rule::UnrollTable, branch) {
        return;
    }
    let mut block = unit.func.layout.inst_block(branch).expect("the branch is in the layout");
    let mut at = before(unit.func, branch);
    at.remove_inst();
    let parts = |func: &Function, call: BlockCall| {
        let pool = &func.dfg.value_lists;
        (call.block(pool), call.args(pool).collect::<SmallVec<[BlockArg; 8]>>())
    };
    for (first, count, call) in runs {
        let ((target, args), is_cold) = (parts(at.func, call), at.func.layout.is_cold(block));
        let next = new_block(at.func, block, is_cold);
        at.goto_bottom(block);
        let test = is_among(&mut at, index, first, count);
        at.ins().brif(test, target, &args, next, &[]);
        block = next;
    }
    let (target, args) = parts(at.func, default);
    at.at_bottom(block).ins().jump(target, &args);
}

fn is_among(at: &mut FuncCursor, index: Value, first: i64, count: i64) -> Value {
    if count == 1 {
        return at.ins().icmp_imm_u(IntCC::Equal, index, first);
    }
    let from_first = at.ins().iadd_imm_s(index, -first);
    at.ins().icmp_imm_u(IntCC::UnsignedLessThan, from_first, count)
}
