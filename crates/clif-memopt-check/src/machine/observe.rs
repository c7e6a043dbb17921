//! What the world can see of a running program.

use super::memory::Kind;
use super::trace::{Event, Moment, ObjectView, Observation, Pin};
use super::value::{Byte, Val, pointer_in};
use super::{Frame, Machine, Stop};
use crate::world::mix;
use clif_memopt::facts::Memory as Part;
use cranelift_codegen::ir::{DebugTag, StackSlot, TrapCode};

impl Machine<'_> {
    /// Lets the world see a trap, which ends the run.
    pub(super) fn trap(&mut self, code: TrapCode) -> Stop {
        let seen = self.observe(Moment::Trap(code), Vec::new(), &self.terms.visible_after_trap);
        seen.err().unwrap_or(Stop::Ended)
    }

    /// Records what is visible, or in a replay compares it with the record.
    pub(super) fn observe(
        &mut self,
        moment: Moment,
        values: Vec<Vec<Byte>>,
        sight: &Part,
    ) -> Result<(), Stop> {
        self.idle_load = None;
        if self.replay.is_some() {
            return self.compare(&moment, &values, sight);
        }
        let observation = self.look(moment, values, sight);
        self.events.push(Event::Observation(observation));
        Ok(())
    }

    fn look(&mut self, moment: Moment, mut values: Vec<Vec<Byte>>, sight: &Part) -> Observation {
        values.iter_mut().for_each(|bytes| self.follow_pointers(bytes));
        let (mut heap, mut objects) = (Vec::new(), Vec::new());
        if *sight != Part::Nothing {
            let changed = self.memory.chunks.iter().filter(|chunk| chunk.changed);
            heap.extend(changed.map(|chunk| (chunk.address, chunk.bytes)));
            heap.iter_mut().for_each(|(address, bytes)| self.reveal(*address, bytes, sight));
            if matches!(moment, Moment::Return | Moment::Unwind | Moment::Trap(_)) {
                self.return_exclusive_memory();
            }
            // Looking at one object may bring more to light.
            let mut next = 0;
            while let Some(&id) = self.escaped.get(next) {
                next += 1;
                let object = &self.memory.objects[id];
                if object.live {
                    let (address, mut bytes) = (object.address, object.bytes.clone());
                    self.reveal(address, &mut bytes, sight);
                    objects.push(ObjectView { id, address, bytes });
                }
            }
        }
        let (has_srcloc, pins) =
            (self.has_srcloc() && !self.lost_srcloc, self.pins(&moment, sight));
        let sees_whole_heap = *sight == Part::Anything;
        let (borrowed, stack_trace) = (Vec::new(), self.stack_trace(&moment));
        Observation {
            moment,
            has_srcloc,
            stack_trace,
            values,
            borrowed,
            heap,
            sees_whole_heap,
            objects,
            pins,
        }
    }

    /// At the end, the caller sees the memory behind no-alias parameters again.
    fn return_exclusive_memory(&mut self) {
        let exclusive = self.memory.objects.iter().take_while(|it| it.kind == Kind::Exclusive);
        for id in 0..exclusive.count() {
            if !self.escaped.contains(&id) {
                self.escaped.push(id);
            }
        }
    }

    /// Hides the bytes that are out of sight, and follows the pointers in the others.
    fn reveal(&mut self, address: u64, bytes: &mut [Byte], sight: &Part) {
        if *sight != Part::Anything {
            let hidden = (address..).zip(&mut *bytes).filter(|(at, _)| !self.is_within(sight, *at));
            hidden.for_each(|(_, byte)| *byte = Byte::ARBITRARY);
        }
        self.follow_pointers(bytes);
    }

    /// Makes the objects that `bytes` point to escape. A pointer to a dead one means nothing.
    fn follow_pointers(&mut self, bytes: &mut [Byte]) {
        for start in 0..bytes.len() {
            match pointer_in(&bytes[start..]) {
                Some((id, _)) if !self.memory.objects[id].live => bytes[start] = Byte::ARBITRARY,
                Some((id, _)) if !self.escaped.contains(&id) => self.escaped.push(id),
                _ => {}
            }
        }
    }

    /// Whether a byte is known to lie in a part of memory, as the running function names it.
    pub(super) fn is_within(&self, part: &Part, address: u64) -> bool {
        match (part, self.frames.last()) {
            (Part::Regions(ids), Some(frame)) => self.regions.is_in(frame.scope, address, ids),
            _ => *part == Part::Anything,
        }
    }

    pub(super) fn stack_trace(&self, moment: &Moment) -> u64 {
        let is_taken =
            self.terms.keeps_frames && matches!(moment, Moment::Call(_) | Moment::Trap(_));
        let frames = self.frames.iter().filter(|_| is_taken);
        frames.fold(0, |hash, frame| mix(hash, frame.body.index as u64 + 1))
    }

    /// A caller without source locations may be unable to hold those of what is inlined into it,
    /// so every call in progress must have one too.
    pub(super) fn has_srcloc(&self) -> bool {
        let is_located = |frame: &Frame| !frame.body.func.srcloc(frame.inst).is_default();
        !self.frames.is_empty() && self.frames.iter().all(is_located)
    }

    /// The addresses and sizes of the references that the stack maps of all frames name.
    pub(super) fn roots(&self) -> Vec<(u64, usize)> {
        let mut roots = Vec::new();
        for frame in &self.frames {
            for entry in frame.body.func.dfg.user_stack_map_entries(frame.inst).unwrap_or_default()
            {
                let id = frame.objects.start + entry.slot.as_u32() as usize;
                let address = self.memory.objects[id].address + u64::from(entry.offset);
                if self.memory.room_in(id, address) >= Some(entry.ty.bytes().into()) {
                    roots.push((address, entry.ty.bytes() as usize));
                }
            }
        }
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    /// The words that the frames keep only for a collector that scans the stack.
    pub(super) fn scanned_roots(&self) -> Vec<(Pin, Vec<Byte>)> {
        let ids = self.frames.iter().flat_map(|frame| {
            frame.body.roots().iter().map(|slot| frame.objects.start + slot.as_u32() as usize)
        });
        let words = ids.map(|id| &self.memory.objects[id].bytes);
        // A constant is no object, and a small number may be one in disguise.
        let is_object = |word: u64| word >> 32 != 0 && self.foreign_words.contains(&word);
        let objects = words.filter(|word| Val::from_bytes(word).exact().is_some_and(is_object));
        objects.map(|word| (Pin::Root, word.clone())).collect()
    }

    /// Whether that collector finds a word.
    pub(super) fn stack_holds(&self, word: &[Byte]) -> bool {
        let mut ids = self.frames.iter().flat_map(|frame| frame.objects.clone());
        ids.any(|id| self.memory.objects[id].bytes.chunks(8).any(|found| found == word))
    }

    /// What the embedder finds by walking the stack.
    pub(super) fn pins(&mut self, moment: &Moment, sight: &Part) -> Vec<(Pin, Vec<Byte>)> {
        let mut pins = Vec::new();
        if *sight != Part::Anything {
            return pins;
        }
        let contents = |frame: &Frame, slot: StackSlot| {
            self.memory.objects[frame.objects.start + slot.as_u32() as usize].bytes.clone()
        };
        for frame in &self.frames {
            let func = frame.body.func;
            let keyed =
                func.sized_stack_slots.iter().filter_map(|(slot, data)| Some((slot, data.key?)));
            pins.extend(keyed.map(|(slot, key)| (Pin::Keyed(key.bits()), contents(frame, slot))));
            if matches!(moment, Moment::Call(_) | Moment::Barrier(_)) {
                // The innermost frame's tags describe it; inlining may drop an untagged site's.
                let is_tagged =
                    self.frames.last().is_some_and(|it| it.body.func.debug_tags.has(it.inst));
                let tags = func.debug_tags.get(frame.inst).iter().filter(|_| is_tagged);
                pins.extend(tags.map(|tag| match *tag {
                    DebugTag::StackSlot(slot) => (Pin::DebugSlot, contents(frame, slot)),
                    DebugTag::User(tag) => (Pin::DebugTag, Val::known(tag).bytes()[..4].to_vec()),
                }));
            }
        }
        let is_poll = matches!(moment, Moment::Barrier(opcode) if opcode.is_safepoint());
        if is_poll || matches!(moment, Moment::Call(_) | Moment::Destroy(_)) {
            let roots = self.roots().into_iter();
            pins.extend(
                roots.map(|(address, len)| (Pin::StackMap, self.memory.peek(address, len))),
            );
        }
        pins
    }
}
