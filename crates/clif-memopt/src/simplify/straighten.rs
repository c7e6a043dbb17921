//! Joins blocks that always run one after the other, and skips those that only jump.

use super::graph::{Entry, Graph};
use crate::analysis::cfg::Edge;
use crate::analysis::index::Node;
use crate::rewrite::edges::{merge_into, retarget};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{Block, Function, InstructionData};

pub(super) fn run(unit: &mut Unit, graph: &Graph) {
    let mut is_allowed = None;
    let mut allow = |unit: &mut Unit, block: Block| {
        *is_allowed.get_or_insert_with(|| unit.allow(Rule::JoinBlocks, block))
    };
    let is_bare = |func: &Function, block: Block| {
        func.layout.is_block_inserted(block) && func.dfg.num_block_params(block) == 0
    };
    // Backwards, so that no edge is sent on twice.
    for node in graph.nodes().skip(1).rev() {
        let block = graph.block(node);
        if is_bare(unit.func, block)
            && let Some(target) = skippable(unit.func, graph, node)
            && allow(unit, block)
        {
            graph.predecessors(node).iter().for_each(|&edge| retarget(unit.func, edge, target));
            unit.func.layout.remove_block_and_insts(block);
        }
    }
    for node in graph.nodes().skip(1) {
        let block = graph.block(node);
        if let [edge] = *graph.predecessors(node)
            && graph.nodes[node].entry != Entry::FromSide
            && edge.is_jump(&unit.func.dfg)
            && is_bare(unit.func, block)
            && !cools(unit.func, edge, block)
            && allow(unit, block)
        {
            merge_into(unit.func, edge.branch, block);
        }
    }
}

/// Whether joining a block to the source of `edge` would make it cold. What follows a cold block may
/// be hot all the same, as after a call that was inlined.
fn cools(func: &Function, edge: Edge, block: Block) -> bool {
    func.layout.inst_block(edge.branch).is_some_and(|it| func.layout.is_cold(it))
        && !func.is_effectively_cold(block)
}

/// The join to which a block only jumps, without arguments.
fn skippable(func: &Function, graph: &Graph, node: Node) -> Option<Block> {
    let (block, pool) = (graph.block(node), &func.dfg.value_lists);
    let first = func.layout.first_inst(block)?;
    let InstructionData::Jump { destination, .. } = func.dfg.insts[first] else { return None };
    let target = destination.block(pool);
    let is_skippable = destination.len(pool) == 0
        && graph.nodes[node].entry == Entry::Forward
        && graph.edges_into(target).len() > 1
        && func.layout.is_cold(block) <= func.layout.is_cold(target);
    is_skippable.then_some(target)
}
