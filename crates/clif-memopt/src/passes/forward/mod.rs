//! Load elimination: replaces a load by bytes that earlier accesses have made known.
//!
//! ```text
//! store v1, v0      store v2, v0+8
//! v3 = uload8.i32 v0+1                   =>      v3 = band(ushr(v1, 8), 255)
//! ```
//!
//! Each load searches backwards. Where paths bring different values they meet in a block
//! parameter, and where a few rarer paths bring none, the load moves onto those. A loop is just
//! a join whose back edge brings the load's own value, or one that the loop stored, so hoisting a
//! load and keeping a location in a register are the same rewrite.
//!
//! # Soundness
//!
//! No op between a source and the load may write the bytes, and calls and atomics count as
//! writes, so only a poll could see a change; polls are never carried round their loop. The
//! source's completion proves that the load could not trap. A load is put on an edge only if the
//! bytes are proved readable there, or if every path from there reaches the original with no trap
//! or visible effect on the way.

mod joins;
mod reloads;
mod values;

use crate::Map;
use crate::analysis::address::Base;
use crate::analysis::contents::{Contents, Search, Within};
use crate::analysis::index::{Node, OpIndex, Span};
use crate::analysis::pressure::needs_register;
use crate::analysis::scan::{Kind, Scan};
use crate::analysis::traffic::Traffic;
use crate::limits;
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part, Parts, WIDEST};
use crate::model::constant::definition;
use crate::passes::Changed;
use crate::remark::Obstacle;
use crate::rewrite::assemble::loaded;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{InstructionData, Value};

/// The most pieces that are joined in place of one load.
const MOST_PARTS: usize = 4;

#[derive(Default)]
pub(crate) struct Scratch {
    traffic: Traffic,
    /// For each removed load whose value goes round a loop, the depth of the outermost such loop.
    carried: Map<OpIndex, u32>,
    changed: Changed,
    joins: joins::JoinSearch,
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch) -> Changed {
    unit.need_places();
    if !unit.is_fast() {
        unit.need_dominators();
    }

    scratch.traffic.reset(unit.scan);
    scratch.carried.clear();
    scratch.joins.reset(unit.cfg);
    scratch.changed = Changed::USES;
    for at in unit.scan.ops.keys() {
        unit.relocate(at);
        let is_repeated = scratch.traffic.note(&unit.scan.places[at]);
        if unit.scan.ops[at].kind != Kind::Load {
            continue;
        }
        if let Some(bytes) = constant_data(unit, at) {
            let parts = [Part::whole(unit.scan.ops[at].size, bytes)];
            finish(unit, scratch, at, Rule::ForwardConstant, &parts);
        } else if (is_repeated || may_come_by_edge(unit, at)) && unit.gate.spend(1) {
            forward(unit, scratch, at);
        }
    }
    scratch.changed
}

/// Whether a load's address may be the same as on the last round of a loop, or differ by edge.
#[inline]
fn may_come_by_edge(unit: &Unit, at: OpIndex) -> bool {
    let (node, place) = (unit.scan.ops[at].node(), &unit.scan.places[at]);
    let (def_node, leaf) = (unit.scan.def_node(place), unit.scan.addresses.bases[place.base].leaf);
    let is_joined = def_node > Node::ENTRY
        && !unit.cfg.is_header(def_node.min(node))
        && leaf.expand().is_some_and(|it| unit.func.dfg.value_def(it).inst().is_none());
    is_joined || (!unit.cfg.cycle_span(node).is_empty() && def_node < node)
}

fn forward(unit: &mut Unit, scratch: &mut Scratch, at: OpIndex) {
    let (op, place) = (unit.scan.ops[at], unit.scan.places[at]);
    if unit.scan.is_probing_poll(unit.cfg, &op) {
        return unit.gate.blocked(op.inst, Obstacle::Poll, None);
    }
    let must_prove = op.trap.is_some() && unit.scan.slot_of(&op).is_none();
    let within = if unit.is_fast() { Within::Block } else { Within::Dominators };
    let point = unit.scan.point(at);
    let mut search = unit.search(limits::FORWARD_STEPS, must_prove);
    let contents = search.contents(point, &place, within);
    let Search { steps, passed_join, .. } = search;
    unit.gate.spend((limits::FORWARD_STEPS - steps) as usize);
    match contents {
        Contents::Known(parts, source) if is_cheap(&parts) && !splits_update(unit, source, at) => {
            let depth = scratch.carried.get(&source).copied();
            if depth.is_some_and(|it| !unit.may_carry(at, it)) {
                return unit.gate.blocked(op.inst, Obstacle::Poll, None);
            }
            if !keep_alive(unit, &parts, source.until(at)) {
                return unit.gate.blocked(op.inst, Obstacle::Unprofitable, None);
            }
            scratch.carried.extend(depth.map(|it| (at, it)));
            let is_from_load = unit.scan.ops[source].kind == Kind::Load;
            finish(
                unit,
                scratch,
                at,
                if is_from_load { Rule::ReuseLoad } else { Rule::ForwardStore },
                &parts,
            );
        }
        Contents::Known(..) => unit.gate.blocked(op.inst, Obstacle::Unprofitable, None),
        Contents::Untouched(Node::ENTRY)
            if unit.scan.is_in_slot(&place) && place.guard == Base::ZERO =>
        {
            finish(unit, scratch, at, Rule::ForwardStore, &[]);
        }
        Contents::Clobbered(_) | Contents::Untouched(_) => {
            let last_join = match contents {
                Contents::Untouched(join) if join > Node::ENTRY && !unit.is_fast() => Some(join),
                _ => None,
            };
            if let Contents::Clobbered(by) = contents {
                unit.blocked_by(at, by);
            }
            for join in last_join.into_iter().chain(passed_join) {
                let query =
                    joins::Query { at, join, steps: steps.min(limits::JOIN_STEPS), must_prove };
                if let Some((value, depth)) = scratch.joins.solve(unit, &scratch.carried, query) {
                    scratch.carried.extend(depth.map(|it| (at, it)));
                    for parts in &scratch.joins.found {
                        unit.use_parts(parts);
                        scratch.changed = scratch.changed.and(news_in(unit, parts));
                    }
                    return substitute(unit, scratch, at, &value);
                }
            }
        }
        Contents::AfterWait => unit.gate.blocked(op.inst, Obstacle::Poll, None),
        Contents::Unknown => unit.gate.blocked(op.inst, Obstacle::TooFar, None),
    }
}

/// Finds registers for the values in `parts` during some ops, if there are any to spare.
/// Constants and the addresses of slots need none.
fn keep_alive(unit: &mut Unit, parts: &[Part], ops: Span<OpIndex>) -> bool {
    parts.iter().all(|part| match part.bytes {
        Bytes::Of { value, .. }
            if needs_register(unit.func, value) && !unit.scan.is_slot_address(value) =>
        {
            unit.hold_register(ops.clone(), unit.func.dfg.value_type(value))
        }
        _ => true,
    })
}

fn is_cheap(parts: &Parts) -> bool {
    parts.iter().filter(|it| it.bits().is_none()).count() <= MOST_PARTS
}

/// x86-64 updates memory in one instruction if nothing else wants the new value. Losing that in a
/// loop costs more than a load after it.
fn splits_update(unit: &mut Unit, source: OpIndex, load: OpIndex) -> bool {
    let (scan, op) = (&*unit.scan, &unit.scan.ops[source]);
    let nodes = (op.node(), scan.ops[load].node());
    if !unit.target.is_x64
        || op.kind != Kind::Store
        || op.size < 4
        || nodes.0 == nodes.1
        || scan.uses(op.value()) != 1
    {
        return false;
    }
    let Some(InstructionData::Binary { args, .. }) = definition(&unit.func.dfg, op.value()) else {
        return false;
    };
    let is_old = |&it: &Value| {
        unit.func.dfg.value_is_real(it)
            && scan.load_of(it).is_some_and(|it| {
                it + 1 == source && scan.places[it].is_same_range(&scan.places[source])
            })
    };
    if !args.iter().any(is_old) {
        return false;
    }
    unit.need_loops();
    unit.loops.depth(nodes.0) > unit.loops.depth(nodes.1)
}

/// The bytes of a load from data that the facts give.
#[inline]
fn constant_data(unit: &Unit, at: OpIndex) -> Option<Bytes> {
    let data = unit.constant_data(&unit.scan.places[at])?;
    let mut bytes = [0; WIDEST as usize];
    bytes[..data.len()].copy_from_slice(data);
    Some(Bytes::Constant(bytes))
}

fn finish(unit: &mut Unit, scratch: &mut Scratch, at: OpIndex, rule: Rule, parts: &[Part]) {
    if unit.allow(rule, unit.scan.ops[at].inst) {
        substitute(unit, scratch, at, parts);
    }
}

fn substitute(unit: &mut Unit, scratch: &mut Scratch, at: OpIndex, parts: &[Part]) {
    let inst = unit.scan.ops[at].inst;
    let access = Access::of(&unit.func.dfg, inst);
    let value = loaded(&mut before(unit.func, inst), &access, parts);
    unit.forward_load(at, value, parts);
    let was_in_slot = unit
        .scan
        .slot_of(&unit.scan.ops[at])
        .is_some_and(|it| unit.scan.objects[Scan::slot_object(it)].escape.is_none());
    scratch.changed = scratch.changed.and(news_in(unit, parts)).and_if(was_in_slot, Changed::SLOTS);
}

/// What it means to other passes that a load has been found to yield these parts.
fn news_in(unit: &Unit, parts: &[Part]) -> Changed {
    let constant = Changed::CONSTANTS.and(Changed::CALLS).and(Changed::SLOTS);
    let is_fixed = |value| {
        unit.scan.is_slot_address(value)
            || matches!(definition(&unit.func.dfg, value), Some(InstructionData::FuncAddr { .. }))
    };
    let is_news = parts.is_empty() || parts.iter().any(|it| it.bytes.value().is_none_or(is_fixed));
    Changed::NOTHING.and_if(is_news, constant)
}
