//! The control-flow graph of the reachable blocks, in flat arrays.
//!
//! Cranelift's own keeps B-trees so that it can be edited; rebuilding this one is much cheaper.

use super::index::{Node, Span, Table};
use super::{reset, restart};
use crate::model::value::resolve;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstructionData, Value,
};
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

/// How many of a block's parameters [`Edge::arg`] reaches quickly.
pub(crate) const NEAR_PARAMS: usize = 16;

/// One way into a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    from: Node,
    pub(crate) branch: Inst,
    /// Which of the branch's destinations it is.
    pub(crate) index: u32,
}

impl Edge {
    pub(crate) fn new(from: Node, branch: Inst, index: usize) -> Self {
        Self { from, branch, index: index as u32 }
    }

    pub(crate) fn is_jump(self, dfg: &DataFlowGraph) -> bool {
        matches!(dfg.insts[self.branch], InstructionData::Jump { .. })
    }
    pub(crate) fn from(self) -> Node {
        self.from
    }

    pub(crate) fn call(self, dfg: &DataFlowGraph) -> BlockCall {
        destinations(dfg, self.branch)[self.index as usize]
    }

    /// The value passed to a parameter, unless it is a `try_call`'s result or payload.
    pub(crate) fn arg(self, dfg: &DataFlowGraph, param: usize) -> Option<Value> {
        let mut args = self.call(dfg).args(&dfg.value_lists);
        match args.nth(param)? {
            BlockArg::Value(value) => Some(resolve(dfg, value)),
            BlockArg::TryCallRet(_) | BlockArg::TryCallExn(_) => None,
        }
    }
}

#[inline(always)]
pub(crate) fn destinations(dfg: &DataFlowGraph, branch: Inst) -> &[BlockCall] {
    match &dfg.insts[branch] {
        InstructionData::Jump { destination, .. } => core::slice::from_ref(destination),
        InstructionData::Brif { blocks, .. } => blocks,
        other => other.branch_destination(&dfg.jump_tables, &dfg.exception_tables),
    }
}

#[derive(Clone, Copy)]
struct NodeData {
    block: Block,
    terminator: Inst,
    successors: (u32, u32),
    predecessors: (u32, u32),
    /// A span of nodes that holds every cycle through this one; empty if there can be none.
    cycle: (Node, Node),
    is_header: bool,
}

/// A block whose successors the depth-first walk has not finished with.
struct Open {
    block: Block,
    terminator: Inst,
    successors: (u32, u32),
    unvisited: u32,
}

#[derive(Default)]
pub(crate) struct Cfg {
    nodes: Table<Node, NodeData>,
    node_of: Vec<PackedOption<Node>>,
    /// The numbers of blocks until the nodes are ordered, and then those of nodes.
    successors: Vec<u32>,
    predecessors: Vec<Edge>,
    stack: Vec<Open>,
    pub(crate) has_cycles: bool,
}

impl Cfg {
    pub(crate) fn compute(&mut self, func: &Function) {
        self.order_blocks(func);
        self.link_predecessors();
        if self.has_cycles {
            self.span_cycles();
        }
    }

    fn order_blocks(&mut self, func: &Function) {
        reset(&mut self.node_of, func.dfg.num_blocks(), None.into());
        self.nodes.restart(self.node_of.len());
        restart(&mut self.successors, 2 * self.node_of.len());
        restart(&mut self.stack, self.node_of.len() / 2);
        let mut next = func.layout.entry_block();
        while let Some(block) = next {
            self.enter(func, block);
            next = self.next_unreached();
        }
        self.nodes.reverse();
        for (node, data) in self.nodes.keyed() {
            self.node_of[data.block.index()] = node.into();
        }
    }

    #[inline]
    fn enter(&mut self, func: &Function, block: Block) {
        self.node_of[block.index()] = Node::ENTRY.into();
        let terminator = func.layout.last_inst(block).expect("a block ends in a terminator");
        let start = self.successors.len() as u32;
        for call in destinations(&func.dfg, terminator) {
            self.successors.push(call.block(&func.dfg.value_lists).as_u32());
        }
        let end = self.successors.len() as u32;
        self.stack.push(Open { block, terminator, successors: (start, end), unvisited: end });
    }

    /// Visiting the last successor first puts the first one next in the order.
    #[inline]
    fn next_unreached(&mut self) -> Option<Block> {
        loop {
            let open = self.stack.last_mut()?;
            while open.unvisited > open.successors.0 {
                open.unvisited -= 1;
                let next = Block::from_u32(self.successors[open.unvisited as usize]);
                if self.node_of[next.index()].is_none() {
                    return Some(next);
                }
            }
            let Open { block, terminator, successors, .. } = self.stack.pop()?;
            let (predecessors, cycle, is_header) = Default::default();
            self.nodes.push(NodeData {
                block,
                terminator,
                successors,
                predecessors,
                cycle,
                is_header,
            });
        }
    }

    fn link_predecessors(&mut self) {
        for target in &mut self.successors {
            let node = self.node_of[*target as usize].expect("a successor is reached");
            *target = node.as_u32();
            self.nodes[node].predecessors.1 += 1;
        }
        let mut start = 0;
        for data in self.nodes.iter_mut() {
            let count = data.predecessors.1;
            data.predecessors = (start, start);
            start += count;
        }
        let blank = Edge { from: Node::ENTRY, branch: Inst::new(0), index: 0 };
        self.predecessors.resize(start as usize, blank);
        self.has_cycles = false;
        for from in self.nodes() {
            let NodeData { terminator: branch, successors, .. } = self.nodes[from];
            for (index, &to) in (0..).zip(&self.successors[span(successors)]) {
                let to = Node::from_u32(to);
                let target = &mut self.nodes[to];
                self.predecessors[target.predecessors.1 as usize] = Edge { from, branch, index };
                target.predecessors.1 += 1;
                target.is_header |= to <= from;
                self.has_cycles |= to <= from;
            }
        }
    }

    /// A cycle must jump back over every gap between its nodes, so it lies within one run of
    /// overlapping backward edges.
    fn span_cycles(&mut self) {
        let mut start = Node::ENTRY;
        while start < self.nodes().end {
            let (mut next, mut end) = (start, start);
            while next == start || next < end {
                if self.is_header(next) {
                    let last = self.predecessors(next).last().expect("a header has a latch");
                    end = end.max(last.from() + 1);
                }
                next += 1;
            }
            for data in &mut self.nodes[start.until(end)] {
                data.cycle = (start, end);
            }
            start = next;
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn nodes(&self) -> Span<Node> {
        self.nodes.keys()
    }

    /// A table with `value` for each node.
    #[inline]
    pub(crate) fn table<V: Clone>(&self, value: V) -> Table<Node, V> {
        alloc::vec![value; self.len()].into()
    }

    pub(crate) fn edge_count(&self) -> usize {
        self.successors.len()
    }

    pub(crate) fn block(&self, node: Node) -> Block {
        self.nodes[node].block
    }

    pub(crate) fn terminator(&self, node: Node) -> Inst {
        self.nodes[node].terminator
    }

    /// A block's node, if it is reachable.
    pub(crate) fn node(&self, block: Block) -> Option<Node> {
        self.node_of.get(block.index())?.expand()
    }

    /// The node in which a value is defined.
    pub(crate) fn node_defining(&self, func: &Function, value: Value) -> Option<Node> {
        use cranelift_codegen::ir::ValueDef;
        self.node(match func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => func.layout.inst_block(inst)?,
            ValueDef::Param(block, _) => block,
            ValueDef::Union(..) => return None,
        })
    }

    /// The targets of a node's terminator, in its order, with repeats.
    pub(crate) fn successors(&self, node: Node) -> impl ExactSizeIterator<Item = Node> + Clone {
        self.successors[span(self.nodes[node].successors)].iter().map(|&it| Node::from_u32(it))
    }

    pub(crate) fn successor(&self, node: Node, index: usize) -> Node {
        Node::from_u32(self.successors[span(self.nodes[node].successors)][index])
    }

    /// The edge to a node's successor `index`.
    pub(crate) fn edge(&self, node: Node, index: usize) -> Edge {
        Edge::new(node, self.terminator(node), index)
    }

    /// The edges into a node, ordered by their source.
    pub(crate) fn predecessors(&self, node: Node) -> &[Edge] {
        &self.predecessors[span(self.nodes[node].predecessors)]
    }

    /// The arguments of all the edges into a node, one edge after another. Cranelift can reach an
    /// argument only by way of those before it, so this serves blocks with many parameters.
    pub(crate) fn arguments(&self, dfg: &DataFlowGraph, node: Node) -> Vec<Option<Value>> {
        let all =
            self.predecessors(node).iter().flat_map(|edge| edge.call(dfg).args(&dfg.value_lists));
        all.map(|it| it.as_value().map(|it| dfg.resolve_aliases(it))).collect()
    }

    /// How many edges lead into some nodes.
    pub(crate) fn edges_into(&self, nodes: Span<Node>) -> usize {
        let nodes = &self.nodes[nodes];
        let ends = nodes.first().zip(nodes.last());
        ends.map_or(0, |(first, last)| (last.predecessors.1 - first.predecessors.0) as usize)
    }

    /// Whether an edge leads back to this node.
    pub(crate) fn is_header(&self, node: Node) -> bool {
        self.nodes[node].is_header
    }

    /// Nodes that include every cycle through this one. It is empty only outside all cycles.
    pub(crate) fn cycle_span(&self, node: Node) -> Span<Node> {
        let (start, end) = self.nodes[node].cycle;
        start.until(end)
    }

    /// Records that a new block, ending in `jump`, now lies on one of the edges into `node`. The
    /// block counts as the end of the edge's source.
    pub(crate) fn note_split(&mut self, node: Node, which: usize, block: Block, jump: Inst) {
        let edge = &mut self.predecessors[self.nodes[node].predecessors.0 as usize + which];
        (edge.branch, edge.index) = (jump, 0);
        if self.node_of.len() <= block.index() {
            self.node_of.resize(block.index() + 1, None.into());
        }
        self.node_of[block.index()] = edge.from.into();
    }
}

fn span((start, end): (u32, u32)) -> Range<usize> {
    start as usize..end as usize
}
