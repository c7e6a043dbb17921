//! Finds where Cranelift must be shown a reader, so that it keeps a store that is not dead.

use super::view::{access_of, is_fence, repeated_shapes, shape, track};
use crate::Set;
use crate::analysis::cfg::Node;
use crate::analysis::scan::{Kind, Op};
use crate::unit::Unit;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::Inst;

/// Finds the instructions after the stores that Cranelift may wrongly take to be overwritten. It
/// pairs a store only with the next of its region, and any later load shields an untagged one.
pub(super) fn find_repeated_stores(unit: &mut Unit, readers: &mut Vec<Inst>) {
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

/// The blocks at whose start Cranelift must be made to see a reader.
pub(super) fn find_endless_paths(unit: &Unit) -> Vec<Node> {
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
