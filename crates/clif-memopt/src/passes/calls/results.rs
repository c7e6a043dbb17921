//! After a call that returns its argument, uses the result in place of the argument, which then
//! needs no register during the call. This hides that the two are one pointer, so it comes last.
//!
//! # Soundness
//!
//! The facts say that the two values are equal, and only uses that the call dominates change.

use crate::Map;
use crate::analysis::index::Node;
use crate::analysis::scan::Kind;
use crate::facts::FunctionFacts;
use crate::model::call::Call;
use crate::model::constant::definition;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{Inst, InstructionData, Value};
use smallvec::SmallVec;

/// The argument that a call returns, if that is worth a register.
fn returned_argument(unit: &Unit, inst: Inst) -> Option<Value> {
    let (dfg, callees) = (&unit.func.dfg, &unit.around.callees);
    let result = *dfg.inst_results(inst).first()?;
    let call = Call::decode(unit.func, inst)?;
    let facts = callees.of(unit.func, &call).facts;
    let helpers =
        callees.facts.runtimes.iter().flat_map(|it| {
            [Some(&it.retain), it.autorelease.as_ref(), it.retain_autorelease.as_ref()]
        });
    let returns_first = helpers.flatten().any(|it| callees.reaches(unit.func, &call, it));
    let index = facts.and_then(FunctionFacts::returned_param).or(returns_first.then_some(0))?;
    let arg = dfg.resolve_aliases(*call.args.get(index)?);
    let is_free =
        unit.scan.origin(arg).object().is_some_and(|it| unit.scan.objects[it].slot().is_some())
            || matches!(
                definition(dfg, arg),
                Some(InstructionData::UnaryImm { .. } | InstructionData::UnaryGlobalValue { .. })
            );
    (!is_free && unit.scan.uses(arg) > 1 && dfg.value_type(arg) == dfg.value_type(result))
        .then_some(arg)
}

pub(crate) fn reuse(unit: &mut Unit) {
    if !unit.around.callees.may_return_argument(unit.func) {
        return;
    }
    unit.need_scan();
    let is_call =
        |kind| matches!(kind, Kind::Opaque | Kind::Call { .. } | Kind::CopyTo | Kind::Fill);
    let calls = unit.scan.ops.iter().filter(|op| is_call(op.kind));
    let calls: Map<Inst, Value> =
        calls.filter_map(|op| Some((op.inst, returned_argument(unit, op.inst)?))).collect();
    if calls.is_empty() {
        return;
    }
    unit.need_dominators();

    let mut latest = Map::<Value, (Node, Value)>::default();
    for node in unit.cfg.nodes() {
        let mut next = unit.func.layout.first_inst(unit.cfg.block(node));
        while let Some(inst) = next {
            next = unit.func.layout.next_inst(inst);
            let dfg = &unit.func.dfg;
            // A use on another path would keep the argument alive anyway, so only this block changes.
            let newer = |value: Value| {
                latest.get(&dfg.resolve_aliases(value)).filter(|it| it.0 == node).map(|it| it.1)
            };
            if !latest.is_empty() && dfg.inst_values(inst).any(|it| newer(it).is_some()) {
                let values: SmallVec<[Value; 8]> =
                    dfg.inst_values(inst).map(|it| newer(it).unwrap_or(it)).collect();
                if unit.allow(Rule::ReuseResult, inst) {
                    unit.func
                        .instructions_mut()
                        .dfg
                        .overwrite_inst_values(inst, values.into_iter());
                }
            }
            if let Some(&arg) = calls.get(&inst) {
                latest.insert(arg, (node, unit.func.dfg.first_result(inst)));
            }
        }
        latest.clear();
    }
}
