//! Shortens the address arithmetic that Wasmtime spells out anew for every access.
//!
//! ```text
//! a = load load(vmctx) + uextend(p) + 12              start = base + uextend(p)
//! b = load load(vmctx) + uextend(p + 8) + 0     =>    a = load start+12
//!                                                     b = load start+8
//! ```
//!
//! Cranelift would merge the copies by itself. Doing it first leaves about half the instructions
//! for the library and for Cranelift to read, and that pays for much of our compile time.
//!
//! A load that is `readonly`, `notrap` and `can_move` is a constant to Cranelift, so those that
//! hang off the `vmctx` are done once, at the entry. Cranelift sinks them to their uses again.
//!
//! Only accesses without a bounds check get a new address. `p + 8` is looked through where it is
//! known to lie in the memory, so that it cannot have wrapped, and only as far as the guard pages
//! cover every 32-bit `p`, even in speculation.

use super::{cursor_at, redirect, widen};
use crate::ir::{Access, Address, Heaps, Position, Scoped};
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct Shortener {
    /// The constant loads, which lead the entry block.
    constants: FxHashMap<(Value, i64, Type, MemFlagsData), Inst>,
    hoisted: FxHashSet<Value>,
    last_constant: Option<Inst>,
    /// `base + uextend(index)`, by base and index.
    starts: Scoped<(Value, Value), Value>,
}

impl Shortener {
    /// Whether `value` is the `vmctx`, or a constant that was loaded at the entry.
    pub(super) fn is_at_entry(&self, heaps: &Heaps<'_>, value: Value) -> bool {
        Some(value) == heaps.vmctx || self.hoisted.contains(&value)
    }

    /// Takes a load that is `readonly`, `notrap` and `can_move`.
    pub(super) fn constant_load(&mut self, func: &mut Function, heaps: &Heaps<'_>, load: &Access) {
        let inst = load.inst;
        if func.dfg.insts[inst].opcode() != Opcode::Load || !self.is_at_entry(heaps, load.pointer) {
            return;
        }
        func.layout.remove_inst(inst);
        let key = (load.pointer, load.displacement, func.dfg.ctrl_typevar(inst), load.flags);
        let first = *self.constants.entry(key).or_insert(inst);
        if first != inst {
            return func.dfg.replace_with_aliases(inst, first);
        }
        let layout = &mut func.layout;
        let next = match self.last_constant.replace(inst) {
            Some(last) => layout.next_inst(last),
            None => layout.entry_block().and_then(|entry| layout.first_inst(entry)),
        };
        layout.insert_inst(inst, next.expect("the entry block has a terminator"));
        self.hoisted.insert(func.dfg.first_result(inst));
    }

    /// Takes an access with no check, whose address is equal to `address`.
    pub(super) fn access(
        &mut self,
        func: &mut Function,
        access: &Access,
        Address { base, index, offset }: Address,
        at: Position<'_>,
    ) {
        let Ok(displacement) = i32::try_from(offset) else { return };
        remove_arithmetic(func, access.pointer);
        let start = index.map_or(base, |index| {
            self.starts.get(&(base, index), at).unwrap_or_else(|| {
                let mut cursor = cursor_at(func, access.inst);
                let wide = widen(&mut cursor, index);
                let start = cursor.ins().iadd(base, wide);
                self.starts.insert((base, index), start, at);
                start
            })
        });
        redirect(&mut func.dfg, access.inst, start, displacement);
    }
}

/// Removes `base + uextend(index) + offset`, which Wasmtime made for one access alone.
fn remove_arithmetic(func: &mut Function, mut pointer: Value) {
    while let Some(sum) = func.dfg.value_def(pointer).inst()
        && let InstructionData::Binary { opcode: Opcode::Iadd, args: [rest, term] } =
            func.dfg.insts[sum]
    {
        for inst in [sum, func.dfg.value_def(term).unwrap_inst()] {
            func.layout.remove_inst(inst);
        }
        pointer = rest;
    }
}
