//! Edits to edges and block parameters.

use super::editor::Editor;
use super::values::{alias, locate};
use crate::analysis::cfg::{Cfg, Edge, destinations};
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstBuilder, InstructionData,
    JumpTableData, Opcode, Value, ValueListPool,
};
use smallvec::SmallVec;

type Args = SmallVec<[BlockArg; 8]>;

fn call_mut(dfg: &mut DataFlowGraph, edge: Edge) -> (&mut BlockCall, &mut ValueListPool) {
    let calls = dfg.insts[edge.branch]
        .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
    (&mut calls[edge.index as usize], &mut dfg.value_lists)
}

/// Gives an edge its argument for a new parameter.
pub(crate) fn append_arg(func: &mut Editor, edge: Edge, value: Value) {
    let (dfg, edits) = func.noting();
    edits.into_iter().for_each(|it| it.passed.push(value));
    let (call, pool) = call_mut(dfg, edge);
    call.append_argument(value, pool);
}

/// Sends an edge, with the same arguments, to another block.
pub(crate) fn retarget(func: &mut Function, edge: Edge, block: Block) {
    let (call, pool) = call_mut(&mut func.dfg, edge);
    call.set_block(block, pool);
}

/// Turns a branch into a jump to one of its destinations.
pub(crate) fn fold_branch(func: &mut Function, branch: Inst, destination: usize) {
    let destination = destinations(&func.dfg, branch)[destination];
    func.dfg.insts[branch] = InstructionData::Jump { opcode: Opcode::Jump, destination };
}

/// A new, empty block that is laid out after `beside`.
pub(crate) fn new_block(func: &mut Function, beside: Block, is_cold: bool) -> Block {
    let block = func.dfg.make_block();
    func.layout.insert_block_after(block, beside);
    if is_cold {
        func.layout.set_cold(block);
    }
    block
}

/// Puts a new block on an edge. Gives it, and the jump that is all that it holds.
pub(crate) fn split_edge(func: &mut Editor, edge: Edge) -> (Block, Inst) {
    let func = func.splitting_edges();
    let source = func.layout.inst_block(edge.branch).expect("the branch is in the layout");
    let target = edge.call(&func.dfg).block(&func.dfg.value_lists);
    let block = new_block(func, source, func.layout.is_cold(source) || func.layout.is_cold(target));
    // A `try_call`'s results exist only as arguments, so the new block must pass them on.
    let mut onward: Args = edge.call(&func.dfg).args(&func.dfg.value_lists).collect();
    let mut special = Args::new();
    for (index, arg) in onward.iter_mut().enumerate().filter(|it| it.1.as_value().is_none()) {
        let ty = func.dfg.value_type(func.dfg.block_params(target)[index]);
        special.push(core::mem::replace(arg, func.dfg.append_block_param(block, ty).into()));
    }
    let (call, pool) = call_mut(&mut func.dfg, edge);
    *call = BlockCall::new(block, special, pool);
    let srcloc = func.srcloc(edge.branch);
    (block, locate(FuncCursor::new(func).at_bottom(block), srcloc).ins().jump(target, &onward))
}

/// What becomes of a block parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Keep,
    /// Nothing uses it.
    Drop,
    Become(Value),
}

/// Gives each of a block's parameters its fate. `edges` are all those into it.
pub(crate) fn prune_params(func: &mut Editor, block: Block, edges: &[Edge], fates: &[Fate]) {
    let (dfg, mut edits) = func.noting();
    edits.iter_mut().for_each(|it| it.has_lost_params = true);
    for &edge in edges {
        let (call, pool) = call_mut(dfg, edge);
        let mut kept = Args::new();
        for (arg, &fate) in call.args(pool).zip(fates) {
            match &mut edits {
                _ if fate == Fate::Keep => kept.push(arg),
                Some(edits) => edits.unused.extend(arg.as_value()),
                None => {}
            }
        }
        call.clear(pool);
        call.extend(kept, pool);
    }
    let params = SmallVec::<[Value; 8]>::from_slice(dfg.block_params(block));
    dfg.detach_block_params(block).clear(&mut dfg.value_lists);
    for (&param, &fate) in params.iter().zip(fates) {
        match fate {
            Fate::Keep => func.unlogged().dfg.attach_block_param(block, param),
            Fate::Become(value) => alias(func, param, value),
            Fate::Drop => {}
        }
    }
}

/// Appends a block without parameters to the one whose `jump` is the only way into it.
pub(crate) fn merge_into(func: &mut Function, jump: Inst, block: Block) {
    let into = func.layout.inst_block(jump).expect("the jump is in the layout");
    if func.layout.is_cold(block) && func.layout.entry_block() != Some(into) {
        func.layout.set_cold(into);
    }
    func.layout.remove_inst(jump);
    while let Some(inst) = func.layout.first_inst(block) {
        func.layout.remove_inst(inst);
        func.layout.append_inst(inst, into);
    }
    func.layout.remove_block(block);
}

/// Removes the blocks that the graph does not reach, since they may use values that passes delete.
pub(crate) fn remove_unreachable(func: &mut Editor, cfg: &Cfg) {
    let mut cursor = FuncCursor::new(func.unlogged());
    while let Some(block) = cursor.next_block() {
        if cfg.node(block).is_none() {
            cursor.prev_block();
            cursor.func.layout.remove_block_and_insts(block);
        }
    }
}

/// Gives every edge a list of arguments of its own. A frontend may reuse one, or a whole table.
pub(crate) fn unshare(func: &mut Editor, cfg: &Cfg) {
    let dfg = &mut func.unlogged().dfg;
    for node in cfg.nodes() {
        let pool = &mut dfg.value_lists;
        match &mut dfg.insts[cfg.terminator(node)] {
            InstructionData::Brif { blocks: [yes, no], .. } if yes == no => {
                *no = no.deep_clone(pool);
            }
            InstructionData::BranchTable { table, .. } => {
                let calls = dfg.jump_tables[*table].all_branches().iter();
                let calls: Vec<_> = calls.map(|call| call.deep_clone(pool)).collect();
                *table = dfg.jump_tables.push(JumpTableData::new(calls[0], &calls[1..]));
            }
            InstructionData::TryCall { exception, .. }
            | InstructionData::TryCallIndirect { exception, .. } => {
                let copy = dfg.exception_tables[*exception].deep_clone(pool);
                *exception = dfg.exception_tables.push(copy);
            }
            _ => {}
        }
    }
}
