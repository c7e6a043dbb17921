//! Accesses that must stay as they are written.

use super::Machine;
use super::memory::Kind;
use super::trace::VolatileAccess;
use super::value::Val;
use crate::release;
use cranelift_codegen::ir::{AliasRegionData, MemFlagsData};

/// The description of the region that marks an access as volatile, and promises nothing.
pub(crate) const MARK: &str = "volatile";

pub(super) fn is_mark(region: &AliasRegionData) -> bool {
    region.description == MARK
}

impl Machine<'_> {
    pub(super) fn note_if_volatile(
        &mut self,
        flags: MemFlagsData,
        (address, len): (u64, usize),
        is_store: bool,
        value: &Val,
    ) {
        let (frame, id) = (self.frame(), self.memory.object_at(address));
        let object = id.map(|id| (id, &self.memory.objects[id]));
        let region = flags.alias_region().map(|it| &frame.body.func.dfg.alias_regions[it]);
        let all = self.code.all_volatile || self.terms.keeps_visible_accesses;
        // An implied access must stay, but a replay cannot tell that it is one.
        let (is_marked, is_implied) = match (object, region) {
            _ if release::is_volatile(flags) || region.is_some_and(is_mark) => (true, false),
            (Some((id, object)), _) => (
                // A callee cannot know that it was given a volatile slot.
                object.volatile && frame.objects.contains(&id),
                all && (object.kind != Kind::Slot || self.escaped.contains(&id)),
            ),
            (None, Some(it)) => (all || self.code.facts.is_volatile_region(it.user_id), false),
            (None, None) => (all, frame.body.declares_volatile_region),
        };
        let position = match object {
            Some((_, object)) => object.volatile.then(|| address - object.address),
            None => Some(address),
        };
        let in_slot = object.is_some();
        let access = VolatileAccess { time: self.time(), is_store, in_slot, position, len };
        // Inlining may bring untagged accesses under a declaration, or out of one.
        self.marked_volatile +=
            usize::from(is_marked || is_implied && !in_slot && self.replay.is_none());
        match &mut self.replay {
            Some(replay) => replay.access(access, value),
            None if is_marked || is_implied => self.volatile.push((access, *value)),
            None => {}
        }
    }
}
