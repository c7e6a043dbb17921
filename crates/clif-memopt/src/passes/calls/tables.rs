//! Finds the function behind a call through constant data, such as a vtable.
//!
//! # Soundness
//!
//! The module has defined the data as read-only, and a relocation there yields the same address
//! as a `func_addr` of its target.

use crate::analysis::index::OpIndex;
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::access::Access;
use crate::model::constant::{constant, definition};
use crate::model::data::{Pointee, data_at};
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, InstBuilder, InstructionData, Opcode, UserExternalName, Value,
};

/// Replaces the load that gives `address` by a `func_addr`, if its value is known.
pub(super) fn fold_callee(unit: &mut Unit, address: Value) -> Option<()> {
    let (load, Pointee::Function { name, signature, colocated }) =
        loaded(unit, address, limits::TABLE_STEPS)?
    else {
        return None;
    };
    let inst = unit.scan.ops[load].inst;
    unit.allow(Rule::ForwardConstant, inst).then_some(())?;
    let callee = ExtFuncData {
        name: ExternalName::user(unit.func.declare_imported_user_function(name.clone())),
        signature: unit.func.import_signature(signature.clone()),
        colocated: *colocated,
        patchable: false,
    };
    let callee = unit.func.import_function(callee);
    let value = before(unit.func, inst).ins().func_addr(I64, callee);
    unit.replace_op(load, value);
    Some(())
}

/// The load from constant data that gives `value`, and the pointer that it finds.
fn loaded<'a>(unit: &Unit<'a>, value: Value, steps: u32) -> Option<(OpIndex, &'a Pointee)> {
    let at = unit.scan.load_of(unit.func.dfg.resolve_aliases(value))?;
    let op = &unit.scan.ops[at];
    let access = Access::of(&unit.func.dfg, op.inst);
    (op.kind == Kind::Load && op.size == 8 && access.ty == I64 && access.flags.is_little())
        .then_some(())?;
    let (data, offset) = pointer(unit, access.address, steps.checked_sub(1)?)?;
    let data = unit.around.callees.program.data.get(&data)?;
    Some((at, data.pointer_at(offset.checked_add(access.offset.into())?)?))
}

/// The data that `value` points into, and the offset there.
fn pointer(unit: &Unit, value: Value, steps: u32) -> Option<(UserExternalName, i64)> {
    let dfg = &unit.func.dfg;
    match *definition(dfg, value)? {
        InstructionData::UnaryGlobalValue { global_value, .. } => data_at(unit.func, global_value),
        InstructionData::Binary { opcode: Opcode::Iadd, args: [base, offset] } => {
            let (data, start) = pointer(unit, base, steps.checked_sub(1)?)?;
            Some((data, start.checked_add(constant(dfg, offset)? as i64)?))
        }
        _ => match loaded(unit, value, steps)?.1 {
            Pointee::Data { name, offset } => Some((name.clone(), *offset)),
            _ => None,
        },
    }
}
