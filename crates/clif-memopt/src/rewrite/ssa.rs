//! SSA construction for many variables at once.
//!
//! Joins are found from dominance frontiers when a variable is declared, but a block parameter is
//! made only when a use asks for it. The cost therefore follows the definitions and uses, not the
//! number of blocks between them.

use super::edges::append_arg;
use crate::analysis::cfg::{Cfg, Node};
use crate::analysis::dominators::{Dominators, Frontiers};
use crate::analysis::{reset, restart};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::{Function, Inst, Type, Value};
use cranelift_entity::packed_option::PackedOption;

const NONE: u32 = u32::MAX;

/// A variable's run of entries in [`Ssa::spans`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Variable(Range<u32>);

/// A node that defines a variable, joins its definitions, or both.
struct Site<T> {
    node: u32,
    is_join: bool,
    is_assigned: bool,
    param: PackedOption<Value>,
    /// What was last assigned here.
    last: Option<T>,
}

/// The definition that reaches a point.
#[derive(Clone, Copy)]
pub(crate) enum Reaching<T> {
    Assigned(T),
    Joined(Join),
    Undefined,
}

#[derive(Clone, Copy)]
pub(crate) struct Join(u32);

/// A block parameter that still lacks its arguments.
pub(crate) struct Unfilled<Tag> {
    pub(crate) node: Node,
    pub(crate) ty: Type,
    pub(crate) tag: Tag,
}

/// Variables that are assigned `T`s. A `Tag` names a variable to the caller.
pub(crate) struct Ssa<T, Tag> {
    sites: Vec<Site<T>>,
    /// From each preorder number on, the nearest dominating site.
    spans: Vec<(u32, u32)>,
    unfilled: alloc::collections::VecDeque<Unfilled<Tag>>,
    /// For each node, its site for the variable that it was last seen with.
    site_at: Vec<u32>,
    open: Vec<u32>,
}

impl<T, Tag> Default for Ssa<T, Tag> {
    fn default() -> Self {
        let (sites, spans, unfilled, site_at, open) = Default::default();
        Self { sites, spans, unfilled, site_at, open }
    }
}

impl<T: Copy, Tag: Copy> Ssa<T, Tag> {
    pub(crate) fn reset(&mut self, cfg: &Cfg) {
        restart(&mut self.sites, cfg.len());
        restart(&mut self.spans, 2 * cfg.len());
        reset(&mut self.site_at, cfg.len(), NONE);
    }

    /// How many sites there are, as a measure of the work done.
    pub(crate) fn size(&self) -> usize {
        self.sites.len()
    }

    /// Declares a variable that is assigned in `nodes`. If there is a `scope`, it dominates every
    /// use, and no path from its start to a use lacks an assignment. No node
    /// from `end` on leads to a use.
    pub(crate) fn declare(
        &mut self,
        dominators: &Dominators,
        frontiers: Option<&Frontiers>,
        nodes: impl IntoIterator<Item = Node>,
        (scope, end): (Option<Node>, Node),
    ) -> Variable {
        let first = self.sites.len();
        nodes.into_iter().for_each(|node| self.site(node).is_assigned = true);
        let mut next = first;
        while let (Some(frontiers), Some(site)) = (frontiers, self.sites.get(next)) {
            for join in frontiers.of(site.node as Node).filter(|&it| it < end) {
                if scope.is_none_or(|scope| scope != join && dominators.dominates(scope, join)) {
                    self.site(join).is_join = true;
                }
            }
            next += 1;
        }
        for site in &self.sites[first..] {
            self.site_at[site.node as usize] = NONE;
        }
        self.sites[first..].sort_unstable_by_key(|it| dominators.preorder(it.node as Node));
        self.index_sites(dominators, first)
    }

    fn site(&mut self, node: Node) -> &mut Site<T> {
        if self.site_at[node] == NONE {
            self.site_at[node] = self.sites.len() as u32;
            self.sites.push(Site {
                node: node as u32,
                is_join: false,
                is_assigned: false,
                param: None.into(),
                last: None,
            });
        }
        &mut self.sites[self.site_at[node] as usize]
    }

    fn index_sites(&mut self, dominators: &Dominators, first: usize) -> Variable {
        let start = self.spans.len() as u32;
        for index in first..=self.sites.len() {
            let begins = self.sites.get(index).map(|it| dominators.preorder(it.node as Node));
            while let Some(&open) = self.open.last() {
                let ends = dominators.preorder_end(self.sites[open as usize].node as Node);
                if begins.is_some_and(|it| it < ends) {
                    break;
                }
                self.open.pop();
                self.spans.push((ends, self.open.last().copied().unwrap_or(NONE)));
            }
            if let Some(begins) = begins {
                self.spans.push((begins, index as u32));
                self.open.push(index as u32);
            }
        }
        Variable(start..self.spans.len() as u32)
    }

    /// The nodes at which the latest variable may need a parameter, given the size before it.
    pub(crate) fn joins_since(&self, size: usize) -> impl Iterator<Item = Node> {
        self.sites[size..].iter().filter(|it| it.is_join).map(|it| it.node as Node)
    }

    /// The nodes at which a variable will need a parameter, if it is read at the start of `reads`.
    pub(crate) fn live_joins(
        &self,
        (cfg, dominators): (&Cfg, &Dominators),
        variable: &Variable,
        reads: impl Iterator<Item = Node>,
    ) -> Vec<Node> {
        let join_leaving = |node| {
            let site = &self.sites[self.nearest(dominators, variable, node)?];
            (!site.is_assigned).then_some(site.node as Node)
        };
        let join_entering = |node: Node| {
            let site = &self.sites[self.nearest(dominators, variable, node)?];
            match site.node as Node == node {
                true if site.is_join => Some(node),
                true => join_leaving(dominators.parent(node)),
                false => join_leaving(node),
            }
        };
        let (mut seen, mut live) = (crate::Set::default(), Vec::new());
        let mut pending: Vec<Node> = reads.filter_map(join_entering).collect();
        while let Some(join) = pending.pop() {
            if seen.insert(join) {
                live.push(join);
                pending
                    .extend(cfg.predecessors(join).iter().filter_map(|it| join_leaving(it.from())));
            }
        }
        live
    }

    fn nearest(&self, dominators: &Dominators, variable: &Variable, node: Node) -> Option<usize> {
        let spans = &self.spans[variable.0.start as usize..variable.0.end as usize];
        let after = spans.partition_point(|it| it.0 <= dominators.preorder(node));
        Some(spans[after.checked_sub(1)?].1).filter(|&it| it != NONE).map(|it| it as usize)
    }

    /// Assigns to a variable in a node that it was declared with.
    pub(crate) fn assign(
        &mut self,
        dominators: &Dominators,
        variable: &Variable,
        node: Node,
        value: T,
    ) {
        let site = self.nearest(dominators, variable, node).expect("a declared assignment");
        self.sites[site].last = Some(value);
    }

    /// The variable's definition in `node`, after the assignments made so far. Those in the
    /// node's dominators must all have been made.
    pub(crate) fn reaching(
        &self,
        dominators: &Dominators,
        variable: &Variable,
        mut node: Node,
    ) -> Reaching<T> {
        while let Some(index) = self.nearest(dominators, variable, node) {
            match self.sites[index] {
                Site { last: Some(value), .. } => return Reaching::Assigned(value),
                Site { is_join: true, .. } => return Reaching::Joined(Join(index as u32)),
                Site { node: 0, .. } => break,
                Site { node: own, .. } => node = dominators.parent(own as Node),
            }
        }
        Reaching::Undefined
    }

    pub(crate) fn node_of(&self, join: Join) -> Node {
        self.sites[join.0 as usize].node as Node
    }

    pub(crate) fn existing_param(&self, join: Join) -> Option<Value> {
        self.sites[join.0 as usize].param.expand()
    }

    /// The block parameter of a join. It has type `ty` if it is new.
    pub(crate) fn param(
        &mut self,
        func: &mut Function,
        cfg: &Cfg,
        join: Join,
        ty: Type,
        tag: Tag,
    ) -> Value {
        self.existing_param(join).unwrap_or_else(|| {
            let node = self.node_of(join);
            let param = func.dfg.append_block_param(cfg.block(node), ty);
            self.sites[join.0 as usize].param = param.into();
            self.unfilled.push_back(Unfilled { node, ty, tag });
            param
        })
    }

    /// Passes an argument on every edge to every new parameter, once all assignments are made.
    /// `leaving` gives the value at the end of a node, before the instruction that it is handed.
    pub(crate) fn fill(
        &mut self,
        func: &mut Function,
        cfg: &Cfg,
        mut leaving: impl FnMut(&mut Self, &mut Function, &Unfilled<Tag>, Node, Inst) -> Value,
    ) {
        while let Some(param) = self.unfilled.pop_front() {
            let mut last = None;
            for &edge in cfg.predecessors(param.node) {
                let value = match last {
                    Some((from, value)) if from == edge.from() => value,
                    _ => leaving(self, func, &param, edge.from(), edge.branch),
                };
                last = Some((edge.from(), value));
                append_arg(func, edge, value);
            }
        }
    }
}
