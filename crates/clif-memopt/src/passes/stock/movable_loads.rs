//! Withdraws `can_move` from the loads that only their address holds in place.
//!
//! Cranelift takes such a load out of a loop as soon as its address is known outside. While the
//! address comes from a load or a call in the loop, it stays below a null test. Promotion,
//! forwarding and inlining take that load or call away.
//!
//! So the passes see the flag only on a load whose address comes from parameters and symbols
//! alone. The others get it back at the end, unless they lie in a loop that computes or tests
//! their address, or behind one of its branches.

use crate::Set;
use crate::analysis::index::Node;
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::access::{Access, Flags};
use crate::model::effect::Effect;
use crate::model::value::{operands, resolve};
use crate::rewrite::editor::Editor;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::{ArgumentPurpose, Function, Inst, InstructionData, Value};
use smallvec::SmallVec;

type Sources = SmallVec<[Value; 4]>;

/// The loads that are to get their flag back, each with the flags that it has meanwhile.
#[derive(Default)]
pub(crate) struct Withdrawn(Vec<(Inst, Flags)>);

/// The parameters and the results of effects from which `value` is computed, unless there are
/// too many steps. Cranelift may compute it wherever those are known.
fn sources(func: &Function, value: Value) -> Option<Sources> {
    let (mut pending, mut found) = (Sources::from_slice(&[value]), Sources::new());
    for _ in 0..limits::ADDRESS_SOURCE_STEPS {
        let Some(value) = pending.pop().map(|it| resolve(&func.dfg, it)) else {
            return Some(found);
        };
        let is_pure = |&inst: &Inst| match Access::decode(&func.dfg, inst) {
            Some(load) => load.flags.is_pure(),
            None => Effect::of(func.dfg.insts[inst].opcode()) == Effect::Pure,
        };
        match func.dfg.value_def(value).inst().filter(is_pure) {
            Some(inst) => pending.extend_from_slice(operands(&func.dfg, inst)),
            None => found.push(value),
        }
    }
    None
}

/// The values that a branch or trap in some cycle tests, other than the VM's context.
fn tested_in_cycles(unit: &Unit) -> Set<Value> {
    let (func, mut tested) = (&*unit.func, Set::default());
    for node in unit.cfg.nodes().filter(|&it| !unit.cfg.cycle_span(it).is_empty()) {
        let traps = unit.scan.ops[unit.scan.ops_in(node)].iter().filter(|op| op.kind == Kind::Trap);
        for inst in traps.map(|op| op.inst).chain([unit.cfg.terminator(node)]) {
            if let InstructionData::Brif { arg, .. } | InstructionData::CondTrap { arg, .. } =
                func.dfg.insts[inst]
            {
                tested.extend(sources(func, arg).unwrap_or_default());
            }
        }
    }
    if let Some(context) = func.special_param(ArgumentPurpose::VMContext) {
        tested.remove(&context);
    }
    tested
}

fn withdraw(unit: &mut Unit) -> Vec<(Inst, Flags)> {
    let (mut withdrawn, tested) = (Vec::new(), tested_in_cycles(unit));
    let context = unit.func.special_param(ArgumentPurpose::VMContext);
    // Backwards, so that a load still sees the flags of those that give its address.
    for op in unit.scan.ops.iter().rev().filter(|op| op.is_reader()) {
        let (func, cfg) = (&*unit.func, &*unit.cfg);
        let Some(load) = Access::decode(&func.dfg, op.inst).filter(|it| it.flags.can_move()) else {
            continue;
        };
        let sources = sources(func, load.address);
        let all = |holds: &dyn Fn(Value) -> bool| {
            sources.as_ref().is_some_and(|it| it.iter().all(|&it| holds(it)))
        };
        let is_outside = |value| {
            !tested.contains(&value)
                && cfg.node_defining(func, value).is_some_and(|it| cfg.cycle_span(it).is_empty())
        };
        let is_param = |value| {
            func.dfg.value_def(value).inst().is_none()
                && cfg.node_defining(func, value) == Some(Node::ENTRY)
        };
        // Cranelift lifts nothing that follows a loop's exit, but we may move that exit.
        let is_of_context =
            sources.as_ref().is_some_and(|it| !it.is_empty()) && all(&|it| Some(it) == context);
        let is_unguarded = || cfg.cycle_span(op.node()).start == op.node() || is_of_context;
        let may_keep = cfg.cycle_span(op.node()).is_empty() || (all(&is_outside) && is_unguarded());
        if !(may_keep && all(&is_param)) {
            let flags = load.flags.with_can_move(false);
            flags.set_on(unit.func.change(op.inst), op.inst);
            withdrawn.extend(may_keep.then_some((op.inst, flags)));
        }
    }
    withdrawn
}

impl Withdrawn {
    pub(crate) fn fill(&mut self, unit: &mut Unit) {
        self.0 = withdraw(unit);
    }
    /// A load that a pass has pointed elsewhere has other flags by now, and keeps those.
    pub(crate) fn restore(&self, func: &mut Editor) {
        for &(inst, flags) in &self.0 {
            if func.dfg.insts[inst].memflags().is_some_and(|it| Flags::of(&func.dfg, it) == flags) {
                flags.with_can_move(true).set_on(func.change(inst), inst);
            }
        }
    }
}
