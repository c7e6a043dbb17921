//! Guarded forwarding: keeps a loop's hot fields in registers across stores that may alias them.
//!
//! ```text
//! loop:                              v1 = load v0+8
//!     v1 = load v0+8             loop(v1):
//!     istore8 v1, v2      =>         istore8 v1, v2
//!     jump loop                      brif v2 - (v0 + 8) <u 8, hit, loop(v1)
//!                                hit cold:
//!                                    jump loop(load v0+8)
//! ```
//!
//! The fields of one base get a shadow in a new slot, which scalar replacement then promotes.
//! Loads read the shadow, and stores write both. After a store through another pointer, a test
//! sends a hit to a cold block that reloads the shadow. After any other write the next load goes
//! to memory again. A test costs as much as a few loads, so most loops are left alone.
//!
//! # Soundness
//!
//! Every store stays, so memory is right at every trap and call. A load reads the shadow only if,
//! on every path, each write that may have touched the field since the shadow was filled is a
//! tested store. A cold block reloads only fields that its path has accessed, with nothing since
//! that could unmap them. A load on an edge is of bytes that are proved readable, or that the
//! loop would read first thing. Polls and volatile memory have no shadow. Nor has a field that
//! feeds a Spectre guard, since a mispredicted test would give the guard a stale value.

mod cost;
mod fields;
mod overlap;
mod plan;
mod shadow;
mod spectre;
mod trace;

use crate::analysis::cfg::Node;
use crate::analysis::pressure::Pressure;
use crate::analysis::reset;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use fields::{Fields, members};
use plan::Plan;
use trace::Trace;

/// The most blocks, and the most ops, that a loop may span.
const MOST_NODES: usize = 64;
const MOST_OPS: usize = 256;

#[derive(Default)]
pub(crate) struct Scratch {
    /// For each header, whether a loop inside has a shadow.
    is_taken: Vec<bool>,
    nodes: Vec<Node>,
    trace: Trace,
    plan: Plan,
    pressure: Pressure,
    spectre: spectre::Inputs,
    tests: Vec<shadow::Test>,
}

/// A loop with one way in.
#[derive(Clone, Copy)]
struct Loop<'a> {
    header: Node,
    /// The source of the header's first edge, which is the one from outside.
    before: Node,
    nodes: &'a [Node],
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) {
    unit.need_loops();
    if !unit.dominators.is_reducible {
        return;
    }
    unit.need_places();
    reset(&mut scratch.is_taken, unit.cfg.len(), false);
    scratch.pressure.forget();
    scratch.spectre.forget();
    let rewrites = unit.gate.rewrites;
    // Inner loops first.
    for header in unit.cfg.nodes().rev() {
        if unit.cfg.is_header(header)
            && (scratch.is_taken[header] || guard_loop(unit, scratch, header).is_some())
            && let Some(outer) = unit.loops.outer(header)
        {
            scratch.is_taken[outer] = true;
        }
    }
    if unit.gate.rewrites != rewrites {
        // These split blocks, which the analyses would not survive.
        scratch.tests.drain(..).for_each(|test| test.insert(unit.func));
        unit.graph_changed();
        // Scalar replacement runs only if the latest scan has seen a slot.
        unit.need_scan();
    }
}

fn guard_loop(unit: &mut Unit, scratch: &mut Scratch, header: Node) -> Option<()> {
    let Scratch { nodes, trace, plan, pressure, spectre, tests, .. } = scratch;
    let body = find_loop(unit, header, nodes)?;
    let mut fields = Fields::hottest(unit, body)?;
    trace.record(unit, body, &fields)?;
    cost::may_pay(unit, body, trace).then_some(())?;
    cost::has_register(unit, pressure, header, &fields).then_some(())?;
    let admitted = fields.admit(unit, body, spectre)?;
    plan.compute(unit, body, &fields, trace, admitted)?;
    let savings = cost::weigh(unit, body, trace, plan)?;
    let kept = cost::fit_registers(unit, pressure, header, &fields, &savings);
    if kept != admitted {
        plan.compute(unit, body, &fields, trace, kept)?;
        cost::weigh(unit, body, trace, plan)?;
    }
    let subject = unit.scan.ops[fields.list[members(kept).next()?].load].inst;
    unit.allow(Rule::GuardFields, subject)
        .then(|| shadow::build(unit, body, &fields, trace, plan, tests))
}

fn find_loop<'a>(unit: &mut Unit, header: Node, nodes: &'a mut Vec<Node>) -> Option<Loop<'a>> {
    let last = unit.loops.last(header);
    let ops = unit.scan.ops_in(last).end - unit.scan.ops_in(header).start;
    let [entry, latch, ..] = *unit.cfg.predecessors(header) else { return None };
    let is_suitable = latch.from() >= header
        && last - header < MOST_NODES
        && ops <= MOST_OPS
        && !unit.loops.is_cold(header);
    (is_suitable && unit.gate.spend(last - header + ops)).then_some(())?;
    nodes.clear();
    nodes.extend((header..=last).filter(|&it| unit.loops.contains(header, it)));
    Some(Loop { header, before: entry.from(), nodes })
}
