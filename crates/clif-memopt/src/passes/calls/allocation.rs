//! Removes a block that is only freed, and lets `calloc` zero one that is filled at once.
//!
//! # Soundness
//!
//! Nothing can tell whether a block that is only passed to `free` ever existed, unless it is so
//! large that the allocator may refuse it and set `errno`.
//! A fill of the
//! whole block, with no write since the `malloc`, leaves what `calloc` would have; on a path
//! without the fill, zeros are as good as arbitrary bytes.

use crate::analysis::index::OpIndex;
use crate::analysis::scan::Kind;
use crate::facts::Role;
use crate::model::bytes::Bytes;
use crate::model::call::Call;
use crate::model::constant::constant;
use crate::rewrite::assemble::resize;
use crate::rewrite::transfer::Transfer;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I64;

/// The largest request that an allocator is taken to grant.
const LARGEST_REMOVED: u32 = 1 << 24;

pub(super) fn run(unit: &mut Unit) {
    unit.need_places();
    let scan = &*unit.scan;
    let frees = scan.ops.keyed().filter(|it| it.1.kind == Kind::Free);
    let mut frees: Vec<_> = frees.map(|(at, op)| (op.address(), at)).collect();
    frees.sort_unstable();
    for at in unit.scan.ops.keys() {
        let op = unit.scan.ops[at];
        match (op.kind, op.address.expand()) {
            (Kind::Reset | Kind::Zero, Some(block)) => {
                let own = &frees[frees.partition_point(|it| it.0 < block)..];
                let own = &own[..own.partition_point(|it| it.0 == block)];
                if own.len() == usize::from(unit.scan.uses(block))
                    && own.len() < 255
                    && op.origin.object().is_some_and(|it| {
                        (1..=LARGEST_REMOVED).contains(&unit.scan.objects[it].readable)
                    })
                    && unit.allow(Rule::RemoveAllocation, op.inst)
                {
                    for at in own.iter().map(|it| it.1).chain([at]) {
                        unit.remove_op(at);
                    }
                }
            }
            (Kind::Fill, _) if op.origin.offset() == Some(0) => _ = allocate_zeroed(unit, at),
            _ => {}
        }
    }
}

fn allocate_zeroed(unit: &mut Unit, fill: OpIndex) -> Option<()> {
    let (scan, dfg) = (&*unit.scan, &unit.func.dfg);
    let writer = scan.last_writer(unit.cfg, fill, &scan.places[fill])?;
    let (malloc, call) = (scan.ops[writer], Transfer::of(unit.func, scan.ops[fill].inst));
    if malloc.kind != Kind::Reset
        || malloc.address != call.to.into()
        || Bytes::filled_with(dfg, call.from) != Bytes::ZERO
    {
        return None;
    }
    let size = dfg.resolve_aliases(Call::decode(unit.func, malloc.inst)?.args[0]);
    let is_whole = size == call.length
        || constant(dfg, size).is_some_and(|it| Some(it) == constant(dfg, call.length));
    // Zeroing on every path would be wasted if the fill were rare; a null check is the only detour.
    let (home, node) = (malloc.node(), scan.ops[fill].node());
    let is_near =
        home == node || matches!(unit.cfg.predecessors(node), [edge] if edge.from() == home);
    // Only the library's own `malloc` is known to go with its `calloc`.
    let is_libc = unit
        .around
        .callees
        .of(unit.func, &Call::decode(unit.func, malloc.inst)?)
        .facts?
        .from_preset;
    let calloc = (is_whole && is_near && is_libc).then(|| unit.helper(Role::Calloc))??;
    if unit.allow(Rule::AllocateZeroed, malloc.inst) {
        let at = &mut before(unit.func, malloc.inst);
        let args = [at.ins().iconst(I64, 1), resize(at, I64, size)];
        calloc.take_over(unit.func, malloc.inst, &args);
        unit.remove_op(fill);
        unit.supersede_op(writer);
    }
    Some(())
}
