//! Removes block parameters that always receive the same value.

use super::graph::{Entry, Graph};
use crate::analysis::index::Node;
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

/// Removes those that could not be told during the walk. Says whether a header's became a constant.
pub(super) fn remove_remaining(unit: &mut Unit, graph: &Graph) -> bool {
    let nodes = graph.nodes().filter(|&it| graph.node(graph.block(it)).is_some());
    let is_header = |node: Node| graph.nodes[node].entry != Entry::Forward;
    let (mut has_removed, mut has_constant) = (false, false);
    // A header's parameter has to wait for those in its loop that pass it on, inner loops first.
    for node in nodes.clone().rev().filter(|&it| graph.nodes[it].may_have_trivial_param) {
        let removed = remove_trivial(unit, graph, node);
        has_removed |= removed.is_some() && is_header(node);
        has_constant |= removed == Some(true);
    }
    if has_removed {
        let headers = nodes.clone().rev().filter(|&it| is_header(it));
        for node in nodes.chain(headers) {
            has_constant |= remove_trivial(unit, graph, node) == Some(true);
        }
    }
    has_constant
}

fn is_constant(dfg: &DataFlowGraph, value: Value) -> bool {
    use InstructionData::*;
    matches!(
        definition(dfg, value),
        Some(UnaryImm { .. } | UnaryIeee32 { .. } | UnaryIeee64 { .. } | StackAddr { .. })
    )
}

/// If any of a node's parameters goes, says whether one became a constant.
#[inline(always)]
pub(super) fn remove_trivial(unit: &mut Unit, graph: &Graph, node: Node) -> Option<bool> {
    let has_params = node > Node::ENTRY && unit.func.dfg.num_block_params(graph.block(node)) > 0;
    has_params.then(|| simplify_params(unit, graph, node))?
}

fn simplify_params(unit: &mut Unit, graph: &Graph, node: Node) -> Option<bool> {
    let (dfg, block) = (&unit.func.dfg, graph.block(node));
    let params = dfg.block_params(block);
    let mut arriving = SmallVec::<[Arriving; 16]>::from_elem(Arriving::default(), params.len());
    for edge in graph.predecessors(node) {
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
            return None;
        }
    }
    let is_trivial = |it: &Arriving| !it.is_varied && it.value.or(it.placeholder).is_some();

    for it in &mut arriving {
        // Another value may stand in for a placeholder only if it is there on that path too.
        // Nor is a value sure to be there in a cycle that nothing enters any more.
        let is_in_doubt = it.placeholder.is_some() || graph.nodes[node].entry != Entry::Forward;
        if let Some(value) = it.value.filter(|_| is_in_doubt && !it.is_varied) {
            it.is_repeated = is_constant(dfg, value);
            it.is_varied = !it.is_repeated && !graph.is_available(unit.func, value, node);
        }
    }
    let mut values = arriving.iter().filter(|it| is_trivial(it)).filter_map(|it| it.value);
    let has_constant = values.any(|it| is_constant(dfg, it));
    (arriving.iter().any(is_trivial) && unit.allow(Rule::RemoveParam, block)).then_some(())?;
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
    prune_params(unit.func, block, graph.predecessors(node), &fates);
    Some(has_constant)
}
