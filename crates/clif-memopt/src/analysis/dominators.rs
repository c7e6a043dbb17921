//! The dominator tree and dominance frontiers.

use super::cfg::{Cfg, Node};
use super::{reset, restart};
use crate::limits;
use alloc::vec::Vec;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::Function;

#[derive(Clone, Copy, Default)]
struct TreeNode {
    parent: u32,
    /// A farther ancestor, spaced so that any ancestor is a logarithmic number of hops away.
    skip: u32,
    depth: u32,
    /// Its number in a preorder walk; its descendants have the next `size - 1` numbers.
    preorder: u32,
    size: u32,
}

#[derive(Default)]
pub(crate) struct Dominators {
    tree: Vec<TreeNode>,
    next_number: Vec<u32>,
    /// Whether every cycle has one entry.
    pub(crate) is_reducible: bool,
}

impl Dominators {
    pub(crate) fn compute(&mut self, func: &Function, cfg: &Cfg) {
        // Without a second way into any cycle, the forward edges alone decide.
        self.build(cfg, |this, node| {
            let sources = cfg.predecessors(node).iter().map(|edge| edge.from());
            sources.filter(|&from| from < node).rev().reduce(|a, b| this.common(a, b))
        });
        let mut headers = cfg.nodes().filter(|&node| cfg.is_header(node));
        self.is_reducible = !cfg.has_cycles
            || headers.all(|node| {
                let mut edges = cfg.predecessors(node).iter();
                edges.all(|edge| edge.from() < node || self.dominates(node, edge.from()))
            });
        if !self.is_reducible && !(0..limits::DOMINATOR_ROUNDS).any(|_| self.refine(cfg)) {
            let general =
                DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
            self.build(cfg, |_, node| cfg.node(general.idom(cfg.block(node))?));
        }
    }

    /// Takes the backward edges into account, by way of the tree so far, which claims too much.
    /// Says whether that changed nothing.
    fn refine(&mut self, cfg: &Cfg) -> bool {
        let old = Self { tree: self.tree.clone(), ..Self::default() };
        self.build(cfg, |this, node| {
            let sources =
                cfg.predecessors(node).iter().map(|edge| old.ancestor_up_to(edge.from(), node));
            sources.filter(|&from| from < node).rev().reduce(|a, b| this.common(a, b))
        });
        self.tree.iter().zip(&old.tree).all(|(new, old)| new.parent == old.parent)
    }

    /// The nearest dominator of `node` that does not come after `last`.
    fn ancestor_up_to(&self, mut node: Node, last: Node) -> Node {
        while node > last {
            let TreeNode { parent, skip, .. } = self.tree[node];
            node = if skip as Node >= last { skip } else { parent } as Node;
        }
        node
    }

    fn build(&mut self, cfg: &Cfg, parent_of: impl Fn(&Self, Node) -> Option<Node>) {
        reset(&mut self.tree, cfg.len(), TreeNode { size: 1, ..TreeNode::default() });
        for node in 1..cfg.len() {
            let parent = parent_of(self, node).expect("a reachable block has a dominator");
            let above = self.tree[parent];
            let skipped = self.tree[above.skip as usize];
            let next_hop = skipped.depth - self.tree[skipped.skip as usize].depth;
            let is_even = above.depth - skipped.depth == next_hop;
            let data = &mut self.tree[node];
            (data.parent, data.depth) = (parent as u32, above.depth + 1);
            data.skip = if is_even { skipped.skip } else { parent as u32 };
        }
        for node in (1..cfg.len()).rev() {
            let TreeNode { parent, size, .. } = self.tree[node];
            self.tree[parent as usize].size += size;
        }
        reset(&mut self.next_number, cfg.len(), 1);
        for node in 1..cfg.len() {
            let data = &mut self.tree[node];
            data.preorder = self.next_number[data.parent as usize];
            self.next_number[data.parent as usize] += data.size;
            self.next_number[node] = data.preorder + 1;
        }
    }

    /// The immediate dominator; the entry is its own.
    pub(crate) fn parent(&self, node: Node) -> Node {
        self.tree[node].parent as Node
    }

    pub(crate) fn preorder(&self, node: Node) -> u32 {
        self.tree[node].preorder
    }

    /// The first preorder number after those of a node's descendants.
    pub(crate) fn preorder_end(&self, node: Node) -> u32 {
        self.tree[node].preorder + self.tree[node].size
    }

    /// Whether every path to `b` passes through `a`. A node dominates itself.
    pub(crate) fn dominates(&self, a: Node, b: Node) -> bool {
        self.tree[b].preorder.wrapping_sub(self.tree[a].preorder) < self.tree[a].size
    }

    /// The nearest node that dominates both.
    pub(crate) fn common(&self, mut a: Node, mut b: Node) -> Node {
        while a != b {
            (a, b) = (self.ancestor_up_to(a.max(b), a.min(b)), a.min(b));
        }
        a
    }
}

/// For each node, the joins at which its dominance ends.
#[derive(Default)]
pub(crate) struct Frontiers {
    first: Vec<u32>,
    /// A join, and the next entry of the same list.
    entries: Vec<(u32, u32)>,
}

impl Frontiers {
    const END: u32 = u32::MAX;

    /// Gives up beyond `limit` entries: deeply nested loops can need a quadratic number.
    pub(crate) fn compute(&mut self, cfg: &Cfg, dominators: &Dominators, limit: usize) -> bool {
        reset(&mut self.first, cfg.len(), Self::END);
        restart(&mut self.entries, cfg.len());
        for join in cfg.nodes().filter(|&node| cfg.predecessors(node).len() > 1) {
            for edge in cfg.predecessors(join) {
                let mut node = edge.from();
                while node != dominators.parent(join) && self.of(node).next() != Some(join) {
                    self.entries.push((join as u32, self.first[node]));
                    self.first[node] = self.entries.len() as u32 - 1;
                    node = dominators.parent(node);
                }
            }
            if self.entries.len() > limit {
                return false;
            }
        }
        true
    }

    pub(crate) fn of(&self, node: Node) -> impl Iterator<Item = Node> {
        let entry = |at: u32| self.entries.get(at as usize);
        core::iter::successors(entry(self.first[node]), move |it| entry(it.1))
            .map(|it| it.0 as Node)
    }
}
