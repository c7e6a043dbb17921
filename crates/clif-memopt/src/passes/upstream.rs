//! Every workaround for a fault of Cranelift 0.135's. Check each when moving to a new release.
//!
//! Its alias analysis miscompiles three shapes, and removing a store or a call can turn harmless
//! code into one of them. So each is defused, whoever made it, by an instruction that emits no
//! code.
//!
//! | Shape | What Cranelift does | What we insert |
//! |---|---|---|
//! | A store, a path that may never end, the same store again | Deletes the first, though the path reads it or it would have trapped | A `trapz` of a constant, which counts as a reader and is then folded away |
//! | A store with a region, then an access without | Ignores the store | A `sequence_point`, which ends what it remembers |
//! | A trapping store of what was just loaded there | Deletes it, though the page may be read-only | A `sequence_point` |
//!
//! # Soundness
//!
//! Neither instruction has any effect when it runs.

use crate::analysis::cfg::Node;
use crate::analysis::scan::{Kind, Op, Scan};
use crate::model::access::Access;
use crate::model::constant::definition;
use crate::rewrite::values::before;
use crate::unit::Unit;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{
    AliasRegion, Constant, Function, Inst, InstBuilder, InstructionData, Opcode, TrapCode, Value,
};

/// The constant pool numbers a new entry by its length, and panics if that number is taken, as it
/// may be when text leaves gaps.
pub(crate) fn fill_constant_gaps(func: &mut Function) {
    let pool = &mut func.dfg.constants;
    if pool.iter().all(|it| (it.0.as_u32() as usize) < pool.len()) {
        return;
    }
    let taken: Vec<u32> = pool.iter().map(|it| it.0.as_u32()).collect();
    for gap in (0..taken[taken.len() - 1]).filter(|it| taken.binary_search(it).is_err()) {
        pool.set(Constant::from_u32(gap), gap.to_le_bytes()[..].into());
    }
}

/// Whether a function with this scan may hold one of the shapes.
pub(crate) fn is_at_risk(unit: &Unit) -> bool {
    let census = &unit.scan.census;
    unit.target.egraph
        && ((unit.cfg.has_cycles && census.stores + census.transfers > 0)
            || (census.has_tagged_store && (census.has_untagged_access || census.transfers > 0))
            || census.trapping_stores > 0)
}

pub(crate) fn protect(unit: &mut Unit) {
    unit.need_scan();
    let census = unit.scan.census;
    let mut fences = Vec::new();
    if census.has_tagged_store && census.has_untagged_access {
        find_untagged_after_tagged(unit, &mut fences);
    }
    if census.trapping_stores > 0 && census.loads > 0 {
        find_write_backs(unit, &mut fences);
    }
    for inst in fences {
        before(unit.func, inst).ins().sequence_point();
    }
    if census.stores > 1 && unit.cfg.has_cycles {
        for node in find_endless_paths(unit) {
            let first = unit.func.layout.first_inst(unit.cfg.block(node)).expect("a terminator");
            let at = &mut before(unit.func, first);
            let one = at.ins().iconst(I8, 1);
            at.ins().trapz(one, TrapCode::HEAP_OUT_OF_BOUNDS);
        }
    }
}

fn access_of(unit: &Unit, op: &Op) -> Option<Access> {
    Access::decode(&unit.func.dfg, op.inst).filter(|_| op.kind != Kind::Gone)
}

/// Whether Cranelift forgets all that it knows about memory at this op.
fn is_fence(unit: &Unit, op: &Op) -> bool {
    let opcode = unit.func.dfg.insts[op.inst].opcode();
    op.kind != Kind::Gone
        && (opcode.is_call() || matches!(opcode, Opcode::SequencePoint | Opcode::Fence))
}

/// Runs `visit` over the ops with a flag that it may set or clear. A block starts with the flag
/// set if any forward edge brings it, or `at_header` says so.
fn track(
    unit: &Unit,
    mut at_start: impl FnMut(Node, bool) -> bool,
    mut visit: impl FnMut(&Op, bool) -> bool,
) {
    let mut leaving = vec![false; unit.cfg.len()];
    for node in unit.cfg.nodes() {
        let arriving = unit.cfg.predecessors(node).iter().any(|edge| leaving[edge.from()]);
        let ops = unit.scan.ops[unit.scan.ops_in(node)].iter();
        leaving[node] = ops.fold(at_start(node, arriving), |flag, op| visit(op, flag));
    }
}

/// Cranelift pairs two accesses only if they have the same offset field, width and region.
fn shape(op: &Op) -> (i32, u32, Option<AliasRegion>) {
    (op.offset, op.size, op.region.expand())
}

/// The shapes that at least two of the accesses picked by `is_wanted` have.
fn repeated_shapes(
    unit: &Unit,
    is_wanted: impl Fn(&Op) -> bool,
) -> Vec<(i32, u32, Option<AliasRegion>)> {
    let accesses = unit
        .scan
        .ops
        .iter()
        .filter(|op| op.value.is_some() && op.address.is_some() && is_wanted(op));
    let mut shapes: Vec<_> = accesses.map(shape).collect();
    shapes.sort_unstable();
    shapes.chunk_by(|a, b| a == b).filter_map(|it| it.get(1).copied()).collect()
}

fn find_untagged_after_tagged(unit: &Unit, fences: &mut Vec<Inst>) {
    let untagged = repeated_shapes(unit, |op| op.region.is_none());
    let may_delete_tagged =
        !repeated_shapes(unit, |op| op.region.is_some() && op.is_writer()).is_empty();
    let is_at_risk = |op: &Op| {
        let may_mislead =
            untagged.binary_search(&shape(op)).is_ok() || (may_delete_tagged && op.is_reader());
        may_mislead && !unit.scan.can_load_untagged(op)
    };
    let at_start = |node, arriving| arriving || unit.cfg.is_header(node);
    track(unit, at_start, |op, follows_tagged| match access_of(unit, op) {
        Some(access) if access.flags.region().is_some() => follows_tagged || access.is_store,
        Some(access) if access.flags.is_pure() => follows_tagged,
        Some(_) if follows_tagged && is_at_risk(op) => {
            fences.push(op.inst);
            false
        }
        Some(access) => follows_tagged && !access.is_store,
        None => follows_tagged && !is_fence(unit, op),
    });
}

/// The value that Cranelift may reduce a stored one to.
fn simplified(unit: &mut Unit, mut value: Value) -> Value {
    for _ in 0..4 {
        let term = unit.scan.term(unit.func, unit.cfg, value);
        let leaf = unit.scan.addresses.bases[term.base].leaf.expand().filter(|_| term.offset == 0);
        value = match (leaf.filter(|&it| it != value), definition(&unit.func.dfg, value)) {
            (Some(leaf), _) => leaf,
            (_, Some(&InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. }))
            | (
                _,
                Some(&InstructionData::Unary {
                    opcode: Opcode::Ireduce | Opcode::Uextend | Opcode::Sextend,
                    arg,
                }),
            ) => unit.func.dfg.resolve_aliases(arg),
            _ => break,
        };
    }
    value
}

fn find_write_backs(unit: &mut Unit, fences: &mut Vec<Inst>) {
    unit.need_places();
    unit.need_dominators();
    for at in 0..unit.scan.ops.len() {
        let op = unit.scan.ops[at];
        if op.kind == Kind::Store && op.trap.is_some() {
            let value = simplified(unit, op.value());
            let scan: &Scan = unit.scan;
            if scan.load_of(value).is_some_and(|it| scan.places[it].is_same_range(&scan.places[at]))
                && unit.may_leave(at)
            {
                fences.push(op.inst);
            }
        }
    }
}

/// The blocks at whose start Cranelift must be made to see a reader.
fn find_endless_paths(unit: &Unit) -> Vec<Node> {
    let cfg = &*unit.cfg;
    let mut can_exit = vec![false; cfg.len()];
    let mut pending: Vec<Node> = cfg.nodes().filter(|&it| cfg.successors(it).len() == 0).collect();
    while let Some(node) = pending.pop() {
        if !core::mem::replace(&mut can_exit[node], true) {
            pending.extend(cfg.predecessors(node).iter().map(|edge| edge.from()));
        }
    }
    let traps = |op: &Op| {
        op.kind == Kind::Trap
            || access_of(unit, op).is_some_and(|it| it.flags.trap_code().is_some())
    };
    let starts_with_trap = |node| {
        unit.scan.ops[unit.scan.ops_in(node)].first().is_some_and(|it| it.kind == Kind::Trap)
    };
    let is_entered = |node: Node| cfg.predecessors(node).iter().any(|edge| can_exit[edge.from()]);
    let mut nodes: Vec<Node> = cfg
        .nodes()
        .filter(|&it| !can_exit[it] && is_entered(it) && !starts_with_trap(it))
        .collect();
    if unit.scan.census.trapping_stores > 1 {
        // A loop that may trap or call has a reader already.
        let at_start = |node, follows_store: bool| {
            let ops = &unit.scan.ops[unit.scan.ops_in(node)];
            let is_silent = follows_store
                && cfg.is_header(node)
                && !ops.iter().any(|op| traps(op) || is_fence(unit, op));
            nodes.extend((is_silent && can_exit[node]).then_some(node));
            follows_store && !is_silent
        };
        let repeated = repeated_shapes(unit, Op::is_writer);
        track(unit, at_start, |op, follows_store| match traps(op) {
            true => op.is_writer() && repeated.binary_search(&shape(op)).is_ok(),
            false => follows_store && !is_fence(unit, op),
        });
    }
    nodes
}
