//! The graph of what the walk has emitted so far, with its dominator tree.

use crate::analysis::cfg::{Edge, destinations};
use crate::analysis::index::{Node, Span, Table};
use crate::analysis::tree::Tree;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Function, Inst, Value, ValueDef};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

pub(super) type Edges = SmallVec<[Edge; 2]>;

/// Which edges may lead into a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    /// Only those from earlier nodes.
    Forward,
    /// Also edges back from nodes that it dominates.
    Header,
    /// Also edges back from other nodes.
    FromSide,
}

#[derive(Clone, Copy)]
pub(super) struct NodeData {
    pub(super) block: Block,
    pub(super) entry: Entry,
    /// The node of the input that it is, or was made from.
    pub(super) source: Node,
    /// Whether a parameter may have become trivial since its visit.
    pub(super) may_have_trivial_param: bool,
}

#[derive(Clone, Default)]
struct BlockData {
    node: Option<Node>,
    edges: Edges,
}

/// Nodes are numbered as they are emitted, so only the edge back to a header leads to a lower number.
#[derive(Default)]
pub(super) struct Graph {
    pub(super) nodes: Table<Node, NodeData>,
    blocks: Vec<BlockData>,
    /// A node that has lost edges keeps its parent, which still dominates it.
    pub(super) tree: Tree,
}

impl Graph {
    pub(super) fn reset(&mut self, func: &Function, expected: usize) {
        self.nodes.restart(expected);
        self.blocks.clear();
        self.blocks.resize_with(func.dfg.num_blocks(), BlockData::default);
        self.tree.reset(expected);
    }

    pub(super) fn nodes(&self) -> Span<Node> {
        self.nodes.keys()
    }

    /// The node that is being emitted.
    #[inline]
    pub(super) fn latest(&self) -> Node {
        self.nodes.next_key() - 1
    }

    /// Adds a block whose forward edges are all known. A side entry must be given its `dominator`.
    #[inline]
    pub(super) fn push(&mut self, data: NodeData, dominator: Option<Node>) -> Node {
        let own = &mut self.blocks[data.block.index()];
        let sources = own.edges.iter().rev().map(|edge| edge.from());
        if let Some(parent) = dominator.or_else(|| sources.reduce(|a, b| self.tree.common(a, b))) {
            self.tree.push(parent);
        }
        own.node = Some(self.nodes.next_key());
        self.nodes.push(data);
        self.latest()
    }

    /// Adds the edges out of a node.
    #[inline]
    pub(super) fn link(&mut self, func: &Function, node: Node, branch: Inst) {
        for (index, call) in destinations(&func.dfg, branch).iter().enumerate() {
            self.edges_mut(call.block(&func.dfg.value_lists)).push(Edge::new(node, branch, index));
        }
    }

    /// Notes that nothing leads to a node any more.
    pub(super) fn remove(&mut self, node: Node) {
        self.blocks[self.nodes[node].block.index()].node = None;
    }

    #[inline]
    pub(super) fn block(&self, node: Node) -> Block {
        self.nodes[node].block
    }

    /// A block's node, if it has been emitted and is still reached.
    #[inline]
    pub(super) fn node(&self, block: Block) -> Option<Node> {
        self.blocks.get(block.index())?.node
    }

    #[inline]
    pub(super) fn edges_into(&self, block: Block) -> &[Edge] {
        &self.blocks[block.index()].edges
    }

    #[inline]
    pub(super) fn predecessors(&self, node: Node) -> &[Edge] {
        self.edges_into(self.block(node))
    }

    #[inline]
    pub(super) fn edges_mut(&mut self, block: Block) -> &mut Edges {
        if self.blocks.len() <= block.index() {
            self.blocks.resize_with(block.index() + 1, BlockData::default);
        }
        &mut self.blocks[block.index()].edges
    }

    /// Whether a value is defined on every path to the start of `node`.
    pub(super) fn is_available(&self, func: &Function, value: Value, node: Node) -> bool {
        let home = defining_block(func, value).and_then(|it| self.node(it));
        home.is_some_and(|it| it < node && self.tree.ancestor_up_to(node, it) == it)
    }
}

pub(super) fn defining_block(func: &Function, value: Value) -> Option<Block> {
    match func.dfg.value_def(value) {
        ValueDef::Result(inst, _) => func.layout.inst_block(inst),
        ValueDef::Param(block, _) => Some(block),
        ValueDef::Union(..) => None,
    }
}
