//! Choices drawn from bytes.

use arbitrary::Unstructured;
use std::ops::RangeInclusive;

/// Once its bytes run out, it always gives the first choice.
pub(crate) struct Dice<'a>(pub Unstructured<'a>);

impl<'a> Dice<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    pub(crate) fn between(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.int_in_range(range.clone()).unwrap_or(*range.start())
    }

    pub(crate) fn one_in(&mut self, count: u32) -> bool {
        self.between(1..=count) == count
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.between(0..=choices.len() as u32 - 1) as usize]
    }
}
