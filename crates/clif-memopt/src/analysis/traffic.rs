//! A quick test that spares most accesses a search for another one to their bytes.

use super::alias::Place;
use super::reset;
use super::scan::Scan;
use alloc::vec::Vec;
use cranelift_entity::EntityRef;

/// A longer range counts as all of its base.
const LONGEST_LISTED: u32 = 64;

/// What has been accessed near one base.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    #[default]
    Nothing,
    Words,
    Anything,
}

#[derive(Default)]
pub(crate) struct Traffic {
    bases: Vec<Seen>,
    /// One bit for each word of four bytes, by a hash of its base and offset.
    words: Vec<u64>,
}

impl Traffic {
    pub(crate) fn reset(&mut self, scan: &Scan) {
        reset(&mut self.bases, scan.addresses.bases.len(), Seen::Nothing);
        reset(&mut self.words, (scan.ops.len() + 4).next_power_of_two(), 0);
    }

    /// Notes an access, and says whether one that was noted before may have had some of its bytes.
    #[inline]
    pub(crate) fn note(&mut self, place: &Place) -> bool {
        if self.bases.len() <= place.base.index() {
            self.bases.resize(place.base.index() + 1, Seen::Nothing);
        }
        let own = if place.size > LONGEST_LISTED { Seen::Anything } else { Seen::Words };
        let seen = self.bases[place.base.index()];
        self.bases[place.base.index()] = seen.max(own);
        let mut is_repeated = seen.max(own) == Seen::Anything;
        if !is_repeated {
            let first = place
                .base
                .index()
                .wrapping_mul(0x9e37_79b9)
                .wrapping_add((place.offset >> 2) as usize);
            for word in 0..(place.size as usize + (place.offset & 3) as usize).div_ceil(4).max(1) {
                let (bit, last) = (first.wrapping_add(word), self.words.len() - 1);
                let bits = &mut self.words[(bit / 64) & last];
                is_repeated |= *bits >> (bit % 64) & 1 != 0;
                *bits |= 1 << (bit % 64);
            }
        }
        is_repeated && seen != Seen::Nothing
    }
}
