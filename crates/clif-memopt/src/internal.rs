//! What `clif-memopt-wasmtime` shares with the library. It may change in any version.

#![allow(missing_docs)]

use crate::analysis::cfg::Cfg;
use crate::analysis::dominators::Dominators;
use crate::analysis::index::Node;
use crate::analysis::scoped;
use crate::model::access::{self, Flags};
use crate::model::value::bytes_in;
use crate::rewrite::expand;
use crate::rewrite::transfer::Memory;
use alloc::vec::Vec;
use core::hash::Hash;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{
    AliasRegion, Block, DataFlowGraph, Function, Inst, MemFlagsData, Value,
};

/// The reachable blocks of a function, with their dominators. It can be asked only about those.
#[derive(Default)]
pub struct Graph {
    cfg: Cfg,
    dominators: Dominators,
}

/// A block in its graph.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub block: Block,
    graph: &'a Graph,
}

impl Graph {
    pub fn compute(&mut self, func: &Function) {
        self.cfg.compute(func);
        self.dominators.compute(func, &self.cfg);
    }

    fn node(&self, block: Block) -> Node {
        self.cfg.node(block).expect("a reachable block")
    }

    pub fn reverse_postorder(&self) -> impl Iterator<Item = Block> {
        self.cfg.nodes().map(|it| self.cfg.block(it))
    }

    /// The blocks in a preorder of the dominator tree.
    pub fn preorder(&self) -> impl Iterator<Item = Position<'_>> {
        let mut nodes = Vec::from_iter(self.cfg.nodes());
        self.cfg.nodes().for_each(|it| nodes[self.dominators.preorder(it)] = it);
        nodes.into_iter().map(|it| Position { block: self.cfg.block(it), graph: self })
    }

    pub fn predecessors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.cfg.predecessors(self.node(block)).iter().map(|edge| self.cfg.block(edge.from()))
    }

    pub fn parent(&self, block: Block) -> Option<Block> {
        let node = Some(self.node(block)).filter(|&it| it != Node::ENTRY)?;
        Some(self.cfg.block(self.dominators.parent(node)))
    }

    pub fn is_loop_header(&self, block: Block) -> bool {
        let node = self.node(block);
        self.cfg.predecessors(node).iter().any(|edge| self.dominators.dominates(node, edge.from()))
    }
}

/// A map whose entries are seen only from the blocks that they dominate.
pub struct Scoped<K, V>(scoped::Scoped<K, V>);

impl<K, V> Default for Scoped<K, V> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<K: Hash + Eq, V: Copy> Scoped<K, V> {
    /// The latest entry, unless too many from other blocks have followed it.
    pub fn get(&self, key: &K, Position { block, graph }: Position<'_>) -> Option<V> {
        self.0.seen_from(key, &graph.dominators, graph.node(block)).next()
    }

    pub fn insert(&mut self, key: K, value: V, Position { block, graph }: Position<'_>) {
        self.0.insert(key, graph.node(block), value);
    }
}

/// A plain load or store of `size` bytes at `pointer + displacement`.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub inst: Inst,
    pub flags: MemFlagsData,
    pub pointer: Value,
    pub displacement: i64,
    pub size: u64,
    pub is_store: bool,
}

impl Access {
    #[inline]
    pub fn of(dfg: &DataFlowGraph, inst: Inst) -> Option<Self> {
        access::Access::decode(dfg, inst).map(|it| Self {
            inst,
            flags: it.flags.0,
            pointer: it.address,
            displacement: it.offset.into(),
            size: bytes_in(it.ty).into(),
            is_store: it.is_store,
        })
    }

    #[inline]
    pub fn region(&self) -> Option<AliasRegion> {
        self.flags.alias_region()
    }
}

/// Where a range starts, and the flags for its accesses.
pub type Start = (Value, MemFlagsData);

/// Emits a copy between ranges that may overlap. It touches no byte outside them.
pub fn expand_move(at: &mut FuncCursor, to: Start, from: Start, size: u32) {
    expand::copy(at, memory(to, size), memory(from, size), true);
}

/// Emits a fill with the low byte of `byte`. It touches no byte outside the range.
pub fn expand_fill(at: &mut FuncCursor, to: Start, byte: Value, size: u32) {
    expand::fill(at, memory(to, size), byte);
}

fn memory((address, flags): Start, size: u32) -> Memory {
    Memory { address, offset: 0, size, flags: Flags(flags) }
}
