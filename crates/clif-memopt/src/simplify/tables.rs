//! Replaces a small jump table by comparisons.

use crate::analysis::cfg::destinations;
use crate::rewrite::edges::new_block;
use crate::rewrite::values::locate;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    BlockArg, BlockCall, Function, Inst, InstBuilder, InstructionData, Value,
};
use smallvec::SmallVec;

/// The most comparisons that replace a jump table.
const MOST_TESTS: usize = 5;

/// A jump table costs a load and an indirect jump, which a few comparisons beat.
/// Says whether it has been replaced.
pub(crate) fn unroll(unit: &mut Unit, branch: Inst) -> bool {
    let InstructionData::BranchTable { arg: index, .. } = unit.func.dfg.insts[branch] else {
        return false;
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
            return false;
        }
    }
    let default = calls[0];
    if !unit.allow(Rule::UnrollTable, branch) {
        return false;
    }
    let mut block = unit.func.layout.inst_block(branch).expect("the branch is in the layout");
    let srcloc = unit.func.srcloc(branch);
    let mut at = locate(FuncCursor::new(unit.func).at_inst(branch), srcloc);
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
    true
}

fn is_among(at: &mut FuncCursor, index: Value, first: i64, count: i64) -> Value {
    if count == 1 {
        return at.ins().icmp_imm_u(IntCC::Equal, index, first);
    }
    let from_first = at.ins().iadd_imm_s(index, -first);
    at.ins().icmp_imm_u(IntCC::UnsignedLessThan, from_first, count)
}
