//! Tells the library which accesses cannot fault.
//!
//! ```text
//! store heap_oob x, base + uextend(p) + 12          store heap_oob x, base + uextend(p) + 12
//! store heap_oob y, base + uextend(p + 8)      =>   store notrap   y, base + uextend(p) + 8
//! ```
//!
//! Wasmtime gives every access a trap code. Memory is visible after a trap, so the library could
//! neither delete a store across one nor merge two stores. This marks as `notrap`:
//!
//! - an access to linear memory that lies below the minimum length, or below the end of a
//!   completed access at the same index (see [`Extents`]);
//! - an access to a GC object, which faults only once the heap is corrupt.
//!
//! [`trap_codes`](super::trap_codes) puts the codes back once the library has run, so the marks
//! never reach machine code.
//!
//! Where `p + 8` is known to lie in the memory it cannot wrap, so the constant moves out of the
//! index and all of a frame's addresses get one root. That is done only for an access without a
//! check, and only as far as the guard pages cover every 32-bit `p`, even in speculation.
//!
//! It also clears the `aligned` that Wasmtime sets on unaligned copies. That flag is harmless
//! only while each load feeds nothing but its store.

use super::{add, cursor_at, redirect, widen};
use crate::ir::{Access, Address, Extents, Guard, Heaps, Position, Walk};
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData, MemFlagsData, types};
use wasmtime_hook::hook::{GC_HEAP_CORRUPT, RegionKind};

/// Returns the number of accesses to linear memory that lost their trap code.
pub(crate) fn mark(func: &mut Function, heaps: &Heaps<'_>, walk: &mut Walk) -> u64 {
    let (mut extents, mut marked) = (Extents::default(), 0);
    walk.compute(func);
    for at in walk.blocks(func) {
        let mut next = func.layout.first_inst(at.block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            // Most loads are of a memory's base, and need no more than this look.
            let (InstructionData::Load { flags, .. } | InstructionData::Store { flags, .. }) =
                func.dfg.insts[inst]
            else {
                continue;
            };
            // With `can_move`, a `notrap` load of an object could leave its null check behind.
            if func.dfg.mem_flags[flags].can_move() {
                continue;
            }
            let Some(access) = Access::of(&func.dfg, inst) else { continue };
            let mut flags = access.flags;
            match heaps.kind_of(&access) {
                RegionKind::LinearMemory => {
                    if is_in_bounds(func, heaps, &access, &mut extents, at) == Some(true) {
                        marked += u64::from(!flags.notrap());
                        flags.set_notrap();
                    }
                }
                RegionKind::GcHeap if flags.trap_code() == Some(GC_HEAP_CORRUPT) => {
                    flags.set_notrap()
                }
                RegionKind::GcHeap | RegionKind::Table | RegionKind::Segment => {}
                _ => continue,
            }
            let flags = unaligned(flags);
            // With a full table of flags, the access stays as it is.
            if flags != access.flags
                && let Ok(new) = func.dfg.mem_flags.insert(flags)
                && let Some(old) = func.dfg.insts[inst].memflags_mut()
            {
                *old = new;
            }
        }
    }
    marked
}

/// Also records what the access proves, and gives its address the simplest root.
fn is_in_bounds(
    func: &mut Function,
    heaps: &Heaps<'_>,
    access: &Access,
    extents: &mut Extents,
    at: Position<'_>,
) -> Option<bool> {
    let heap = heaps.behind(access)?;
    let guard = Guard::of(&func.dfg, access.pointer);
    let address = Address::of(&func.dfg, guard.map_or(access.pointer, |guard| guard.value))?;
    let index = extents.resolve(&func.dfg, heap, address.index, at);
    let offset = index.added + address.offset + u64::try_from(access.displacement).ok()?;
    let end = offset + access.size;
    extents.prove(heap, index, end, at);

    if let Some(root) = index.root
        && index.added > 0
        && guard.is_none()
        && heap.index_type == types::I32
        && end <= heap.headroom()
    {
        let mut cursor = cursor_at(func, access.inst);
        let root = widen(&mut cursor, root);
        let start = cursor.ins().iadd(address.base, root);
        let pointer = add(&mut cursor, start, offset);
        redirect(&mut func.dfg, access.inst, pointer, 0);
    }
    Some(end <= index.extent)
}

fn unaligned(flags: MemFlagsData) -> MemFlagsData {
    if !flags.aligned() {
        return flags;
    }
    // Cranelift has no way to clear one flag. Dropping `readonly` and `can_move` is always safe.
    let plain = MemFlagsData::new().with_trap_code(flags.trap_code());
    let plain = plain.with_alias_region(flags.alias_region());
    flags.explicit_endianness().map_or(plain, |order| plain.with_endianness(order))
}
