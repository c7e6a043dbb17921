//! SSA construction while the graph is still being emitted.
//!
//! A variable is a piece of a slot, or a value whose block has been copied. Its assignments come in
//! the order of the nodes, so the latest one before a use is the one that reaches it, if it dominates
//! the use. If it does not, the search goes on along the edges into the highest dominator that follows
//! it, and a parameter is made only if those bring different bytes.
//!
//! The edges back to a header come too late for that. So whoever declares a variable names the headers
//! at which its assignments meet, and their parameters get their arguments at the end.

use super::graph::{Entry, Graph};
use crate::Map;
use crate::analysis::cfg::Edge;
use crate::analysis::index::{Node, Table};
use crate::model::bytes::{Bytes, Part, carrier};
use crate::model::constant::definition;
use crate::model::value::{bytes_in, resolve};
use crate::rewrite::assemble::assemble;
use crate::rewrite::edges::append_arg;
use crate::rewrite::editor::Editor;
use crate::rewrite::values::{Placeholders, before};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Type, Value};
use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Variable(u32);
entity_impl!(Variable, "variable");

/// How a variable's bytes travel in a block parameter.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) len: u32,
    /// Where they lie in it. An odd size keeps its place in its word.
    pub(crate) shift: u32,
    /// Without one, it takes the type of what first arrives.
    pub(crate) ty: Option<Type>,
}

impl Shape {
    pub(crate) fn carrier(self) -> Type {
        self.ty.unwrap_or(carrier(self.len.next_power_of_two()))
    }
}

struct VariableData {
    shape: Shape,
    /// Each node that assigns it, in order, with the index of the assignment.
    assignments: SmallVec<[(Node, u32); 2]>,
}

/// What a variable holds at the end of a node.
#[derive(Clone, Copy)]
struct Assignment {
    variable: Variable,
    node: Node,
    /// `None` stands for the parameter of a header, which is made if it is needed.
    bytes: Option<Bytes>,
}

/// A node at whose start a variable has to be found from the edges.
#[derive(Clone, Copy)]
struct Join {
    node: Node,
    /// Whether an edge back to it may bring other bytes.
    is_carried: bool,
}

#[derive(Default)]
pub(crate) struct Ssa {
    pub(super) graph: Graph,
    variables: PrimaryMap<Variable, VariableData>,
    assignments: Vec<Assignment>,
    /// For each node, the index of its first assignment.
    starts: Table<Node, u32>,
    entering: Map<(Variable, Node), Bytes>,
    joins: Vec<Join>,
    arriving: Vec<Bytes>,
    /// The parameters of headers that still lack their arguments, in order.
    unfilled: VecDeque<(Variable, Node, Type)>,
}

/// What SSA construction edits.
pub(crate) type Edit<'a> = (&'a mut Editor, &'a mut Placeholders);

impl Ssa {
    pub(super) fn reset(&mut self) {
        self.variables.clear();
        self.assignments.clear();
        self.starts.clear();
        // Clearing takes time in proportion to the capacity that a huge function left behind.
        match self.entering.capacity() {
            ..1024 => self.entering.clear(),
            _ => self.entering = Map::default(),
        }
    }

    pub(super) fn has_variables(&self) -> bool {
        !self.variables.is_empty()
    }

    #[inline]
    pub(crate) fn declare(&mut self, shape: Shape) -> Variable {
        self.variables.push(VariableData { shape, assignments: SmallVec::new() })
    }

    /// Begins the assignments of the graph's latest node.
    #[inline]
    pub(super) fn enter(&mut self) {
        self.starts.push(self.assignments.len() as u32);
    }

    /// Assigns to a variable in the latest node.
    #[inline]
    pub(crate) fn assign(&mut self, variable: Variable, bytes: Bytes) {
        self.assign_in(self.graph.latest(), variable, Some(bytes));
    }

    /// No later node may have assigned to the variable.
    #[inline]
    pub(super) fn assign_in(&mut self, node: Node, variable: Variable, bytes: Option<Bytes>) {
        let own = &mut self.variables[variable].assignments;
        match own.last() {
            Some(&(last, index)) if last == node => self.assignments[index as usize].bytes = bytes,
            _ => {
                own.push((node, self.assignments.len() as u32));
                self.assignments.push(Assignment { variable, node, bytes });
            }
        }
    }

    /// At least as many as a node has made.
    pub(super) fn assignments_in(&self, node: Node) -> usize {
        let end = self.starts.get(node + 1).map_or(self.assignments.len(), |&it| it as usize);
        end - self.starts[node] as usize
    }

    /// Makes the latest node assign what `node` did, but with other values.
    pub(super) fn repeat(&mut self, node: Node, renamed: impl Fn(Value) -> Value) {
        for index in self.starts[node]..self.starts[node + 1] {
            let Assignment { variable, node: own, bytes } = self.assignments[index as usize];
            if let Some(bytes) = bytes.filter(|_| own == node) {
                self.assign(variable, bytes.map_value(&renamed));
            }
        }
    }

    /// A variable's bytes in the latest node. A constant may be spelled as the value that was stored.
    #[inline(always)]
    pub(crate) fn current(&mut self, edit: Edit, variable: Variable) -> Bytes {
        let node = self.graph.latest();
        match self.variables[variable].assignments.last() {
            Some(&(last, index))
                if last == node
                    && let Some(bytes) = self.assignments[index as usize].bytes =>
            {
                bytes
            }
            _ => self.leaving(edit, variable, node),
        }
    }

    /// The same as a value, which is made before `user` if need be.
    pub(super) fn current_value(
        &mut self,
        (func, zeros): Edit,
        variable: Variable,
        user: Inst,
    ) -> Value {
        let (bytes, shape) =
            (self.current((func, zeros), variable), self.variables[variable].shape);
        value_of((func, zeros), bytes, shape, shape.carrier(), user)
    }

    /// A variable's bytes at the end of `node`.
    fn leaving(&mut self, (func, zeros): Edit, variable: Variable, node: Node) -> Bytes {
        loop {
            match self.known(variable, node) {
                Ok(bytes) => return bytes,
                Err(join) => self.joins.push(join),
            }
            while let Some(&join) = self.joins.last() {
                if self.entering.contains_key(&(variable, join.node)) {
                    self.joins.pop();
                } else if self.gather(variable, join) {
                    let bytes = self.meet((func, zeros), variable, join);
                    self.entering.insert((variable, join.node), bytes);
                    self.joins.pop();
                }
            }
        }
    }

    /// A variable's bytes at the end of `node`, or the join that must be looked at first.
    #[inline]
    fn known(&self, variable: Variable, node: Node) -> Result<Bytes, Join> {
        let all = &self.variables[variable].assignments[..];
        let earlier = match all.last() {
            Some(last) if last.0 <= node => all,
            _ => &all[..all.partition_point(|it| it.0 <= node)],
        };
        let Some(&(home, index)) = earlier.last() else { return Ok(Bytes::Undefined) };
        let tree = &self.graph.tree;
        let below = (home < node).then(|| tree.ancestor_after(node, home));
        let join = match (
            below.filter(|&it| tree.parent(it) != home),
            self.assignments[index as usize].bytes,
        ) {
            (Some(node), _) => Join { node, is_carried: false },
            (None, Some(bytes)) => return Ok(bytes),
            (None, None) => Join { node: home, is_carried: true },
        };
        self.entering.get(&(variable, join.node)).copied().ok_or(join)
    }

    /// Lists what the forward edges bring to a join. Fails if other joins must be looked at first.
    fn gather(&mut self, variable: Variable, Join { node, is_carried }: Join) -> bool {
        let waiting = self.joins.len();
        self.arriving.clear();
        // All the ways into a side entry agree unless it is carried, but its forward edges may be gone.
        let is_side_entry = self.graph.nodes[node].entry == Entry::FromSide;
        let parent = (is_side_entry && !is_carried).then(|| self.graph.tree.parent(node));
        let edges = if is_side_entry { &[] } else { self.graph.predecessors(node) };
        for from in edges.iter().map(|edge| edge.from()).filter(|&it| it < node).chain(parent) {
            match self.known(variable, from) {
                Ok(bytes) => self.arriving.push(bytes),
                Err(join) => self.joins.push(join),
            }
        }
        self.joins.len() == waiting
    }

    /// What a variable holds at a join, given what arrives.
    fn meet(&mut self, (func, zeros): Edit, variable: Variable, join: Join) -> Bytes {
        let (shape, node) = (self.variables[variable].shape, join.node);
        let mut defined = self.arriving.iter().copied().filter(|&it| it != Bytes::Undefined);
        let first = defined.next().unwrap_or(Bytes::Undefined);
        if !join.is_carried && self.arriving.iter().all(|&it| it == first) {
            return first;
        }
        let part = |bytes: Bytes| Part::whole(shape.len, bytes.folded(&func.dfg));
        let first = part(first);
        let value = first.bytes.value();
        // Anything may stand in for bytes that were never written, if it is there on that path too.
        if !join.is_carried
            && defined.all(|it| part(it) == first)
            && value.is_none_or(|it| self.graph.is_available(func, it, node))
        {
            return first.bytes;
        }
        let own_type = match first.bytes {
            Bytes::Of { value, from: 0 } => Some(func.dfg.value_type(value)),
            _ => None,
        };
        let ty = shape.ty.or(own_type.filter(|&it| bytes_in(it) == shape.len));
        let ty = ty.unwrap_or(shape.carrier());
        let param = func.add_param(self.graph.block(node), ty);
        let data = &mut self.graph.nodes[node];
        data.may_have_trivial_param |= value.is_some_and(|it| is_slot_address(&func.dfg, it));
        if data.entry == Entry::Forward {
            for (&edge, &bytes) in self.graph.predecessors(node).iter().zip(&self.arriving) {
                pass((func, zeros), edge, bytes, shape, ty);
            }
        } else {
            self.unfilled.push_back((variable, node, ty));
        }
        Bytes::Of { value: param, from: shape.shift }
    }

    /// Gives the headers' new parameters their arguments, once all the edges are known.
    pub(super) fn fill(&mut self, (func, zeros): Edit) {
        while let Some((variable, header, ty)) = self.unfilled.pop_front() {
            for which in 0..self.graph.predecessors(header).len() {
                let edge = self.graph.predecessors(header)[which];
                let bytes = self.leaving((func, zeros), variable, edge.from());
                pass((func, zeros), edge, bytes, self.variables[variable].shape, ty);
            }
        }
    }
}

fn is_slot_address(dfg: &DataFlowGraph, value: Value) -> bool {
    matches!(definition(dfg, value), Some(InstructionData::StackAddr { .. }))
}

fn pass((func, zeros): Edit, edge: Edge, bytes: Bytes, shape: Shape, ty: Type) {
    let value = value_of((func, zeros), bytes, shape, ty, edge.branch);
    append_arg(func, edge, value);
}

/// A value of type `ty` that carries these bytes, made before `user` if there is none.
#[inline]
fn value_of((func, zeros): Edit, bytes: Bytes, shape: Shape, ty: Type, user: Inst) -> Value {
    match bytes {
        Bytes::Undefined => zeros.of_type(func, ty),
        Bytes::Of { value, from } if from == shape.shift && func.dfg.value_type(value) == ty => {
            resolve(&func.dfg, value)
        }
        _ => {
            let part = Part { at: shape.shift, len: shape.len, bytes: bytes.folded(&func.dfg) };
            assemble(&mut before(func, user), ty, &[part])
        }
    }
}
