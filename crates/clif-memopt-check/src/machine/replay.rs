//! Runs the output against the trace of the input.

use super::memory::{CHUNK, Kind};
use super::trace::{Event, Moment, Observation, Pin, Response, Trace, VolatileAccess};
use super::value::{Byte, ObjectId, Val, pointer_in};
use super::{Code, Machine, Passed, Stop, Terms};
use crate::input::Input;
use clif_memopt::facts::Memory as Part;
use std::collections::BTreeMap;

/// How closely a replay is held to the reference.
#[derive(Clone, Copy)]
pub(crate) struct Scrutiny {
    /// Also check what Cranelift's own passes do not preserve: volatile accesses and source
    /// locations.
    pub(crate) before_cranelift: bool,
    /// The input has `can_move` loads, so the output may load what the reference did not.
    pub(crate) loads_may_move: bool,
}

pub(crate) enum Replayed {
    /// It behaves alike, though these values that were clean are not.
    Agrees {
        dirty: Vec<Passed>,
        executed: u64,
    },
    Differs(String),
    /// A load faults that the reference did not make, and that may be one which can move.
    Hoisted(String),
    /// It stopped in this way, somewhere beyond the end of an unfinished reference.
    Outran(String),
    /// The interpreter could not tell.
    Unknown(String),
}

pub(super) struct Replay<'a> {
    trace: &'a Trace,
    scrutiny: Scrutiny,
    pub(super) next_event: usize,
    /// Where the reference's escaped objects lie in this run.
    addresses: BTreeMap<ObjectId, u64>,
    volatile_matched: usize,
}

/// Runs function `entry` of the output, and compares it with the reference.
pub(crate) fn replay(
    code: &Code,
    terms: &Terms,
    entry: usize,
    input: &Input,
    trace: &Trace,
    scrutiny: Scrutiny,
) -> Replayed {
    // Split edges, guards and inlined bodies add blocks.
    let fuel =
        if trace.unfinished && trace.events.is_empty() { 2 } else { 16 } * trace.fuel_used + 200;
    let mut machine =
        Machine::new(code, terms, input.world, fuel, Some(Replay::new(trace, scrutiny)));
    let stop = machine.run(entry, &input.args);
    let replay = machine.replay.as_ref().expect("it was given above");
    let difference = match stop {
        // Such a call need not be made, if nothing uses its block.
        Stop::Differs(_) | Stop::Undefined(_) if machine.lacks_failed_allocation(replay) => {
            return Replayed::Unknown("an allocation that sets errno is removed".into());
        }
        Stop::Differs(how) => Some(how),
        Stop::LongJump => Some("a `longjmp` finds no frame to return to".into()),
        Stop::Hoisted(how) if replay.has_outrun() => return Replayed::Unknown(how),
        Stop::Hoisted(how) => return Replayed::Hoisted(how),
        Stop::Undefined(why) if replay.has_outrun() => {
            return Replayed::Outran(format!("the output is undefined: {why}"));
        }
        Stop::Undefined(why) => Some(format!("the output is undefined: {why}")),
        Stop::Unsupported(why) => return Replayed::Unknown(why),
        Stop::EndedEarly => return Replayed::Outran("the output ends".into()),
        Stop::OutOfFuel if replay.next_event < trace.events.len() => {
            Some(format!("the output runs on without reaching {}", replay.describe_next()))
        }
        Stop::OutOfFuel => None,
        Stop::Ended | Stop::Throw(_) => machine.audit(replay),
    };
    let is_dirty = |it: &Passed| it.0 < replay.next_event && !machine.clean.contains(it);
    let dirty = trace.clean.iter().copied().filter(is_dirty).collect();
    difference.map_or(Replayed::Agrees { dirty, executed: machine.executed }, Replayed::Differs)
}

fn hex(bytes: &[Byte]) -> String {
    let each = bytes
        .iter()
        .map(|it| if it.arbitrary == 0xff { "??".into() } else { format!("{:02x}", it.bits) });
    each.collect::<Vec<_>>().join(" ")
}

impl<'a> Replay<'a> {
    fn new(trace: &'a Trace, scrutiny: Scrutiny) -> Self {
        let objects = trace.memory.objects.iter().take_while(|it| it.kind == Kind::Exclusive);
        let addresses = objects.map(|it| it.address).enumerate().collect();
        Self { trace, scrutiny, next_event: 0, addresses, volatile_matched: 0 }
    }

    fn has_outrun(&self) -> bool {
        // The last event may be a callee's response, which takes no fuel.
        let rest = &self.trace.events[self.next_event..];
        self.trace.unfinished && matches!(rest, [] | [Event::Response(_)])
    }

    fn describe_next(&self) -> String {
        match self.trace.events.get(self.next_event) {
            Some(Event::Observation(it)) => it.moment.to_string(),
            Some(Event::Wake(_)) => "a poll that another thread answers".into(),
            _ => "the end".into(),
        }
    }

    fn unexpected(&self, what: impl std::fmt::Display) -> Stop {
        Stop::Differs(format!(
            "the output reaches {what} where the input reaches {}",
            self.describe_next()
        ))
    }

    fn observation(&mut self, moment: &Moment) -> Result<&'a Observation, Stop> {
        match self.trace.events.get(self.next_event) {
            Some(Event::Observation(it)) if it.moment == *moment => {
                self.next_event += 1;
                Ok(it)
            }
            None if self.trace.unfinished => Err(match moment {
                Moment::Return | Moment::Unwind | Moment::Trap(_) => Stop::EndedEarly,
                _ => Stop::OutOfFuel,
            }),
            _ => Err(self.unexpected(moment)),
        }
    }

    pub(super) fn response(&mut self) -> Result<&'a Response, Stop> {
        let Some(Event::Response(response)) = self.trace.events.get(self.next_event) else {
            return Err(self.unexpected("a callee's response"));
        };
        self.next_event += 1;
        Ok(response)
    }

    pub(super) fn wake(&mut self) -> Option<&'a Response> {
        let Event::Wake(response) = self.trace.events.get(self.next_event)? else { return None };
        self.next_event += 1;
        Some(response)
    }

    pub(super) fn is_at(&self, moment: &Moment) -> bool {
        self.trace.events.get(self.next_event).is_some_and(|event| event.is_at(moment))
    }

    /// The addresses of the objects that the world has found.
    pub(super) fn escaped(&self) -> impl Iterator<Item = u64> {
        self.addresses.values().copied()
    }

    pub(super) fn address_of(&self, id: ObjectId) -> u64 {
        self.addresses[&id]
    }

    /// The reference's volatile accesses must be a subsequence of all that this run makes.
    pub(super) fn access(&mut self, access: VolatileAccess, found: &Val) {
        let expected = self.trace.volatile.get(self.volatile_matched);
        let matches = |(it, value): &(_, Val)| {
            *it == access && (value.bits ^ found.bits) & !value.arbitrary == 0
        };
        self.volatile_matched += usize::from(expected.is_some_and(matches));
    }

    /// Checks bytes against what the reference saw, and learns where its objects lie.
    fn check(
        &mut self,
        expected: &[Byte],
        actual: &[Byte],
        what: impl Fn() -> String,
    ) -> Result<(), String> {
        if expected.len() != actual.len() {
            return Err(format!("{} has {} bytes, not {}", what(), actual.len(), expected.len()));
        }
        for i in 0..expected.len() {
            if let Some((id, address)) = pointer_in(&expected[i..]) {
                let offset = address.wrapping_sub(self.trace.memory.objects[id].address);
                let start = Val::from_bytes(&actual[i..i + 8]).low().wrapping_sub(offset);
                if *self.addresses.entry(id).or_insert(start) != start {
                    return Err(format!("{} points elsewhere at byte {i}", what()));
                }
            } else if !expected[i].allows(actual[i].bits) {
                let shown = i..expected.len().min(i + 8);
                let (was, is) = (hex(&expected[shown.clone()]), hex(&actual[shown]));
                return Err(format!(
                    "{} differs from byte {i} on: the input has [{was}], the output [{is}]",
                    what()
                ));
            }
        }
        Ok(())
    }
}

impl<'a> Machine<'a> {
    pub(super) fn is_after_cranelift(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| !replay.scrutiny.before_cranelift)
    }

    fn lacks_failed_allocation(&self, replay: &Replay) -> bool {
        let times = replay.trace.failed_allocations.iter();
        times.filter(|&&time| time <= replay.next_event).count() > self.failed_allocations.len()
    }

    pub(super) fn trusts_can_move(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| replay.scrutiny.loads_may_move)
    }

    pub(super) fn compare(
        &mut self,
        moment: &Moment,
        values: &[Vec<Byte>],
        sight: &Part,
    ) -> Result<(), Stop> {
        let mut replay = self.replay.take().expect("only a replay compares");
        let outcome = replay.observation(moment).and_then(|expected| {
            let compared = self.compare_with(&mut replay, expected, values, sight);
            compared.map_err(|how| Stop::Differs(format!("at {moment}, {how}")))
        });
        if replay.has_outrun() {
            self.fuel = self.fuel.min(2 * replay.trace.fuel_used);
        }
        self.replay = Some(replay);
        outcome
    }

    fn compare_with(
        &mut self,
        replay: &mut Replay,
        expected: &Observation,
        values: &[Vec<Byte>],
        sight: &Part,
    ) -> Result<(), String> {
        if expected.values.len() != values.len() {
            return Err("the number of values differs".into());
        }
        for (i, (expected, actual)) in expected.values.iter().zip(values).enumerate() {
            replay.check(expected, actual, || format!("value {i}"))?;
        }
        self.compare_heap(replay, expected)?;
        self.compare_objects(replay, expected)?;
        let pins = self.pins(&expected.moment, sight);
        for (pin, bytes) in &expected.pins {
            let agrees = |found: &[Byte]| {
                found.len() == bytes.len() && bytes.iter().zip(found).all(|(a, b)| a.allows(b.bits))
            };
            let is_found = match pin {
                Pin::Root => self.stack_holds(bytes),
                _ => pins.iter().any(|(kind, found)| kind == pin && agrees(found)),
            };
            if !is_found {
                return Err(format!("the frames lack the input's {pin:?} entry [{}]", hex(bytes)));
            }
        }
        if expected.stack_trace != self.stack_trace(&expected.moment) {
            return Err("a stack trace shows other functions".into());
        }
        if replay.scrutiny.before_cranelift && expected.has_srcloc && !self.has_srcloc() {
            return Err("the source location is lost".into());
        }
        Ok(())
    }

    fn compare_heap(&mut self, replay: &mut Replay, expected: &Observation) -> Result<(), String> {
        let memory = |address| move || format!("memory at {address:#x}");
        for (address, bytes) in &expected.heap {
            let actual = &self.memory.chunk_mut(*address).bytes;
            if bytes != actual {
                replay.check(bytes, actual, memory(*address))?;
            }
        }
        for chunk in self.memory.chunks.iter().filter(|it| it.changed && expected.sees_whole_heap) {
            if !expected.heap.iter().any(|(address, _)| *address == chunk.address) {
                let initial: [Byte; CHUNK] = self.memory.initial(chunk.address);
                replay.check(&initial, &chunk.bytes, memory(chunk.address))?;
            }
        }
        Ok(())
    }

    fn compare_objects(
        &mut self,
        replay: &mut Replay,
        expected: &Observation,
    ) -> Result<(), String> {
        let mut taken: Vec<std::ops::Range<u64>> = Vec::new();
        for view in &expected.objects {
            let (start, len) = (replay.address_of(view.id), view.bytes.len() as u64);
            let room = self.memory.object_at(start).and_then(|id| self.memory.room_in(id, start));
            if room < Some(len) {
                return Err(format!("an escaped slot or block of {len} bytes is dead, or smaller"));
            }
            if start % replay.trace.memory.objects[view.id].align != 0 {
                return Err("an escaped slot has lost its alignment".into());
            }
            if taken.iter().any(|it| it.start < start + len && start < it.end) {
                return Err("two escaped slots or blocks share memory".into());
            }
            taken.push(start..start + len);
            let actual = self.memory.peek(start, len as usize);
            replay.check(&view.bytes, &actual, || {
                format!("a visible slot or block of {len} bytes")
            })?;
        }
        Ok(())
    }

    /// The checks that need both runs to have ended.
    fn audit(&self, replay: &Replay) -> Option<String> {
        let trace = replay.trace;
        let Some(Event::Observation(last)) = trace.events.last() else { return None };
        if last.moment == Moment::Return && self.counts.balances() != trace.counts {
            let (was, is) = (&trace.counts, self.counts.balances());
            return Some(format!(
                "the counts (object, change, autoreleases) end as {is:x?}, not {was:x?}"
            ));
        }
        if last.moment == Moment::Return && self.leaves_a_secret(trace) {
            return Some("the output leaves bytes in dead memory that the input wipes".into());
        }
        // Where less is visible after a trap, accesses may cross it.
        if !last.sees_whole_heap || last.moment == Moment::DuringCall {
            return None;
        }
        if let Some((address, is_store)) =
            self.memory.touched_beyond(&trace.memory, !replay.scrutiny.loads_may_move)
        {
            let verb = if is_store { "stores to" } else { "loads" };
            return Some(format!("only the output {verb} the byte at {address:#x}"));
        }
        if self.may_tear && !trace.may_tear {
            return Some("only the output has a store that faults on part of its bytes".into());
        }
        if !replay.scrutiny.before_cranelift {
            return None;
        }
        if let Some((access, _)) = trace.volatile.get(replay.volatile_matched) {
            return Some(format!("a volatile access is lost, changed or moved: {access:x?}"));
        }
        (self.marked_volatile > trace.marked_volatile && !trace.has_implicit_accesses)
            .then(|| "the output adds a volatile access".into())
    }
}
