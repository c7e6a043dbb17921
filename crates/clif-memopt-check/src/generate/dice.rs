//! The source of the generator's choices.

use fastrand::Rng;

/// Draws from a fuzzer's bytes while they last, so that a small change to them is a small change
/// to the program, and then from a seeded generator.
pub(super) struct Dice<'a> {
    bytes: &'a [u8],
    rng: Rng,
}

impl<'a> Dice<'a> {
    pub(super) fn new(bytes: &'a [u8], seed: u64) -> Self {
        Self { bytes, rng: Rng::with_seed(seed) }
    }

    /// A number under `limit`, which is at least 1.
    pub(super) fn below(&mut self, limit: u32) -> u32 {
        match self.bytes.split_off_first() {
            Some(&byte) if limit <= 256 => u32::from(byte) % limit,
            Some(&byte) => u32::from(byte) * limit / 256,
            None => self.rng.u32(..limit),
        }
    }

    pub(super) fn between(&mut self, least: u32, most: u32) -> u32 {
        least + self.below(most - least + 1)
    }

    pub(super) fn percent(&mut self, chance: u32) -> bool {
        self.below(100) < chance
    }

    pub(super) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize].clone()
    }

    /// Bits whose exact value hardly matters.
    pub(super) fn noise(&mut self) -> u64 {
        self.rng.u64(..)
    }

    /// The numbers under `count`: rising, falling or shuffled.
    pub(super) fn order(&mut self, count: u32) -> Vec<u32> {
        let mut order: Vec<_> = (0..count).collect();
        match self.below(5) {
            0 => order.reverse(),
            1 => self.rng.shuffle(&mut order),
            _ => {}
        }
        order
    }
}
