//! Gives an edge its own copy of some blocks.
//!
//! Each value of a copied block then has several definitions, and its uses elsewhere are put back
//! into SSA form.

use crate::analysis::cfg::{Edge, Node};
use crate::analysis::reset;
use crate::limits;
use crate::model::effect::Effect;
use crate::model::value::{operands, resolve};
use crate::rewrite::edges::{new_block, retarget};
use crate::rewrite::ssa::{Reaching, Ssa, Variable};
use crate::rewrite::values::{duplicate, locate};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, BlockArg, DataFlowGraph, Function, Inst, InstBuilder, Opcode, Value,
};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

const UNKNOWN: u8 = u8::MAX;
const NONE: u32 = u32::MAX;

/// The blocks to copy, each with the destination that its terminator takes, if that is known.
pub(super) type Path = SmallVec<[(Node, Option<usize>); limits::THREADED_BLOCKS]>;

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
    /// For each first twin, the last node that uses its original, and the variable.
    variables: Vec<(Node, Option<Variable>)>,
    /// The instructions that use an original outside its block.
    users: Vec<(Node, Inst)>,
    ssa: Ssa<Value, u32>,
}

impl Scratch {
    pub(super) fn start(&mut self, unit: &Unit) {
        reset(&mut self.costs, unit.cfg.len(), UNKNOWN);
        reset(&mut self.is_copied, unit.cfg.len(), false);
        self.twins.clear();
    }
}

pub(super) fn finish(unit: &mut Unit, scratch: &mut Scratch, rewrites: u64) -> bool {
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

/// The size of a node, or more than [`limits::THREADED_INSTRUCTIONS`] if it must not be copied.
pub(super) fn cost(unit: &Unit, scratch: &mut Scratch, node: Node) -> u32 {
    if scratch.costs[node] == UNKNOWN {
        let (func, block) = (&*unit.func, unit.cfg.block(node));
        let is_barred = func.dfg.num_block_params(block) > limits::THREADED_PARAMS;
        let mut cost = if is_barred { 4 * limits::THREADED_INSTRUCTIONS + 1 } else { 0 };
        let mut insts = func.layout.block_insts(block);
        while let Some(inst) = insts.next().filter(|_| cost <= 4 * limits::THREADED_INSTRUCTIONS) {
            let opcode = func.dfg.insts[inst].opcode();
            cost += match Effect::of(opcode) {
                Effect::Call | Effect::Barrier | Effect::Return => {
                    4 * limits::THREADED_INSTRUCTIONS + 1
                }
                Effect::Branch => 0,
                _ if matches!(opcode, Opcode::Iconst | Opcode::StackAddr | Opcode::Nop) => 1,
                _ => 4,
            };
        }
        scratch.costs[node] = cost.div_ceil(4) as u8;
    }
    scratch.costs[node].into()
}

pub(super) fn copy_path(unit: &mut Unit, scratch: &mut Scratch, mut edge: Edge, path: &Path) {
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
    func.dfg.map_inst_values(inst, |value| {
        values.push(value);
        value
    });
    for value in &mut values {
        let resolved = resolve(&func.dfg, *value);
        *value = twins.iter().find(|it| it.original == resolved).map_or(resolved, |it| it.copy);
    }
    if !values.is_empty() {
        func.dfg.overwrite_inst_values(inst, values.iter().copied());
    }
}

/// Gives each use of a copied value, outside its own block, the definition that reaches it.
fn repair(unit: &mut Unit, scratch: &mut Scratch) {
    unit.need_dominators();
    let Scratch { twins, first_twin, variables, users, ssa, is_affected, .. } = scratch;
    twins.sort_unstable_by_key(|it| (it.original, it.copy));
    reset(first_twin, unit.func.dfg.num_values(), NONE);
    for (index, twin) in twins.iter().enumerate().rev() {
        first_twin[twin.original.index()] = index as u32;
    }
    reset(variables, twins.len(), (0, None));
    ssa.reset(unit.cfg);
    let twin_of = |dfg: &DataFlowGraph, value: Value, block: Block| {
        let first = first_twin[resolve(dfg, value).index()];
        twins.get(first as usize).filter(|it| it.home != block).map(|_| first)
    };

    let dfg = &unit.func.dfg;
    for node in unit.cfg.nodes().filter(|&it| is_affected[unit.cfg.block(it).index()]) {
        let block = unit.cfg.block(node);
        for inst in unit.func.layout.block_insts(block) {
            let mut uses_twin = false;
            let mut note = |value| {
                if let Some(first) = twin_of(dfg, value, block) {
                    (variables[first as usize].0, uses_twin) = (node, true);
                }
            };
            match inst == unit.cfg.terminator(node) {
                true => dfg.inst_values(inst).for_each(note),
                false => operands(dfg, inst).iter().for_each(|&it| note(it)),
            }
            users.extend(uses_twin.then_some((node, inst)));
        }
    }
    // New parameters get their arguments afterwards, so they are not seen here.
    let mut values = SmallVec::<[Value; 8]>::new();
    for (node, inst) in users.drain(..) {
        values.extend(unit.func.dfg.inst_values(inst));
        for value in &mut values {
            let Some(first) = twin_of(&unit.func.dfg, *value, unit.cfg.block(node)) else {
                continue;
            };
            let (last_use, variable) = &mut variables[first as usize];
            let variable = variable
                .get_or_insert_with(|| declare(unit, ssa, &twins[first as usize..], *last_use));
            let ty = unit.func.dfg.value_type(*value);
            *value = match ssa.reaching(unit.dominators, variable, node) {
                Reaching::Assigned(value) => value,
                Reaching::Joined(join) => ssa.param(unit.func, unit.cfg, join, ty, first),
                Reaching::Undefined => unreachable!("a definition dominated every use"),
            };
        }
        unit.func.dfg.overwrite_inst_values(inst, values.drain(..));
    }
    let (cfg, dominators) = (&*unit.cfg, &*unit.dominators);
    ssa.fill(unit.func, cfg, |ssa, func, param, from, _| {
        let variable = variables[param.tag as usize].1.as_ref().expect("declared at its first use");
        match ssa.reaching(dominators, variable, from) {
            Reaching::Assigned(value) => value,
            Reaching::Joined(join) => ssa.param(func, cfg, join, param.ty, param.tag),
            Reaching::Undefined => unreachable!("a definition dominated every use"),
        }
    });
}

/// Makes a variable of the first twin's original and all its copies.
fn declare(unit: &mut Unit, ssa: &mut Ssa<Value, u32>, twins: &[Twin], last_use: Node) -> Variable {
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
    let end = unit.cfg.cycle_span(last_use).end.max(last_use + 1);
    let variable = ssa.declare(unit.dominators, frontiers, nodes, (scope, end));
    for (node, value) in definitions {
        ssa.assign(unit.dominators, &variable, node, value);
    }
    variable
}
