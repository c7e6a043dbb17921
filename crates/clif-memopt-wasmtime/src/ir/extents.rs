//! What earlier accesses prove about a Wasm index: above all, that adding to it cannot wrap.

use super::heaps::Heap;
use super::value::split_offset;
use clif_memopt::internal::{Position, Scoped};
use cranelift_codegen::ir::{AliasRegion, DataFlowGraph, Value};

/// How many bytes from each index on are known to lie in its memory.
///
/// A memory has no holes and never shrinks. So an access that completed at `index + offset`
/// proves every byte from `index` to its own end readable and writable, for good.
#[derive(Default)]
pub(crate) struct Extents(Scoped<(AliasRegion, Option<Value>), u64>);

/// A Wasm index, as `root + added` without a wrap. Without a root it is a constant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Index {
    pub root: Option<Value>,
    pub added: u64,
    /// This many bytes from `root` on lie in the memory.
    pub extent: u64,
}

impl Extents {
    /// How many additions to look through; frontends rarely chain more.
    const DEPTH: usize = 3;

    /// Looks through `root + constant`, where the sum is known to lie in the memory.
    pub(crate) fn resolve(
        &self,
        dfg: &DataFlowGraph,
        heap: &Heap,
        index: Option<Value>,
        at: Position<'_>,
    ) -> Index {
        let of = |root: Option<Value>, added| {
            let least = if root.is_none() { heap.minimum } else { 0 };
            Index { root, added, extent: self.0.get(&(heap.region, root), at).unwrap_or(least) }
        };
        // A 32-bit sum can wrap inside a 64-bit memory.
        let whole = index.filter(|&index| dfg.value_type(index) == heap.index_type);
        let sums = std::iter::successors(whole.map(|index| (index, 0)), |&(value, added)| {
            split_offset(dfg, value).map(|(root, more)| (root, added + more))
        });
        let sums = sums.skip(1).take(Self::DEPTH).map(|(root, added)| of(Some(root), added));
        let deepest = sums.filter(|index| index.added < index.extent).last();
        deepest.unwrap_or_else(|| of(index, 0))
    }

    /// Notes a completed access that ends `end` bytes from the index's root.
    pub(crate) fn prove(&mut self, heap: &Heap, index: Index, end: u64, at: Position<'_>) {
        if end > index.extent {
            self.0.insert((heap.region, index.root), end, at);
        }
    }
}
