//! Keeps the upper bits of narrow arguments and results as stock Cranelift leaves them.
//!
//! A narrow load clears them, so a frontend that omits `uext` from its signatures works, although
//! the code of C and Rust compilers counts on them. The value that we put in the load's place
//! may have anything there. So we extend every operand of a call or return that came from a load.

use crate::analysis::index::Node;
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::access::{Access, Extension};
use crate::model::call::{Call, CallTarget, is_unextended};
use crate::model::constant::{definition, literal};
use crate::model::effect::Effect;
use crate::model::value::{operands, resolve};
use crate::rewrite::values::extend_operand;
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, BlockArg, DataFlowGraph, Inst, InstructionData, Opcode, Value,
    ValueDef,
};

type Values = smallvec::SmallVec<[Value; 8]>;

/// Notes the operands that the input leaves extended.
pub(crate) fn find(unit: &mut Unit) {
    let (func, mut found, mut last) = (&*unit.func, Vec::new(), None);
    let calls = unit
        .scan
        .ops
        .iter()
        .filter(|op| matches!(op.kind, Kind::Opaque | Kind::Call { .. } | Kind::Return));
    for inst in calls.map(|op| op.inst).filter(|&it| last.replace(it) != Some(it)) {
        let (abi, first) = match Call::decode(func, inst) {
            Some(call) => (&call.signature.params, call.first_operand()),
            None if func.dfg.insts[inst].opcode().is_return() => (&func.signature.returns, 0),
            None => continue,
        };
        for (index, abi) in
            (first..).zip(abi).filter(|it| it.1.extension == ArgumentExtension::None)
        {
            let value = || func.dfg.inst_args(inst)[index];
            let extension = match abi.value_type {
                I8 | I16 | I32 => extension_of(unit, value()),
                _ => None,
            };
            found.extend(extension.map(|it| (inst, index, it)));
        }
    }
    found.sort_unstable_by_key(|it| (it.0, it.1));
    unit.extended_operands = found;
}

fn promised(abi: &AbiParam) -> Option<Extension> {
    match abi.extension {
        ArgumentExtension::None => None,
        ArgumentExtension::Uext => Some(Extension::Zero),
        ArgumentExtension::Sext => Some(Extension::Sign),
    }
}

/// How a narrow value is extended, if that is owed to a load or a call that we may remove.
fn extension_of(unit: &Unit, value: Value) -> Option<Extension> {
    let (func, dfg) = (&*unit.func, &unit.func.dfg);
    let is_word = dfg.value_type(value) == I32;
    let (mut pending, mut seen, mut steps) = (Values::from_slice(&[value]), Values::new(), 0);
    while let Some(value) = pending.pop().map(|it| resolve(dfg, it)) {
        if !passes_upper_bits(dfg, value, is_word) || seen.contains(&value) {
            continue;
        }
        seen.push(value);
        let node = unit.cfg.node_defining(func, value)?;
        steps += 1 + dfg.value_def(value).inst().map_or(unit.cfg.predecessors(node).len(), |_| 0);
        if steps > limits::NARROW_VALUE_STEPS {
            return Some(Extension::Zero);
        }
        let extension = match dfg.value_def(value) {
            ValueDef::Param(_, index) => match node {
                Node::ENTRY => promised(&func.signature.params[index]).filter(|_| !is_word),
                node => unit.cfg.predecessors(node).iter().find_map(|edge| {
                    match edge.call(dfg).args(&dfg.value_lists).nth(index)? {
                        BlockArg::Value(arg) => {
                            pending.push(arg);
                            None
                        }
                        BlockArg::TryCallRet(result) if !is_word => {
                            result_extension(unit, edge.branch, result as usize, &mut pending)
                        }
                        _ => None,
                    }
                }),
            },
            ValueDef::Result(inst, index) => {
                match (Effect::of(dfg.insts[inst].opcode()), dfg.insts[inst]) {
                    (Effect::Access, _) if Access::of(dfg, inst).extension == Extension::Sign => {
                        Some(Extension::Sign)
                    }
                    (Effect::Access, _) => Some(Extension::Zero),
                    (Effect::Barrier, _) => None,
                    (Effect::Call, _) => result_extension(unit, inst, index, &mut pending),
                    // These leave the upper bits of their result as they were, whatever their operands are.
                    (
                        _,
                        InstructionData::IntCompare { .. }
                        | InstructionData::Unary { opcode: Opcode::Sextend, .. },
                    ) => None,
                    (_, InstructionData::Ternary { opcode: Opcode::Select, args }) => {
                        pending.extend_from_slice(&args[1..]);
                        None
                    }
                    _ => {
                        pending.extend_from_slice(operands(dfg, inst));
                        None
                    }
                }
            }
            ValueDef::Union(..) => None,
        };
        if extension.is_some() {
            return extension;
        }
    }
    None
}

/// Whether a load may be behind the upper bits of a value that leads to a narrow one, or to an `i32`.
fn passes_upper_bits(dfg: &DataFlowGraph, value: Value, is_word: bool) -> bool {
    use Opcode::*;
    match (dfg.value_type(value), definition(dfg, value).map(|it| it.opcode())) {
        // Nearly all that computes 32 bits clears the rest.
        (_, opcode) if is_word => matches!(opcode, None | Some(Load | Select)),
        (I8 | I16, _) => true,
        (_, opcode) => matches!(opcode, Some(Uload8 | Sload8 | Uload16 | Sload16 | Uextend)),
    }
}

/// The same for a call's result. If the callee may be inlined, that may be one of its arguments.
fn result_extension(
    unit: &Unit,
    inst: Inst,
    index: usize,
    pending: &mut Values,
) -> Option<Extension> {
    let call = Call::decode(unit.func, inst)?;
    let returns_extended = match call.target {
        CallTarget::Direct(callee) => unit.around.callees.direct(callee).body?.returns_extended,
        // The call may yet become direct.
        CallTarget::Indirect(_) => unit.around.callees.has_bodies().then_some(true)?,
    };
    pending.extend_from_slice(call.args);
    let abi = call.signature.returns.get(index)?;
    promised(abi).or((is_unextended(abi) && returns_extended).then_some(Extension::Zero))
}

/// Extends the noted operands of calls and, if `returns`, of returns. A body that is kept for
/// inlining must have the first and need not have the second.
pub(crate) fn extend(unit: &mut Unit, returns: bool) {
    let func = &mut *unit.func;

    unit.extended_operands.retain(|&(inst, index, how)| {
        let opcode = func.dfg.insts[inst].opcode();
        if opcode == Opcode::Return && !returns {
            return true;
        }
        // A pass may have given a call other operands, and so a signature of ours.
        let value = func.layout.inst_block(inst).and_then(|_| func.dfg.inst_args(inst).get(index));
        let may_be_dirty = value.is_some_and(|&it| match func.dfg.value_type(it) {
            I8 | I16 => how == Extension::Sign || literal(&func.dfg, it).is_none(),
            I32 => matches!(
                definition(&func.dfg, it).map(|it| it.opcode()),
                None | Some(Opcode::Ireduce | Opcode::Select)
            ),
            _ => false,
        });
        if may_be_dirty {
            extend_operand(func, (inst, index, how));
        }
        false
    });
}
