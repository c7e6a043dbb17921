//! Merges matching accesses in the arms of a diamond or a switch.
//!
//! ```text
//! block1: store v1, v0   jump block3          block1: jump block3(v1)
//! block2: store v2, v0   jump block3    =>    block2: jump block3(v2)
//!                                             block3(v3): store v3, v0
//! ```
//!
//! # Soundness
//!
//! Every path makes the same access as before, with the same region and trap code. Between its
//! old and its new place nothing touches its bytes, nothing can leave while the difference is
//! visible, and if it can trap there is no effect at all. Arms that lack the store bypass it.

use crate::analysis::cfg::Edge;
use crate::analysis::conflicts::{Direction, Move};
use crate::analysis::index::{Node, OpIndex, Span, Table};
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part};
use crate::rewrite::assemble::{assemble, loaded};
use crate::rewrite::edges::{append_arg, new_block, retarget};
use crate::rewrite::values::{available_in, before, before_as, can_recompute, recompute};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder};
use smallvec::SmallVec;

pub(super) fn run(unit: &mut Unit) {
    // A block that has gained an access is not what its ops say.
    let mut is_changed = unit.cfg.table(false);
    for node in unit.cfg.nodes() {
        if unit.cfg.predecessors(node).len() > 1 && !unit.cfg.is_header(node) {
            is_changed[node] = sink_stores(unit, node, &is_changed);
        }
        if unit.cfg.successors(node).len() > 1 {
            hoist_loads(unit, node);
        }
    }
}

/// Whether the access at `at` can change places with all of `others`.
fn can_cross(unit: &mut Unit, at: OpIndex, mut others: Span<OpIndex>) -> bool {
    let moved = match unit.scan.ops[at].is_writer() {
        true => Move::write(unit.scan.places[at], Direction::Later),
        false => Move::read(unit.scan.places[at], Direction::Earlier),
    };
    let moved = moved.trapping_at(unit.may_leave(at).then_some(at));
    others.all(|other| {
        let is_call =
            matches!(unit.scan.ops[other].kind, Kind::Call { .. } | Kind::Opaque | Kind::Return);
        !is_call && !unit.conflicts(&moved, other)
    })
}

fn is_match(unit: &Unit, a: OpIndex, b: OpIndex) -> bool {
    let (scan, dfg) = (&*unit.scan, &unit.func.dfg);
    let flags = |at: OpIndex| Access::of(dfg, scan.ops[at].inst).flags.plain();
    scan.ops[a].kind == scan.ops[b].kind
        && scan.places[a].is_same_range(&scan.places[b])
        && scan.places[a].guard == scan.places[b].guard
        && flags(a) == flags(b)
        // Cranelift writes an `i128` in two steps, and a fault may fall between them.
        && (scan.ops[a].size <= 8 || dfg.value_type(scan.ops[a].value()).is_vector() == dfg.value_type(scan.ops[b].value()).is_vector())
}

/// The store in an arm that matches `model` and can go to the arm's end.
fn last_match(unit: &mut Unit, arm: Node, model: OpIndex) -> Option<OpIndex> {
    let ops = unit.scan.ops_in(arm);
    let found = ops.clone().rev().take(limits::ARM_OPS).find(|&at| is_match(unit, model, at))?;
    can_cross(unit, found, (found + 1).until(ops.end)).then_some(found)
}

/// Says whether the join itself gained a store.
fn sink_stores(unit: &mut Unit, join: Node, is_changed: &Table<Node, bool>) -> bool {
    let edges = unit.cfg.predecessors(join);
    let is_arm = |edge: &Edge| {
        unit.cfg.successors(edge.from()).len() == 1
            && !unit.func.dfg.insts[edge.branch].opcode().is_call()
            && !is_changed[edge.from()]
            && !unit.scan.ops_in(edge.from()).is_empty()
    };
    let (count, mut arms): (_, SmallVec<[Edge; 4]>) =
        (edges.len(), edges.iter().copied().filter(is_arm).collect());
    let [first, second, ..] = arms[..] else { return false };
    let mut target = None;
    let models =
        [first, second].map(|arm| unit.scan.ops_in(arm.from()).rev().take(limits::ARM_OPS));
    for model in models.into_iter().flatten() {
        if unit.scan.ops[model].kind != Kind::Store
            || !unit.gate.spend(arms.len() * limits::ARM_OPS)
        {
            continue;
        }
        let stores =
            arms.iter().filter_map(|&arm| Some((arm, last_match(unit, arm.from(), model)?)));
        let stores: SmallVec<[(Edge, OpIndex); 4]> = stores.collect();
        // Once the arms have a join of their own, a store must come from all of them.
        if stores.len() < if target.is_some() { arms.len() } else { 2 } {
            continue;
        }
        let head = stores
            .iter()
            .map(|it| it.0.from())
            .reduce(|a, b| unit.dominators.common(a, b))
            .unwrap_or(Node::ENTRY);
        let address = unit.scan.ops[model].address();
        let is_shared = unit.scan.def_node(&unit.scan.places[model]) <= head
            && can_recompute(unit.func, address, &available_in((unit.cfg, unit.dominators), head));
        if is_shared
            && pays(unit, join, &stores)
            && unit.allow(Rule::SinkStores, unit.scan.ops[model].inst)
        {
            arms = stores.iter().map(|it| it.0).collect();
            let block = *target.get_or_insert_with(|| {
                if arms.len() == count {
                    unit.cfg.block(join)
                } else {
                    private_join(unit, join, &arms)
                }
            });
            sink(unit, &stores, model, head, block);
        }
    }
    target == Some(unit.cfg.block(join))
}

/// Merging saves only space. In a loop it must cost no time either: no jump to a join of the
/// arms' own, and no move of what was an immediate.
fn pays(unit: &Unit, join: Node, stores: &[(Edge, OpIndex)]) -> bool {
    let is_constant = |it: &(Edge, OpIndex)| {
        matches!(Bytes::of(&unit.func.dfg, unit.scan.ops[it.1].value()), Bytes::Constant(_))
    };
    unit.loops.depth(join) == 0
        || unit.loops.is_cold(join)
        || (stores.len() == unit.cfg.predecessors(join).len() && !stores.iter().any(is_constant))
}

/// Puts a block between some of a join's edges and the join.
fn private_join(unit: &mut Unit, join: Node, arms: &[Edge]) -> Block {
    let (func, target) = (unit.func.splitting_edges(), unit.cfg.block(join));
    let is_cold = arms.iter().all(|it| func.layout.is_cold(unit.cfg.block(it.from())));
    let block = new_block(func, unit.cfg.block(arms[arms.len() - 1].from()), is_cold);
    let types: Vec<_> = func.dfg.block_param_types(target).collect();
    let args: Vec<BlockArg> =
        types.into_iter().map(|ty| func.dfg.append_block_param(block, ty).into()).collect();
    FuncCursor::new(func).at_bottom(block).ins().jump(target, &args);
    arms.iter().for_each(|&arm| retarget(func, arm, block));
    block
}

fn sink(unit: &mut Unit, stores: &[(Edge, OpIndex)], model: OpIndex, head: Node, block: Block) {
    let (inst, access) =
        (unit.scan.ops[model].inst, Access::of(&unit.func.dfg, unit.scan.ops[model].inst));
    for &(arm, at) in stores {
        let op = unit.scan.ops[at];
        let parts = [Part::whole(op.size, Bytes::of(&unit.func.dfg, op.value()))];
        let value = assemble(&mut before_as(unit.func, arm.branch, op.inst), access.ty, &parts);
        append_arg(unit.func, arm, value);
        unit.remove_op(at);
    }
    let value = unit.func.add_param(block, access.ty);
    let first = unit.func.layout.first_inst(block).expect("a block has a terminator");
    let at = &mut before_as(unit.func, first, inst);
    let address = recompute(at, access.address, &available_in((unit.cfg, unit.dominators), head));
    access.flags.plain().store(at, value, address, access.offset);
}

fn hoist_loads(unit: &mut Unit, head: Node) {
    let branch = unit.cfg.terminator(head);
    let is_arm = |it: Node| {
        it > head
            && unit.cfg.predecessors(it).iter().all(|edge| edge.from() == head)
            && !unit.scan.ops_in(it).is_empty()
    };
    if unit.func.dfg.insts[branch].opcode().is_call()
        || unit.cfg.successors(head).len() > 64
        || !unit.cfg.successors(head).all(is_arm)
    {
        return;
    }
    let mut arms: SmallVec<[Node; 4]> = unit.cfg.successors(head).collect();
    arms.sort_unstable();
    arms.dedup();
    for model in unit.scan.ops_in(arms[0]).take(limits::ARM_OPS) {
        if arms.len() < 2
            || unit.scan.ops[model].kind != Kind::Load
            || unit.scan.def_node(&unit.scan.places[model]) > head
        {
            continue;
        }
        let first_match = |&arm: &Node| {
            let ops = unit.scan.ops_in(arm);
            let found = ops.clone().take(limits::ARM_OPS).find(|&at| is_match(unit, model, at))?;
            let is_poll = unit.scan.is_probing_poll(unit.cfg, &unit.scan.ops[found]);
            (!is_poll && can_cross(unit, found, ops.start.until(found))).then_some(found)
        };
        let Some(loads) = arms.iter().map(first_match).collect::<Option<SmallVec<[OpIndex; 4]>>>()
        else {
            continue;
        };
        let (inst, access) =
            (unit.scan.ops[model].inst, Access::of(&unit.func.dfg, unit.scan.ops[model].inst));
        if !can_recompute(
            unit.func,
            access.address,
            &available_in((unit.cfg, unit.dominators), head),
        ) || !unit.allow(Rule::HoistLoads, inst)
        {
            continue;
        }
        let at = &mut before_as(unit.func, branch, inst);
        let address =
            recompute(at, access.address, &available_in((unit.cfg, unit.dominators), head));
        let value = access.flags.plain().load(at, access.ty, address, access.offset);
        for at in loads {
            let op = unit.scan.ops[at];
            let load = Access::of(&unit.func.dfg, op.inst);
            let value = loaded(
                &mut before(unit.func, op.inst),
                &load,
                &[Part::whole(op.size, Bytes::Of { value, from: 0 })],
            );
            unit.replace_op(at, value);
        }
    }
}
