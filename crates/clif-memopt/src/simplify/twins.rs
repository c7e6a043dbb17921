//! The values of copied blocks. Each has several definitions, and so becomes a variable.

use super::copy::{Copy, Twin};
use super::graph::Entry;
use super::{Shape, Simplifier, Variable};
use crate::analysis::cfg::Edge;
use crate::analysis::index::Node;
use crate::model::bytes::Bytes;
use crate::model::value::{bytes_in, operands, resolve};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{DataFlowGraph, Inst, Value};
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;

#[derive(Default)]
pub(super) struct Twins {
    /// For each value that has been copied, its variable.
    variables: Vec<PackedOption<Variable>>,
    all: Vec<Variable>,
    /// No node of the input from this one on can use such a value.
    end: Node,
}

impl Twins {
    pub(super) fn reset(&mut self) {
        self.variables.clear();
        self.all.clear();
        self.end = Node::ENTRY;
    }

    pub(super) fn all(&self) -> &[Variable] {
        &self.all
    }

    #[inline(always)]
    pub(super) fn variable_of(&self, value: Value) -> Option<Variable> {
        self.variables.get(value.index())?.expand()
    }
}

impl Simplifier {
    fn declare_twins(&mut self, dfg: &DataFlowGraph, original: Value) -> Variable {
        let ty = dfg.value_type(original);
        let variable = self.ssa.declare(Shape { len: bytes_in(ty), shift: 0, ty: Some(ty) });
        if self.twins.variables.len() <= original.index() {
            self.twins.variables.resize(dfg.num_values(), None.into());
        }
        self.twins.variables[original.index()] = variable.into();
        self.twins.all.push(variable);
        variable
    }

    /// Tells the next walk that the block of `original` has been given a copy which dominates it.
    /// `header` heads the one loop that holds the original and not the copy.
    pub(crate) fn adopt(&mut self, unit: &Unit, original: Node, copy: &Copy, header: Node) {
        let node = unit.cfg.node(copy.block).expect("the copy is reached");
        self.twins.end = self.twins.end.max(unit.dominators.last_dominated(node) + 1);
        for twin in &copy.twins {
            let variable = self.declare_twins(&unit.func.dfg, twin.original);
            self.initial.push((original, Some(twin.original), variable));
            self.initial.push((node, Some(twin.copy), variable));
            self.carry(variable, header);
        }
    }

    /// Makes the copy of `nodes` that `edge` now leads to the latest node.
    pub(super) fn emit_copy(&mut self, unit: &Unit, edge: Edge, nodes: &[Node], copy: &Copy) {
        let dfg = &unit.func.dfg;
        for &Twin { original, position, .. } in &copy.twins {
            if self.twins.variable_of(original).is_none() {
                let (variable, node) = (self.declare_twins(dfg, original), nodes[position]);
                self.ssa.assign_in(node, variable, Some(Bytes::Of { value: original, from: 0 }));
            }
        }
        let mut source = Node::ENTRY;
        for (position, &node) in nodes.iter().enumerate() {
            source = self.ssa.graph.nodes[node].source;
            // A block without values of its own may have given other names to those of one before it.
            if !copy.twins.is_empty() {
                self.twins.end = self.twins.end.max(unit.dominators.last_dominated(source) + 1);
            }
            let own = copy.twins.iter().filter(|it| it.position == position).count() as u32;
            let above = self.copied_values[unit.dominators.parent(source)];
            self.copied_values[source] = Some(above.unwrap_or(0) + own);
        }
        self.ssa.graph.edges_mut(copy.block).push(edge);
        self.push(copy.block, Entry::Forward, source, None);
        for &node in nodes {
            self.ssa.repeat(node, |value| copy.renamed(dfg, value));
        }
        for twin in &copy.twins {
            let variable = self.twins.variable_of(twin.original).expect("declared above");
            self.ssa.assign(variable, Bytes::Of { value: twin.copy, from: 0 });
        }
    }

    /// Gives the operands in the latest node the twins that reach it. Says whether it may have had any.
    #[inline]
    pub(super) fn rename(&mut self, unit: &mut Unit) -> bool {
        let data = self.ssa.graph.nodes[self.ssa.graph.latest()];
        let mut next =
            unit.func.layout.first_inst(data.block).filter(|_| data.source < self.twins.end);
        let mut is_renamed = false;
        while let Some(inst) = next {
            let dfg = &unit.func.dfg;
            let has_twins = |value| self.twins.variable_of(resolve(dfg, value)).is_some();
            next = unit.func.layout.next_inst(inst);
            let is_affected = match next {
                Some(_) => operands(dfg, inst).iter().any(|&it| has_twins(it)),
                None => dfg.inst_values(inst).any(has_twins),
            };
            if is_affected {
                self.rename_operands(unit, inst);
                is_renamed = true;
            }
        }
        is_renamed
    }

    fn rename_operands(&mut self, unit: &mut Unit, inst: Inst) {
        let mut values: SmallVec<[Value; 8]> = unit.func.dfg.inst_values(inst).collect();
        for value in &mut values {
            if let Some(variable) = self.twins.variable_of(resolve(&unit.func.dfg, *value)) {
                *value =
                    self.ssa.current_value((unit.func, &mut unit.placeholders), variable, inst);
            }
        }
        unit.func.instructions_mut().dfg.overwrite_inst_values(inst, values.into_iter());
    }
}
