//! Loads, stores, their addresses, and the builtins that stand for many of them.

use super::value::{Term, split_offset, sum};
use cranelift_codegen::ir::{
    AliasRegion, DataFlowGraph, Inst, InstructionData, MemFlagsData, Opcode, UserExternalName,
    Value,
};
use wasmtime_hook::hook::environ::{BuiltinFunctionIndex, FuncKey};

/// A plain load or store of `size` bytes at `pointer + displacement`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub inst: Inst,
    pub flags: MemFlagsData,
    pub pointer: Value,
    pub displacement: i64,
    pub size: u64,
    pub is_store: bool,
}

impl Access {
    #[inline]
    pub(crate) fn of(dfg: &DataFlowGraph, inst: Inst) -> Option<Self> {
        let (opcode, flags, pointer, offset, data) = match dfg.insts[inst] {
            InstructionData::Load { opcode, flags, arg, offset } => {
                (opcode, flags, arg, offset, dfg.first_result(inst))
            }
            InstructionData::Store { opcode, flags, args: [data, pointer], offset } => {
                (opcode, flags, pointer, offset, data)
            }
            _ => return None,
        };
        let size = match opcode {
            Opcode::Load | Opcode::Store => dfg.value_type(data).bytes().into(),
            Opcode::Uload8 | Opcode::Sload8 | Opcode::Istore8 => 1,
            Opcode::Uload16 | Opcode::Sload16 | Opcode::Istore16 => 2,
            Opcode::Uload32 | Opcode::Sload32 | Opcode::Istore32 => 4,
            // The loads that widen a vector's lanes.
            _ => 8,
        };
        let (flags, pointer) = (dfg.mem_flags[flags], dfg.resolve_aliases(pointer));
        Some(Self {
            inst,
            flags,
            pointer,
            displacement: offset.into(),
            size,
            is_store: opcode.can_store(),
        })
    }

    pub(crate) fn region(&self) -> Option<AliasRegion> {
        self.flags.alias_region()
    }

    /// The address as a value that is no sum with a constant, and the distance from it.
    pub(crate) fn root(&self, dfg: &DataFlowGraph) -> (Value, i64) {
        let (mut root, mut distance) = (self.pointer, self.displacement);
        while let Some((inner, offset)) = split_offset(dfg, root) {
            (root, distance) = (inner, distance.saturating_add_unsigned(offset));
        }
        (root, distance)
    }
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
