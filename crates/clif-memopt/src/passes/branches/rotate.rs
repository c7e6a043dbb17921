//! Loop rotation: repeats a loop's first test before the loop, so that its body becomes the header.
//!
//! What the body loads is then sure to be loaded once the loop is entered, and can be loaded
//! before it; what it stores has been stored by the time that the loop is left.

use crate::analysis::alias::Place;
use crate::analysis::cfg::Edge;
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::Kind;
use crate::limits;
use crate::passes::Changed;
use crate::rule::Rule;
use crate::simplify::{Simplifier, copy};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{InstructionData, Value};
use smallvec::SmallVec;

/// Gives the way into each loop that tests first its own copy of the header.
pub(crate) fn run(unit: &mut Unit, simplifier: &mut Simplifier) -> Changed {
    unit.need_loops();
    if !unit.dominators.is_reducible || !unit.target.licm {
        return Changed::NOTHING;
    }
    let mut chosen = Vec::new();
    for header in unit.cfg.nodes() {
        if let Some((entry, test)) = first_test(unit, header)
            && copy::cost(unit.func, unit.cfg.block(header)) <= limits::THREADED_INSTRUCTIONS
            && has_steady_access(unit, header)
            && !may_wait(unit, header, test)
            && unit.allow(Rule::RotateLoop, unit.cfg.block(header))
        {
            chosen.push((entry, unit.cfg.block(header)));
        }
    }
    if chosen.is_empty() {
        return Changed::NOTHING;
    }
    let copies: Vec<_> =
        chosen.iter().map(|&(entry, it)| copy::along(unit, entry, &[it], None)).collect();
    unit.commit();
    unit.need_dominators();
    simplifier.reset();
    for ((_, old), copy) in chosen.iter().zip(&copies) {
        let [old, new] = [*old, copy.block].map(|it| unit.cfg.node(it).expect("it is reached"));
        // The old header's values meet the copy's at the new one.
        let body = unit.cfg.successors(new).find(|&it| unit.dominators.dominates(it, old));
        simplifier.adopt(unit, old, copy, body.expect("the loop is entered"));
    }
    Changed::by_walk(simplifier.run(unit, |_, _, _, _| {}))
}

/// The edge into a loop whose header decides whether to run its body, and the condition.
fn first_test(unit: &Unit, header: Node) -> Option<(Edge, Value)> {
    let (cfg, loops) = (&*unit.cfg, &*unit.loops);
    (cfg.is_header(header) && !loops.is_cold(header)).then_some(())?;
    let (&entry, latches) = cfg.predecessors(header).split_first()?;
    let InstructionData::Brif { arg, .. } = unit.func.dfg.insts[cfg.terminator(header)] else {
        return None;
    };
    let is_body = |it: Node| loops.innermost(it) == Some(header) && cfg.predecessors(it).len() == 1;
    // The copy must not branch to another header, whose own entry may be changing.
    let is_exit =
        |it: Node| !loops.contains(header, it) && !cfg.is_header(it) && !loops.is_cold(it);
    let tests_first = cfg.successors(header).any(is_body)
        && cfg.successors(header).any(is_exit)
        && latches.iter().all(|it| it.from() > header)
        && latches.iter().any(|it| cfg.successors(it.from()).len() == 1);
    tests_first.then_some((entry, arg))
}

/// Whether the header's test may be waiting for another thread. Outside the loop, it would no longer
/// be seen to.
fn may_wait(unit: &mut Unit, header: Node, test: Value) -> bool {
    let reads_steadily = unit.scan.ops_in(header).any(|at| {
        unit.scan.ops[at].may_be_polled(&unit.config.facts) && {
            let place = unit.locate(at);
            unit.scan.is_visible(at, &place) && unit.scan.def_node(&place) < header
        }
    });
    reads_steadily && !unit.makes_progress(header, test)
}

/// Whether a small loop's body accesses one location on every round, and nothing in it interferes.
fn has_steady_access(unit: &mut Unit, header: Node) -> bool {
    const MOST_OPS: usize = 64;
    let ops = unit.scan.ops_in(header).start.until(unit.scan.ops_in(unit.loops.last(header)).end);
    let is_usual = |unit: &Unit, at: OpIndex| !unit.loops.is_cold(unit.scan.ops[at].node());
    if ops.len() > MOST_OPS
        || ops.clone().any(|at| unit.scan.ops[at].kind == Kind::Opaque && is_usual(unit, at))
    {
        return false;
    }
    let mut accesses = SmallVec::<[(OpIndex, Place); 16]>::new();
    for at in ops {
        if is_usual(unit, at) && unit.loops.contains(header, unit.scan.ops[at].node()) {
            accesses.push((at, unit.locate(at)));
        }
    }
    let scan = &*unit.scan;
    accesses.iter().any(|(at, place)| {
        let interferes = |(other, its): &(OpIndex, Place)| {
            scan.ops[*other].is_writer() && scan.may_alias(its, place) && !its.is_same_range(place)
        };
        matches!(scan.ops[*at].kind, Kind::Load | Kind::Store)
            && scan.ops[*at].node() != header
            && scan.def_node(place) < header
            && !accesses.iter().any(interferes)
    })
}
