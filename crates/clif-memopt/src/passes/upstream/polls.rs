//! Finds the polls that Cranelift would take out of their loops.

use super::view::{has_regions, is_fence, shape};
use crate::Map;
use crate::analysis::index::{Node, OpIndex, Table};
use crate::analysis::scan::{Kind, Op, Scan};
use crate::model::release;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::Inst;

/// Whether Cranelift forgets all memory at this op.
fn forgets(unit: &Unit, op: &Op) -> bool {
    let spares_regions = release::UNTAGGED_IS_A_REGION && has_regions(unit.func);
    match op.kind {
        Kind::Store => op.region.is_none() && !spares_regions,
        Kind::Load => false,
        _ => is_fence(unit, op),
    }
}

/// Notes that Cranelift forgets all memory somewhere in each loop around a node.
fn note_forgetting(unit: &Unit, is_forgetful: &mut Table<Node, bool>, node: Node) {
    for header in unit.loops.around(node) {
        if core::mem::replace(&mut is_forgetful[header], true) {
            return;
        }
    }
}

/// Cranelift reuses an access from before a loop unless the loop's header is reached from a store.
pub(super) fn find_polls(unit: &mut Unit, fences: &mut Vec<Inst>) {
    unit.need_loops();

    let mut is_forgetful = unit.cfg.table(false);
    for node in unit.cfg.nodes().filter(|&it| unit.loops.depth(it) > 0) {
        if unit.scan.ops[unit.scan.ops_in(node)].iter().any(|op| forgets(unit, op)) {
            note_forgetting(unit, &mut is_forgetful, node);
        }
    }
    let is_at_risk = |node: Node| unit.loops.innermost(node) == Some(node) && !is_forgetful[node];
    if unit.dominators.is_reducible && !unit.cfg.nodes().any(is_at_risk) {
        return;
    }
    unit.need_places();
    // For each loop, whether its own blocks may make a cycle that has several entries.
    let mut has_inner_cycle = unit.cfg.table(false);
    for node in unit.cfg.nodes().filter(|&it| unit.dominators.is_side_entry(unit.cfg, it)) {
        let sources = unit.cfg.predecessors(node).iter().map(|edge| edge.from());
        for header in sources.chain([node]).filter_map(|it| unit.loops.innermost(it)) {
            has_inner_cycle[header] = true;
        }
    }
    let mut first_of_shape = Map::default();
    for node in unit.cfg.nodes() {
        let mut is_safe = unit.cfg.cycle_span(node).is_empty();
        for at in unit.scan.ops_in(node) {
            let op = unit.scan.ops[at];
            is_safe = is_safe || forgets(unit, &op);
            if op.value.is_none() || op.address.is_none() {
                continue;
            }
            let earliest = *first_of_shape.entry(shape(&op)).or_insert(node);
            let is_lost = |unit: &mut Unit| {
                op.kind == Kind::Load
                    && may_be_lost(unit, (&is_forgetful, &has_inner_cycle), at, earliest)
            };
            // What was known before a waiting loop must not be used after it.
            let is_passed = |unit: &mut Unit| {
                unit.loops.innermost(node).is_some_and(|it| !is_forgetful[it])
                    && unit.loop_waiting_on(at).is_some_and(|it| !is_forgetful[it])
            };
            if !is_safe && (is_lost(unit) || is_passed(unit)) {
                fences.push(op.inst);
                note_forgetting(unit, &mut is_forgetful, node);
                is_safe = true;
            }
        }
    }
}

/// Whether the load at `at` is a poll that an access in the node `earliest` may stand in for.
fn may_be_lost(
    unit: &mut Unit,
    (is_forgetful, has_inner_cycle): (&Table<Node, bool>, &Table<Node, bool>),
    at: OpIndex,
    earliest: Node,
) -> bool {
    let load = &unit.scan.ops[at];
    let is_private = |it| unit.scan.objects[Scan::slot_object(it)].is_private();
    if (unit.config.facts.is_never_polled && !unit.scan.is_probe(load))
        || unit.scan.slot_of(load).is_some_and(is_private)
    {
        return false;
    }
    let Some(header) = unit.loops.innermost(load.node()).filter(|&it| !has_inner_cycle[it]) else {
        return !unit.dominators.is_reducible && earliest < load.node();
    };
    if earliest >= header || (is_forgetful[header] && unit.dominators.is_reducible) {
        return false;
    }
    // Inside a forgetful loop, it matters only whether the innermost one waits.
    let is_confined = unit.loops.outer(header).is_some_and(|it| is_forgetful[it]);
    let depth = if is_confined { unit.loops.depth(header) } else { 1 };
    unit.is_poll(at, depth)
}
