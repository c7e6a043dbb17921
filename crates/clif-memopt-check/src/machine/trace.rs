//! What the world saw of a run, and what it did in return.

use super::memory::{CHUNK, Memory};
use super::value::{Byte, ObjectId, Vals};
use clif_memopt::Symbol;
use cranelift_codegen::ir::{Opcode, TrapCode};
use std::fmt;

/// A point at which the world looks at the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Call(Symbol),
    /// A callee looks again, having written through its borrowed parameters.
    DuringCall,
    /// The last release of a counted object.
    Destroy(u64),
    Barrier(Opcode),
    /// A loop waits for another thread.
    Poll,
    Trap(TrapCode),
    Return,
    Unwind,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(symbol) => write!(f, "a call to {symbol}"),
            Self::DuringCall => write!(f, "a callee's second look at memory"),
            Self::Destroy(object) => write!(f, "the last release of object {object:#x}"),
            Self::Barrier(opcode) => write!(f, "`{opcode}`"),
            Self::Poll => write!(f, "a poll that another thread answers"),
            Self::Trap(code) => write!(f, "trap {code}"),
            Self::Return => write!(f, "the return"),
            Self::Unwind => write!(f, "an uncaught exception"),
        }
    }
}

/// Something that the embedder finds in a frame without being given its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pin {
    Keyed(u64),
    StackMap,
    DebugSlot,
    DebugTag,
    /// A word that a collector finds by scanning the stack.
    Root,
}

/// An object that has escaped, as it was at some moment.
pub(crate) struct ObjectView {
    pub(crate) id: ObjectId,
    pub(crate) address: u64,
    pub(crate) bytes: Vec<Byte>,
}

/// What the world saw at one moment.
pub(crate) struct Observation {
    pub(crate) moment: Moment,
    pub(super) has_srcloc: bool,
    /// A hash of the functions that a stack trace shows, where it must stay the same.
    pub(super) stack_trace: u64,
    /// Arguments or results, then the bytes behind borrowed pointers.
    pub(crate) values: Vec<Vec<Byte>>,
    /// Where those bytes lay.
    pub(crate) borrowed: Vec<Place>,
    /// The chunks that had changed.
    pub(crate) heap: Vec<(u64, [Byte; CHUNK])>,
    /// The other chunks must be as they began.
    pub(crate) sees_whole_heap: bool,
    pub(crate) objects: Vec<ObjectView>,
    pub(super) pins: Vec<(Pin, Vec<Byte>)>,
}

/// A place that can be found in both runs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Heap(u64),
    Object(ObjectId, u64),
    /// An offset from the call's argument with this index.
    Argument(usize, i64),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Fate {
    #[default]
    Return,
    Trap,
    Throw(Exception),
    LongJump,
    Exit,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Exception {
    pub(super) tag: u32,
    pub(super) payload: u64,
}

/// What a callee or another thread did.
#[derive(Default)]
pub(crate) struct Response {
    pub(crate) writes: Vec<(Place, Vec<Byte>)>,
    pub(super) unmaps: Option<u64>,
    /// A collector moved every object by this much.
    pub(super) moves_roots: Option<u8>,
    /// References that others held and gave up: the object, and how many.
    pub(super) releases: Vec<(u64, u32)>,
    pub(crate) results: Vals,
    /// The argument that takes the first result's place.
    pub(crate) returns_argument: Option<usize>,
    pub(crate) fate: Fate,
}

pub(crate) enum Event {
    Observation(Observation),
    Response(Response),
    /// Another thread answers a poll.
    Wake(Response),
}

impl Event {
    pub(super) fn is_at(&self, moment: &Moment) -> bool {
        matches!(self, Self::Observation(it) if it.moment == *moment)
    }
}

/// One access to volatile memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct VolatileAccess {
    /// How many events came before it.
    pub(super) time: usize,
    pub(super) is_store: bool,
    pub(super) in_slot: bool,
    /// An address, or an offset in a slot that must stay whole.
    pub(super) position: Option<u64>,
    pub(super) len: usize,
}

/// The reference run.
pub(crate) struct Trace {
    pub(crate) events: Vec<Event>,
    /// It was still running when its fuel ran out.
    pub(crate) unfinished: bool,
    pub(super) fuel_used: u64,
    /// It ends in a store that faults on only some of its bytes, so hardware may write the others.
    pub(super) may_tear: bool,
    pub(crate) memory: Memory,
    pub(super) volatile: Vec<(VolatileAccess, super::Val)>,
    pub(super) marked_volatile: usize,
    /// The narrow values that were passed with their upper bits clear.
    pub(crate) clean: Vec<super::Passed>,
    pub(super) secrets: super::wipes::Secrets,
    pub(super) escaped: Vec<ObjectId>,
    pub(super) failed_allocations: Vec<usize>,
    pub(super) counts: Vec<(u64, i64, u32)>,
    /// Some accesses, which the output may spell out, did not count as volatile: those of a
    /// by-value argument's copy, a weak reference's helper, or a callee given a volatile slot.
    pub(super) has_implicit_accesses: bool,
}

impl Trace {
    /// Whether one atomic store directly follows another. Cranelift drops the second if it is the
    /// same, which is as if no other thread had run between them.
    pub(crate) fn has_adjacent_atomic_stores(&self) -> bool {
        let is_store = |event: &Event| event.is_at(&Moment::Barrier(Opcode::AtomicStore));
        let seen: Vec<_> =
            self.events.iter().filter(|it| !matches!(it, Event::Response(_))).collect();
        seen.windows(2).any(|pair| is_store(pair[0]) && is_store(pair[1]))
    }

    /// Whether another thread answered a poll, which Cranelift takes to be impossible.
    pub(crate) fn has_poll(&self) -> bool {
        self.events.iter().any(|it| matches!(it, Event::Wake(_)))
    }
}
