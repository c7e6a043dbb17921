//! The addresses of accesses, and the builtins that stand for many accesses.

use super::value::{Term, split_offset, sum};
use clif_memopt::internal::Access;
use cranelift_codegen::ir::{DataFlowGraph, UserExternalName, Value};
use wasmtime_hook::hook::environ::{BuiltinFunctionIndex, FuncKey};

/// An access's address as a value that is no sum with a constant, and the distance from it.
pub(crate) fn root_of(dfg: &DataFlowGraph, access: &Access) -> (Value, i64) {
    let (mut root, mut distance) = (access.pointer, access.displacement);
    while let Some((inner, offset)) = split_offset(dfg, root) {
        (root, distance) = (inner, distance.saturating_add_unsigned(offset));
    }
    (root, distance)
}

/// `base + index + offset`, where `index` is a Wasm value, zero-extended if it has 32 bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub base: Value,
    /// A constant index counts as part of the offset.
    pub index: Option<Value>,
    pub offset: u64,
}

impl Address {
    /// Reads any pointer this way. Whether `base` is a memory's base is the caller's question.
    pub(crate) fn of(dfg: &DataFlowGraph, pointer: Value) -> Option<Self> {
        let (mut base, mut index, mut offset) = (pointer, None, 0u64);
        while index.is_none()
            && let Some((rest, term)) = sum(dfg, base)
        {
            match term {
                Term::Constant(constant) => offset = offset.checked_add(constant)?,
                Term::Variable(variable) => index = Some(variable),
            }
            base = rest;
        }
        // No memory is this large, and callers may add to the offset.
        (offset < 1 << 62).then(|| Self { base: dfg.resolve_aliases(base), index, offset })
    }
}

/// The runtime's bulk operations, which take host pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    /// `(vmctx, to, from, length)`; the ranges may overlap.
    Copy,
    /// `(vmctx, to, byte, length)`.
    Fill,
}

impl Builtin {
    pub(crate) fn named(name: &UserExternalName) -> Option<Self> {
        let builtins = [
            (BuiltinFunctionIndex::memory_copy(), Self::Copy),
            (BuiltinFunctionIndex::memory_fill(), Self::Fill),
        ];
        builtins.into_iter().find_map(|(index, builtin)| {
            let parts = FuncKey::WasmToBuiltinTrampoline(index).into_raw_parts();
            (parts == (name.namespace, name.index)).then_some(builtin)
        })
    }
}
