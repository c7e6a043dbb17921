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
use crate::analysis::cfg::{Cfg, NEAR_PARAMS, Node};
use crate::analysis::reset;
use crate::analysis::scan::{ObjectData, ObjectKind, Scan};
use crate::model::call::handler_contexts;
use crate::model::effect::{Effect, is_removable};
use crate::rewrite::edges::{Fate, prune_params};
use crate::rewrite::values::remove;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Value, ValueDef};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

#[derive(Default)]
pub(crate) struct Scratch {
    is_used: Vec<bool>,
    /// The used values whose inputs are not yet marked.
    pending: Vec<Value>,
    /// The instructions that go unless a result is used.
    removable: Vec<Inst>,
    /// For each slot, whether its address is used.
    is_named: Vec<bool>,
    /// The arguments of the blocks with many parameters, edge after edge.
    arguments: Map<Node, Vec<Option<Value>>>,
}

impl Scratch {
    #[inline]
    fn mark(&mut self, dfg: &DataFlowGraph, value: Value) {
        if !self.is_used[value.index()] {
            let real = dfg.resolve_aliases(value);
            if !core::mem::replace(&mut self.is_used[real.index()], true) {
                self.pending.push(real);
            }
            self.is_used[value.index()] = true;
        }
    }

    #[inline]
    fn mark_args(&mut self, dfg: &DataFlowGraph, inst: Inst) {
        dfg.inst_args(inst).iter().for_each(|&arg| self.mark(dfg, arg));
    }
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) {
    unit.need_cfg();
    mark_used(unit, scratch);
    let Scratch { is_used, removable, .. } = scratch;
    let dfg = &unit.func.dfg;
    removable.retain(|&inst| !dfg.inst_results(inst).iter().any(|it| is_used[it.index()]));
    let has_unused_param = |&node: &usize| {
        dfg.block_params(unit.cfg.block(node)).iter().any(|it| !is_used[it.index()])
    };
    let nodes: SmallVec<[usize; 16]> = unit.cfg.nodes().skip(1).filter(has_unused_param).collect();
    let load =
        removable.iter().find(|&&inst| Effect::of(dfg.insts[inst].opcode()) == Effect::Access);
    let (rule, subject) = match (load, removable.first(), nodes.first()) {
        (Some(&load), ..) => (Rule::RemoveUnusedLoad, AnyEntity::from(load)),
        (_, Some(&inst), _) => (Rule::RemoveUnused, inst.into()),
        (.., Some(&node)) => (Rule::RemoveUnused, unit.cfg.block(node).into()),
        _ => return,
    };
    // Unused values may use each other, so they all go in one rewrite.
    if !unit.allow(rule, subject) {
        return;
    }
    removable.iter().for_each(|&inst| remove(unit.func, inst));
    for node in nodes {
        let params = unit.func.dfg.block_params(unit.cfg.block(node)).iter();
        let fates = params.map(|it| if is_used[it.index()] { Fate::Keep } else { Fate::Drop });
        let fates: SmallVec<[Fate; 16]> = fates.collect();
        prune_params(unit.func, unit.cfg, node, &fates);
    }
    update_scan(unit, scratch);
}

/// Keeps the scan, unless what went had a slot's address and so may have hidden a promotion.
fn update_scan(unit: &mut Unit, scratch: &Scratch) {
    let (func, scan) = (&*unit.func, &*unit.scan);
    let is_removed = |inst: Inst| func.layout.inst_block(inst).is_none();
    let may_gain = |data: &ObjectData| match data.kind {
        ObjectKind::Choice { value, .. } => !scratch.is_used[value.index()],
        ObjectKind::Slot(_) => {
            data.escape
                .and_then(|it| it.1)
                .is_some_and(|it| is_removed(it) || func.dfg.insts[it].opcode().is_branch())
                || data.is_compared
        }
        _ => false,
    };
    if !unit.has_scan() || scan.objects.values().any(may_gain) {
        return unit.instructions_changed();
    }
    for (slot, &is_named) in func.sized_stack_slots.keys().zip(&scratch.is_named) {
        unit.scan.objects[Scan::slot_object(slot)].is_named = is_named;
    }
    let mut has_lost_slot_load = false;
    for op in unit.scan.ops.iter_mut().filter(|op| op.is_reader() && is_removed(op.inst)) {
        has_lost_slot_load |=
            op.origin.object().is_some_and(|it| it.index() < scratch.is_named.len());
        op.erase();
    }
    unit.is_routine = true;
    if has_lost_slot_load { unit.instructions_changed() } else { unit.instructions_removed() }
}

fn mark_used(unit: &mut Unit, scratch: &mut Scratch) {
    reset(&mut scratch.is_used, unit.func.dfg.num_values(), false);
    scratch.removable.clear();
    reset(&mut scratch.is_named, unit.func.sized_stack_slots.len(), false);
    if !scratch.arguments.is_empty() {
        scratch.arguments = Map::default();
    }
    if unit.scan.census.has_volatile {
        unit.need_scan();
        let volatile = unit.scan.ops.iter().filter(|op| op.is_volatile);
        volatile.filter_map(|op| op.value.expand()).for_each(|it| scratch.mark(&unit.func.dfg, it));
    }
    let (func, cfg) = (&*unit.func, &*unit.cfg);
    let dfg = &func.dfg;
    for node in cfg.nodes() {
        for inst in func.layout.block_insts(cfg.block(node)) {
            if is_removable(dfg, inst) {
                scratch.removable.push(inst);
            } else {
                scratch.mark_args(dfg, inst);
            }
        }
        handler_contexts(dfg, cfg.terminator(node)).for_each(|it| scratch.mark(dfg, it));
    }
    while let Some(value) = scratch.pending.pop() {
        match dfg.value_def(value) {
            ValueDef::Result(inst, _) => match dfg.insts[inst] {
                InstructionData::UnaryImm { .. } => {}
                InstructionData::StackAddr { stack_slot, .. } => {
                    scratch.is_named[stack_slot.index()] = true
                }
                _ => scratch.mark_args(dfg, inst),
            },
            ValueDef::Param(block, index) => {
                if let Some(node) = cfg.node(block) {
                    mark_arguments(scratch, dfg, cfg, node, index);
                }
            }
            ValueDef::Union(..) => {}
        }
    }
}

fn mark_arguments(scratch: &mut Scratch, dfg: &DataFlowGraph, cfg: &Cfg, node: Node, param: usize) {
    let edges = cfg.predecessors(node);
    if param < NEAR_PARAMS {
        return edges
            .iter()
            .filter_map(|it| it.arg(dfg, param))
            .for_each(|it| scratch.mark(dfg, it));
    }
    let arguments = scratch.arguments.remove(&node).unwrap_or_else(|| cfg.arguments(dfg, node));
    let own = arguments.iter().skip(param).step_by(dfg.num_block_params(cfg.block(node)));
    own.flatten().for_each(|&it| scratch.mark(dfg, it));
    scratch.arguments.insert(node, arguments);
}
