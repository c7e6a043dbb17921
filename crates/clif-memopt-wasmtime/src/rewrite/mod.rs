//! The rewrites that rest on how Wasmtime works, and so cannot be the library's.
//!
//! [`bulk`] and [`prepare`] run before the library, [`trap_codes`] and [`share_checks`] after.

mod addresses;
pub(crate) mod bulk;
mod heap_fields;
mod in_bounds;
pub(crate) mod prepare;
pub(crate) mod share_checks;
pub(crate) mod trap_codes;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Value, types,
};

/// A cursor that inserts before `inst`, with its source location.
fn cursor_at(func: &mut Function, inst: Inst) -> FuncCursor<'_> {
    let location = func.srcloc(inst);
    FuncCursor::new(func).with_srcloc(location).at_inst(inst)
}

/// Widens a Wasm index to the size of a pointer, which is 64 bits on every target that we handle.
fn widen(cursor: &mut FuncCursor<'_>, index: Value) -> Value {
    match cursor.func.dfg.value_type(index) {
        types::I64 => index,
        _ => cursor.ins().uextend(types::I64, index),
    }
}

/// `value + offset`, in the shape that Wasmtime gives it.
fn add(cursor: &mut FuncCursor<'_>, value: Value, offset: u64) -> Value {
    if offset == 0 { value } else { cursor.ins().iadd_imm_u(value, offset.cast_signed()) }
}

/// Makes a plain load or store go to `pointer + displacement`.
fn redirect(dfg: &mut DataFlowGraph, inst: Inst, pointer: Value, displacement: i32) {
    if let InstructionData::Load { arg, offset, .. }
    | InstructionData::Store { args: [_, arg], offset, .. } = &mut dfg.insts[inst]
    {
        (*arg, *offset) = (pointer, displacement.into());
    }
}
