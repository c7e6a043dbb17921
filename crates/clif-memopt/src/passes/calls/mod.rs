//! Rewrites calls that the facts describe well enough.
//!
//! # Soundness
//!
//! A call that writes nothing and always returns can be told only by its results. A call through
//! a `func_addr` is a call to that function. The other rules have their reasons in their files.

mod allocation;
mod clones;
mod compare;
mod counting;
mod paths;
mod results;
mod tables;

pub(crate) use results::reuse as reuse_results;

use crate::analysis::index::OpIndex;
use crate::analysis::scan::Kind;
use crate::model::call::{Call, CallTarget};
use crate::model::constant::definition;
use crate::passes::Changed;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{ExceptionTableData, InstructionData, Opcode};

pub(crate) fn run(unit: &mut Unit) -> Changed {
    for at in unit.scan.ops.keys() {
        match unit.scan.ops[at].kind {
            Kind::Call { leaves: false } => {
                remove_if_unused(unit, at);
                compare::expand(unit, at);
            }
            Kind::Opaque => make_direct(unit, at),
            _ => {}
        }
    }
    if unit.scan.census.allocations > 0 {
        allocation::run(unit);
    }
    if !unit.config.facts.runtimes.is_empty() {
        counting::run(unit);
    }
    if unit.around.callees.has_descriptions() {
        clones::run(unit);
    }
    Changed::USES.and(Changed::SLOTS).and(Changed::CALLEES)
}

fn remove_if_unused(unit: &mut Unit, at: OpIndex) {
    let (scan, inst) = (&*unit.scan, unit.scan.ops[at].inst);
    let is_idle = unit.func.dfg.inst_results(inst).iter().all(|&it| scan.uses(it) == 0)
        && !unit.func.dfg.insts[inst].opcode().is_terminator()
        && scan.ops[scan.ops_of(at)].iter().all(|op| !op.is_writer() && !op.is_volatile);
    if is_idle && unit.allow(Rule::RemoveIdleCall, inst) {
        unit.remove_op(at);
    }
}

fn make_direct(unit: &mut Unit, at: OpIndex) {
    let inst = unit.scan.ops[at].inst;
    if !unit.around.callees.program.data.is_empty()
        && let Some(CallTarget::Indirect(address)) =
            Call::decode(unit.func, inst).map(|it| it.target)
    {
        tables::fold_callee(unit, address);
    }
    let dfg = &unit.func.dfg;
    let Some(call @ Call { target: CallTarget::Indirect(address), .. }) =
        Call::decode(unit.func, inst)
    else {
        return;
    };
    let Some(&InstructionData::FuncAddr { func_ref, .. }) = definition(dfg, address) else {
        return;
    };
    let (import, callees) = (&dfg.ext_funcs[func_ref], &unit.around.callees);
    if import.patchable
        || dfg.signatures[import.signature] != *call.signature
        // The call would take the import's signature, and the facts that go with it.
        || callees.site(import.signature).is_some_and(|it| Some(it) != callees.site(call.sig_ref))
        || !unit.allow(Rule::MakeCallDirect, inst)
    {
        return;
    }
    let dfg = &mut unit.func.dfg;
    let direct = match dfg.insts[inst] {
        InstructionData::CallIndirect { opcode, mut args, .. } => {
            args.remove(0, &mut dfg.value_lists);
            InstructionData::Call {
                opcode: if opcode.is_return() { Opcode::ReturnCall } else { Opcode::Call },
                args,
                func_ref,
            }
        }
        InstructionData::TryCallIndirect { mut args, exception, .. } => {
            args.remove(0, &mut dfg.value_lists);
            let table = &dfg.exception_tables[exception];
            let table = ExceptionTableData::new(
                dfg.ext_funcs[func_ref].signature,
                *table.normal_return(),
                table.items(),
            );
            InstructionData::TryCall {
                opcode: Opcode::TryCall,
                args,
                func_ref,
                exception: dfg.exception_tables.push(table),
            }
        }
        _ => unreachable!("an indirect call"),
    };
    dfg.insts[inst] = direct;
    // The callee's address is no longer the first operand.
    let first = unit.extended_operands.partition_point(|it| it.0 < inst);
    unit.extended_operands[first..]
        .iter_mut()
        .take_while(|it| it.0 == inst)
        .for_each(|it| it.1 -= 1);
}
