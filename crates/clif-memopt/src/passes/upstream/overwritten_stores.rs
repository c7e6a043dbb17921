//! Finds where Cranelift must be shown a reader, so that it keeps a store that is not dead.

use super::view::{access_of, has_regions, is_fence, repeated_shapes, shape, track};
use crate::Set;
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::{Kind, Op};
use crate::model::access::Access;
use crate::model::release::{self, fault};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::Inst;

/// Finds the instructions after the stores that Cranelift may wrongly take to be overwritten. It
/// pairs a store only with the next of its region.
pub(super) fn find_repeated_stores(unit: &Unit, readers: &mut Vec<Inst>) {
    let is_store = |op: &Op| op.is_writer() && op.value.is_some() && op.kind != Kind::Fill;
    let mut later = Set::default();
    for (at, op) in unit.scan.ops.keyed().rev().filter(|it| is_store(it.1)) {
        if !later.insert((shape(op), op.region)) && seems_unobserved(unit, at) {
            readers.extend(unit.func.layout.next_inst(op.inst));
        }
    }
}

/// Whether Cranelift may overlook all that needs the store at `at`.
fn seems_unobserved(unit: &Unit, at: OpIndex) -> bool {
    let store = &unit.scan.ops[at];
    let rest = unit.scan.ops[(at + 1).until(unit.scan.ops_in(store.node()).end)].iter();
    let mut rest = rest.filter(|it| !matches!(it.kind, Kind::Gone | Kind::Reset));
    if store.region.is_none() {
        let overlooks =
            |op: &Op| op.region.is_some() && (op.is_writer() || release::UNTAGGED_IS_A_REGION);
        let is_lost = !unit.cfg.cycle_span(store.node()).is_empty() && rest.clone().all(overlooks);
        // Unless it is in a region of its own, any later load counts as its reader.
        if is_lost || !(release::UNTAGGED_IS_A_REGION && has_regions(unit.func)) {
            return is_lost;
        }
    }
    let observes = |op: &Op| match access_of(unit, op) {
        Some(access) => !access.is_store && (op.region == store.region || can_trap(&access)),
        None => op.kind == Kind::Trap || is_fence(unit, op),
    };
    access_of(unit, store).is_some_and(|it| can_trap(&it)) && !rest.next().is_some_and(observes)
}

fn can_trap(access: &Access) -> bool {
    access.flags.trap_code().is_some()
}

/// Finds the first instructions of the paths that may never end.
pub(super) fn find_endless_paths(unit: &Unit, readers: &mut Vec<Inst>) {
    let cfg = &*unit.cfg;
    let mut can_exit = cfg.table(false);
    let mut pending: Vec<Node> = cfg.nodes().filter(|&it| cfg.successors(it).len() == 0).collect();
    while let Some(node) = pending.pop() {
        if !core::mem::replace(&mut can_exit[node], true) {
            pending.extend(cfg.predecessors(node).iter().map(|edge| edge.from()));
        }
    }
    let traps =
        |op: &Op| op.kind == Kind::Trap || access_of(unit, op).is_some_and(|it| can_trap(&it));
    let starts_with_trap = |node| {
        unit.scan.ops[unit.scan.ops_in(node)].first().is_some_and(|it| it.kind == Kind::Trap)
    };
    let may_lose_trap = fault::DELETES_STORE_BEFORE_LOOP && unit.scan.census.trapping_stores > 1;
    if !may_lose_trap && can_exit.iter().all(|&it| it) {
        return;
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
    if fault::LOSES_UNTAGGED_STORE_AT_JOIN && !repeated.is_empty() {
        // A reader in the joined block would come too late.
        let is_endless_join = |it: Node| !can_exit[it] && cfg.predecessors(it).len() > 1;
        let forks =
            cfg.nodes().filter(|&it| can_exit[it] && cfg.successors(it).any(is_endless_join));
        readers.extend(forks.map(|it| cfg.terminator(it)));
    }
    if may_lose_trap {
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
    readers.extend(nodes.into_iter().filter_map(|it| unit.func.layout.first_inst(cfg.block(it))));
}
