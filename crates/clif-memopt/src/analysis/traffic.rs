//! A quick test that spares most accesses a search for another one to their bytes.

use super::alias::Place;
use super::reset;
use super::scan::Scan;
use alloc::vec::Vec;
use cranelift_entity::EntityRef;

/// For each base, the words near it that have been accessed, modulo 64 words.
#[derive(Default)]
pub(crate) struct Traffic(Vec<u64>);

impl Traffic {
    pub(crate) fn reset(&mut self, scan: &Scan) {
        reset(&mut self.0, scan.addresses.bases.len(), 0);
    }

    /// Notes an access, and says whether one that was noted before may have had some of its bytes.
    #[inline]
    pub(crate) fn note(&mut self, place: &Place) -> bool {
        if self.0.len() <= place.base.index() {
            self.0.resize(place.base.index() + 1, 0);
        }
        let count = (u64::from(place.size) + (place.offset & 3) as u64).div_ceil(4).clamp(1, 64);
        let words = (u64::MAX >> (64 - count)).rotate_left((place.offset >> 2) as u32);
        let seen = &mut self.0[place.base.index()];
        core::mem::replace(seen, *seen | words) & words != 0
    }
}
