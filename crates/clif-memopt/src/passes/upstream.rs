//! Every workaround for a fault of Cranelift 0.135's. Check each when moving to a new release.
//!
//! Its alias analysis miscompiles some shapes, and removing a store or a call can turn harmless
//! code into one of them. So each is defused, whoever made it, by an instruction that emits no
//! code.
//!
//! | Shape | What Cranelift does | What we insert |
//! |---|---|---|
//! | A store, a path that may never end, the same store again | Deletes the first, though the path reads it or it would have trapped | A `trapz` of a constant, which counts as a reader and is then folded away |
//! | A store in a loop, or one that can trap, and the same store again | Deletes the first, though a call or trap in the loop sees it, or a load needs it to trap first | The same |
//! | A store with a region, then an access without | Ignores the store | A `sequence_point`, which ends what it remembers |
//! | A trapping store of what was just loaded there | Deletes it, though the page may be read-only | A `sequence_point` |
//! | A poll, a volatile access or an atomic store after another access to its address | Merges the two | A `sequence_point` |
//!
//! # Soundness
//!
//! Neither instruction has any effect when it runs.

use crate::analysis::cfg::Node;
use crate::analysis::scan::{Kind, Op};
use crate::model::access::Access;
use crate::model::constant::constant;
use crate::remark::Obstacle;
use crate::rewrite::values::before;
use crate::unit::Unit;
use crate::{Map, Set};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{
    Constant, Function, Inst, InstBuilder, InstructionData, Opcode, TrapCode, Value, ValueDef,
};
use smallvec::SmallVec;

/// The constant pool numbers a new entry by its length, and panics if that number is taken, as it
/// may be when text leaves gaps.
pub(crate) fn fill_constant_gaps(func: &mut Function) {
    let pool = &mut func.dfg.constants;
    if pool.iter().all(|it| (it.0.as_u32() as usize) < pool.len()) {
        return;
    }
    let taken: Vec<u32> = pool.iter().map(|it| it.0.as_u32()).collect();
    // Numbers beyond this are out of the reach of the entries that we add.
    let end = taken[taken.len() - 1].min(1 << 16);
    for gap in (0..end).filter(|it| taken.binary_search(it).is_err()) {
        pool.set(Constant::from_u32(gap), gap.to_le_bytes()[..].into());
    }
}

/// Whether a function with this scan may hold one of the shapes.
pub(crate) fn is_at_risk(unit: &Unit) -> bool {
    let census = &unit.scan.census;
    unit.target.egraph
        && ((unit.cfg.has_cycles && census.loads + census.stores + census.transfers > 1)
            || census.has_volatile
            || census.barriers > 1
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
    if census.has_volatile {
        find_volatile(unit, &mut fences);
    }
    if census.loads > 0 && unit.cfg.has_cycles {
        find_polls(unit, &mut fences);
    }
    if census.barriers > 1 {
        let barriers = unit.scan.ops.iter().filter(|op| op.kind == Kind::Opaque).map(|op| op.inst);
        let stores: Vec<Inst> = barriers
            .filter(|&it| unit.func.dfg.insts[it].opcode() == Opcode::AtomicStore)
            .collect();
        fences.extend(stores.iter().skip(1));
    }
    fences.sort_unstable();
    fences.dedup();
    for inst in fences {
        let previous = unit.func.layout.prev_inst(inst).map(|it| unit.func.dfg.insts[it].opcode());
        if previous == Some(Opcode::SequencePoint) {
            continue;
        }
        before(unit.func, inst).ins().sequence_point();
    }
    let mut readers = Vec::new();
    if census.stores > 1 && unit.cfg.has_cycles {
        let blocks = find_endless_paths(unit).into_iter().map(|it| unit.cfg.block(it));
        readers.extend(blocks.filter_map(|it| unit.func.layout.first_inst(it)));
    }
    if census.stores > 1 && (unit.cfg.has_cycles || census.trapping_stores > 1) {
        find_repeated_stores(unit, &mut readers);
    }
    for inst in readers {
        let at = &mut before(unit.func, inst);
        let one = at.ins().iconst(I8, 1);
        at.ins().trapz(one, TrapCode::HEAP_OUT_OF_BOUNDS);
    }
}

/// Finds the instructions after the stores that Cranelift may wrongly take to be overwritten. It
/// pairs a store only with the next of its region, and any later load shields an untagged one.
fn find_repeated_stores(unit: &mut Unit, readers: &mut Vec<Inst>) {
    let scan = &*unit.scan;
    let is_store = |op: &Op| op.is_writer() && op.value.is_some() && op.kind != Kind::Fill;
    let is_at_risk = |&at: &usize| {
        let op = &scan.ops[at];
        let rest = &scan.ops[at + 1..scan.ops_in(op.node()).end];
        let is_blind = |it: &Op| {
            matches!(it.kind, Kind::Gone | Kind::Reset) || (it.is_writer() && it.region.is_some())
        };
        let is_seen = |it: &Op| it.kind == Kind::Trap || is_fence(unit, it);
        match op.region.expand() {
            None => !unit.cfg.cycle_span(op.node()).is_empty() && rest.iter().all(is_blind),
            Some(_) => {
                access_of(unit, op).is_some_and(|it| it.flags.trap_code().is_some())
                    && !rest.iter().find(|it| it.kind != Kind::Gone).is_some_and(is_seen)
            }
        }
    };
    let stores = (0..scan.ops.len()).filter(|&at| is_store(&scan.ops[at]));
    let suspects: Vec<usize> = stores.filter(is_at_risk).collect();
    let Some(&first) = suspects.first() else { return };
    unit.need_places();
    let scan = &*unit.scan;
    let (mut later, mut suspects) = (Set::default(), suspects.into_iter().rev().peekable());
    for at in (first..scan.ops.len()).rev().filter(|&at| is_store(&scan.ops[at])) {
        let (op, place) = (&scan.ops[at], &scan.places[at]);
        let is_repeated = !later.insert((place.base, place.offset, op.size));
        if suspects.next_if_eq(&at).is_some() && is_repeated {
            readers.extend(unit.func.layout.next_inst(op.inst));
        }
    }
}

fn access_of(unit: &Unit, op: &Op) -> Option<Access> {
    (op.kind != Kind::Gone).then(|| Access::decode(&unit.func.dfg, op.inst))?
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

/// Cranelift pairs two accesses only if they have the same offset field and width.
fn shape(op: &Op) -> (i32, u32) {
    (op.offset, op.size)
}

/// The shapes that at least two of the accesses picked by `is_wanted` have.
fn repeated_shapes(unit: &Unit, is_wanted: impl Fn(&Op) -> bool) -> Vec<(i32, u32)> {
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
    let repeated = repeated_shapes(unit, |_| true);
    let may_delete_tagged =
        !repeated_shapes(unit, |op| op.region.is_some() && op.is_writer()).is_empty();
    let is_at_risk = |op: &Op| {
        let may_mislead =
            repeated.binary_search(&shape(op)).is_ok() || (may_delete_tagged && op.is_reader());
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

fn find_volatile(unit: &Unit, fences: &mut Vec<Inst>) {
    let repeated = repeated_shapes(unit, |op| op.is_volatile);
    // Cranelift knows that calls use the slots in stack maps, and that is all that they need.
    let is_pinned = |op: &Op| {
        op.origin
            .object()
            .is_some_and(|it| matches!(unit.scan.objects[it].escape, Some((Obstacle::Pinned, _))))
    };
    let ops = unit
        .scan
        .ops
        .iter()
        .filter(|op| op.is_volatile && access_of(unit, op).is_some() && !is_pinned(op));
    fences.extend(ops.filter(|op| repeated.binary_search(&shape(op)).is_ok()).map(|op| op.inst));
}

/// For each header, whether its loop holds something after which Cranelift forgets all memory.
fn find_forgetful_loops(unit: &mut Unit) -> Vec<bool> {
    unit.need_loops();
    let mut is_forgetful = vec![false; unit.cfg.len()];
    for node in unit.cfg.nodes().rev() {
        let Some(header) = unit.loops.innermost(node) else { continue };
        let forgets = |op: &Op| match op.kind {
            Kind::Store => op.region.is_none(),
            Kind::Load => false,
            _ => is_fence(unit, op),
        };
        is_forgetful[header] =
            is_forgetful[header] || unit.scan.ops[unit.scan.ops_in(node)].iter().any(forgets);
        if let Some(outer) = unit.loops.outer(node) {
            is_forgetful[outer] |= is_forgetful[node];
        }
    }
    is_forgetful
}

/// Cranelift reuses an access from before a loop unless the loop's header is reached from a store.
fn find_polls(unit: &mut Unit, fences: &mut Vec<Inst>) {
    let is_forgetful = find_forgetful_loops(unit);
    let is_exposed = |unit: &Unit, op: &Op| {
        op.kind == Kind::Load
            && !unit.cfg.cycle_span(op.node()).is_empty()
            && (!unit.config.facts.is_never_polled || unit.is_probe(op))
            && !(unit.dominators.is_reducible
                && unit.loops.innermost(op.node()).is_none_or(|it| is_forgetful[it]))
    };
    if !unit.scan.ops.iter().any(|op| is_exposed(unit, op)) {
        return;
    }
    unit.need_places();
    let scan = &*unit.scan;
    let key = |at: usize| (scan.places[at].base, scan.places[at].offset, scan.ops[at].size);
    let suspects = (0..scan.ops.len()).filter(|&at| {
        is_exposed(unit, &scan.ops[at])
            && scan.birth(&scan.places[at]) < scan.ops[at].node()
            && !scan.is_private(&scan.places[at])
    });
    let suspects: Vec<usize> = suspects.collect();
    let mut earliest: Map<_, Node> = suspects.iter().map(|&at| (key(at), Node::MAX)).collect();
    for (at, op) in scan.ops[..suspects.last().map_or(0, |&it| it)].iter().enumerate() {
        if let (Some(_), Some(node)) = (op.value.expand(), earliest.get_mut(&key(at))) {
            *node = op.node().min(*node);
        }
    }
    let suspects: Vec<(usize, Node)> =
        suspects.iter().map(|&at| (at, earliest[&key(at)])).collect();
    for (at, earliest) in suspects {
        let op = unit.scan.ops[at];
        let is_poll = match unit.loops.innermost(op.node()) {
            Some(header) => earliest < header && unit.is_poll(at, 1),
            None => earliest < op.node(),
        };
        fences.extend(is_poll.then_some(op.inst));
    }
}

/// Whether Cranelift may simplify `value` to a load of the same bytes as the op at `at`.
fn may_be_load(unit: &Unit, value: Value, at: usize) -> bool {
    let mut pending = SmallVec::<[Value; 8]>::from_slice(&[value]);
    for _ in 0..16 {
        let Some(value) = pending.pop().map(|it| unit.func.dfg.resolve_aliases(it)) else { break };
        let (scan, dfg) = (&*unit.scan, &unit.func.dfg);
        if scan.load_of(value).is_some_and(|it| scan.places[it].is_same_range(&scan.places[at])) {
            return true;
        }
        match dfg.value_def(value) {
            ValueDef::Param(block, index) => {
                let edges = unit.cfg.node(block).map_or(&[][..], |it| unit.cfg.predecessors(it));
                pending.extend(edges.iter().take(4).filter_map(|it| it.arg(dfg, index)));
            }
            ValueDef::Result(inst, _) => match dfg.insts[inst] {
                InstructionData::Binary { opcode, args: [x, y] } => {
                    let is_neutral = |it| match (opcode, constant(dfg, it)) {
                        (Opcode::Band, Some(bits)) => {
                            bits.trailing_ones() >= 8 * scan.ops[at].size.min(8)
                        }
                        (Opcode::Imul | Opcode::Udiv | Opcode::Sdiv, bits) => bits == Some(1),
                        (_, bits) => bits == Some(0) || x == y,
                    };
                    pending.extend(is_neutral(y).then_some(x).or(is_neutral(x).then_some(y)));
                }
                InstructionData::Load { .. } => {}
                ref data if !data.opcode().is_call() => {
                    pending.extend_from_slice(dfg.inst_args(inst))
                }
                _ => {}
            },
            ValueDef::Union(..) => {}
        }
    }
    false
}

fn find_write_backs(unit: &mut Unit, fences: &mut Vec<Inst>) {
    unit.need_places();
    unit.need_dominators();
    for at in 0..unit.scan.ops.len() {
        let op = unit.scan.ops[at];
        // We do not follow big-endian bytes, so any such store may be one.
        let is_suspect = op.trap.is_some()
            && match op.kind {
                Kind::Store => may_be_load(unit, op.value(), at),
                kind => kind == Kind::Write && !op.is_volatile,
            };
        if is_suspect && unit.may_leave(at) {
            fences.push(op.inst);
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
    if unit.scan.census.trapping_stores < 2 && !can_exit.contains(&false) {
        return Vec::new();
    }
    let repeated = repeated_shapes(unit, Op::is_writer);
    let is_entered = |node: Node| {
        !repeated.is_empty()
            && cfg.predecessors(node).iter().any(|edge| cfg.successors(edge.from()).len() > 1)
    };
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
        track(unit, at_start, |op, follows_store| match traps(op) {
            true => op.is_writer() && repeated.binary_search(&shape(op)).is_ok(),
            false => follows_store && !is_fence(unit, op),
        });
    }
    nodes
}
