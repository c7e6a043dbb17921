//! Jump threading: an edge that decides a later branch gets its own copy of the blocks up to it.
//!
//! No loop header is copied, so loops keep their single entry. Each value of a copied block
//! then has several definitions, and its uses elsewhere are put back into SSA form.

use super::knowledge::Knowledge;
use crate::analysis::cfg::{Edge, Node};
use crate::analysis::reset;
use crate::analysis::scan::Kind;
use crate::model::constant::definition;
use crate::model::effect::Effect;
use crate::rewrite::edges::{new_block, retarget};
use crate::rewrite::ssa::{Reaching, Ssa, Variable};
use crate::rewrite::values::{duplicate, locate};
use crate::rule::Rule;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, BlockArg, DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
    ValueDef,
};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

/// The most instructions that are copied for one edge, other than constants, and the most blocks.
const MOST_COPIED: u32 = 14;
const LONGEST_PATH: usize = 8;
const MOST_PARAMS: usize = 48;
const UNKNOWN: u8 = u8::MAX;
const NONE: u32 = u32::MAX;

/// The blocks to copy, each with the destination that its terminator takes, if that is known.
type Path = SmallVec<[(Node, Option<usize>); LONGEST_PATH]>;

/// A value of a copied block, and its counterpart in a copy.
#[derive(Clone, Copy)]
struct Twin {
    original: Value,
    home: Block,
    copy: Value,
    block: Block,
}

#[derive(Default)]
pub(super) struct Scratch {
    costs: Vec<u8>,
    /// Whether a node with values of its own was copied, and whether a block may use those.
    is_copied: Vec<bool>,
    is_affected: Vec<bool>,
    twins: Vec<Twin>,
    /// For each value, the index of its first twin.
    first_twin: Vec<u32>,
    variables: Vec<Option<Variable>>,
    ssa: Ssa<Value, u32>,
}

impl Scratch {
    fn start(&mut self, unit: &Unit) {
        reset(&mut self.costs, unit.cfg.len(), UNKNOWN);
        reset(&mut self.is_copied, unit.cfg.len(), false);
        self.twins.clear();
    }
}

/// Says whether any edge was threaded.
pub(super) fn run(unit: &mut Unit, knowledge: &mut Knowledge, scratch: &mut Scratch) -> bool {
    scratch.start(unit);
    let rewrites = unit.gate.rewrites;
    for node in unit.cfg.nodes() {
        let edges = unit.cfg.predecessors(node).len();
        let Some(subject) =
            (edges > 1).then(|| subject_ahead(unit, knowledge, scratch, node)).flatten()
        else {
            continue;
        };
        let param = match unit.func.dfg.value_def(subject) {
            ValueDef::Param(block, index) if block == unit.cfg.block(node) => Some(index),
            _ => None,
        };
        for which in 0..edges {
            let edge = unit.cfg.predecessors(node)[which];
            let passed = param.and_then(|it| edge.arg(&unit.func.dfg, it));
            knowledge.forget();
            match passed {
                Some(passed) if knowledge.tests_of(&unit.func.dfg, passed) > 0 => {
                    knowledge.enter(unit, edge.from(), passed)
                }
                None if knowledge.is_retested(subject) => {
                    knowledge.enter(unit, edge.from(), subject)
                }
                _ => {}
            }
            let path = find_path(unit, knowledge, scratch, edge, node);
            if !path.is_empty()
                && unit.need_frontiers()
                && unit.allow(Rule::ThreadJump, edge.branch)
            {
                copy_path(unit, scratch, edge, &path);
            }
        }
    }
    finish(unit, scratch, rewrites)
}

/// Gives the way into each loop that tests first its own copy of the header.
pub(super) fn rotate(unit: &mut Unit, scratch: &mut Scratch) -> bool {
    unit.need_loops();
    unit.need_places();
    scratch.start(unit);
    let rewrites = unit.gate.rewrites;
    for header in
        unit.cfg.nodes().filter(|&it| unit.loops.innermost(it) == Some(it)).collect::<Vec<_>>()
    {
        let (cfg, loops) = (&*unit.cfg, &*unit.loops);
        let [entry, ref latches @ ..] = *cfg.predecessors(header) else { continue };
        let is_jump = |it: &Edge| it.from() > header && cfg.successors(it.from()).len() == 1;
        let is_body =
            |it: Node| loops.innermost(it) == Some(header) && cfg.predecessors(it).len() == 1;
        // The copy must not branch to another header, whose own entry may be changing.
        let is_exit =
            |it: Node| !loops.contains(header, it) && !cfg.is_header(it) && !loops.is_cold(it);
        let tests_first = unit.func.dfg.insts[cfg.terminator(header)].opcode() == Opcode::Brif
            && cfg.successors(header).any(is_body)
            && cfg.successors(header).any(is_exit)
            && latches.iter().all(|it| it.from() > header)
            && latches.iter().any(is_jump)
            && !loops.is_cold(header);
        if tests_first
            && has_steady_access(unit, header)
            && cost(unit, scratch, header) <= MOST_COPIED
            && unit.need_frontiers()
            && unit.allow(Rule::RotateLoop, unit.cfg.block(header))
        {
            copy_path(unit, scratch, entry, &Path::from_slice(&[(header, None)]));
        }
    }
    finish(unit, scratch, rewrites)
}

/// Whether a small loop's body accesses one location on every round, and nothing in it interferes.
fn has_steady_access(unit: &Unit, header: Node) -> bool {
    const MOST_OPS: usize = 64;
    let ops = unit.scan.ops_in(header).start..unit.scan.ops_in(unit.loops.last(header)).end;
    let is_usual = |unit: &Unit, at: usize| !unit.loops.is_cold(unit.scan.ops[at].node());
    if ops.len() > MOST_OPS
        || !unit.target.licm
        || ops.clone().any(|at| unit.scan.ops[at].kind == Kind::Opaque && is_usual(unit, at))
    {
        return false;
    }
    let scan = &*unit.scan;
    let ops =
        ops.filter(|&at| is_usual(unit, at) && unit.loops.contains(header, scan.ops[at].node()));
    ops.clone().any(|at| {
        let (op, place) = (&scan.ops[at], &scan.places[at]);
        matches!(op.kind, Kind::Load | Kind::Store)
            && op.node() != header
            && scan.birth(place) < header
            && ops.clone().all(|other| {
                !scan.may_write(other, place) || scan.places[other].is_same_range(place)
            })
    })
}

fn finish(unit: &mut Unit, scratch: &mut Scratch, rewrites: u64) -> bool {
    if unit.gate.rewrites == rewrites {
        return false;
    }
    // Only a block that a copied one dominated can use its values.
    reset(&mut scratch.is_affected, unit.func.dfg.num_blocks(), true);
    for node in unit.cfg.nodes() {
        let above = unit.cfg.block(unit.dominators.parent(node));
        let is_affected = node > 0
            && (scratch.is_copied[unit.dominators.parent(node)]
                || scratch.is_affected[above.index()]);
        scratch.is_affected[unit.cfg.block(node).index()] = is_affected;
    }
    unit.prune_graph();
    repair(unit, scratch);
    true
}

/// The size of a node, or more than [`MOST_COPIED`] if it must not be copied.
fn cost(unit: &Unit, scratch: &mut Scratch, node: Node) -> u32 {
    if scratch.costs[node] == UNKNOWN {
        let (func, block) = (&*unit.func, unit.cfg.block(node));
        let is_barred = func.dfg.num_block_params(block) > MOST_PARAMS;
        let mut cost = if is_barred { 4 * MOST_COPIED + 1 } else { 0 };
        let mut insts = func.layout.block_insts(block);
        while let Some(inst) = insts.next().filter(|_| cost <= 4 * MOST_COPIED) {
            let opcode = func.dfg.insts[inst].opcode();
            cost += match Effect::of(opcode) {
                Effect::Call | Effect::Barrier | Effect::Return => 4 * MOST_COPIED + 1,
                Effect::Branch => 0,
                _ if matches!(opcode, Opcode::Iconst | Opcode::StackAddr | Opcode::Nop) => 1,
                _ => 4,
            };
        }
        scratch.costs[node] = cost.div_ceil(4) as u8;
    }
    scratch.costs[node].into()
}

/// What the first branch from a node on is about, if the way there is short and an edge into the
/// node might decide it.
fn subject_ahead(
    unit: &Unit,
    knowledge: &Knowledge,
    scratch: &mut Scratch,
    start: Node,
) -> Option<Value> {
    let way = core::iter::successors(Some(start), |&it| {
        unit.cfg.successors(it).next().filter(|_| unit.cfg.successors(it).len() == 1)
    });
    let way = way.take(LONGEST_PATH).take_while(|&it| !unit.cfg.is_header(it));
    let (length, subject) = way
        .clone()
        .enumerate()
        .find_map(|(index, it)| Some((index + 1, knowledge.subject(it)?)))?;
    let is_loaded =
        matches!(definition(&unit.func.dfg, subject), Some(InstructionData::Load { .. }));
    let is_made_here =
        !is_loaded && unit.cfg.node_defining(unit.func, subject).is_some_and(|it| it >= start);
    let is_promising = is_made_here || knowledge.is_retested(subject);
    (is_promising && way.take(length).all(|it| cost(unit, scratch, it) <= MOST_COPIED))
        .then_some(subject)
}

fn find_path(
    unit: &mut Unit,
    knowledge: &mut Knowledge,
    scratch: &mut Scratch,
    mut edge: Edge,
    mut node: Node,
) -> Path {
    let (mut path, mut decided, mut total) = (Path::new(), 0, 0);
    while path.len() < LONGEST_PATH && unit.gate.spend(16) {
        total += cost(unit, scratch, node);
        if total > MOST_COPIED || unit.cfg.is_header(node) {
            break;
        }
        knowledge.take(unit.func, edge.branch, edge.index as usize);
        knowledge.pass(unit.func, edge);
        let branch = unit.cfg.terminator(node);
        let is_jump = unit.func.dfg.insts[branch].opcode() == Opcode::Jump;
        let Some(taken) = knowledge.decide(unit.func, branch).or(is_jump.then_some(0)) else {
            break;
        };
        path.push((node, Some(taken)));
        if !is_jump {
            decided = path.len();
        }
        edge = unit.cfg.edge(node, taken);
        node = unit.cfg.successor(node, taken);
    }
    path.truncate(decided);
    path
}

fn copy_path(unit: &mut Unit, scratch: &mut Scratch, mut edge: Edge, path: &Path) {
    let mut previous = unit.cfg.block(edge.from());
    for &(node, taken) in path {
        let (func, home) = (&mut *unit.func, unit.cfg.block(node));
        let block =
            new_block(func, previous, func.layout.is_cold(previous) || func.layout.is_cold(home));
        retarget(func, edge, block);
        let first = scratch.twins.len();
        for index in 0..func.dfg.num_block_params(home) {
            let original = func.dfg.block_params(home)[index];
            let ty = func.dfg.value_type(original);
            let copy = func.dfg.append_block_param(block, ty);
            scratch.twins.push(Twin { original, home, copy, block });
        }
        let mut next = func.layout.first_inst(home);
        while let Some(inst) = next.filter(|&it| it != unit.cfg.terminator(node)) {
            let copy = duplicate(&mut FuncCursor::new(func).at_bottom(block), inst);
            rename(func, copy, &scratch.twins[first..]);
            let results = func.dfg.inst_results(inst).iter().zip(func.dfg.inst_results(copy));
            scratch.twins.extend(results.map(|(&original, &copy)| Twin {
                original,
                home,
                copy,
                block,
            }));
            if let Some(&marker) = unit.around.lifetimes.get(&inst) {
                unit.around.lifetimes.insert(copy, marker);
            }
            next = func.layout.next_inst(inst);
        }
        scratch.is_copied[node] |= scratch.twins.len() > first;
        let Some(taken) = taken else {
            let branch =
                duplicate(&mut FuncCursor::new(func).at_bottom(block), unit.cfg.terminator(node));
            return rename(func, branch, &scratch.twins[first..]);
        };
        let onward = unit.cfg.edge(node, taken);
        let args: SmallVec<[BlockArg; 8]> =
            onward.call(&func.dfg).args(&func.dfg.value_lists).collect();
        let (target, srcloc) =
            (unit.cfg.block(unit.cfg.successor(node, taken)), func.srcloc(onward.branch));
        let jump = locate(FuncCursor::new(func).at_bottom(block), srcloc).ins().jump(target, &args);
        rename(func, jump, &scratch.twins[first..]);
        (edge.branch, edge.index, previous) = (jump, 0, block);
    }
}

fn rename(func: &mut Function, inst: Inst, twins: &[Twin]) {
    let mut values = SmallVec::<[Value; 16]>::new();
    let dfg = &mut func.dfg;
    dfg.map_inst_values(inst, |value| {
        values.push(value);
        value
    });
    for value in &mut values {
        let resolved = dfg.resolve_aliases(*value);
        *value = twins.iter().find(|it| it.original == resolved).map_or(resolved, |it| it.copy);
    }
    if !values.is_empty() {
        dfg.overwrite_inst_values(inst, values.iter().copied());
    }
}

/// Gives each use of a copied value, outside its own block, the definition that reaches it.
fn repair(unit: &mut Unit, scratch: &mut Scratch) {
    unit.need_dominators();
    let Scratch { twins, first_twin, variables, ssa, is_affected, .. } = scratch;
    twins.sort_unstable_by_key(|it| (it.original, it.copy));
    reset(first_twin, unit.func.dfg.num_values(), NONE);
    for (index, twin) in twins.iter().enumerate().rev() {
        first_twin[twin.original.index()] = index as u32;
    }
    reset(variables, twins.len(), None);
    ssa.reset(unit.cfg);

    // New parameters get their arguments afterwards, so they are not seen here.
    let mut values = SmallVec::<[Value; 8]>::new();
    for node in unit.cfg.nodes() {
        let block = unit.cfg.block(node);
        let mut next = unit.func.layout.first_inst(block).filter(|_| is_affected[block.index()]);
        while let Some(inst) = next {
            next = unit.func.layout.next_inst(inst);
            let dfg = &unit.func.dfg;
            let twin_of = |dfg: &DataFlowGraph, value: Value| {
                let first = first_twin[dfg.resolve_aliases(value).index()];
                twins.get(first as usize).filter(|it| it.home != block).map(|_| first)
            };
            let uses_twin = match next {
                Some(_) => dfg.inst_args(inst).iter().any(|&it| twin_of(dfg, it).is_some()),
                None => dfg.inst_values(inst).any(|it| twin_of(dfg, it).is_some()),
            };
            if !uses_twin {
                continue;
            }
            values.extend(dfg.inst_values(inst));
            for value in &mut values {
                let Some(first) = twin_of(&unit.func.dfg, *value) else { continue };
                let variable = variables[first as usize]
                    .get_or_insert_with(|| declare(unit, ssa, &twins[first as usize..]));
                let ty = unit.func.dfg.value_type(*value);
                *value = match ssa.reaching(unit.dominators, variable, node) {
                    Reaching::Assigned(value) => value,
                    Reaching::Joined(join) => ssa.param(unit.func, unit.cfg, join, ty, first),
                    Reaching::Undefined => unreachable!("a definition dominated every use"),
                };
            }
            unit.func.dfg.overwrite_inst_values(inst, values.drain(..));
        }
    }
    let (cfg, dominators) = (&*unit.cfg, &*unit.dominators);
    ssa.fill(unit.func, cfg, |ssa, func, param, from, _| {
        let variable = variables[param.tag as usize].as_ref().expect("declared at its first use");
        match ssa.reaching(dominators, variable, from) {
            Reaching::Assigned(value) => value,
            Reaching::Joined(join) => ssa.param(func, cfg, join, param.ty, param.tag),
            Reaching::Undefined => unreachable!("a definition dominated every use"),
        }
    });
}

/// Makes a variable of the first twin's original and all its copies.
fn declare(unit: &mut Unit, ssa: &mut Ssa<Value, u32>, twins: &[Twin]) -> Variable {
    let Twin { original, home, .. } = twins[0];
    let copies =
        twins.iter().take_while(|it| it.original == original).map(|it| (it.block, it.copy));
    let reachable = copies
        .chain([(home, original)])
        .filter_map(|(block, value)| Some((unit.cfg.node(block)?, value)));
    let definitions: SmallVec<[(Node, Value); 4]> = reachable.collect();
    let nodes = definitions.iter().map(|it| it.0);
    let scope = nodes.clone().reduce(|a, b| unit.dominators.common(a, b));
    if definitions.len() > 1 {
        unit.need_all_frontiers();
    }
    let frontiers = (definitions.len() > 1).then_some(&*unit.frontiers);
    let variable = ssa.declare(unit.dominators, frontiers, nodes, (scope, Node::MAX));
    for (node, value) in definitions {
        ssa.assign(unit.dominators, &variable, node, value);
    }
    variable
}
