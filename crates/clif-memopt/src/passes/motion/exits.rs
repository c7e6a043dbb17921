//! Keeps a location in a register throughout a loop, and stores it at the exits.
//!
//! The loop's accesses go to a new slot instead, which scalar replacement then promotes.
//!
//! # Soundness
//!
//! The address is the same on every round and cannot fault. Nothing else in the loop touches the
//! bytes, nothing can leave it sideways while they are visible, and it waits for no other thread.
//! Each exit either comes after one of the stores, or follows a store made just before the loop,
//! so no path gains its first store.

use crate::analysis::accessible::Permission;
use crate::analysis::address::Base;
use crate::analysis::cfg::Edge;
use crate::analysis::conflicts::{Direction, Move};
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::paths::{Verdict, Walked};
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::access::{Access, Flags};
use crate::rewrite::values::{available_in, before, before_as, can_recompute, recompute};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, StackSlotData, StackSlotKind};
use smallvec::SmallVec;

/// The most locations that one loop keeps in registers this way.
const MOST_LOCATIONS: usize = 6;

struct Loop {
    header: Node,
    ops: Vec<OpIndex>,
    /// Each way out: its target, and its index among the target's edges.
    exits: SmallVec<[(Node, usize); limits::LOOP_EXITS]>,
}

pub(super) fn run(unit: &mut Unit) {
    if !unit.cfg.has_cycles || !unit.target.licm || !unit.dominators.is_reducible {
        return;
    }

    let is_invariant_store = |unit: &Unit, at: OpIndex| {
        let op = &unit.scan.ops[at];
        op.kind == Kind::Store
            && unit
                .loops
                .innermost(op.node())
                .is_some_and(|it| unit.scan.def_node(&unit.scan.places[at]) < it)
    };
    let mut headers: Vec<Node> = Vec::new();
    for at in unit.scan.ops.keys().filter(|&at| is_invariant_store(unit, at)) {
        headers.extend(unit.loops.around(unit.scan.ops[at].node()).take(3));
    }
    // Outer loops first.
    headers.sort_unstable();
    headers.dedup();
    let mut end = Node::ENTRY;
    for header in headers {
        let Some(found) = (header >= end).then(|| survey(unit, header)).flatten() else { continue };
        let mut promoted = 0;
        for &at in &found.ops {
            if promoted < MOST_LOCATIONS
                && unit.scan.ops[at].kind == Kind::Store
                && unit.scan.def_node(&unit.scan.places[at]) < header
            {
                promoted += usize::from(promote(unit, &found, at).is_some());
            }
        }
        // The stores at its exits are not among the ops, so leave the loops next to it alone.
        if promoted > 0 {
            end = unit.loops.last(header) + 1;
        }
    }
}

fn survey(unit: &mut Unit, header: Node) -> Option<Loop> {
    let mut found = Loop { header, ops: Vec::new(), exits: SmallVec::new() };
    for node in header.through(unit.loops.last(header)) {
        unit.gate.spend(1 + unit.loops.depth(node) as usize).then_some(())?;
        if !unit.loops.contains(header, node) {
            continue;
        }
        let ops = unit.scan.ops_in(node);
        let is_call =
            |at: OpIndex| matches!(unit.scan.ops[at].kind, Kind::Opaque | Kind::Call { .. });
        (found.ops.len() + ops.len() <= limits::LOOP_OPS && !ops.clone().any(is_call))
            .then_some(())?;
        found.ops.extend(ops);
        for (index, next) in
            unit.cfg.successors(node).enumerate().filter(|it| !unit.loops.contains(header, it.1))
        {
            let is_this = |it: &Edge| (it.from(), it.index as usize) == (node, index);
            found
                .exits
                .push((next, unit.cfg.predecessors(next).iter().take(64).position(is_this)?));
            (found.exits.len() <= limits::LOOP_EXITS).then_some(())?;
        }
    }
    Some(found)
}

fn promote(unit: &mut Unit, found: &Loop, store: OpIndex) -> Option<()> {
    let (header, place) = (found.header, unit.scan.places[store]);
    let access = Access::of(&unit.func.dfg, unit.scan.ops[store].inst);
    unit.gate.spend(found.ops.len()).then_some(())?;
    let mut own = SmallVec::<[OpIndex; 8]>::new();
    for &at in &found.ops {
        let (scan, op) = (&*unit.scan, &unit.scan.ops[at]);
        let is_own = matches!(op.kind, Kind::Load | Kind::Store)
            && scan.places[at].is_same_range(&place)
            && scan.places[at].guard == Base::ZERO
            && op.region == place.region;
        let conflicts = if is_own {
            unit.may_leave(at)
        } else {
            unit.conflicts(&Move::write(place, Direction::Later), at)
        };
        (!conflicts).then_some(())?;
        own.extend(is_own.then_some(at));
    }
    let mut entries =
        unit.cfg.predecessors(header).iter().enumerate().filter(|it| it.1.from() < header);
    let (entry, before_loop) = entries
        .next()
        .map(|it| (it.0, it.1.from()))
        .filter(|_| entries.next().is_none() && own.contains(&store))?;
    let (scan, graph) = (&*unit.scan, unit.graph());
    let stores = || own.iter().map(|&at| &scan.ops[at]).filter(|op| op.is_writer());
    let follows_store = |&(to, which): &(Node, usize)| {
        stores().any(|op| graph.1.dominates(op.node(), graph.0.predecessors(to)[which].from()))
    };
    let is_always_stored = found.exits.iter().all(follows_store);
    let needs_start = !is_always_stored || own.iter().any(|&at| scan.ops[at].is_reader());
    let was_stored = || {
        let start = scan.end_of(before_loop);
        let walked =
            scan.walk_back(graph.0, start, scan.def_node(&place), |at| match scan.ops[at].kind {
                Kind::Store if scan.places[at].covers(&place) => Verdict::Stop,
                Kind::Opaque | Kind::Call { .. } => Verdict::Fail,
                _ => Verdict::Continue,
            });
        walked == Walked::Stopped
    };
    // If the loop only stores, its value is most likely in a register already.
    let is_carried = stores().count() == own.len();
    let frequency: f32 = stores().map(|op| unit.loops.frequency(op.node())).sum();
    // A test in the loop may be all that keeps the location apart from the others.
    let is_possible = scan.bounds_of(store).is_none()
        && frequency * 2.0 > unit.loops.frequency(header)
        && (is_always_stored || scan.is_private(&place) || was_stored())
        && (!needs_start
            || scan.is_accessible(graph, scan.end_of(before_loop), &place, Permission::Read))
        && (!needs_start || place.region.is_some() || scan.can_load_untagged(&scan.ops[store]))
        && can_recompute(unit.func, access.address, &available_in(graph, before_loop));

    (is_possible
        && (is_carried || unit.spare_registers(header, access.ty) > 0)
        && !has_poll(unit, found)
        && unit.allow(Rule::StoreAtExits, unit.scan.ops[store].inst))
    .then_some(())?;
    unit.occupy_register(header, access.ty);
    rewrite(unit, found, &own, &access, needs_start.then_some(entry), before_loop);
    Some(())
}

fn has_poll(unit: &mut Unit, found: &Loop) -> bool {
    found.ops.iter().any(|&at| {
        unit.loop_waiting_on(at).is_some()
            || (unit.scan.ops[at].kind == Kind::Load
                && unit.scan.def_node(&unit.scan.places[at]) < found.header
                && unit.is_poll(at, unit.loops.depth(found.header)))
    })
}

fn rewrite(
    unit: &mut Unit,
    found: &Loop,
    own: &[OpIndex],
    access: &Access,
    entry: Option<usize>,
    before_loop: Node,
) {
    let slot = unit.func.instructions_mut().create_sized_stack_slot(StackSlotData::new(
        StackSlotKind::ExplicitSlot,
        access.ty.bytes(),
        4,
    ));
    let original = unit.scan.ops[own[own.len() - 1]].inst;
    let edges = entry
        .map(|it| (found.header, it, true))
        .into_iter()
        .chain(found.exits.iter().map(|it| (it.0, it.1, false)));
    for (node, which, is_entry) in edges {
        let next = unit.point_on_edge(node, which);
        let at = &mut before_as(unit.func, next, original);
        let address =
            recompute(at, access.address, &available_in((unit.cfg, unit.dominators), before_loop));
        let ends = [
            (access.flags.plain(), address, access.offset),
            (Flags::NO_TRAP, at.ins().stack_addr(I64, slot, 0), 0),
        ];
        let (from, to) = if is_entry { (ends[0], ends[1]) } else { (ends[1], ends[0]) };
        let value = from.0.load(at, access.ty, from.1, from.2);
        to.0.store(at, value, to.1, to.2);
    }
    for &at in own {
        let inst = unit.scan.ops[at].inst;
        let address = before(unit.func, inst).ins().stack_addr(I64, slot, 0);
        Access::redirect(unit.func.change(inst), inst, address, 0);
        Flags::NO_TRAP.set_on(unit.func.change(inst), inst);
        // The location is still written, as far as other loops and locations are concerned.
        unit.supersede_op(at);
    }
}
