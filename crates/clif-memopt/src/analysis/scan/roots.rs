//! Finds the slots that only a collector which scans the stack can be meant to see.

use super::{Kind, Scan};
use crate::analysis::cfg::Cfg;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::{DataFlowGraph, StackSlot};
use cranelift_entity::EntityRef;

const POINTER_BYTES: u32 = 8;

impl Scan {
    /// The private, pointer-sized slots that are never read, and are written before an unknown
    /// call. One may be listed twice.
    pub(crate) fn roots(&self, dfg: &DataFlowGraph, cfg: &Cfg) -> Vec<StackSlot> {
        let last_call = self
            .ops
            .keyed()
            .rfind(|(_, op)| op.kind == Kind::Opaque && dfg.insts[op.inst].opcode().is_call());
        let Some((last_call, call)) = last_call.filter(|_| self.census.slot_addresses > 0) else {
            return Vec::new();
        };
        let mut is_read = vec![false; self.objects.len()];
        for object in
            self.ops.iter().filter(|op| op.is_reader()).filter_map(|op| op.origin.object())
        {
            is_read[object.index()] = true;
        }
        // In a cycle the call may come round again after any write.
        let cycle = cfg.cycle_span(call.node());
        let ops =
            self.ops[..last_call].iter().chain(cycle.flat_map(|node| &self.ops[self.ops_in(node)]));
        let written = ops.filter(|op| op.is_writer() && op.size == POINTER_BYTES);
        let is_root = |slot: &StackSlot| {
            let data = &self.objects[Self::slot_object(*slot)];
            data.readable == POINTER_BYTES && data.is_private() && !is_read[slot.index()]
        };
        written.filter_map(|op| self.slot_of(op)).filter(is_root).collect()
    }
}
