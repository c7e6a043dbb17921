//! The one walk that promotes slots, folds branches and threads jumps.
//!
//! ```text
//! block1: store 1, ss0   jump block3              block1: jump block4
//! block2: store 0, ss0   jump block3      =>      block2: jump block5
//! block3: brif (load ss0), block4, block5
//! ```
//!
//! It takes the blocks in reverse postorder, so all the forward edges into one are known when its turn
//! comes. A block without any is dead, and is never looked at. In the others, the caller replaces the
//! accesses to slots by variables. Then the branch is folded if its outcome is known, or else each edge
//! that would decide it gets its own copy of the block. Only after that are the edges out of the block
//! emitted, so SSA form is built once, for the graph as it turns out.
//!
//! # Soundness
//!
//! Every execution runs the same instructions with the same values as before, apart from
//! branches whose outcome follows from constants and from the branches taken on the way there.

pub(crate) mod conditions;
pub(crate) mod copy;
mod fold;
mod graph;
mod knowledge;
mod params;
mod ssa;
mod straighten;
pub(crate) mod tables;
mod thread;
mod twins;

pub(crate) use ssa::{Shape, Ssa, Variable};

use crate::analysis::index::{Node, Table};
use crate::model::bytes::Bytes;
use crate::model::value::resolve;
use crate::pass::Pass;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, Value};
use cranelift_entity::EntityRef;
use graph::{Entry, NodeData};
use knowledge::Knowledge;

#[derive(Default)]
pub(crate) struct Simplifier {
    pub(crate) ssa: Ssa,
    /// The variables that are assigned at the start of a node: a value, or what a header is given.
    initial: Vec<(Node, Option<Value>, Variable)>,
    twins: twins::Twins,
    knowledge: Knowledge,
    /// For each node that has been copied, how many values it and the unbroken run of copied dominators
    /// above it have.
    copied_values: Table<Node, Option<u32>>,
    /// The nodes before this one may lead to a cycle that has several entries. We could not tell which
    /// pieces of slots their copies make differ there.
    first_copyable: Node,
    simplifies_branches: bool,
}

impl Simplifier {
    /// Forgets the variables of the last walk.
    pub(crate) fn reset(&mut self) {
        self.ssa.reset();
        self.initial.clear();
        self.twins.reset();
    }

    /// Says that assignments to a variable meet at `header`.
    pub(crate) fn carry(&mut self, variable: Variable, header: Node) {
        self.initial.push((header, None, variable));
    }

    /// Walks the function, and ends the round. `promote` is called for each node that is reached, with
    /// whether its operands may have been replaced. Says whether another walk may find more to fold or thread.
    pub(crate) fn run(
        &mut self,
        unit: &mut Unit,
        mut promote: impl FnMut(&mut Unit, &mut Ssa, Node, bool),
    ) -> bool {
        self.start(unit);
        let mut initial = 0..0;
        for node in unit.cfg.nodes() {
            let later = self.initial[initial.end..].iter();
            initial = initial.end..initial.end + later.take_while(|it| it.0 == node).count();
            if self.enter(unit, node) {
                let has_twins = self.initial[initial.clone()].iter().any(|it| it.1.is_some());
                self.assign_initial(unit, initial.clone());
                self.settle_params(unit, has_twins);
                let is_renamed = self.rename(unit);
                promote(unit, &mut self.ssa, node, is_renamed);
                self.leave(unit, unit.cfg.terminator(node));
            }
        }
        self.finish(unit)
    }

    fn start(&mut self, unit: &mut Unit) {
        unit.need_dominators();
        let (cfg, dominators) = unit.graph();
        self.simplifies_branches = unit.config.runs(Pass::Branches) && !unit.is_fast();
        self.ssa.graph.reset(unit.func, cfg.len());
        self.initial.sort_unstable();
        self.knowledge.reset();
        self.copied_values.reset(cfg.len(), None);
        let is_at_risk = !dominators.is_reducible && self.ssa.has_variables();
        let mut irreducible = cfg.nodes().rev().take_while(|_| is_at_risk);
        let last = irreducible.find(|&it| dominators.is_side_entry(cfg, it));
        self.first_copyable = last.map_or(Node::ENTRY, |it| cfg.cycle_span(it).end);
    }

    /// Makes a node of the input the latest, unless it is dead.
    #[inline]
    fn enter(&mut self, unit: &mut Unit, source: Node) -> bool {
        let ((cfg, dominators), graph) = (unit.graph(), &self.ssa.graph);
        let block = cfg.block(source);
        if !dominators.is_reducible && dominators.is_side_entry(cfg, source) {
            self.enter_from_side(unit, source).is_some()
        } else if source == Node::ENTRY || !graph.edges_into(block).is_empty() {
            let entry = if cfg.is_header(source) { Entry::Header } else { Entry::Forward };
            self.push(block, entry, source, None);
            true
        } else {
            false
        }
    }

    /// An edge that is yet to come may be the only way into a side entry, so it is dead only if its
    /// dominator is. That edge may also bring any twin.
    fn enter_from_side(&mut self, unit: &mut Unit, source: Node) -> Option<()> {
        let (mut above, mut steps) = (unit.dominators.parent(source), 0);
        while self.copied_values[above].is_some() {
            (above, steps) = (unit.dominators.parent(above), steps + 1);
        }
        let dominator = self.ssa.graph.node(unit.cfg.block(above))?;
        self.push(unit.cfg.block(source), Entry::FromSide, source, Some(dominator));
        for &variable in self.twins.all() {
            self.ssa.assign_in(self.ssa.graph.latest(), variable, None);
        }
        unit.gate.spend(steps + self.twins.all().len());
        Some(())
    }

    #[inline]
    fn push(&mut self, block: Block, entry: Entry, source: Node, dominator: Option<Node>) {
        let may_have_trivial_param = entry != Entry::Forward;
        self.ssa.graph.push(NodeData { block, entry, source, may_have_trivial_param }, dominator);
        self.ssa.enter();
        if self.simplifies_branches {
            self.knowledge.push(&self.ssa.graph);
        }
    }

    #[inline]
    fn assign_initial(&mut self, unit: &mut Unit, indexes: core::ops::Range<usize>) {
        for index in indexes {
            let (_, value, variable) = self.initial[index];
            // A copied parameter stands for its argument, which may have twins itself.
            let bytes = value.map(|it| resolve(&unit.func.dfg, it)).map(|value| {
                match self.twins.variable_of(value) {
                    Some(other) if other != variable => {
                        self.ssa.current((unit.func, &mut unit.placeholders), other)
                    }
                    _ => Bytes::Of { value, from: 0 },
                }
            });
            self.ssa.assign_in(self.ssa.graph.latest(), variable, bytes);
        }
    }

    /// A parameter with twins must keep its name until all its uses have been seen.
    #[inline]
    fn settle_params(&mut self, unit: &mut Unit, has_twins: bool) {
        let (node, graph) = (self.ssa.graph.latest(), &mut self.ssa.graph);
        graph.nodes[node].may_have_trivial_param |= has_twins;
        if self.simplifies_branches && !graph.nodes[node].may_have_trivial_param {
            params::remove_trivial(unit, graph, node);
        }
    }

    fn finish(&mut self, unit: &mut Unit) -> bool {
        self.ssa.fill((unit.func, &mut unit.placeholders));
        let (graph, mut has_constant) = (&self.ssa.graph, false);
        if self.simplifies_branches {
            let all = unit.cfg.nodes().map(|it| unit.cfg.block(it));
            for block in all.chain(graph.nodes.iter().map(|it| it.block)) {
                if graph.node(block).is_none() && unit.func.layout.is_block_inserted(block) {
                    unit.func.layout.remove_block_and_insts(block);
                }
            }
            has_constant = params::remove_remaining(unit, graph);
            straighten::run(unit, graph);
        }
        // A side entry counts as reached although it may not be.
        if unit.dominators.is_reducible {
            unit.commit()
        } else {
            unit.prune_graph()
        }
        has_constant || self.first_copyable > Node::ENTRY
    }
}

/// The blocks that have been made since there were `count`.
fn blocks_since(unit: &Unit, count: usize) -> impl Iterator<Item = Block> + use<> {
    (count..unit.func.dfg.num_blocks()).map(Block::new)
}
