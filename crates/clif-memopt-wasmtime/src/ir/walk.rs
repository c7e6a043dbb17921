//! A walk down the dominator tree, and what earlier accesses prove on the way.

use super::eras::{Era, eras};
use super::heaps::{Heap, Heaps};
use super::value::split_offset;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{AliasRegion, Block, DataFlowGraph, Function, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::hash::Hash;

/// Keeps its memory between functions.
pub(crate) struct Walk {
    pub(super) cfg: ControlFlowGraph,
    pub(super) tree: DominatorTree,
    eras: SecondaryMap<Block, Era>,
}

impl Default for Walk {
    fn default() -> Self {
        Self { cfg: ControlFlowGraph::new(), tree: DominatorTree::new(), eras: SecondaryMap::new() }
    }
}

/// A block that the walk has reached.
#[derive(Clone, Copy)]
pub(crate) struct Position<'a> {
    pub block: Block,
    tree: &'a DominatorTree,
}

impl Walk {
    pub(crate) fn compute(&mut self, func: &Function, heaps: &Heaps<'_>) {
        self.cfg.compute(func);
        self.tree.compute(func, &self.cfg);
        self.eras = if heaps.have_checks() { eras(func, self) } else { SecondaryMap::new() };
    }

    /// The era at the start of a block; known only if [some memory has checks](Heaps::have_checks).
    pub(crate) fn era(&self, block: Block) -> Era {
        self.eras[block]
    }

    pub(crate) fn parent(&self, block: Block) -> Option<Block> {
        self.tree.idom(block)
    }

    pub(crate) fn is_loop_header(&self, block: Block) -> bool {
        self.cfg.pred_iter(block).any(|from| self.tree.block_dominates(block, from.block))
    }

    /// The reachable blocks, in a preorder of the dominator tree.
    pub(crate) fn blocks(&self, func: &Function) -> impl Iterator<Item = Position<'_>> + use<'_> {
        let (tree, mut pending) = (&self.tree, Vec::from_iter(func.layout.entry_block()));
        std::iter::from_fn(move || {
            let block = pending.pop()?;
            pending.extend(tree.children(block));
            Some(Position { block, tree })
        })
    }
}

/// A map whose entries are seen only from the blocks that they dominate.
pub(crate) struct Scoped<K, V>(FxHashMap<K, SmallVec<[(Block, V); 2]>>);

impl<K, V> Default for Scoped<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Hash + Eq, V: Copy> Scoped<K, V> {
    pub(crate) fn get(&mut self, key: &K, at: Position<'_>) -> Option<V> {
        let entries = self.0.get_mut(key)?;
        // In a preorder, a block that does not dominate this one dominates no later one either.
        while entries.last().is_some_and(|&(block, _)| !at.tree.block_dominates(block, at.block)) {
            entries.pop();
        }
        entries.last().map(|&(_, value)| value)
    }

    pub(crate) fn insert(&mut self, key: K, value: V, at: Position<'_>) {
        self.0.entry(key).or_default().push((at.block, value));
    }
}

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
        &mut self,
        dfg: &DataFlowGraph,
        heap: &Heap,
        index: Option<Value>,
        at: Position<'_>,
    ) -> Index {
        let mut of = |root: Option<Value>, added| {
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
