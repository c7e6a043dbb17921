//! Makes sure that what is the same on every round of a loop is computed before it.
//!
//! Cranelift forgets where pure instructions stood. It places each at its first use, and lifts it
//! from there out of the loops that it knows itself to be in. But it walks the dominator tree, and
//! forgets a loop for good at the first block outside it. So in the part of a loop that follows an
//! early exit nothing is lifted, and a value that only a store held before the loop sinks into it
//! once the slot is promoted.
//!
//! We give such a value a use before the loop that Cranelift's optimizer keeps, because it has two
//! results, and that becomes no machine code, because neither is used.
//!
//! # Soundness
//!
//! Only pure instructions move, and only to a block that their operands dominate. A load counts as
//! one if it reads the VM's context and is marked `readonly can_move`.

use crate::analysis::index::Node;
use crate::analysis::reset;
use crate::limits;
use crate::model::access::{Access, Flags, bitcast};
use crate::model::constant::literal;
use crate::model::effect::Effect;
use crate::model::value::{is_small_int, operands, resolve};
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::{F32, F64};
use cranelift_codegen::ir::{
    ArgumentPurpose, Function, Inst, InstBuilder, InstructionData, Opcode, Value, ValueDef,
};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

/// The work that is worth a free register, and the work that is worth a reload from the stack.
const WORTH_A_REGISTER: u8 = 2;
const WORTH_A_RELOAD: u8 = 4;
/// The use must run this many times as often as the place before the loop.
const LEAST_GAIN: f32 = 1.5;

/// What computing a value from parameters and the results of effects takes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Work {
    /// The last node that defines one of those.
    ready_in: Node,
    /// About how many cycles the instructions on the way take.
    cycles: u8,
}

const UNKNOWN: Work = Work { ready_in: Node::NEVER, cycles: 0 };

#[derive(Default)]
pub(super) struct Scratch {
    work: Vec<Work>,
}

pub(super) fn run(unit: &mut Unit, scratch: &mut Scratch) {
    unit.need_loops();

    reset(&mut scratch.work, unit.func.dfg.num_values(), UNKNOWN);

    // For each loop, whether an edge out of it has been passed.
    let mut has_exited = unit.cfg.table(false);
    for node in unit.cfg.nodes() {
        let Some(header) = unit.loops.innermost(node) else { continue };
        // Where the header itself exits, Cranelift comes to the rest of the loop first.
        let is_forgotten =
            has_exited[header] || unit.loops.outer(header).is_some_and(|it| has_exited[it]);
        for next in unit.cfg.successors(node).filter(|_| node != header) {
            let around = unit.loops.around(header).take(4);
            around
                .take_while(|&it| !unit.loops.contains(it, next))
                .for_each(|it| has_exited[it] = true);
        }
        if (is_forgotten || !unit.target.licm) && !unit.loops.is_cold(node) {
            hoist_from(unit, scratch, node, header);
        }
    }
}

fn hoist_from(unit: &mut Unit, scratch: &mut Scratch, node: Node, header: Node) {
    let mut wanted = SmallVec::<[Value; 4]>::new();
    let func = &*unit.func;
    for inst in func.layout.block_insts(unit.cfg.block(node)) {
        let is_invariant = |scratch: &mut Scratch, value| {
            scratch.work(unit, value, limits::INVARIANT_DEPTH).ready_in < header
        };
        // A comparison is made again for each branch on it.
        if cycles(func, inst).is_some()
            && !matches!(func.dfg.insts[inst].opcode(), Opcode::Icmp | Opcode::Fcmp)
            && is_invariant(scratch, func.dfg.first_result(inst))
        {
            continue;
        }
        let mut note = |value| {
            let value = resolve(&func.dfg, value);
            if is_invariant(scratch, value)
                && scratch.work[value.index()].cycles >= WORTH_A_REGISTER
            {
                wanted.push(value);
            }
        };
        match inst == unit.cfg.terminator(node) {
            true => func.dfg.inst_values(inst).for_each(note),
            false => operands(&func.dfg, inst).iter().for_each(|&it| note(it)),
        }
    }
    for value in wanted {
        hoist(unit, scratch, value, node);
    }
}

fn hoist(unit: &mut Unit, scratch: &mut Scratch, value: Value, used_in: Node) -> Option<()> {
    let Work { ready_in, cycles } = scratch.work[value.index()];
    let (loops, ty) = (&*unit.loops, unit.func.dfg.value_type(value));
    let inst = unit.func.dfg.value_def(value).inst()?;
    (cycles > 0 && !matches!(unit.func.dfg.insts[inst].opcode(), Opcode::Icmp | Opcode::Fcmp))
        .then_some(())?;
    // Without leave to move work, it can only stay where the frontend put it.
    let first =
        if unit.target.licm { ready_in } else { unit.cfg.node_defining(unit.func, value)? };
    let around = loops.around(used_in).take(4);
    let headers: SmallVec<[Node; 4]> = around.take_while(|&it| first < it).collect();
    let above = unit.dominators.parent(*headers.last()?);
    (loops.frequency(used_in) >= LEAST_GAIN * loops.frequency(above)
        && (is_small_int(ty) || matches!(ty, F32 | F64) || ty.is_vector()))
    .then_some(())?;
    (cycles >= WORTH_A_RELOAD || unit.spare_registers(headers[0], ty) > 0).then_some(())?;
    unit.allow(Rule::HoistInvariant, inst).then_some(())?;
    unit.occupy_register(headers[0], ty);

    let end = unit.cfg.terminator(above);
    move_up(unit, value, above, end);
    let at = &mut before(unit.func, end);
    let word = match ty {
        _ if is_small_int(ty) => value,
        _ if ty.is_vector() => at.ins().vany_true(value),
        _ => bitcast(at, ty.as_int(), value),
    };
    at.ins().uadd_overflow(word, word);
    scratch.work[value.index()] = Work { ready_in: above, cycles: 0 };
    Some(())
}

/// Moves the instructions that compute a value to before `end`, unless they come earlier.
fn move_up(unit: &mut Unit, value: Value, above: Node, end: Inst) {
    let mut pending = SmallVec::<[(Value, bool); 16]>::from_slice(&[(value, false)]);
    while let Some((value, has_operands)) = pending.pop() {
        if unit
            .cfg
            .node_defining(unit.func, value)
            .is_some_and(|it| unit.dominators.dominates(it, above))
        {
            continue;
        }
        let inst = unit.func.dfg.value_def(value).unwrap_inst();
        if has_operands {
            unit.func.move_before(inst, end);
        } else {
            pending.push((value, true));
            pending.extend(unit.func.dfg.inst_args(inst).iter().map(|&it| (it, false)));
        }
    }
}

impl Scratch {
    fn work(&mut self, unit: &Unit, value: Value, depth: u32) -> Work {
        let (func, value) = (&*unit.func, resolve(&unit.func.dfg, value));
        match self.work.get(value.index()) {
            Some(&known) if known != UNKNOWN => return known,
            Some(_) => {}
            None => return UNKNOWN,
        }
        let work = match func.dfg.value_def(value) {
            ValueDef::Result(inst, _)
                if depth > 0
                    && let Some(cycles) = cycles(func, inst) =>
            {
                operands(&func.dfg, inst).iter().fold(
                    Work { ready_in: Node::ENTRY, cycles },
                    |sum, &it| {
                        let part = self.work(unit, it, depth - 1);
                        Work {
                            ready_in: sum.ready_in.max(part.ready_in),
                            cycles: sum.cycles.saturating_add(part.cycles),
                        }
                    },
                )
            }
            _ => Work {
                ready_in: unit.cfg.node_defining(func, value).unwrap_or(unit.cfg.nodes().end),
                cycles: 0,
            },
        };
        self.work[value.index()] = work;
        work
    }
}

/// The flags of a load from the VM's context, which no branch guards.
fn reads_context(func: &Function, inst: Inst) -> Option<Flags> {
    let load = Access::decode(&func.dfg, inst).filter(|it| it.flags.can_move())?;
    let context = func.special_param(ArgumentPurpose::VMContext)?;
    (resolve(&func.dfg, load.address) == context).then_some(load.flags)
}

/// What an instruction takes, if Cranelift is free to place it.
#[inline]
fn cycles(func: &Function, inst: Inst) -> Option<u8> {
    use Opcode::*;
    let data = &func.dfg.insts[inst];
    Some(match data.opcode() {
        Iconst | F32const | F64const | StackAddr | Ireduce => 0,
        // Cranelift repeats these wherever they are used.
        Iadd | Isub | Band | Bor | Bxor
            if let InstructionData::Binary { args, .. } = data
                && args.iter().any(|&it| literal(&func.dfg, it).is_some()) =>
        {
            0
        }
        Load if reads_context(func, inst).is_some_and(Flags::is_pure) => WORTH_A_REGISTER,
        Imul => 3,
        Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Umulhi | Smulhi | FcvtFromSint | FcvtFromUint => 4,
        opcode if Effect::of(opcode) == Effect::Pure && func.dfg.inst_results(inst).len() == 1 => 1,
        _ => return None,
    })
}
