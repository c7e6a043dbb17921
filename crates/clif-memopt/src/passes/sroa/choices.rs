//! Removes accesses through a choice of addresses, so that the slots behind it can be promoted.
//!
//! A load through a block parameter moves to the edges, if nothing before it in the block could
//! tell. Otherwise, if every address is in a slot that nobody else can see, a load becomes a
//! choice among loads, and a store rewrites each slot with its old or its new value.

use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::{Kind, Object, ObjectKind, Op, Origin};
use crate::limits;
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part, Parts, carrier};
use crate::model::constant::is_zero;
use crate::rewrite::assemble::{assemble, loaded};
use crate::rewrite::edges::append_arg;
use crate::rewrite::transfer::{Memory, Transfer};
use crate::rewrite::values::{before, before_as, duplicate, replace};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I64};
use cranelift_codegen::ir::{Inst, InstBuilder, Value, ValueDef};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

/// The most addresses that are all accessed in place of one.
const MOST_ARMS: usize = 4;
/// The longest copy through a choice that is taken apart.
const LONGEST_COPY: u32 = 32;

/// An address, and the condition under which it is chosen; the last needs none.
type Arms = SmallVec<[(Option<Value>, Value); MOST_ARMS]>;

/// Says whether anything changed.
pub(super) fn run(unit: &mut Unit) -> bool {
    let scan = &*unit.scan;
    let is_choice = |object: Object| !scan.inputs_of(object).is_empty();
    if !scan.objects.iter().any(|(object, data)| is_choice(object) && !data.accessed.is_empty()) {
        return false;
    }
    // Whether an object is a slot that could be promoted, or a choice among only such.
    let mut is_hidden = vec![false; scan.objects.len()];
    let mut leaves = vec![1_u32; scan.objects.len()];
    for (object, data) in scan.objects.iter() {
        let is_hidden_input =
            |it: &Origin| it.offset().and(it.object()).is_some_and(|it| is_hidden[it.index()]);
        let of_choices =
            scan.inputs_of(object).iter().filter_map(|it| it.object()).filter(|&it| is_choice(it));
        let own = scan.inputs_of(object).len().min(2) as u32;
        leaves[object.index()] =
            of_choices.fold(own, |sum, it| sum.saturating_add(leaves[it.index()] - 1));
        let is_of_slots = data.slot().is_some()
            || (is_choice(object) && scan.inputs_of(object).iter().all(is_hidden_input));
        is_hidden[object.index()] = is_of_slots && data.escape.is_none() && !data.is_indexed;
    }
    let through_choices = scan.ops.keyed().filter_map(|(at, op)| {
        let is_small_choice =
            |&it: &Object| is_choice(it) && leaves[it.index()] <= limits::CHOICE_LEAVES;
        Some((op.origin.object().filter(is_small_choice)?, at))
    });
    let mut accesses: Vec<(Object, OpIndex)> = through_choices.collect();
    accesses.sort_unstable();

    // What a callee or a copy writes may stay in memory. Zeros may wipe it, and a `select` would hide them.
    let may_hold_secret = scan.ops.iter().any(|op| {
        matches!(op.kind, Kind::Write | Kind::CopyTo)
            && op.origin.object().is_some_and(|it| is_hidden[it.index()])
    });

    let rewrites = unit.gate.rewrites;
    for group in accesses.chunk_by(|a, b| a.0 == b.0) {
        let ops: SmallVec<[OpIndex; 8]> = group.iter().map(|it| it.1).collect();
        let stores_zeros = |op: &Op| op.kind == Kind::Store && is_zero(&unit.func.dfg, op.value());
        if may_hold_secret && ops.iter().any(|&at| stores_zeros(&unit.scan.ops[at])) {
            continue;
        }
        if !(is_hidden[group[0].0.index()] && open_copies(unit, &ops)) {
            rewrite(unit, group[0].0, &ops, &is_hidden);
        }
    }

    unit.gate.rewrites != rewrites
}

/// Turns short copies through a choice into loads and stores, for the next round to take on.
fn open_copies(unit: &mut Unit, ops: &[OpIndex]) -> bool {
    let rewrites = unit.gate.rewrites;
    for &at in ops {
        let source = match unit.scan.ops[at].kind {
            Kind::CopyFrom => unit.scan.ops[at],
            Kind::CopyTo => unit.scan.ops[at - 1],
            _ => continue,
        };
        if source.size <= LONGEST_COPY
            && unit.scan.can_load_untagged(&source)
            && unit.allow(Rule::ExpandCopy, source.inst)
        {
            let (call, mut parts) = (Transfer::of(unit.func, source.inst), Parts::new());
            let cursor = &mut before(unit.func, call.inst);
            for start in (0..source.size).step_by(8) {
                Memory::of_transfer(call.from, source.size).read(
                    cursor,
                    start,
                    8.min(source.size - start),
                    None,
                    &mut parts,
                );
            }
            Memory::of_transfer(call.to, source.size).write(cursor, &parts, 0, source.size);
            unit.remove_op(at);
        }
    }
    unit.gate.rewrites != rewrites
}

fn rewrite(unit: &mut Unit, choice: Object, ops: &[OpIndex], is_hidden: &[bool]) {
    let scan = &*unit.scan;
    let data = &scan.objects[choice];
    let ObjectKind::Choice { value, .. } = data.kind else { return };
    let is_plain = |&at: &OpIndex| matches!(scan.ops[at].kind, Kind::Load | Kind::Store);
    let helps = |it: &Origin| it.object().is_some_and(|it| is_hidden[it.index()]);
    if data.escape.is_some()
        || data.is_indexed
        || !ops.iter().all(is_plain)
        || !scan.inputs_of(choice).iter().any(helps)
    {
        return;
    }
    let subject = scan.ops[ops[0]].inst;
    // The slots that were not chosen need not belong to an access's region.
    let may_access_each =
        is_hidden[choice.index()] && ops.iter().all(|&at| scan.ops[at].region.is_none());
    let arms = match unit.func.dfg.value_def(value) {
        ValueDef::Param(block, index) => {
            let node = unit.cfg.node(block).expect("the scan saw it");
            if can_move_to_edges(unit, node, index, ops) {
                if unit.allow(Rule::LoadOnEdges, subject) {
                    ops.iter().for_each(|&at| move_to_edges(unit, node, index, at));
                }
                return;
            }
            may_access_each.then(|| tag_edges(unit, choice, node, subject)).flatten()
        }
        ValueDef::Result(select, _) if may_access_each => {
            let &[test, yes, no] = unit.func.dfg.inst_args(select) else { return };
            unit.allow(Rule::AccessEachArm, subject)
                .then(|| Arms::from_slice(&[(Some(test), yes), (None, no)]))
        }
        _ => None,
    };
    if let Some(arms) = arms {
        ops.iter().for_each(|&at| access_each(unit, &arms, at));
    }
}

fn can_move_to_edges(unit: &Unit, node: Node, param: usize, ops: &[OpIndex]) -> bool {
    let (scan, edges) = (&*unit.scan, unit.cfg.predecessors(node));
    let (block, last) = (scan.ops_in(node), ops[ops.len() - 1]);
    let is_passable = |at: OpIndex| {
        scan.ops[at].kind == Kind::Load
            && (scan.ops[at].trap.is_none() || ops.binary_search(&at).is_ok())
    };
    edges.len() <= limits::CHOICE_EDGES
        && edges.iter().all(|edge| edge.arg(&unit.func.dfg, param).is_some())
        && block.contains(last)
        && block.start.through(last).all(is_passable)
}

fn move_to_edges(unit: &mut Unit, node: Node, param: usize, at: OpIndex) {
    let op = unit.scan.ops[at];
    let offset = op.origin.offset().expect("the choice is not indexed");
    let ty = unit.func.dfg.value_type(op.value());
    for which in 0..unit.cfg.predecessors(node).len() {
        let next = unit.point_on_edge(node, which);
        let edge = unit.cfg.predecessors(node)[which];
        let address = edge.arg(&unit.func.dfg, param).expect("checked to be a value");
        let load = duplicate(&mut before_as(unit.func, next, op.inst), op.inst);
        Access::redirect(unit.func.change(load), load, address, offset);
        append_arg(unit.func, edge, unit.func.dfg.first_result(load));
    }
    let joined = unit.func.add_param(unit.cfg.block(node), ty);
    replace(unit.func, op.inst, joined);
}

/// Adds a parameter that says which of a few slot addresses an edge brought.
fn tag_edges(unit: &mut Unit, choice: Object, node: Node, subject: Inst) -> Option<Arms> {
    let mut addresses = SmallVec::<[_; MOST_ARMS]>::new();
    let mut tags = Vec::new();
    for input in unit.scan.inputs_of(choice) {
        let address =
            (unit.scan.objects[input.object()?].slot()?, input.offset().filter(|&it| it >= 0)?);
        if !addresses.contains(&address) {
            addresses.push(address);
        }
        tags.push(addresses.iter().position(|&it| it == address).filter(|&it| it < MOST_ARMS)?);
    }
    if !unit.allow(Rule::AccessEachArm, subject) {
        return None;
    }
    for (&edge, tag) in unit.cfg.predecessors(node).iter().zip(tags) {
        let tag = before(unit.func, edge.branch).ins().iconst(I8, tag as i64);
        append_arg(unit.func, edge, tag);
    }
    let block = unit.cfg.block(node);
    let tag = unit.func.add_param(block, I8);
    let at = &mut before(unit.func, unit.func.layout.first_inst(block)?);
    let arms = addresses.iter().enumerate().map(|(index, &(slot, offset))| {
        let is_last = index + 1 == addresses.len();
        let test = (!is_last).then(|| at.ins().icmp_imm_u(IntCC::Equal, tag, index as i64));
        (test, at.ins().stack_addr(I64, slot, offset))
    });
    Some(arms.collect())
}

fn access_each(unit: &mut Unit, arms: &Arms, position: OpIndex) {
    let op = unit.scan.ops[position];
    let access = Access::of(&unit.func.dfg, op.inst);
    let (flags, offset) = (access.flags.plain(), op.origin.offset().expect("not indexed"));
    // Not every type has a `select`, so the rarer ones travel as plain bytes.
    let is_usual = access.ty.is_int() || access.ty == F32 || access.ty == F64;
    let ty = if is_usual { access.ty } else { carrier(op.size) };
    let as_parts = |value| [Part::whole(op.size, Bytes::Of { value, from: 0 })];
    let at = &mut before(unit.func, op.inst);
    if access.is_store {
        let new = assemble(at, ty, &as_parts(access.value));
        for (index, &(test, address)) in arms.iter().enumerate() {
            let old = flags.load(at, ty, address, offset);
            let mut value = test.map_or(new, |test| at.ins().select(test, new, old));
            for earlier in arms[..index].iter().filter_map(|it| it.0).filter(|_| test.is_none()) {
                value = at.ins().select(earlier, old, value);
            }
            flags.store(at, value, address, offset);
        }
        unit.func.remove(op.inst);
    } else {
        let mut chosen = None;
        for &(test, address) in arms.iter().rev() {
            let value = flags.load(at, ty, address, offset);
            chosen = Some(
                test.zip(chosen).map_or(value, |(test, rest)| at.ins().select(test, value, rest)),
            );
        }
        let value = loaded(at, &access, &as_parts(chosen.expect("a choice has arms")));
        replace(unit.func, op.inst, value);
    }
}
