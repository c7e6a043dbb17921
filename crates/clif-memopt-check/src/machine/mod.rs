//! The interpreter.
//!
//! The input runs first, as the *reference*. That run follows arbitrary bits and pointers, plays
//! the part of the world, and leaves a [`Trace`]. The output then *replays* the trace on plain
//! bits, with noise in unwritten bytes and objects at addresses of its own, so any difference is
//! one that a real run could show.

mod access;
mod arithmetic;
mod calls;
mod code;
mod counting;
mod described;
mod execute;
mod integers;
mod interfere;
mod memory;
mod narrow;
mod observe;
mod opaque;
mod polls;
mod promises;
mod replay;
mod slots;
mod standard;
mod trace;
#[cfg(feature = "interpreter")]
mod upstream;
mod value;
mod volatile;
mod wipes;

pub(crate) use code::{Code, symbol_of};
pub(crate) use narrow::Passed;
pub(crate) use replay::{Replayed, Scrutiny, replay};
pub(crate) use slots::alignments;
pub(crate) use trace::{Event, Moment, Observation, Place, Trace};
pub(crate) use value::{Byte, Val, ones, pointer_in};
pub(crate) use volatile::MARK;

use crate::input::Input;
use crate::world::World;
use clif_memopt::facts::Memory as Part;
use cranelift_codegen::ir::Inst;
use memory::Memory;
use trace::{Exception, VolatileAccess};
use value::ObjectId;

/// Why a run, or a part of it, stopped.
#[derive(Debug)]
pub(crate) enum Stop {
    /// It returned, trapped or exited, and the world has seen that.
    Ended,
    Throw(Exception),
    /// A callee goes back to the innermost `setjmp`.
    LongJump,
    OutOfFuel,
    Undefined(String),
    Unsupported(String),
    /// A replay left the trace.
    Differs(String),
    /// A `notrap` load faults in a replay, as a `can_move` one may after Cranelift alone.
    Hoisted(String),
    /// A replay ended where the reference ran out of fuel.
    EndedEarly,
}

impl Stop {
    fn undefined(why: &str) -> Self {
        Self::Undefined(why.into())
    }
}

/// What the embedder has promised about the whole module.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    pub(crate) visible_after_trap: Part,
    pub(crate) module_wide_regions: bool,
    pub(crate) stays_mapped: bool,
    pub(crate) is_never_polled: bool,
    /// Cranelift would make every access as written, and the embedder may rely on that.
    pub(crate) keeps_visible_accesses: bool,
    /// Cranelift heeds `uext` and `sext` on this target.
    pub(crate) heeds_extensions: bool,
    /// Inlining was not asked for, so a stack trace must show the same functions.
    pub(crate) keeps_frames: bool,
}

/// One call that is in progress.
struct Frame<'a> {
    body: &'a code::Body<'a>,
    /// The instruction being run.
    inst: Inst,
    /// The objects of its slots, then those of its by-value arguments.
    objects: std::ops::Range<ObjectId>,
    scope: u32,
    entry: promises::Mark,
    /// Tells it from the other calls of the run.
    number: u32,
    /// The call of `setjmp` to which a callee may go back.
    setjmp: Option<Inst>,
}

struct Machine<'a> {
    code: &'a Code<'a>,
    terms: &'a Terms,
    world: World,
    memory: Memory,
    frames: Vec<Frame<'a>>,
    /// Each branch and call costs one unit.
    fuel: u64,
    calls: u32,
    /// How many instructions have run, with a weight for calls.
    executed: u64,
    pinned_register: Val,
    /// The functions and other symbols whose addresses have been taken.
    function_addresses: Vec<(u64, &'a code::Callee)>,
    symbol_addresses: Vec<(u64, clif_memopt::Symbol)>,
    regions: promises::Regions,
    /// Which bytes each call has accessed with a region, and which without.
    tagged: promises::Regions,
    frozen: promises::Frozen,
    counts: counting::Counts,
    /// The last load from shared memory, if nothing has changed since.
    idle_load: Option<(Inst, u64)>,
    /// The reference's events and volatile accesses so far.
    events: Vec<Event>,
    volatile: Vec<(VolatileAccess, Val)>,
    marked_volatile: usize,
    clean: Vec<Passed>,
    secrets: wipes::Secrets,
    /// The arguments, and the results of unknown calls, which no optimizer can know.
    foreign_words: Vec<u64>,
    /// The times at which allocations failed.
    failed_allocations: Vec<usize>,
    has_implicit_accesses: bool,
    /// A tail call without a source location has been made.
    lost_srcloc: bool,
    may_tear: bool,
    /// The objects that the world knows of, in the order in which it found them.
    escaped: Vec<ObjectId>,
    replay: Option<replay::Replay<'a>>,
}

impl<'a> Machine<'a> {
    fn new(
        code: &'a Code,
        terms: &'a Terms,
        world: World,
        fuel: u64,
        replay: Option<replay::Replay<'a>>,
    ) -> Self {
        Self {
            code,
            terms,
            world,
            memory: Memory::new(world, replay.is_none()),
            frames: Vec::new(),
            fuel,
            calls: 0,
            executed: 0,
            pinned_register: Val::known(crate::world::HEAP.start),
            function_addresses: Vec::new(),
            symbol_addresses: Vec::new(),
            regions: Default::default(),
            tagged: Default::default(),
            frozen: Default::default(),
            counts: Default::default(),
            idle_load: None,
            events: Vec::new(),
            volatile: Vec::new(),
            marked_volatile: 0,
            clean: Vec::new(),
            secrets: Default::default(),
            foreign_words: Vec::new(),
            failed_allocations: Vec::new(),
            has_implicit_accesses: false,
            lost_srcloc: false,
            may_tear: false,
            escaped: Vec::new(),
            replay,
        }
    }

    fn frame(&self) -> &Frame<'a> {
        self.frames.last().expect("an instruction is running")
    }

    /// How many events have happened.
    fn time(&self) -> usize {
        self.replay.as_ref().map_or(self.events.len(), |replay| replay.next_event)
    }
}

/// Runs function `entry` as the reference. Fails, with the reason, if that has no defined meaning.
pub(crate) fn record(
    code: &Code,
    terms: &Terms,
    entry: usize,
    input: &Input,
    fuel: u64,
) -> Result<Trace, String> {
    let mut machine = Machine::new(code, terms, input.world, fuel, None);
    let unfinished = match machine.run(entry, &input.args) {
        Stop::Undefined(why) | Stop::Unsupported(why) => return Err(why),
        stop => matches!(stop, Stop::OutOfFuel),
    };
    if unfinished {
        // A load that did not end the loop was no poll.
        machine.events.pop_if(|event| matches!(event, Event::Wake(_)));
        machine.events.pop_if(|event| event.is_at(&Moment::Poll));
    }
    Ok(Trace {
        events: machine.events,
        unfinished,
        fuel_used: fuel - machine.fuel,
        memory: machine.memory,
        volatile: machine.volatile,
        marked_volatile: machine.marked_volatile,
        clean: machine.clean,
        secrets: machine.secrets,
        escaped: machine.escaped,
        failed_allocations: machine.failed_allocations,
        may_tear: machine.may_tear,
        counts: machine.counts.balances(),
        has_implicit_accesses: machine.has_implicit_accesses,
    })
}
