//! The dominator tree and dominance frontiers.

use super::cfg::Cfg;
use super::index::{Node, Table};
use super::restart;
use super::tree::Tree;
use crate::limits;
use alloc::vec::Vec;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::Function;

/// A node with all that it dominates.
#[derive(Clone, Copy)]
struct Subtree {
    /// Its number in a preorder walk; its descendants have the next `size - 1` numbers.
    preorder: u32,
    size: u32,
    /// The last of them in the order of the nodes.
    last: Node,
    /// While they are being numbered, the number for its next child.
    next_number: u32,
}

#[derive(Default)]
pub(crate) struct Dominators {
    tree: Tree,
    subtrees: Table<Node, Subtree>,
    /// Whether every cycle has one entry.
    pub(crate) is_reducible: bool,
}

impl Dominators {
    pub(crate) fn compute(&mut self, func: &Function, cfg: &Cfg) {
        // Without a second way into any cycle, the forward edges alone decide.
        self.build(cfg, |tree, node| {
            let sources = cfg.predecessors(node).iter().map(|edge| edge.from());
            sources.filter(|&from| from < node).rev().reduce(|a, b| tree.common(a, b))
        });
        self.is_reducible = !cfg.has_cycles || !cfg.nodes().any(|it| self.is_side_entry(cfg, it));
        if !self.is_reducible && !(0..limits::DOMINATOR_ROUNDS).any(|_| self.refine(cfg)) {
            let general =
                DominatorTree::with_function(func, &ControlFlowGraph::with_function(func));
            self.build(cfg, |_, node| cfg.node(general.idom(cfg.block(node))?));
        }
    }

    /// Whether an edge leads back to `node` from a cycle that can be entered elsewhere too.
    pub(crate) fn is_side_entry(&self, cfg: &Cfg, node: Node) -> bool {
        let mut sources = cfg.predecessors(node).iter().map(|edge| edge.from());
        cfg.is_header(node) && sources.any(|from| from > node && !self.dominates(node, from))
    }

    /// Takes the backward edges into account, by way of the tree so far, which claims too much.
    /// Says whether that changed nothing.
    fn refine(&mut self, cfg: &Cfg) -> bool {
        let old = self.tree.clone();
        self.build(cfg, |tree, node| {
            let sources =
                cfg.predecessors(node).iter().map(|edge| old.ancestor_up_to(edge.from(), node));
            sources.filter(|&from| from < node).rev().reduce(|a, b| tree.common(a, b))
        });
        self.tree == old
    }

    fn build(&mut self, cfg: &Cfg, parent_of: impl Fn(&Tree, Node) -> Option<Node>) {
        self.tree.reset(cfg.len());
        for node in cfg.nodes().skip(1) {
            self.tree.push(parent_of(&self.tree, node).expect("a reachable block has a dominator"));
        }
        let leaf = Subtree { preorder: 0, size: 1, last: Node::ENTRY, next_number: 1 };
        self.subtrees.reset(cfg.len(), leaf);
        for node in cfg.nodes().skip(1).rev() {
            let own = &mut self.subtrees[node];
            own.last = own.last.max(node);
            let (own, above) = (*own, &mut self.subtrees[self.tree.parent(node)]);
            (above.size, above.last) = (above.size + own.size, above.last.max(own.last));
        }
        for node in cfg.nodes().skip(1) {
            let (size, above) =
                (self.subtrees[node].size, &mut self.subtrees[self.tree.parent(node)]);
            let preorder = above.next_number;
            above.next_number += size;
            let own = &mut self.subtrees[node];
            (own.preorder, own.next_number) = (preorder, preorder + 1);
        }
    }

    /// The immediate dominator; the entry is its own.
    pub(crate) fn parent(&self, node: Node) -> Node {
        self.tree.parent(node)
    }

    /// A node's number in a preorder walk of the tree.
    pub(crate) fn preorder(&self, node: Node) -> usize {
        self.subtrees[node].preorder as usize
    }

    /// The last node that `node` dominates.
    pub(crate) fn last_dominated(&self, node: Node) -> Node {
        self.subtrees[node].last
    }

    /// Whether every path to `b` passes through `a`. A node dominates itself.
    pub(crate) fn dominates(&self, a: Node, b: Node) -> bool {
        let (a, b) = (&self.subtrees[a], &self.subtrees[b]);
        b.preorder.wrapping_sub(a.preorder) < a.size
    }

    /// The nearest node that dominates both.
    pub(crate) fn common(&self, a: Node, b: Node) -> Node {
        self.tree.common(a, b)
    }
}

/// For each node, the joins at which its dominance ends.
#[derive(Default)]
pub(crate) struct Frontiers {
    first: Table<Node, u32>,
    /// A join, and the next entry of the same list.
    entries: Vec<(Node, u32)>,
}

impl Frontiers {
    const END: u32 = u32::MAX;

    /// Gives up beyond `limit` entries: deeply nested loops can need a quadratic number.
    pub(crate) fn compute(&mut self, cfg: &Cfg, dominators: &Dominators, limit: usize) -> bool {
        self.first.reset(cfg.len(), Self::END);
        restart(&mut self.entries, cfg.len());
        for join in cfg.nodes().filter(|&node| cfg.predecessors(node).len() > 1) {
            for edge in cfg.predecessors(join) {
                let mut node = edge.from();
                while node != dominators.parent(join) && self.of(node).next() != Some(join) {
                    self.entries.push((join, self.first[node]));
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
        core::iter::successors(entry(self.first[node]), move |it| entry(it.1)).map(|it| it.0)
    }
}
