//! Keeps the upper bits of narrow arguments and results as stock Cranelift leaves them.
//!
//! A narrow load clears them, so a frontend that omits `uext` from its signatures works, although
//! the code of C and Rust compilers counts on them. The value that we put in the load's place
//! may have anything there. So we extend every operand of a call or return that came from a load.

use crate::Set;
use crate::analysis::scan::Kind;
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
    AbiParam, ArgumentExtension, BlockArg, Inst, InstructionData, Opcode, Value, ValueDef,
};

/// How many values are looked at for one operand. Beyond that, it may well come from a load.
const MOST_VALUES: usize = 64;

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
                I8 | I16 => extension_of(unit, value()),
                // Nearly all that computes 32 bits clears the rest, so only a load itself counts.
                I32 => matches!(
                    definition(&func.dfg, value()),
                    Some(InstructionData::Load { opcode: Opcode::Load, .. })
                )
                .then_some(Extension::Zero),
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
    let (mut pending, mut seen) = (alloc::vec![value], Set::default());
    while let Some(value) = pending.pop().map(|it| resolve(dfg, it)) {
        if !matches!(dfg.value_type(value), I8 | I16) || !seen.insert(value) {
            continue;
        } else if seen.len() > MOST_VALUES {
            return Some(Extension::Zero);
        }
        let extension = match dfg.value_def(value) {
            ValueDef::Param(block, index) => match unit.cfg.node(block)? {
                0 => promised(&func.signature.params[index]),
                node => unit.cfg.predecessors(node).iter().find_map(|edge| {
                    match edge.call(dfg).args(&dfg.value_lists).nth(index)? {
                        BlockArg::Value(arg) => {
                            pending.push(arg);
                            None
                        }
                        BlockArg::TryCallRet(result) => {
                            result_extension(unit, edge.branch, result as usize, &mut pending)
                        }
                        BlockArg::TryCallExn(_) => None,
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
                        pending.extend(&args[1..]);
                        None
                    }
                    _ => {
                        pending.extend(operands(dfg, inst));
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

/// The same for a call's result. If the callee may be inlined, that may be one of its arguments.
fn result_extension(
    unit: &Unit,
    inst: Inst,
    index: usize,
    pending: &mut Vec<Value>,
) -> Option<Extension> {
    let call = Call::decode(unit.func, inst)?;
    let returns_extended = match call.target {
        CallTarget::Direct(callee) => unit.around.callees.direct(callee).body?.returns_extended,
        // The call may yet become direct.
        CallTarget::Indirect(_) => unit.around.callees.has_bodies().then_some(true)?,
    };
    pending.extend(call.args);
    let abi = call.signature.returns.get(index)?;
    promised(abi).or((is_unextended(abi) && returns_extended).then_some(Extension::Zero))
}

/// Extends the noted operands of calls and, if `returns`, of returns. A body that is kept for
/// inlining must have the first and need not have the second.
pub(crate) fn extend(unit: &mut Unit, returns: bool) {
    let (func, mut has_changed) = (&mut *unit.func, false);
    if unit.gate.rewrites == 0 && returns {
        return;
    }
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
                definition(&func.dfg, it),
                Some(InstructionData::Unary { opcode: Opcode::Ireduce, .. })
            ),
            _ => false,
        });
        if may_be_dirty {
            extend_operand(func, (inst, index, how));
            has_changed = true;
        }
        false
    });
    if has_changed {
        unit.instructions_changed();
    }
}
