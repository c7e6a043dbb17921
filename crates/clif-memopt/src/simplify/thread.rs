//! Jump threading: an edge that decides a later branch gets its own copy of the blocks up to it.
//!
//! No loop header is copied, so loops keep their single entry.

use super::graph::{Entry, defining_block};
use super::knowledge::subject;
use super::{Simplifier, copy};
use crate::analysis::cfg::Edge;
use crate::analysis::index::Node;
use crate::limits;
use crate::model::constant::{definition, three_way};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{Block, Inst, InstructionData, Opcode, Value, ValueDef};
use smallvec::SmallVec;

/// Blocks that run one after the other, and end in the branch that is to be decided.
struct Path {
    branch: Inst,
    /// From the last to the first, each with the edge that leads on from it.
    nodes: SmallVec<[(Node, Option<Edge>); limits::THREADED_BLOCKS]>,
    /// The costs of as many of those as have been priced, each with all before it.
    costs: SmallVec<[u32; limits::THREADED_BLOCKS]>,
}

/// The value on which the branch depends, as a block on the path sees it.
#[derive(Clone, Copy)]
struct Subject {
    value: Value,
    /// Whether the path computes it, from other values that edges may make known.
    is_computed: bool,
}

impl Simplifier {
    /// Threads the edges that decide the latest node's branch. Says whether it is still reached.
    #[inline]
    pub(super) fn thread(&mut self, unit: &mut Unit, branch: Inst, value: Value) -> bool {
        let node = self.ssa.graph.latest();
        if matches!(self.ssa.graph.predecessors(node), [edge] if !edge.is_jump(&unit.func.dfg)) {
            return true;
        }
        let nodes = SmallVec::from_slice(&[(node, None)]);
        let mut path = Path { branch, nodes, costs: SmallVec::new() };
        let rewrites = unit.gate.rewrites;
        self.thread_into(unit, &mut path, Subject { value, is_computed: false })
            && (unit.gate.rewrites == rewrites || !self.dissolve(unit, &mut path))
    }

    /// If one edge is all that is left into a join, gives it a copy too, in which the join's parameters
    /// are the values that it brings. Says whether it did.
    fn dissolve(&mut self, unit: &mut Unit, path: &mut Path) -> bool {
        let (graph, dfg) = (&self.ssa.graph, &unit.func.dfg);
        let (mut node, mut found) = (path.nodes[0].0, None);
        while let [edge] = *graph.predecessors(node)
            && self.may_copy(node)
        {
            let data = graph.nodes[node];
            if data.may_have_trivial_param && dfg.num_block_params(data.block) > 0 {
                found = Some((edge, path.nodes.len()));
            }
            if !edge.is_jump(dfg) || path.nodes.len() == limits::THREADED_BLOCKS {
                break;
            }
            node = edge.from();
            path.nodes.push((node, Some(edge)));
        }
        let Some((edge, len)) = found.filter(|_| dfg.insts[path.branch].opcode() == Opcode::Brif)
        else {
            return false;
        };
        path.nodes.truncate(len);
        if !self.is_affordable(unit, path) || !unit.allow(Rule::RemoveParam, edge.branch) {
            return false;
        }
        path.nodes.iter().for_each(|it| self.ssa.graph.remove(it.0));
        self.copy_path(unit, path, edge, None);
        true
    }

    fn may_copy(&self, node: Node) -> bool {
        let data = &self.ssa.graph.nodes[node];
        node > Node::ENTRY && data.entry == Entry::Forward && data.source >= self.first_copyable
    }

    /// Tries the edges into the path's first node, and longer paths. Says whether it is still reached.
    fn thread_into(&mut self, unit: &mut Unit, path: &mut Path, mut about: Subject) -> bool {
        let node = path.nodes[path.nodes.len() - 1].0;
        let (data, dfg) = (self.ssa.graph.nodes[node], &unit.func.dfg);
        if !self.may_copy(node) {
            return true;
        }
        let is_loaded = matches!(
            definition(dfg, about.value),
            Some(InstructionData::Load { .. } | InstructionData::Call { .. })
        );
        let mut param = None;
        match dfg.value_def(about.value) {
            _ if defining_block(unit.func, about.value) != Some(data.block) => {}
            ValueDef::Param(_, index) => param = Some(index),
            _ if is_loaded => return true,
            _ => about.is_computed = true,
        }
        let is_promising =
            param.is_some() || about.is_computed || self.knowledge.is_tested(about.value);
        let is_join = self.ssa.graph.predecessors(node).len() > 1;
        if !is_promising && (is_join || is_loaded) {
            return true;
        }
        // The copies take over these edges, and must not find them here.
        let mut edges = core::mem::take(self.ssa.graph.edges_mut(data.block));
        let count = edges.len();
        edges.retain(|&mut edge| {
            let passed = match param {
                Some(index) => edge.arg(&unit.func.dfg, index),
                None => Some(about.value),
            };
            let Some(passed) = passed.filter(|_| unit.gate.spend(16)) else { return true };
            let about = Subject { value: subject(&unit.func.dfg, passed), ..about };
            if is_join && self.try_edge(unit, path, edge, (passed, about.value)) {
                return false;
            } else if !edge.is_jump(&unit.func.dfg) || path.nodes.len() == limits::THREADED_BLOCKS {
                return true;
            }
            path.nodes.push((edge.from(), Some(edge)));
            let is_reached = self.thread_into(unit, path, about);
            path.nodes.pop();
            path.costs.truncate(path.nodes.len());
            is_reached
        });
        let is_reached = !edges.is_empty();
        self.ssa.graph.nodes[node].may_have_trivial_param |= edges.len() < count;
        *self.ssa.graph.edges_mut(data.block) = edges;
        if !is_reached {
            self.ssa.graph.remove(node);
        }
        is_reached
    }

    /// Says whether the edge has been given its own copy of the path.
    fn try_edge(
        &mut self,
        unit: &mut Unit,
        path: &mut Path,
        edge: Edge,
        (passed, about): (Value, Value),
    ) -> bool {
        if path.costs.last().is_some_and(|&it| it > limits::THREADED_INSTRUCTIONS) {
            return false;
        }
        let (func, knowledge) = (&*unit.func, &mut self.knowledge);
        knowledge.start(func, &self.ssa.graph, edge.from(), about);
        knowledge.take(func, edge);
        knowledge.pass(func, edge);
        path.nodes.iter().rev().filter_map(|it| it.1).for_each(|it| knowledge.pass(func, it));
        let taken = knowledge.decide(func, path.branch);
        // In its own copy, a `brif` on a three-way comparison becomes a plain one.
        let is_ordering = || {
            func.dfg.insts[path.branch].opcode() == Opcode::Brif
                && three_way(&func.dfg, passed).is_some()
                && defining_block(func, passed) != Some(self.ssa.graph.block(path.nodes[0].0))
                && passed != subject(&func.dfg, func.dfg.inst_args(path.branch)[0])
        };
        let is_worthwhile = (taken.is_some() || is_ordering()) && self.is_affordable(unit, path);
        if !is_worthwhile || !unit.allow(Rule::ThreadJump, edge.branch) {
            return false;
        }
        self.copy_path(unit, path, edge, taken);
        true
    }

    fn copy_path(&mut self, unit: &mut Unit, path: &Path, edge: Edge, taken: Option<usize>) {
        let nodes: SmallVec<[Node; 4]> = path.nodes.iter().rev().map(|it| it.0).collect();
        let blocks: SmallVec<[Block; 4]> =
            nodes.iter().map(|&it| self.ssa.graph.block(it)).collect();
        let copy = copy::along(unit, edge, &blocks, taken);
        self.emit_copy(unit, edge, &nodes, &copy);
        match taken {
            Some(_) => self.ssa.graph.link(unit.func, self.ssa.graph.latest(), copy.terminator),
            None => self.choose(unit, copy.terminator, false),
        }
    }

    fn is_affordable(&self, unit: &Unit, path: &mut Path) -> bool {
        for &(node, _) in &path.nodes[path.costs.len()..] {
            let data = self.ssa.graph.nodes[node];
            // The values of a whole run of copied dominators may meet again at one join.
            let values = self.copied_values[unit.dominators.parent(data.source)].unwrap_or(0)
                + self.ssa.assignments_in(node) as u32;
            let cost = match values {
                ..limits::THREADED_VALUES => copy::cost(unit.func, data.block),
                _ => limits::THREADED_INSTRUCTIONS + 1,
            };
            path.costs.push(path.costs.last().unwrap_or(&0) + cost);
        }
        path.costs.last() <= Some(&limits::THREADED_INSTRUCTIONS)
    }
}
