//! Takes pinned slots and volatile memory out of the passes' reach.

use super::walk::{Surroundings, Walk};
use super::{Kind, ObjectData, Op, Scan};
use crate::analysis::index::OpIndex;
use crate::model::constant::literal;
use crate::remark::Obstacle;
use cranelift_codegen::ir::{DebugTag, Function, Inst, StackSlot};

impl ObjectData {
    pub(super) fn pin(&mut self, why: Obstacle, blame: Option<Inst>) {
        (self.is_pinned, self.exposed_from, self.escape) =
            (true, OpIndex::FIRST, Some((why, blame)));
    }
}

impl Walk<'_> {
    /// Pins the slots that a collector or debugger looks at during the current instruction.
    pub(super) fn pin_observed_slots(&mut self) {
        let mapped = self.func.dfg.user_stack_map_entries(self.inst).unwrap_or_default();
        let tagged = self.func.debug_tags.get(self.inst).iter().filter_map(|tag| match *tag {
            DebugTag::StackSlot(slot) => Some(slot),
            DebugTag::User(_) => None,
        });
        for slot in mapped.iter().map(|entry| entry.slot).chain(tagged) {
            self.scan.census.has_pinned_slot = true;
            self.scan.objects[Scan::slot_object(slot)].pin(Obstacle::Pinned, Some(self.inst));
        }
    }
}

impl Scan {
    /// Pins those of `roots`, which is sorted, that are given what may be a pointer into the heap.
    pub(super) fn pin_roots(&mut self, func: &Function, roots: &[StackSlot]) {
        for at in self.ops.keys().take_while(|_| !roots.is_empty()) {
            let op = &self.ops[at];
            let may_be_reference = match op.kind {
                Kind::Store => {
                    !self.is_slot_address(op.value())
                        && literal(&func.dfg, op.value()).is_none_or(|it| it >= 4096)
                }
                kind => kind == Kind::CopyTo,
            };
            if let Some(slot) =
                self.slot_of(op).filter(|it| may_be_reference && roots.binary_search(it).is_ok())
            {
                self.objects[Self::slot_object(slot)].pin(Obstacle::Pinned, None);
                self.census.has_pinned_slot = true;
            }
        }
    }

    /// Demotes each access to such memory to a read or write that must stay as it is.
    pub(super) fn freeze_volatile(&mut self, func: &Function, around: &Surroundings) {
        let facts = around.callees.facts;
        let all_visible = facts.all_volatile || around.keeps_visible_memory;
        let mut all_tagged = all_visible;
        let slots = around.own.iter().flat_map(|it| &it.volatile_slots);
        for &slot in slots.filter(|&&it| func.sized_stack_slots.is_valid(it)) {
            let data = &mut self.objects[Self::slot_object(slot)];
            // Once its address is loose, any pointer may be to it.
            all_tagged |= !data.is_private();
            data.pin(Obstacle::Volatile, None);
            self.census.has_pinned_slot = true;
        }
        let all_untagged = all_tagged || around.has_volatile_region(func);
        if !all_untagged && !self.census.has_pinned_slot {
            return;
        }
        let is_volatile = |scan: &Self, op: &Op| {
            let slot = scan.slot_of(op).map(|it| &scan.objects[Self::slot_object(it)]);
            match (slot, op.region.expand()) {
                (Some(slot), _) if slot.is_pinned => true,
                (Some(slot), _) if all_visible => !slot.is_private(),
                (Some(_), None) => false,
                (_, Some(region)) if func.dfg.alias_regions.is_valid(region) => {
                    all_tagged || facts.is_volatile_region(func.dfg.alias_regions[region].user_id)
                }
                _ => all_untagged,
            }
        };
        for at in self.ops.keys() {
            let op = self.ops[at];
            let is_marker = op.kind == Kind::Reset && op.address.is_none();
            if (op.is_reader() || op.is_writer()) && !is_marker && is_volatile(self, &op) {
                self.census.has_volatile = true;
                self.freeze(at);
            }
        }
    }

    fn freeze(&mut self, at: OpIndex) {
        let both_ends = match self.ops[at].kind {
            Kind::CopyFrom => at.through(at + 1),
            Kind::CopyTo => (at - 1).through(at),
            _ => at.through(at),
        };
        for op in &mut self.ops[both_ends] {
            op.is_volatile = true;
            op.kind = match op.kind {
                Kind::Free => Kind::Opaque,
                _ if op.is_reader() => Kind::Read,
                _ => Kind::Write,
            };
        }
    }
}
