//! What callees, collectors and other threads do to a running program. The reference run chooses,
//! and both runs apply the choice.

use super::memory::CHUNK;
use super::trace::{Event, Fate, Moment, Place, Response};
use super::value::{Byte, Val, Vals};
use super::{Machine, Stop};
use crate::world::{TRANSIENT, mix};
use clif_memopt::facts::Memory as Part;
use cranelift_codegen::ir::Opcode;
use fastrand::Rng;
use std::ops::Range;

/// How much of the heap, and of each object, one response may rewrite.
const MAX_CHUNKS: usize = 24;

impl Machine<'_> {
    pub(super) fn rng(&self) -> Rng {
        Rng::with_seed(mix(self.world.seed, self.time() as u64))
    }

    pub(super) fn noise(&self, rng: &mut Rng, len: usize) -> Vec<Byte> {
        let words = std::iter::repeat_with(|| self.world.word(rng.u64(..)).to_le_bytes());
        words.flatten().take(len).map(Byte::known).collect()
    }

    /// A point where others see all visible memory and may change it.
    pub(super) fn barrier(&mut self, moment: Moment) -> Result<(), Stop> {
        let runs_code = match moment {
            Moment::Barrier(opcode) => opcode.is_safepoint(),
            _ => matches!(moment, Moment::Destroy(_)),
        };
        let is_debug = matches!(moment, Moment::Barrier(Opcode::SequencePoint | Opcode::Debugtrap));
        self.observe(moment, Vec::new(), &Part::Anything)?;
        if is_debug || self.world.native {
            return Ok(());
        }
        let choose = |machine: &Self| {
            let mut rng = machine.rng();
            let mut response = machine.meddle(&mut rng, &Part::Anything, &[], &[]);
            if runs_code {
                machine.disturb_runtime(&mut rng, &mut response, true);
            }
            response
        };
        self.respond(&[], choose).map(drop)
    }

    /// Rewrites about half of the memory within `reach` that the program has used.
    pub(super) fn meddle(
        &self,
        rng: &mut Rng,
        reach: &Part,
        spared: &[Range<u64>],
        args: &[Val],
    ) -> Response {
        let mut response = Response::default();
        if self.world.calm || *reach == Part::Nothing {
            return response;
        }
        let heap = self.memory.chunks.iter().rev().take(MAX_CHUNKS);
        let heap = heap.map(|chunk| (Val::known(chunk.address), CHUNK));
        let objects = self.escaped.iter().flat_map(|&id| {
            let pieces = self.memory.objects[id].bytes.chunks(CHUNK).take(MAX_CHUNKS).enumerate();
            pieces.map(move |(i, it)| {
                (self.memory.pointer_to(id).offset((i * CHUNK) as i64), it.len())
            })
        });
        for (pointer, len) in heap.chain(objects) {
            if rng.bool() || self.memory.locate(&pointer, len as u64, true).is_err() {
                continue;
            }
            let bytes = pointer.low()..pointer.low() + len as u64;
            let is_spared = spared.iter().any(|it| it.start < bytes.end && bytes.start < it.end);
            if is_spared || self.frozen.covers(&bytes) {
                continue;
            }
            let runs = match reach {
                Part::Anything => vec![(0, len)],
                _ => (0..len)
                    .filter(|&i| self.is_within(reach, bytes.start + i as u64))
                    .map(|i| (i, 1))
                    .collect(),
            };
            for (start, len) in runs {
                if let Some(place) = self.place_of(&pointer.offset(start as i64), args) {
                    response.writes.push((place, self.noise(rng, len)));
                }
            }
        }
        response
    }

    fn place_of(&self, pointer: &Val, args: &[Val]) -> Option<Place> {
        let Some(id) = pointer.object() else { return Some(Place::Heap(pointer.low())) };
        if !self.world.native {
            return Some(Place::Object(id, pointer.low() - self.memory.objects[id].address));
        }
        // The native runtime finds an object only through an argument.
        let index = args.iter().position(|arg| arg.object() == Some(id))?;
        Some(Place::Argument(index, pointer.low().wrapping_sub(args[index].low()) as i64))
    }

    /// Adds what only code that may write anything can do.
    pub(super) fn disturb_runtime(&self, rng: &mut Rng, response: &mut Response, may_unmap: bool) {
        if self.world.calm || self.world.native {
            return;
        }
        let may_unmap = may_unmap && !self.terms.stays_mapped && !self.frozen.covers(&TRANSIENT);
        response.unmaps = (may_unmap && rng.bool()).then_some(TRANSIENT.start);
        response.moves_roots = rng.bool().then(|| rng.u8(1..));
        response.releases = self.counts.spare().filter(|_| rng.bool()).collect();
    }

    /// Applies the world's next response, which `choose` makes up if this is the reference.
    pub(super) fn respond(
        &mut self,
        args: &[Val],
        choose: impl FnOnce(&Self) -> Response,
    ) -> Result<(Vals, Fate), Stop> {
        let time = self.time();
        if let Some(replay) = &mut self.replay {
            let response = replay.response()?;
            self.apply(response, args, time)?;
            return Ok((response.results.clone(), response.fate));
        }
        let response = choose(self);
        self.apply(&response, args, time)?;
        let outcome = (response.results.clone(), response.fate);
        self.events.push(Event::Response(response));
        Ok(outcome)
    }

    pub(super) fn apply(
        &mut self,
        response: &Response,
        args: &[Val],
        time: usize,
    ) -> Result<(), Stop> {
        self.idle_load = None;
        for (number, (place, bytes)) in response.writes.iter().enumerate() {
            let address = match (*place, &self.replay) {
                (Place::Argument(index, offset), _) => {
                    let pointer = args[index].offset(offset);
                    self.write_range(&pointer, bytes)?;
                    self.plant_secret((time, number), pointer.low(), bytes);
                    continue;
                }
                (Place::Heap(address), _) => address,
                (Place::Object(id, offset), None) => self.memory.objects[id].address + offset,
                (Place::Object(id, offset), Some(replay)) => self.range(
                    &Val::known(replay.address_of(id) + offset),
                    bytes.len() as u64,
                    true,
                )?,
            };
            let range = address..address + bytes.len() as u64;
            if self.frozen.covers(&range) {
                return Err(Stop::undefined("the world changes what a readonly load read"));
            }
            self.frozen.note_write(range);
            self.memory.write(address, bytes, false);
            self.plant_secret((time, number), address, bytes);
        }
        self.memory.unmapped_pages.extend(response.unmaps);
        for &(object, references) in &response.releases {
            self.counts.give_up(self.world.seed, object, references)?;
        }
        if let Some(distance) = response.moves_roots {
            self.move_roots(distance);
        }
        Ok(())
    }

    fn move_roots(&mut self, distance: u8) {
        for (address, _) in self.roots() {
            let mut low = self.memory.peek(address, 1);
            low[0] = if low[0].arbitrary == 0 {
                Byte::known(low[0].bits ^ distance)
            } else {
                Byte::ARBITRARY
            };
            self.memory.write(address, &low, false);
        }
    }
}
