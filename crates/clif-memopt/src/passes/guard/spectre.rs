//! Finds the values from which Spectre guards are computed.

use crate::analysis::reset;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, Opcode, Value, ValueDef};
use cranelift_entity::EntityRef;

#[derive(Default)]
pub(super) struct Inputs {
    /// Empty until a function with guards has been searched.
    is_input: Vec<bool>,
    pending: Vec<Value>,
}

impl Inputs {
    pub(super) fn forget(&mut self) {
        self.is_input.clear();
    }

    pub(super) fn find(&mut self, unit: &Unit) {
        if !self.is_input.is_empty() || !unit.scan.census.has_spectre_guard {
            return;
        }
        let (func, dfg, cfg) = (&*unit.func, &unit.func.dfg, &*unit.cfg);
        reset(&mut self.is_input, dfg.num_values(), false);
        for inst in (0..dfg.num_insts()).map(Inst::new) {
            if dfg.insts[inst].opcode() == Opcode::SelectSpectreGuard
                && func.layout.inst_block(inst).is_some()
            {
                self.pending.extend(dfg.inst_args(inst));
            }
        }
        while let Some(value) = self.pending.pop().map(|it| dfg.resolve_aliases(it)) {
            if core::mem::replace(&mut self.is_input[value.index()], true) {
                continue;
            }
            match dfg.value_def(value) {
                ValueDef::Result(inst, _) => self.pending.extend(dfg.inst_args(inst)),
                ValueDef::Param(block, index) => {
                    let edges = cfg.node(block).map_or(&[][..], |it| cfg.predecessors(it));
                    self.pending.extend(edges.iter().filter_map(|it| it.arg(dfg, index)));
                }
                ValueDef::Union(..) => {}
            }
        }
    }

    pub(super) fn contains(&self, value: Value) -> bool {
        !self.is_input.is_empty() && self.is_input[value.index()]
    }
}
