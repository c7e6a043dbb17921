//! Checks the promises that flags make: alias regions, and memory that does not change.

use rustc_hash::FxHashMap;
use std::ops::Range;

/// The region under which each byte has been accessed. A scope is a call, or the whole run if
/// regions hold across the module.
#[derive(Default)]
pub(super) struct Regions {
    words: FxHashMap<(u32, u64), [Option<u32>; 8]>,
}

impl Regions {
    /// Notes an access. Fails if one of its bytes belongs to another region.
    pub(super) fn access(&mut self, scope: u32, bytes: Range<u64>, region: u32) -> Result<(), ()> {
        for word in bytes.start / 8..bytes.end.div_ceil(8) {
            let owners = self.words.entry((scope, word)).or_default();
            for address in bytes.start.max(word * 8)..bytes.end.min(word * 8 + 8) {
                if *owners[address as usize % 8].get_or_insert(region) != region {
                    return Err(());
                }
            }
        }
        Ok(())
    }

    /// Whether a byte is known to belong to one of these regions.
    pub(super) fn is_in(&self, scope: u32, address: u64, ids: &[u32]) -> bool {
        let owners = self.words.get(&(scope, address / 8));
        owners.and_then(|it| it[address as usize % 8]).is_some_and(|id| ids.contains(&id))
    }
}

/// Bytes that a `readonly` load has read. They must not change until its function exits, nor since
/// the entry if the load may move.
#[derive(Default)]
pub(super) struct Frozen {
    writes: Vec<Range<u64>>,
    frozen: Vec<Range<u64>>,
}

/// The state of [`Frozen`] when a function was entered.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    writes: usize,
    frozen: usize,
}

fn any_overlaps(ranges: &[Range<u64>], bytes: &Range<u64>) -> bool {
    ranges.iter().any(|range| range.start < bytes.end && bytes.start < range.end)
}

impl Frozen {
    pub(super) fn enter(&self) -> Mark {
        Mark { writes: self.writes.len(), frozen: self.frozen.len() }
    }

    pub(super) fn leave(&mut self, entry: Mark) {
        self.frozen.truncate(entry.frozen);
    }

    /// Fails if the load `moves`, and the bytes were written since `entry`.
    pub(super) fn freeze(&mut self, entry: Mark, bytes: Range<u64>, moves: bool) -> Result<(), ()> {
        if moves && any_overlaps(&self.writes[entry.writes..], &bytes) {
            return Err(());
        }
        if !self.frozen[entry.frozen..].contains(&bytes) {
            self.frozen.push(bytes);
        }
        Ok(())
    }

    pub(super) fn covers(&self, bytes: &Range<u64>) -> bool {
        any_overlaps(&self.frozen, bytes)
    }

    pub(super) fn note_write(&mut self, bytes: Range<u64>) {
        self.writes.push(bytes);
    }
}
