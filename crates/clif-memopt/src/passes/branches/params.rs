//! Removes block parameters that always receive the same value.

use crate::analysis::cfg::Node;
use crate::model::constant::definition;
use crate::model::value::resolve;
use crate::rewrite::edges::{Fate, prune_params};
use crate::rewrite::values::{before, duplicate};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Value};
use smallvec::SmallVec;

/// What a parameter's edges bring, apart from the parameter itself.
#[derive(Clone, Copy, Default)]
struct Arriving {
    value: Option<Value>,
    placeholder: Option<Value>,
    /// Whether `value` stands for several instructions that make the same constant.
    is_repeated: bool,
    is_varied: bool,
}

pub(super) fn remove_trivial(unit: &mut Unit) {
    let (mut is_in_cycle, nodes) = (false, 1..unit.cfg.len());
    for node in nodes.clone() {
        is_in_cycle |= simplify(unit, node) && !unit.cfg.cycle_span(node).is_empty();
    }
    // A header's parameter has to wait for those in its loop that pass it on, inner loops first.
    let mut has_removed = false;
    for node in nodes.clone().rev().filter(|_| is_in_cycle) {
        has_removed |= unit.cfg.is_header(node) && simplify(unit, node);
    }
    nodes.filter(|_| has_removed).for_each(|node| _ = simplify(unit, node));
}

fn is_constant(dfg: &DataFlowGraph, value: Value) -> bool {
    use InstructionData::*;
    matches!(
        definition(dfg, value),
        Some(UnaryImm { .. } | UnaryIeee32 { .. } | UnaryIeee64 { .. } | StackAddr { .. })
    )
}

#[inline(always)]
fn simplify(unit: &mut Unit, node: Node) -> bool {
    unit.func.dfg.num_block_params(unit.cfg.block(node)) > 0 && simplify_params(unit, node)
}

fn simplify_params(unit: &mut Unit, node: Node) -> bool {
    let (dfg, block) = (&unit.func.dfg, unit.cfg.block(node));
    let params = dfg.block_params(block);
    let mut arriving = SmallVec::<[Arriving; 16]>::from_elem(Arriving::default(), params.len());
    for edge in unit.cfg.predecessors(node) {
        for ((arg, &param), seen) in
            edge.call(dfg).args(&dfg.value_lists).zip(params).zip(&mut arriving)
        {
            let Some(arg) = arg.as_value().filter(|_| !seen.is_varied) else {
                seen.is_varied = true;
                continue;
            };
            let arg = resolve(dfg, arg);
            if unit.placeholders.contains(arg) {
                seen.placeholder = Some(arg);
            } else if arg != param && *seen.value.get_or_insert(arg) != arg {
                let first = || seen.value.and_then(|it| definition(dfg, it));
                seen.is_varied = !is_constant(dfg, arg) || first() != definition(dfg, arg);
                seen.is_repeated = true;
            }
        }
        if arriving.iter().all(|it| it.is_varied) {
            return false;
        }
    }
    let is_trivial = |it: &Arriving| !it.is_varied && it.value.or(it.placeholder).is_some();
    let is_available = |unit: &Unit, value| {
        let home = unit.cfg.node_defining(unit.func, value);
        home.is_some_and(|it| it != node && unit.dominators.dominates(it, node))
    };
    for it in &mut arriving {
        // Another value may stand in for a placeholder only if it is there on that path too.
        if let (Some(value), Some(_), false) = (it.value, it.placeholder, it.is_varied) {
            it.is_repeated = is_constant(dfg, value);
            it.is_varied = !it.is_repeated && !is_available(unit, value);
        }
    }
    if !arriving.iter().any(is_trivial) || !unit.allow(Rule::RemoveParam, block) {
        return false;
    }
    let first = unit.func.layout.first_inst(block).expect("a block has a terminator");
    let fates =
        arriving.iter().map(|it| match it.value.or(it.placeholder).filter(|_| is_trivial(it)) {
            Some(value) if it.is_repeated => {
                let constant = unit.func.dfg.value_def(value).unwrap_inst();
                let copy = duplicate(&mut before(unit.func, first), constant);
                Fate::Become(unit.func.dfg.first_result(copy))
            }
            Some(value) => Fate::Become(value),
            None => Fate::Keep,
        });
    let fates: SmallVec<[Fate; 8]> = fates.collect();
    prune_params(unit.func, unit.cfg, node, &fates);
    true
}
