//! Finds the part of a function that no stack trace could show.
//!
//! A frame is seen only when its function traps, calls or reaches a safepoint. If the blocks that
//! do come before any effect, they can be cut off: the inlined copy then makes the call after all,
//! and the callee takes the same way again, in a frame of its own.

use crate::analysis::index::{Node, Span, Table};
use crate::analysis::scan::{Kind, ObjectKind, Op};
use crate::model::release::Overflow;
use crate::unit::Unit;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, InstBuilder, InstructionData, Opcode};

/// The share of the calls that must be done without the frame.
const LEAST_SHARE: f32 = 0.45;

pub(super) struct Frameless {
    /// For each node, whether it is part of the copy.
    pub(super) is_copied: Table<Node, bool>,
    /// For each parameter, how many bytes of a slot it must point to, so that nothing can trap.
    pub(super) needed_bytes: Vec<u32>,
    /// Whether the callee may return from what is cut off.
    pub(super) may_return: bool,
}

/// Whether a debugger may want to see every frame.
pub(super) fn has_debug_info(func: &Function) -> bool {
    func.dfg.values_labels.is_some() || !func.debug_tags.is_empty()
}

/// The parameter into which an access points, and the offset at which it ends.
fn end_in_param(unit: &Unit, op: &Op) -> Option<(usize, u32)> {
    let ObjectKind::Param { index, .. } = unit.scan.objects[op.origin.object()?].kind else {
        return None;
    };
    Some((index, u32::try_from(op.origin.offset()?).ok()?.checked_add(op.size)?))
}

fn is_conditional_trap(unit: &Unit, op: &Op) -> bool {
    op.kind == Kind::Trap
        && matches!(unit.func.dfg.insts[op.inst], InstructionData::CondTrap { .. })
}

fn may_fault(unit: &Unit, op: &Op) -> bool {
    let is_flagged = op.kind != Kind::Gone
        && unit.func.dfg.insts[op.inst].memflags_trap_code(&unit.func.dfg).is_some();
    is_flagged && unit.scan.slot_of(op).is_none()
}

fn needs_frame(unit: &Unit, op: &Op) -> bool {
    let opcode = unit.func.dfg.insts[op.inst].opcode();
    match op.kind {
        Kind::Gone => false,
        Kind::Trap => !is_conditional_trap(unit, op),
        // A short one becomes loads and stores.
        Kind::CopyFrom | Kind::CopyTo | Kind::Fill => op.size > unit.target.inline_copy_bytes,
        Kind::Opaque
            if !matches!(
                opcode,
                Opcode::AtomicLoad
                    | Opcode::AtomicStore
                    | Opcode::AtomicRmw
                    | Opcode::AtomicCas
                    | Opcode::Fence
            ) =>
        {
            true
        }
        _ => opcode.is_call() || (may_fault(unit, op) && end_in_param(unit, op).is_none()),
    }
}

/// Whether doing an op twice could be told from doing it once.
fn has_effect(unit: &Unit, op: &Op) -> bool {
    op.is_volatile || op.kind == Kind::Opaque || (op.is_writer() && unit.scan.slot_of(op).is_none())
}

pub(super) fn find(unit: &mut Unit) -> Option<Frameless> {
    (!has_debug_info(unit.func) && Overflow::of(unit.func) == Overflow::Unchecked).then_some(())?;
    if unit.cfg.has_cycles {
        unit.need_places();
    }
    let (scan, cfg) = (&*unit.scan, &*unit.cfg);
    let ops_in = |node: Node| &scan.ops[scan.ops_in(node)];
    // A wait counts as an effect: what was read before it would read differently a second time.
    let follows_wait = |node| scan.follows_wait(node);
    let mut is_cut = cfg.table(false);
    for node in cfg.nodes().rev() {
        let mut next = cfg.successors(node);
        is_cut[node] = ops_in(node).iter().any(|op| needs_frame(unit, op))
            || (next.len() > 0 && next.all(|it| is_cut[it]));
    }
    (!is_cut[Node::ENTRY]).then_some(())?;

    let (mut is_copied, mut follows_effect) = (cfg.table(false), cfg.table(false));
    let (mut needed_bytes, mut follows_cut) =
        (vec![0; unit.func.signature.params.len()], is_cut.clone());
    let mut has_cuts = false;
    for node in cfg.nodes() {
        let sources = || cfg.predecessors(node).iter().map(|edge| edge.from());
        is_copied[node] =
            node == Node::ENTRY || (!is_cut[node] && sources().any(|it| is_copied[it]));
        // A cycle may bring an effect, or a way from a cut, round to any of its blocks.
        let cycle = if cfg.is_header(node) { cfg.cycle_span(node) } else { Span::default() };
        follows_cut[node] |= sources().chain(cycle.clone()).any(|it| follows_cut[it]);
        if !is_copied[node] {
            continue;
        }
        follows_effect[node] = sources().any(|it| follows_effect[it])
            || follows_wait(node)
            || cycle
                .filter(|&it| !is_cut[it])
                .any(|it| follows_wait(it) || ops_in(it).iter().any(|op| has_effect(unit, op)));
        for op in ops_in(node) {
            if let Some((index, end)) = end_in_param(unit, op).filter(|_| may_fault(unit, op)) {
                needed_bytes[index] = end.max(needed_bytes[index]);
            }
            (!follows_effect[node] || !is_conditional_trap(unit, op)).then_some(())?;
            follows_effect[node] |= has_effect(unit, op);
        }
        let is_cut_ahead = cfg.successors(node).any(|it| is_cut[it]);
        (!follows_effect[node] || !is_cut_ahead).then_some(())?;
        has_cuts |= is_cut_ahead;
    }
    let returns = |node: &Node| ops_in(*node).iter().any(|op| op.kind == Kind::Return);
    let may_return = cfg.nodes().filter(returns).any(|it| follows_cut[it]);
    if has_cuts {
        unit.need_loops();
        let (cfg, loops) = (&*unit.cfg, &*unit.loops);
        let edges = cfg
            .nodes()
            .filter(|&it| is_copied[it])
            .flat_map(|from| cfg.successors(from).map(move |to| (from, to)));
        let cut: f32 = edges
            .filter(|it| is_cut[it.1])
            .map(|(from, to)| loops.edge_frequency(cfg, from, to))
            .sum();
        (unit.dominators.is_reducible && cut <= 1.0 - LEAST_SHARE).then_some(())?;
    }
    Some(Frameless { is_copied, needed_bytes, may_return })
}

/// Turns each `trapz` and `trapnz` of a copy into a branch to the block that `fallback` gives.
pub(super) fn divert_traps(body: &mut Function, mut fallback: impl FnMut(&mut Function) -> Block) {
    let mut at = FuncCursor::new(body);
    while at.next_block().is_some() {
        while let Some(inst) = at.next_inst() {
            let InstructionData::CondTrap { opcode, arg, .. } = at.func.dfg.insts[inst] else {
                continue;
            };
            let (rest, fallback) = (at.func.dfg.make_block(), fallback(at.func));
            let next = at.func.layout.next_inst(inst).expect("a terminator follows");
            at.func.layout.split_block(rest, next);
            let (yes, no) =
                if opcode == Opcode::Trapz { (rest, fallback) } else { (fallback, rest) };
            at.func.replace(inst).brif(arg, yes, &[], no, &[]);
        }
    }
}
