//! Repeatable inputs, and a digest of the results, for the Rust programs.

/// Knuth's 64-bit linear congruential generator.
#[derive(Default)]
pub struct Dice(u64);

impl Dice {
    /// One of `sides` numbers, counting from zero.
    pub fn roll(&mut self, sides: u32) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 32) as u32 % sides
    }

    /// A pronounceable word.
    pub fn word(&mut self) -> String {
        let syllables = ["ka", "lo", "mi", "ne", "ru", "sta", "ver", "win", "ing", "o"];
        (0..=self.roll(3)).map(|_| syllables[self.roll(10) as usize]).collect()
    }
}

/// The digest of a sequence that is one `value` longer.
#[inline]
pub fn digest(so_far: u64, value: u64) -> u64 {
    (so_far.rotate_right(23) ^ value).wrapping_mul(0x2545_f491_4f6c_dd1d)
}
