//! Whether a shadow pays. The unit is one executed load.

use super::Loop;
use super::fields::{Fields, MOST, Mask, members};
use super::overlap::is_narrow;
use super::plan::Plan;
use super::trace::{Action, Event, Trace};
use crate::analysis::cfg::Node;
use crate::analysis::pressure::Pressure;
use crate::analysis::scan::Kind;
use crate::unit::Unit;
use cranelift_codegen::ir::Type;
use smallvec::SmallVec;

/// An addition, a subtraction, and a comparison with its branch.
const TEST: f32 = 3.0;
/// If the store's address does not change, Cranelift hoists the arithmetic.
const HOISTED_TEST: f32 = 1.5;
/// With 32-bit pointers a load also extends its value for free, where a register needs a move.
const NARROW_TEST: f32 = 7.0;
/// The least that a loop must gain on each round.
const LEAST_GAIN: f32 = 0.25;
/// A field gets a register only if that saves this many loads on each round.
const LEAST_SAVING: f32 = 0.2;
/// For the tests' own arithmetic.
const RESERVED_REGISTERS: u32 = 1;

/// What each field saves in one call of the function.
pub(super) type Savings = [f32; MOST];

/// What an event saves if it reads the shadow, or costs if it is tested.
fn weight(unit: &Unit, body: Loop, event: &Event) -> f32 {
    let (op, place) = (&unit.scan.ops[event.at], &unit.scan.places[event.at]);
    let each = match event.action {
        Action::Load if unit.target.is_x64 && is_updated_in_place(unit, event.at) => -1.0,
        // Extending a narrow register takes as many instructions as the load did.
        Action::Load if op.size >= 4 => 1.0,
        Action::Test { .. } if is_narrow(&unit.func.dfg, op.address()) => -NARROW_TEST,
        Action::Test { .. } if unit.scan.birth(place) < body.header => -HOISTED_TEST,
        Action::Test { .. } => -TEST,
        _ => 0.0,
    };
    each * unit.loops.frequency(op.node())
}

/// Whether a load, an operation and a store are one instruction on x86-64. A shadow needs two.
fn is_updated_in_place(unit: &Unit, load: usize) -> bool {
    let scan = &*unit.scan;
    scan.ops.get(load + 1).is_some_and(|next| {
        next.kind == Kind::Store
            && scan.places[load + 1].is_same_range(&scan.places[load])
            && [scan.ops[load].value(), next.value()].iter().all(|&it| scan.uses(it) == 1)
    })
}

fn is_enough(unit: &Unit, body: Loop, gain: f32) -> bool {
    gain >= LEAST_GAIN * unit.loops.frequency(body.header)
}

/// A quick guess, which takes every load to be saved and every test to be needed.
pub(super) fn may_pay(unit: &Unit, body: Loop, trace: &Trace) -> bool {
    is_enough(unit, body, trace.events.iter().map(|it| weight(unit, body, it)).sum())
}

/// Fails unless the fields that save anything outweigh the tests, of which there must be one.
pub(super) fn weigh(unit: &Unit, body: Loop, trace: &Trace, plan: &Plan) -> Option<Savings> {
    let (mut savings, mut tests) = ([0.0; MOST], 0.0);
    for (event, moment) in trace.events.iter().zip(&plan.moments) {
        let weight = weight(unit, body, event);
        match event.action {
            Action::Load => {
                members(event.fields & moment.valid).for_each(|it| savings[it] += weight)
            }
            Action::Test { .. } if event.fields & moment.needed != 0 => tests -= weight,
            _ => {}
        }
    }
    for &node in body.nodes {
        for from in unit.cfg.predecessors(node).iter().map(|it| it.from()) {
            for field in members(plan.loads_between(body, from, node)) {
                savings[field] -= unit.loops.edge_frequency(unit.cfg, from, node);
            }
        }
    }
    let saved: f32 = savings.iter().map(|it| it.max(0.0)).sum();
    (tests > 0.0 && is_enough(unit, body, saved - tests)).then_some(savings)
}

fn can_keep(unit: &Unit, pressure: &mut Pressure, header: Node, ty: Type) -> bool {
    let graph = (&*unit.cfg, &*unit.loops);
    pressure.spare(unit.func, graph, unit.target, header, ty) > RESERVED_REGISTERS
}

/// Whether there is a register for any one of the fields.
pub(super) fn has_register(
    unit: &Unit,
    pressure: &mut Pressure,
    header: Node,
    fields: &Fields,
) -> bool {
    fields.list.iter().any(|it| can_keep(unit, pressure, header, it.ty))
}

/// The fields that save most, as far as there are registers. One that is spilled saves nothing.
pub(super) fn fit_registers(
    unit: &Unit,
    pressure: &mut Pressure,
    header: Node,
    fields: &Fields,
    savings: &Savings,
) -> Mask {
    let mut order: SmallVec<[usize; MOST]> = (0..fields.list.len()).collect();
    order.sort_by(|&a, &b| savings[b].total_cmp(&savings[a]));
    let least = LEAST_SAVING * unit.loops.frequency(header);
    let mut kept = 0;
    for index in order.into_iter().take_while(|&it| savings[it] >= least) {
        let ty = fields.list[index].ty;
        if can_keep(unit, pressure, header, ty) {
            pressure.occupy(header, ty);
            kept |= 1 << index;
        }
    }
    kept
}
