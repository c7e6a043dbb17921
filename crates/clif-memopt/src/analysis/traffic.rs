//! A quick test that spares most accesses a search for another one to their bytes.

use super::alias::Place;
use super::reset;
use super::scan::Scan;
use alloc::vec::Vec;
use cranelift_entity::EntityRef;

/// What has been accessed near one base.
#[derive(Clone, Copy)]
struct Seen {
    /// The words of four bytes, modulo 64 words.
    words: u64,
    /// The offsets between which they all lie, which still tells once a long run has set every bit.
    hull: (i64, i64),
}

const NOTHING: Seen = Seen { words: 0, hull: (i64::MAX, i64::MIN) };

#[derive(Default)]
pub(crate) struct Traffic(Vec<Seen>);

impl Traffic {
    pub(crate) fn reset(&mut self, scan: &Scan) {
        reset(&mut self.0, scan.addresses.bases.len(), NOTHING);
    }

    /// Notes an access, and says whether one that was noted before may have had some of its bytes.
    #[inline]
    pub(crate) fn note(&mut self, place: &Place) -> bool {
        if self.0.len() <= place.base.index() {
            self.0.resize(place.base.index() + 1, NOTHING);
        }
        let count = (u64::from(place.size) + (place.offset & 3) as u64).div_ceil(4).clamp(1, 64);
        let words = (u64::MAX >> (64 - count)).rotate_left((place.offset >> 2) as u32);
        let seen = &mut self.0[place.base.index()];
        let (start, end) = (place.offset, place.offset.saturating_add(place.size.into()));
        let is_repeated = seen.words & words != 0 && start < seen.hull.1 && seen.hull.0 < end;
        *seen = Seen {
            words: seen.words | words,
            hull: (seen.hull.0.min(start), seen.hull.1.max(end)),
        };
        is_repeated
    }
}
