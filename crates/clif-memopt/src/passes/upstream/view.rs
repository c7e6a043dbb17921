//! How Cranelift's alias analysis sees our ops.

use crate::analysis::index::Node;
use crate::analysis::scan::{Kind, Op};
use crate::model::access::Access;
use crate::model::release;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, Inst, Opcode};

pub(super) fn access_of(unit: &Unit, op: &Op) -> Option<Access> {
    (op.kind != Kind::Gone).then(|| Access::decode(&unit.func.dfg, op.inst))?
}

pub(super) fn has_regions(func: &Function) -> bool {
    func.dfg.alias_regions.iter().next().is_some()
}

/// The loads and stores that `is_wanted` picks, without the need for a scan.
pub(super) fn accesses(
    func: &Function,
    is_wanted: impl Fn(&Access) -> bool,
) -> Vec<(Inst, Access)> {
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    insts.filter_map(|it| Some((it, Access::decode(&func.dfg, it).filter(&is_wanted)?))).collect()
}

/// Whether Cranelift forgets all that it knows about memory at this op.
pub(super) fn is_fence(unit: &Unit, op: &Op) -> bool {
    let opcode = unit.func.dfg.insts[op.inst].opcode();
    op.kind != Kind::Gone
        && (opcode.is_call()
            || matches!(opcode, Opcode::SequencePoint | Opcode::Fence)
            || has_volatile_flag(unit, op))
}

pub(super) fn has_volatile_flag(unit: &Unit, op: &Op) -> bool {
    release::HAS_VOLATILE_FLAG
        && op.is_volatile
        && access_of(unit, op).is_some_and(|it| it.flags.has_volatile_flag())
}

/// Runs `visit` over the ops with a flag that it may set or clear. A block starts with the flag
/// set if any forward edge brings it, or `at_header` says so.
pub(super) fn track(
    unit: &Unit,
    mut at_start: impl FnMut(Node, bool) -> bool,
    mut visit: impl FnMut(&Op, bool) -> bool,
) {
    let mut leaving = unit.cfg.table(false);
    for node in unit.cfg.nodes() {
        let arriving = unit.cfg.predecessors(node).iter().any(|edge| leaving[edge.from()]);
        let ops = unit.scan.ops[unit.scan.ops_in(node)].iter();
        leaving[node] = ops.fold(at_start(node, arriving), |flag, op| visit(op, flag));
    }
}

/// Cranelift pairs two accesses only if they have the same offset field and width. Their addresses
/// rule nothing out, since it simplifies far more than we do.
pub(super) fn shape(op: &Op) -> (i32, u32) {
    (op.offset, op.size)
}

/// The shapes that at least two of the accesses picked by `is_wanted` have.
pub(super) fn repeated_shapes(unit: &Unit, is_wanted: impl Fn(&Op) -> bool) -> Vec<(i32, u32)> {
    let accesses = unit
        .scan
        .ops
        .iter()
        .filter(|op| op.value.is_some() && op.address.is_some() && is_wanted(op));
    let mut shapes: Vec<_> = accesses.map(shape).collect();
    shapes.sort_unstable();
    shapes.chunk_by(|a, b| a == b).filter_map(|it| it.get(1).copied()).collect()
}
