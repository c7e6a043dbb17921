//! Removes what nothing uses: pure instructions, `notrap` loads and block parameters.
//!
//! Cranelift drops pure instructions itself, but keeps unused loads, and parameters that only
//! feed each other round a loop.
//!
//! # Soundness
//!
//! Everything with an effect is kept, and so is all that it is computed from. A load that can
//! trap, or that is volatile, has an effect.

use crate::Map;
use crate::analysis::cfg::{Cfg, NEAR_PARAMS, destinations};
use crate::analysis::index::Node;
use crate::analysis::reset;

use crate::model::call::handler_contexts;
use crate::model::effect::is_removable;
use crate::model::value::{operands, resolve};
use crate::passes::Changed;
use crate::rewrite::edges::{Fate, prune_params};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{
    BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstructionData, Value, ValueDef,
};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

#[derive(Default)]
pub(crate) struct Scratch {
    is_used: Vec<bool>,
    /// The revived values whose inputs are not yet marked.
    pending: Vec<Value>,
    /// The instructions that go unless a result is used, last first.
    removable: Vec<Inst>,

    /// The arguments of the blocks with many parameters, edge after edge.
    arguments: Map<Node, Vec<Option<Value>>>,
}

impl Scratch {
    /// Marks a value whose definition the sweep has yet to reach.
    #[inline(always)]
    fn mark(&mut self, dfg: &DataFlowGraph, value: Value) {
        self.is_used[resolve(dfg, value).index()] = true;
    }

    /// Marks a value whose definition the sweep may have passed.
    fn revive(&mut self, dfg: &DataFlowGraph, value: Value) {
        let value = resolve(dfg, value);
        if !core::mem::replace(&mut self.is_used[value.index()], true) {
            self.pending.push(value);
        }
    }

    /// Hands each argument of an edge whose parameter is used to `mark`.
    #[inline(always)]
    fn mark_edge(
        &mut self,
        dfg: &DataFlowGraph,
        call: BlockCall,
        mark: impl Fn(&mut Self, &DataFlowGraph, Value),
    ) {
        let pool = &dfg.value_lists;
        if call.len(pool) == 0 {
            return;
        }
        for (arg, param) in call.args(pool).zip(dfg.block_params(call.block(pool))) {
            if let (BlockArg::Value(arg), true) = (arg, self.is_used[param.index()]) {
                mark(self, dfg, arg);
            }
        }
    }

    #[inline(always)]
    fn has_used_result(&self, dfg: &DataFlowGraph, inst: Inst) -> bool {
        dfg.inst_results(inst).iter().any(|it| self.is_used[it.index()])
    }
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) -> Changed {
    unit.need_cfg();
    mark_used(unit, scratch);
    let Scratch { is_used, removable, .. } = scratch;
    let dfg = &unit.func.dfg;
    let has_unused_param =
        |&node: &Node| dfg.block_params(unit.cfg.block(node)).iter().any(|it| !is_used[it.index()]);
    let nodes: SmallVec<[Node; 16]> = unit.cfg.nodes().skip(1).filter(has_unused_param).collect();
    let load =
        removable.iter().rfind(|&&inst| matches!(dfg.insts[inst], InstructionData::Load { .. }));
    let (rule, subject) = match (load, removable.last(), nodes.first()) {
        (Some(&load), ..) => (Rule::RemoveUnusedLoad, AnyEntity::from(load)),
        (_, Some(&inst), _) => (Rule::RemoveUnused, inst.into()),
        (.., Some(&node)) => (Rule::RemoveUnused, unit.cfg.block(node).into()),
        _ => return Changed::NOTHING,
    };
    // Unused values may use each other, so they all go in one rewrite.
    if !unit.allow(rule, subject) {
        return Changed::NOTHING;
    }
    removable.iter().for_each(|&inst| unit.func.remove(inst));
    for node in nodes {
        let params = unit.func.dfg.block_params(unit.cfg.block(node)).iter();
        let fates = params.map(|it| if is_used[it.index()] { Fate::Keep } else { Fate::Drop });
        let fates: SmallVec<[Fate; 16]> = fates.collect();
        prune_params(unit.func, unit.cfg.block(node), unit.cfg.predecessors(node), &fates);
    }
    Changed::SLOTS
}

fn mark_used(unit: &mut Unit, scratch: &mut Scratch) {
    reset(&mut scratch.is_used, unit.func.dfg.num_values(), false);
    scratch.removable.clear();

    if !scratch.arguments.is_empty() {
        scratch.arguments = Map::default();
    }
    if unit.census().has_volatile {
        unit.need_scan();
        let volatile = unit.scan.ops.iter().filter(|op| op.is_volatile);
        volatile.filter_map(|op| op.value.expand()).for_each(|it| scratch.mark(&unit.func.dfg, it));
    }
    let (func, cfg) = (&*unit.func, &*unit.cfg);
    // Backwards, uses come before definitions, except by way of an edge that closes a cycle.
    for node in cfg.nodes().rev() {
        sweep(scratch, func, cfg, node);
        if cfg.is_header(node) {
            for edge in cfg.predecessors(node).iter().filter(|it| it.from() >= node) {
                scratch.mark_edge(&func.dfg, edge.call(&func.dfg), Scratch::revive);
            }
            revive_inputs(scratch, &func.dfg, cfg);
        }
    }
    if cfg.has_cycles {
        let mut removable = core::mem::take(&mut scratch.removable);
        removable.retain(|&inst| !scratch.has_used_result(&func.dfg, inst));
        scratch.removable = removable;
    }
}

fn sweep(scratch: &mut Scratch, func: &Function, cfg: &Cfg, node: Node) {
    let (dfg, terminator) = (&func.dfg, cfg.terminator(node));
    for (&call, to) in destinations(dfg, terminator).iter().zip(cfg.successors(node)) {
        if to > node {
            scratch.mark_edge(dfg, call, Scratch::mark);
        }
    }
    operands(dfg, terminator).iter().for_each(|&it| scratch.mark(dfg, it));
    handler_contexts(dfg, terminator).for_each(|it| scratch.mark(dfg, it));
    let mut next = func.layout.prev_inst(terminator);
    while let Some(inst) = next {
        next = func.layout.prev_inst(inst);
        match dfg.insts[inst] {
            InstructionData::Store { args, .. } => {
                args.iter().for_each(|&it| scratch.mark(dfg, it))
            }
            _ if !scratch.has_used_result(dfg, inst) && is_removable(dfg, inst) => {
                scratch.removable.push(inst);
            }
            _ => operands(dfg, inst).iter().for_each(|&it| scratch.mark(dfg, it)),
        }
    }
}

fn revive_inputs(scratch: &mut Scratch, dfg: &DataFlowGraph, cfg: &Cfg) {
    while let Some(value) = scratch.pending.pop() {
        match dfg.value_def(value) {
            ValueDef::Result(inst, _) => {
                operands(dfg, inst).iter().for_each(|&it| scratch.revive(dfg, it));
            }
            ValueDef::Param(block, index) => {
                if let Some(node) = cfg.node(block) {
                    revive_arguments(scratch, dfg, cfg, node, index);
                }
            }
            ValueDef::Union(..) => {}
        }
    }
}

fn revive_arguments(
    scratch: &mut Scratch,
    dfg: &DataFlowGraph,
    cfg: &Cfg,
    node: Node,
    param: usize,
) {
    let edges = cfg.predecessors(node);
    if param < NEAR_PARAMS {
        return edges
            .iter()
            .filter_map(|it| it.arg(dfg, param))
            .for_each(|it| scratch.revive(dfg, it));
    }
    let arguments = scratch.arguments.remove(&node).unwrap_or_else(|| cfg.arguments(dfg, node));
    let own = arguments.iter().skip(param).step_by(dfg.num_block_params(cfg.block(node)));
    own.flatten().for_each(|&it| scratch.revive(dfg, it));
    scratch.arguments.insert(node, arguments);
}
