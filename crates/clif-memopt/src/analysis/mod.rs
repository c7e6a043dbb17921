//! Facts about one function. Nothing here edits it.

pub(crate) mod accessible;
pub(crate) mod address;
pub(crate) mod alias;
pub(crate) mod cfg;
pub(crate) mod conflicts;
pub(crate) mod contents;
pub(crate) mod counters;
pub(crate) mod dominators;
pub(crate) mod index;
pub(crate) mod loops;
pub(crate) mod paths;
pub(crate) mod polls;
pub(crate) mod pressure;
mod progress;
pub(crate) mod ranges;
pub(crate) mod scan;
pub(crate) mod scoped;
pub(crate) mod summary;
pub(crate) mod traffic;
pub(crate) mod tree;
pub(crate) mod writes;

use alloc::vec::Vec;

/// Empties a scratch table that will grow. A first capacity in proportion to the function spares
/// most moves, and keeps the peak in proportion too.
pub(crate) fn restart<T>(table: &mut Vec<T>, expected: usize) {
    table.clear();
    table.reserve(expected);
}

/// Makes a scratch table `len` copies of `value`, keeping its allocation.
pub(crate) fn reset<T: Clone>(table: &mut Vec<T>, len: usize, value: T) {
    table.clear();
    table.resize(len, value);
}
