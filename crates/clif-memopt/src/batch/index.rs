//! Finds a batch's definitions by name.

use super::Definition;
use crate::Map;
use crate::facts::SymbolRef;
use smallvec::SmallVec;

pub(super) struct Index<'a>(Map<SymbolRef<'a>, SmallVec<[usize; 1]>>);

impl<'a> Index<'a> {
    pub(super) fn new(batch: &'a [Definition]) -> Self {
        let mut index = Self(Map::with_capacity_and_hasher(batch.len(), Default::default()));
        for (at, it) in batch.iter().enumerate() {
            index.0.entry(it.symbol.borrowed()).or_default().push(at);
        }
        index
    }

    /// All the definitions that have this name.
    pub(super) fn all(&self, symbol: SymbolRef<'a>) -> &[usize] {
        self.0.get(&symbol).map_or(&[], |it| it)
    }

    /// The definition that has this name, unless there are several.
    pub(super) fn only(&self, symbol: SymbolRef<'a>) -> Option<usize> {
        <[usize; 1]>::try_from(self.all(symbol)).ok().map(|[it]| it)
    }
}
