//! What `clif-memopt-wasmtime` shares with the library. It may change in any version.

#![allow(missing_docs)]

use crate::model::access::{self, Flags};
use crate::model::value::bytes_in;
use crate::rewrite::expand;
use crate::rewrite::transfer::Memory;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{AliasRegion, DataFlowGraph, Inst, MemFlagsData, Value};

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
