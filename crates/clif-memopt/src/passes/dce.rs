//! Removes what nothing uses: pure instructions, `notrap` loads and block parameters.
//!
//! Cranelift drops pure instructions itself, but keeps unused loads, and parameters that only
//! feed each other round a loop.
//!
//! # Soundness
//!
//! Everything with an effect is kept, and so is all that it is computed from. A load that can
//! trap, or that is volatile, has an effect.

use crate::analysis::reset;
use crate::model::access::Access;
use crate::model::callees::handler_contexts;
use crate::model::effect::is_removable;
use crate::rewrite::edges::{Fate, prune_params};
use crate::rewrite::values::remove;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{DataFlowGraph, Inst, Value, ValueDef};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

#[derive(Default)]
pub(crate) struct Scratch {
    is_used: Vec<bool>,
    /// The used values whose inputs are not yet marked.
    pending: Vec<Value>,
    /// The instructions that go unless a result is used.
    removable: Vec<Inst>,
}

impl Scratch {
    #[inline]
    fn mark(&mut self, dfg: &DataFlowGraph, value: Value) {
        if !self.is_used[value.index()] {
            self.is_used[value.index()] = true;
            let value = dfg.resolve_aliases(value);
            self.is_used[value.index()] = true;
            self.pending.push(value);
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
    let load = removable.iter().find(|&&inst| Access::decode(dfg, inst).is_some());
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
    unit.instructions_changed();
}

fn mark_used(unit: &mut Unit, scratch: &mut Scratch) {
    reset(&mut scratch.is_used, unit.func.dfg.num_values(), false);
    scratch.removable.clear();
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
            ValueDef::Result(inst, _) => scratch.mark_args(dfg, inst),
            ValueDef::Param(block, index) => {
                let edges = cfg.node(block).map_or(&[][..], |node| cfg.predecessors(node));
                edges
                    .iter()
                    .filter_map(|it| it.arg(dfg, index))
                    .for_each(|it| scratch.mark(dfg, it));
            }
            ValueDef::Union(..) => {}
        }
    }
}
