//! Facts that hold wherever the point at which they were learnt dominates.

use super::dominators::Dominators;
use super::index::Node;
use crate::{Map, limits};
use core::hash::Hash;
use smallvec::SmallVec;

/// A map whose entries are seen only from the nodes that theirs dominate.
#[derive(Clone)]
pub(crate) struct Scoped<K, V>(Map<K, SmallVec<[(Node, V); 2]>>);

impl<K, V> Default for Scoped<K, V> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<K: Hash + Eq, V: Copy> Scoped<K, V> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn insert(&mut self, key: K, node: Node, value: V) {
        self.0.entry(key).or_default().push((node, value));
    }

    /// Some of the values that were inserted in dominators of `node`, or in itself, latest first.
    pub(crate) fn seen_from(
        &self,
        key: &K,
        dominators: &Dominators,
        node: Node,
    ) -> impl Iterator<Item = V> {
        let entries = self.0.get(key).into_iter().flatten().rev().take(limits::SCOPED_ENTRIES);
        entries.filter(move |it| dominators.dominates(it.0, node)).map(|it| it.1)
    }
}
