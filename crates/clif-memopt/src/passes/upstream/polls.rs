//! Finds the polls that Cranelift would take out of their loops.

use super::view::{has_regions, is_fence, shape};
use crate::Map;
use crate::analysis::index::{Node, OpIndex, Table};
use crate::analysis::scan::{Kind, Op};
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
    if !unit.dominators.is_reducible {
        fence_side_entries(unit, &mut is_forgetful, fences);
    }
    let is_at_risk = |node: Node| unit.loops.innermost(node) == Some(node) && !is_forgetful[node];
    if !unit.cfg.nodes().any(is_at_risk) {
        return;
    }
    unit.need_places();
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
            let is_lost = |unit: &mut Unit| may_be_lost(unit, &is_forgetful, at, earliest);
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

/// Whether an op is a load that another thread may answer.
fn reads_shared(unit: &Unit, op: &Op) -> bool {
    op.kind == Kind::Load
        && (!unit.config.facts.is_never_polled || unit.scan.is_probe(op))
        && !unit.scan.is_in_private_slot(op)
}

/// Any cycle with several entries may be waiting, and each passes one of these nodes.
fn fence_side_entries(unit: &Unit, is_forgetful: &mut Table<Node, bool>, fences: &mut Vec<Inst>) {
    let ops = |node| unit.scan.ops[unit.scan.ops_in(node)].iter();
    let mut may_wait = unit.cfg.table(false);
    for node in unit.cfg.nodes() {
        let span = unit.cfg.cycle_span(node);
        if !span.is_empty() && ops(node).any(|op| reads_shared(unit, op)) {
            may_wait[span.start] = true;
        }
    }
    for node in unit.cfg.nodes().filter(|&it| unit.dominators.is_side_entry(unit.cfg, it)) {
        if may_wait[unit.cfg.cycle_span(node).start] && !ops(node).any(|op| forgets(unit, op)) {
            fences.extend(unit.func.layout.first_inst(unit.cfg.block(node)));
            note_forgetting(unit, is_forgetful, node);
        }
    }
}

/// Whether the op at `at` is a poll that an access in the node `earliest` may stand in for.
fn may_be_lost(
    unit: &mut Unit,
    is_forgetful: &Table<Node, bool>,
    at: OpIndex,
    earliest: Node,
) -> bool {
    let load = &unit.scan.ops[at];
    let Some(header) = unit.loops.innermost(load.node()) else { return false };
    if !reads_shared(unit, load) || earliest >= header || is_forgetful[header] {
        return false;
    }
    // Inside a forgetful loop, it matters only whether the innermost one waits.
    let is_confined = unit.loops.outer(header).is_some_and(|it| is_forgetful[it]);
    let depth = if is_confined { unit.loops.depth(header) } else { 1 };
    unit.is_poll(at, depth)
}
