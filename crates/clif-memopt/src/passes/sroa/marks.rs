//! A few flags for each byte of the candidate slots, worked on eight bytes at a time.

use crate::analysis::reset;
use alloc::vec::Vec;
use core::ops::Range;

/// A piece begins here.
pub(super) const CUT: u8 = 1;
/// A load or store touches it, here or at the other end of a copy.
pub(super) const SCALAR: u8 = 2;
/// It stays in memory.
pub(super) const FIXED: u8 = 4;
/// It is inside a stored value, which loads can take apart without a cut.
pub(super) const IN_STORE: u8 = 8;
/// It is inside a vector, whose lanes can also be written without a cut.
pub(super) const IN_VECTOR: u8 = 16;

const WORD: u32 = 8;

/// The same flags in each of the first `len` bytes of a word. There is at least one.
#[inline(always)]
fn spread(flags: u8, len: u32) -> u64 {
    u64::from_le_bytes([flags; WORD as usize]) >> (8 * WORD.saturating_sub(len))
}

#[derive(Default)]
pub(super) struct Marks(Vec<u8>);

impl Marks {
    pub(super) fn reset(&mut self, len: u32) {
        reset(&mut self.0, (len + WORD) as usize, 0);
    }

    #[inline(always)]
    fn word(&mut self, start: u32) -> &mut [u8; WORD as usize] {
        self.0[start as usize..].first_chunk_mut().expect("a word of padding follows")
    }

    #[inline(always)]
    fn get(&mut self, start: u32) -> u64 {
        u64::from_le_bytes(*self.word(start))
    }

    #[inline(always)]
    fn add(&mut self, start: u32, flags: u64) {
        *self.word(start) = (self.get(start) | flags).to_le_bytes();
    }

    pub(super) fn slice(&mut self, bytes: Range<u32>) -> &mut [u8] {
        &mut self.0[bytes.start as usize..bytes.end as usize]
    }

    pub(super) fn is_fixed(&self, byte: u32) -> bool {
        self.0[byte as usize] & FIXED != 0
    }

    #[inline(always)]
    pub(super) fn set(&mut self, Range { mut start, end }: Range<u32>, flag: u8) {
        while start < end {
            self.add(start, spread(flag, end - start));
            start += WORD;
        }
    }

    #[inline(always)]
    pub(super) fn cut(&mut self, byte: u32, unless: u8) {
        let flags = &mut self.0[byte as usize];
        *flags |= if *flags & unless == 0 { CUT } else { 0 };
    }

    /// Gives two ranges each other's cuts and scalar bytes. Says whether that changed anything.
    #[inline]
    pub(super) fn share(&mut self, a: u32, b: u32, len: u32) -> bool {
        let (mut has_changed, mut done) = (false, 0);
        while done < len {
            let (x, y) = (self.get(a + done), self.get(b + done));
            let kept_apart = (x | y) >> FIXED.ilog2() | (x | y) >> IN_VECTOR.ilog2();
            let open = (!kept_apart & spread(1, len - done)) * u64::from(CUT | SCALAR);
            if (x ^ y) & open != 0 {
                self.add(a + done, y & open);
                self.add(b + done, x & open);
                has_changed = true;
            }
            done += WORD;
        }
        has_changed
    }

    /// The first byte after `start` that is cut off or fixed, or else `limit`.
    #[inline]
    pub(super) fn run_end(&mut self, start: u32, limit: u32) -> u32 {
        let mut next = start + 1;
        while next < limit {
            let ends = self.get(next) & spread(CUT | FIXED, WORD);
            next += ends.trailing_zeros() / 8;
            if ends != 0 {
                break;
            }
        }
        next.min(limit)
    }
}
