//! Natural loops, and a guess at how often each block runs.

use super::cfg::Cfg;
use super::dominators::Dominators;
use super::index::{Node, Table};
use alloc::vec::Vec;
use cranelift_codegen::ir::Function;
use cranelift_entity::packed_option::PackedOption;

/// How often a loop is assumed to go round.
pub(crate) const TRIPS: f32 = 8.0;
/// The share of a branch's executions that takes an edge to a cold block.
const COLD_SHARE: f32 = 1.0 / 256.0;

#[derive(Clone, Copy)]
struct NodeData {
    /// The header of the innermost loop that holds it; a header's own.
    header: PackedOption<Node>,
    /// For a header, that of the loop around its own.
    outer: PackedOption<Node>,
    /// For a header, the outermost found so far around it.
    top: PackedOption<Node>,
    depth: u32,
    /// For a header, the last node of its loop.
    last: Node,
    /// For a header, how many loops its own holds, counting itself.
    nested: u32,
    /// For a header, a number such that the loops within its own have the next ones.
    rank: u32,
    /// For a header, how many edges leave its loop for blocks that are not cold.
    exits: u32,
    frequency: f32,
    is_cold: bool,
}

/// A loop is named by its header. Cycles with several entries are not loops.
#[derive(Default)]
pub(crate) struct Loops {
    nodes: Table<Node, NodeData>,
    stack: Vec<Node>,
}

impl Loops {
    pub(crate) fn compute(&mut self, func: &Function, cfg: &Cfg, dominators: &Dominators) {
        let (header, outer, top) = (None.into(), None.into(), None.into());
        let blank = NodeData {
            header,
            outer,
            top,
            depth: 0,
            last: Node::ENTRY,
            nested: 0,
            rank: 0,
            exits: 0,
            frequency: 0.0,
            is_cold: false,
        };
        self.nodes.reset(cfg.len(), blank);
        for header in cfg.nodes().rev().filter(|&node| cfg.is_header(node)) {
            self.collect(cfg, dominators, header);
        }
        for node in cfg.nodes() {
            self.nodes[node].depth = match self.innermost(node) {
                Some(header) if header != node => self.depth(header),
                Some(_) => self.outer(node).map_or(0, |outer| self.depth(outer)) + 1,
                None => 0,
            };
        }
        for node in cfg.nodes().rev() {
            let last = self.nodes[node].last.max(node);
            self.nodes[node].last = last;
            if let Some(around) = self.innermost(node).filter(|&it| it != node).or(self.outer(node))
            {
                self.nodes[around].last = self.nodes[around].last.max(last);
            }
            let mut next = cfg.successors(node);
            self.nodes[node].is_cold = func.is_effectively_cold(cfg.block(node))
                || (next.len() > 0 && next.all(|it| self.nodes[it].is_cold));
        }
        if cfg.has_cycles {
            self.rank_loops(cfg);
        }
        self.estimate_frequencies(cfg);
    }

    /// Numbers the loops in a preorder of their tree.
    fn rank_loops(&mut self, cfg: &Cfg) {
        let mut total = 0;
        // Each loop first gets its rank within the one around it.
        for header in cfg.nodes().rev() {
            if self.innermost(header) == Some(header) {
                let nested = self.nodes[header].nested + 1;
                let taken = self.outer(header).map_or(&mut total, |it| &mut self.nodes[it].nested);
                let rank = 1 + core::mem::replace(taken, *taken + nested);
                (self.nodes[header].nested, self.nodes[header].rank) = (nested, rank);
            }
        }
        for header in cfg.nodes() {
            self.nodes[header].rank += self.outer(header).map_or(0, |it| self.nodes[it].rank);
        }
    }

    fn collect(&mut self, cfg: &Cfg, dominators: &Dominators, header: Node) {
        let sources = |node| cfg.predecessors(node).iter().map(|edge| edge.from());
        self.stack.extend(sources(header).filter(|&from| dominators.dominates(header, from)));
        if !self.stack.is_empty() {
            self.nodes[header].header = header.into();
        }
        while let Some(mut node) = self.stack.pop() {
            if let Some(inner) = self.innermost(node) {
                node = self.outermost_so_far(inner);
                if node == header {
                    continue;
                }
                (self.nodes[node].outer, self.nodes[node].top) = (header.into(), header.into());
            } else {
                self.nodes[node].header = header.into();
            }
            self.stack.extend(sources(node));
        }
    }

    fn outermost_so_far(&mut self, mut header: Node) -> Node {
        while let Some(above) = self.nodes[header].top.expand() {
            if let Some(farther) = self.nodes[above].top.expand() {
                self.nodes[header].top = farther.into();
            }
            header = above;
        }
        header
    }

    fn estimate_frequencies(&mut self, cfg: &Cfg) {
        for node in cfg.nodes() {
            for next in cfg.successors(node) {
                if let Some(left) = self.left_by(node, next).filter(|_| !self.is_cold(next)) {
                    self.nodes[left].exits += 1;
                }
            }
        }
        self.nodes[Node::ENTRY].frequency = 1.0;
        for node in cfg.nodes() {
            if self.innermost(node) == Some(node) {
                self.nodes[node].frequency *= TRIPS;
            }
            let frequency = self.nodes[node].frequency.clamp(1e-9, 1e18);
            self.nodes[node].frequency = frequency;
            let ways = self.usual_ways(cfg, node);
            for next in cfg.successors(node).filter(|&next| next > node) {
                self.nodes[next].frequency += self.share(node, next, ways);
            }
        }
    }

    fn is_rare(&self, from: Node, to: Node) -> bool {
        self.is_cold(to) && !self.is_cold(from)
    }

    /// The successors that share a node's executions evenly.
    fn usual_ways(&self, cfg: &Cfg, node: Node) -> usize {
        let is_usual = |&to: &Node| !self.is_rare(node, to) && self.left_by(node, to).is_none();
        cfg.successors(node).filter(is_usual).count()
    }

    fn share(&self, from: Node, to: Node, ways: usize) -> f32 {
        let frequency = self.frequency(from);
        match self.left_by(from, to) {
            _ if self.is_rare(from, to) => frequency * COLD_SHARE,
            Some(left) => {
                let exits = self.nodes[left].exits.max(1) as f32;
                frequency.min(self.frequency(left) / TRIPS / exits)
            }
            None => frequency / ways.max(1) as f32,
        }
    }

    /// The innermost loop that an edge leaves.
    fn left_by(&self, from: Node, to: Node) -> Option<Node> {
        let header = self.innermost(from)?;
        let stays = self.innermost(to) == Some(header) || self.outer(to) == Some(header);
        (!stays).then_some(header)
    }

    /// How often a node runs for each call of the function.
    pub(crate) fn frequency(&self, node: Node) -> f32 {
        self.nodes[node].frequency
    }

    pub(crate) fn edge_frequency(&self, cfg: &Cfg, from: Node, to: Node) -> f32 {
        // Counting the ways of a large switch for each of its edges would take quadratic time.
        let ways = cfg.successors(from).len();
        self.share(from, to, if ways > 8 { ways } else { self.usual_ways(cfg, from) })
    }

    /// Whether it is marked cold, traps, or leads only to such blocks.
    pub(crate) fn is_cold(&self, node: Node) -> bool {
        self.nodes[node].is_cold
    }

    /// The header of the innermost loop that holds a node.
    pub(crate) fn innermost(&self, node: Node) -> Option<Node> {
        self.nodes[node].header.expand()
    }

    /// The loop around the one that `header` heads.
    pub(crate) fn outer(&self, header: Node) -> Option<Node> {
        self.nodes[header].outer.expand()
    }

    /// The headers of the loops that hold a node, from the inside out.
    pub(crate) fn around(&self, node: Node) -> impl Iterator<Item = Node> {
        core::iter::successors(self.innermost(node), |&it| self.outer(it))
    }

    /// The last node of a loop. Nodes of other code may lie between its header and this one.
    pub(crate) fn last(&self, header: Node) -> Node {
        self.nodes[header].last
    }

    /// How many loops hold a node.
    pub(crate) fn depth(&self, node: Node) -> u32 {
        self.nodes[node].depth
    }

    pub(crate) fn contains(&self, header: Node, node: Node) -> bool {
        let NodeData { rank, nested, .. } = self.nodes[header];
        self.innermost(node).is_some_and(|it| self.nodes[it].rank.wrapping_sub(rank) < nested)
    }
}
