//! Decides whether a function is worth the library's time.
//!
//! On code that LLVM has optimized, the library costs a third of a compilation and gains nothing.
//! Such code never reads what it has just read or written, nor assembles a word from bytes. A
//! large function that hardly does either is left to Cranelift.

use crate::ir::{Access, Address};
use cranelift_codegen::ir::Value;
use smallvec::SmallVec;

/// A function with fewer instructions than this is always optimized, since that costs little.
const SMALL: usize = 200;
/// A larger one is if one access in this many is wasteful.
const ACCESSES_PER_WASTEFUL: u32 = 24;
/// How many earlier accesses each one is compared with.
const WINDOW: usize = 8;

#[derive(Clone, Copy)]
struct Seen {
    index: Option<Value>,
    offset: u64,
    size: u64,
    is_store: bool,
}

#[derive(Default)]
pub(crate) struct Triage {
    /// The latest accesses whose bytes nothing can have changed since.
    recent: SmallVec<[Seen; WINDOW]>,
    accesses: u32,
    wasteful: u32,
    /// LLVM does not emit these, so nothing has optimized their memory.
    has_objects: bool,
}

impl Triage {
    /// Notes a call, or the start of a block.
    pub(crate) fn forget(&mut self) {
        self.recent.clear();
    }

    pub(crate) fn note_object(&mut self) {
        self.has_objects = true;
    }

    /// Notes an access to linear memory.
    pub(crate) fn note(&mut self, access: &Access, &Address { index, offset, .. }: &Address) {
        let new = Seen { index, offset, size: access.size, is_store: access.is_store };
        self.accesses += 1;
        self.wasteful += u32::from(self.recent.iter().any(|old| new.is_wasteful_after(old)));
        if new.is_store {
            self.recent.retain(|old| old.index == index);
        }
        if self.recent.len() == WINDOW {
            self.recent.remove(0);
        }
        self.recent.push(new);
    }

    pub(crate) fn is_worthwhile(&self, instructions: usize) -> bool {
        let is_wasteful =
            self.wasteful > 0 && self.wasteful * ACCESSES_PER_WASTEFUL >= self.accesses;
        instructions < SMALL || self.has_objects || is_wasteful
    }
}

impl Seen {
    fn is_wasteful_after(&self, old: &Self) -> bool {
        let repeats = self.offset == old.offset && (old.is_store || !self.is_store);
        let are_byte_loads = [self, old].iter().all(|it| it.size == 1 && !it.is_store);
        self.index == old.index
            && (repeats || (are_byte_loads && self.offset.abs_diff(old.offset) == 3))
    }
}
