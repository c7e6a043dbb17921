//! Loop rotation: repeats a loop's first test before the loop, so that its body becomes the header.
//!
//! What the body loads is then sure to be loaded once the loop is entered, and can be loaded
//! before it; what it stores has been stored by the time that the loop is left.

use super::copy::{Path, Scratch, copy_path, cost, finish};
use crate::analysis::cfg::{Edge, Node};
use crate::analysis::scan::Kind;
use crate::limits;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::Opcode;

/// Gives the way into each loop that tests first its own copy of the header.
pub(super) fn run(unit: &mut Unit, scratch: &mut Scratch) -> bool {
    unit.need_loops();
    unit.need_places();
    scratch.start(unit);
    let rewrites = unit.gate.rewrites;
    for header in
        unit.cfg.nodes().filter(|&it| unit.loops.innermost(it) == Some(it)).collect::<Vec<_>>()
    {
        let (cfg, loops) = (&*unit.cfg, &*unit.loops);
        let [entry, ref latches @ ..] = *cfg.predecessors(header) else { continue };
        let is_jump = |it: &Edge| it.from() > header && cfg.successors(it.from()).len() == 1;
        let is_body =
            |it: Node| loops.innermost(it) == Some(header) && cfg.predecessors(it).len() == 1;
        // The copy must not branch to another header, whose own entry may be changing.
        let is_exit =
            |it: Node| !loops.contains(header, it) && !cfg.is_header(it) && !loops.is_cold(it);
        let tests_first = unit.func.dfg.insts[cfg.terminator(header)].opcode() == Opcode::Brif
            && cfg.successors(header).any(is_body)
            && cfg.successors(header).any(is_exit)
            && latches.iter().all(|it| it.from() > header)
            && latches.iter().any(is_jump)
            && !loops.is_cold(header);
        if tests_first
            && cost(unit, scratch, header) <= limits::THREADED_INSTRUCTIONS
            && has_steady_access(unit, header)
            && !unit.scan.ops_in(header).any(|at| unit.loop_waiting_on(at).is_some())
            && unit.need_frontiers()
            && unit.allow(Rule::RotateLoop, unit.cfg.block(header))
        {
            copy_path(unit, scratch, entry, &Path::from_slice(&[(header, None)]));
        }
    }
    finish(unit, scratch, rewrites)
}

/// Whether a small loop's body accesses one location on every round, and nothing in it interferes.
fn has_steady_access(unit: &Unit, header: Node) -> bool {
    const MOST_OPS: usize = 64;
    let ops = unit.scan.ops_in(header).start..unit.scan.ops_in(unit.loops.last(header)).end;
    let is_usual = |unit: &Unit, at: usize| !unit.loops.is_cold(unit.scan.ops[at].node());
    if ops.len() > MOST_OPS
        || !unit.target.licm
        || ops.clone().any(|at| unit.scan.ops[at].kind == Kind::Opaque && is_usual(unit, at))
    {
        return false;
    }
    let scan = &*unit.scan;
    let ops =
        ops.filter(|&at| is_usual(unit, at) && unit.loops.contains(header, scan.ops[at].node()));
    ops.clone().any(|at| {
        let (op, place) = (&scan.ops[at], &scan.places[at]);
        matches!(op.kind, Kind::Load | Kind::Store)
            && op.node() != header
            && scan.def_node(place) < header
            && ops.clone().all(|other| {
                !scan.may_write(other, place) || scan.places[other].is_same_range(place)
            })
    })
}
