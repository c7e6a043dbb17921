//! Finds the polls that Cranelift would take out of their loops.

use super::view::is_fence;
use crate::Map;
use crate::analysis::cfg::Node;
use crate::analysis::scan::{Kind, Op};
use crate::unit::Unit;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::Inst;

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
pub(super) fn find_polls(unit: &mut Unit, fences: &mut Vec<Inst>) {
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
