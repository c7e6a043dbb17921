//! Sinks a load, or a store to a private slot, to a rarer block that holds all who need it.
//!
//! # Soundness
//!
//! The access cannot trap, and the new block is dominated by the old one and dominates every use
//! of the loaded value, or every read of the slot. On no path between the two does anything write
//! its bytes or unmap memory, or, for a store, read them.

use crate::analysis::cfg::destinations;
use crate::analysis::conflicts::{Conflict, Direction, Move};
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::paths::{Verdict, Walked};
use crate::analysis::reset;
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::access::Access;
use crate::model::call::handler_contexts;
use crate::model::constant::is_zero;
use crate::model::effect::Effect;
use crate::model::value::{operands, resolve};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Inst, Value};
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

/// The new block may run this often for each time that the old one does.
const MOST_FREQUENT: f32 = 0.6;

#[derive(Default)]
pub(super) struct Scratch {
    /// For each value, the nearest node that dominates all its uses.
    needed_in: Vec<PackedOption<Node>>,
    /// The same for the reads of each object.
    read_in: Vec<PackedOption<Node>>,
    /// The instructions of one block that could go elsewhere, last first.
    movable: Vec<(Inst, Node)>,
    /// For each value, whether it has left its block.
    has_moved: Vec<bool>,
}

pub(super) fn run(unit: &mut Unit, scratch: &mut Scratch) {
    if unit.scan.census.slot_addresses > 0 {
        sink_stores(unit, scratch);
    }
    let is_candidate = |unit: &Unit, at: OpIndex| {
        let op = &unit.scan.ops[at];
        op.kind == Kind::Load && op.trap.is_none()
    };
    let Some(first) =
        unit.cfg.nodes().find(|&it| unit.scan.ops_in(it).any(|at| is_candidate(unit, at)))
    else {
        return;
    };
    reset(&mut scratch.needed_in, unit.func.dfg.num_values(), None.into());
    reset(&mut scratch.has_moved, unit.func.dfg.num_values(), false);
    for node in first.until(unit.cfg.nodes().end).rev() {
        sink_loads(unit, scratch, node);
    }
}

#[inline(always)]
fn include(unit: &Unit, known: &mut PackedOption<Node>, node: Node) {
    if *known != node.into() {
        *known = known.expand().map_or(node, |it| unit.dominators.common(it, node)).into();
    }
}

#[inline(always)]
fn note_use(unit: &Unit, needed_in: &mut [PackedOption<Node>], value: Value, node: Node) {
    include(unit, &mut needed_in[resolve(&unit.func.dfg, value).index()], node);
}

/// The block at or above `needed` in which an access from `node` would run less often.
fn rarer_block(unit: &Unit, node: Node, needed: PackedOption<Node>) -> Option<Node> {
    let mut target = needed.expand()?;
    for _ in 0..8 {
        if target <= node {
            break;
        }
        let is_rarer = unit.loops.frequency(target) <= MOST_FREQUENT * unit.loops.frequency(node);
        if is_rarer
            && unit.loops.depth(target) <= unit.loops.depth(node)
            && !unit.cfg.is_header(target)
        {
            return Some(target);
        }
        target = unit.dominators.parent(target);
    }
    None
}

/// Whether the access at `at` can be delayed until the start of `target`.
fn can_wait(unit: &mut Unit, at: OpIndex, target: Node) -> bool {
    let scan = &*unit.scan;
    let moved = Move {
        is_write: scan.ops[at].is_writer(),
        ..Move::read(scan.places[at], Direction::Later)
    };
    let (start, mut steps) = (scan.start_of(target), 0);
    let walked = scan.walk_back(unit.cfg, start, scan.ops[at].node(), |other| {
        let op = &scan.ops[other];
        steps += 1;
        // Across a call, the address or the stored value would need a register of its own.
        let is_call = matches!(op.kind, Kind::Call { .. } | Kind::Opaque);
        match () {
            () if other == at => Verdict::Stop,
            () if is_call || scan.conflict(&moved, other) != Conflict::No => Verdict::Fail,
            () => Verdict::Continue,
        }
    });
    unit.gate.spend(steps) && walked == Walked::Stopped
}

fn move_to_start(unit: &mut Unit, inst: Inst, target: Node) {
    let first = unit.func.layout.first_inst(unit.cfg.block(target));
    unit.func.move_before(inst, first.expect("a block has a terminator"));
}

fn sink_stores(unit: &mut Unit, scratch: &mut Scratch) {
    reset(&mut scratch.read_in, unit.scan.objects.len(), None.into());
    for op in unit.scan.ops.iter().filter(|op| op.is_reader()) {
        if let Some(object) = op.origin.object() {
            include(unit, &mut scratch.read_in[object.index()], op.node());
        }
    }
    let mut first_writes = alloc::vec![(OpIndex::NEVER, None); unit.scan.objects.len()];
    for (at, op) in
        unit.scan.ops.keyed().rev().filter(|it| it.1.is_writer() && it.1.kind != Kind::Reset)
    {
        if let Some(object) = op.origin.object() {
            let next = first_writes[object.index()].0;
            first_writes[object.index()] = (at, (next != OpIndex::NEVER).then_some(next));
        }
    }
    for at in unit.scan.ops.keys().rev() {
        let op = unit.scan.ops[at];
        let Some(object) =
            op.origin.object().filter(|_| op.kind == Kind::Store && op.origin.offset().is_some())
        else {
            continue;
        };
        let (data, mut needed) = (&unit.scan.objects[object], scratch.read_in[object.index()]);
        // Zeros may be there to wipe a secret, on every path. Round a cycle, they follow later writes too.
        let (first, second) = first_writes[object.index()];
        let is_in_cycle =
            |it: OpIndex| unit.cfg.cycle_span(op.node()).contains(unit.scan.ops[it].node());
        let follows_write = first < at || second.is_some_and(is_in_cycle);
        if data.slot().is_none()
            || data.is_chosen
            || (follows_write && is_zero(&unit.func.dfg, op.value()))
        {
            continue;
        }
        // A slot that escapes in one block is private until then, if there is no way back.
        if !data.is_private() {
            let is_late = |&(first, last): &(Node, Node)| {
                first == last && unit.cfg.cycle_span(first).is_empty() && data.exposed_from > at
            };
            let Some((exposure, _)) = data.exposures.filter(is_late) else { continue };

            include(unit, &mut needed, exposure);
        }
        if let Some(target) = rarer_block(unit, op.node(), needed)
            && can_wait(unit, at, target)
            && unit.allow(Rule::SinkStore, op.inst)
        {
            move_to_start(unit, op.inst, target);
        }
    }
}

/// Notes where the block's operands are needed, and moves its loads with all that is made of them.
fn sink_loads(unit: &mut Unit, scratch: &mut Scratch, node: Node) {
    scratch.movable.clear();
    let (dfg, terminator) = (&unit.func.dfg, unit.cfg.terminator(node));
    for call in destinations(dfg, terminator) {
        for arg in call.args(&dfg.value_lists).filter_map(|it| it.as_value()) {
            note_use(unit, &mut scratch.needed_in, arg, node);
        }
    }
    handler_contexts(dfg, terminator)
        .for_each(|it| note_use(unit, &mut scratch.needed_in, it, node));
    let mut next = Some(terminator);
    while let Some(inst) = next {
        next = unit.func.layout.prev_inst(inst);
        // An instruction without operands neither follows a load nor holds one back.
        if operands(&unit.func.dfg, inst).is_empty() {
            continue;
        }
        let target = destination(unit, scratch, inst, node);
        for &arg in operands(&unit.func.dfg, inst) {
            note_use(unit, &mut scratch.needed_in, arg, target.unwrap_or(node));
        }
        if let Some(target) = target {
            scratch.movable.push((inst, target));
        }
    }
    let Scratch { needed_in, movable, has_moved, .. } = scratch;
    movable.reverse();
    movable.retain(|&(inst, _)| {
        let dfg = &unit.func.dfg;
        let is_load = Effect::of(dfg.insts[inst].opcode()) == Effect::Access;
        let follows =
            dfg.inst_args(inst).iter().any(|&it| has_moved[dfg.resolve_aliases(it).index()]);
        let moves = follows || (is_load && unit.allow(Rule::SinkLoad, inst));
        let dfg = &unit.func.dfg;
        if moves {
            has_moved[dfg.first_result(inst).index()] = true;
        } else {
            for &arg in dfg.inst_args(inst) {
                note_use(unit, needed_in, arg, node);
            }
        }
        moves
    });
    for &(inst, target) in scratch.movable.iter().rev() {
        move_to_start(unit, inst, target);
    }
}

/// Where an instruction of `node` could go. It dominates the places of all its users.
#[inline]
fn destination(unit: &mut Unit, scratch: &Scratch, inst: Inst, node: Node) -> Option<Node> {
    let dfg = &unit.func.dfg;
    let &[result] = dfg.inst_results(inst) else { return None };
    let needed = scratch.needed_in[result.index()];
    if needed == node.into() || needed.is_none() {
        return None;
    }
    let target = rarer_block(unit, node, needed)
        .filter(|_| scratch.movable.len() < limits::SUNK_INSTRUCTIONS)?;
    if Effect::of(dfg.insts[inst].opcode()) == Effect::Pure {
        return Some(target);
    }
    let at = unit.scan.load_of(result).filter(|&at| unit.scan.ops[at].trap.is_none())?;
    let is_safe = Access::of(dfg, inst).flags.trap_code().is_none()
        || unit.scan.slot_of(&unit.scan.ops[at]).is_some();
    (is_safe && can_wait(unit, at, target)).then_some(target)
}
