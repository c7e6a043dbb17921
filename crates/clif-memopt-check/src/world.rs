//! The address space that a function runs in, and how the world outside it behaves.

use std::ops::Range;

pub(crate) const PAGE: u64 = 0x1000;
/// Ordinary memory, between unmapped pages.
pub(crate) const HEAP: Range<u64> = 0x1000_0000..0x1000_4000;
/// A page that a callee may unmap.
pub(crate) const TRANSIENT: Range<u64> = 0x1000_5000..0x1000_6000;
/// A page that cannot be written, right after one that can.
pub(crate) const READ_ONLY: Range<u64> = 0x1000_6000..0x1000_7000;
/// Where a failed allocation leaves its reason.
pub(crate) const ERRNO: u64 = HEAP.start + 0xd00;
/// An object whose first byte follows its reference count, and changes in no other way.
pub(crate) const COUNTED: u64 = READ_ONLY.start + 0xc00;
/// Addresses of functions.
pub(crate) const CODE: u64 = 0x2000_0000_0000;
/// The data behind `symbol_value`.
pub(crate) const DATA: Range<u64> = 0x3000_0000_0000..0x4000_0000_0000;
/// Slots and allocated blocks.
pub(crate) const OBJECTS: Range<u64> = 0x6000_0000_0000..0x6100_0000_0000;

/// A well-mixed function of two numbers. All the world's choices come from it.
pub(crate) fn mix(a: u64, b: u64) -> u64 {
    fastrand::Rng::with_seed(a.rotate_left(29) ^ b.wrapping_mul(0x9e37_79b9_7f4a_7c15)).u64(..)
}

/// Everything about a run but its arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct World {
    pub(crate) seed: u64,
    /// All addresses are mapped, but for the first page and the gaps in the ranges above.
    pub(crate) open: bool,
    /// How many in eight of the words in memory, and of callees' results, are valid pointers.
    pub(crate) pointers: u64,
    /// Callees and other threads leave memory alone and return.
    pub(crate) calm: bool,
    /// Nothing happens that the native runtime cannot repeat.
    pub(crate) native: bool,
}

impl World {
    /// A word for memory or for a callee's result. Small ones are common, so that tags, lengths
    /// and equality tests take all their paths.
    pub(crate) fn word(&self, salt: u64) -> u64 {
        let random = mix(self.seed, salt);
        match random >> 3 & 7 {
            _ if random & 7 < self.pointers => HEAP.start + PAGE + (random >> 8 & 0x3f0),
            0 => 0,
            1 | 2 => random >> 8 & 3,
            _ => mix(random, salt),
        }
    }

    pub(crate) fn is_mapped(&self, address: u64) -> bool {
        let laid_out = HEAP.start - PAGE..READ_ONLY.end + PAGE;
        [HEAP, TRANSIENT, READ_ONLY, DATA].iter().any(|range| range.contains(&address))
            || self.open
                && (PAGE..u64::MAX - PAGE).contains(&address)
                && !laid_out.contains(&address)
    }
}
