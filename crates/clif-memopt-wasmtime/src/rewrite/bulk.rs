//! Turns a small `memory.fill` or `memory.copy` of constant length into loads and stores.
//!
//! ```text
//! to = select_spectre_guard oob, 0, base + index        (the same)
//! call memory_fill(vmctx, to, byte, 20)            =>   store splat.i8x16(byte), to
//!                                                       store byte * 0x01010101, to+16
//! ```
//!
//! Wasmtime calls its runtime for every fill, and for a copy whose length became a constant only
//! once the whole function was translated or inlined.
//!
//! This is sound because Wasmtime checks the whole range before the call and guards the pointer
//! with that check. Both stay, and each new access is that pointer plus an offset below the
//! length, in the region of the memory whose base the pointer came from. A copy loads everything
//! before it stores, since its ranges may overlap.

use super::cursor_at;
use crate::ir::{Address, Builtin, Guard, Heaps, constant};
use clif_memopt::internal::{expand_fill, expand_move};
use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::{
    Endianness, ExternalName, Function, Inst, InstructionData, MemFlagsData, Value,
};

/// Wasmtime's own limit for the copies that it inlines.
const MAX_BYTES: u64 = 128;

/// Returns the number of calls that were replaced.
pub(crate) fn inline(func: &mut Function, heaps: &Heaps<'_>) -> u64 {
    if func.params.user_named_funcs().values().all(|name| Builtin::named(name).is_none()) {
        return 0;
    }
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    let calls: Vec<_> = insts.filter_map(|inst| Some((inst, builtin(func, inst)?))).collect();
    calls.into_iter().filter_map(|(call, builtin)| replace(func, heaps, call, builtin)).count()
        as u64
}

fn builtin(func: &Function, inst: Inst) -> Option<Builtin> {
    let InstructionData::Call { func_ref, .. } = func.dfg.insts[inst] else { return None };
    let ExternalName::User(name) = func.dfg.ext_funcs[func_ref].name else { return None };
    Builtin::named(&func.params.user_named_funcs()[name])
}

fn replace(func: &mut Function, heaps: &Heaps<'_>, call: Inst, builtin: Builtin) -> Option<()> {
    let &[_, to, source, length] = func.dfg.inst_args(call) else { return None };
    let length = constant(&func.dfg, Guard::strip(&func.dfg, length));
    let length = length.filter(|&length| length <= MAX_BYTES)?;
    let store_flags = flags_for(func, heaps, to)?;
    let load_flags = match builtin {
        Builtin::Copy => Some(flags_for(func, heaps, source)?),
        Builtin::Fill => None,
    };

    let mut cursor = cursor_at(func, call);
    let (to, length) = ((to, store_flags), length as u32);
    match load_flags {
        Some(flags) => expand_move(&mut cursor, to, (source, flags), length),
        None => expand_fill(&mut cursor, to, source, length),
    }
    cursor.remove_inst();
    Some(())
}

/// The flags for a checked range at `pointer`, if that points into one of our linear memories.
fn flags_for(func: &mut Function, heaps: &Heaps<'_>, pointer: Value) -> Option<MemFlagsData> {
    let address = Address::of(&func.dfg, Guard::strip(&func.dfg, pointer))?;
    let region = heaps.with_base(&func.dfg, address.base)?.region;
    let flags = MemFlagsData::new().with_notrap().with_endianness(Endianness::Little);
    let flags = flags.with_alias_region(Some(region));
    // The builder would panic on a full table.
    func.dfg.mem_flags.insert(flags).ok().and(Some(flags))
}
