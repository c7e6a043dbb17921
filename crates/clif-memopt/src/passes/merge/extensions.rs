//! Makes a narrow load extend its own value.
//!
//! ```text
//! v1 = load.i8 v0
//! v2 = uextend.i32 v1      =>      v2 = uload8.i32 v0
//! ```
//!
//! Cranelift joins the two only if the extension is the load's one user, and no other access comes
//! before its own first use. Otherwise it extends twice.
//!
//! # Soundness
//!
//! The load reads the same bytes at the same point, and every value stays what it was.

use crate::model::access::{Access, Extension};
use crate::model::value::{bytes_in, is_small_int, resolve};
use crate::rewrite::values::{after, replace};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, Opcode, ValueDef};

pub(crate) fn run(unit: &mut Unit) {
    for index in 0..unit.scan.extensions.len() {
        extend(unit, unit.scan.extensions[index]);
    }
}

fn extend(unit: &mut Unit, inst: Inst) -> Option<()> {
    let (func, dfg) = (&*unit.func, &unit.func.dfg);
    func.layout.inst_block(inst)?;
    let InstructionData::Unary { opcode, arg } = dfg.insts[inst] else { return None };
    let (narrow, ty) = (resolve(dfg, arg), dfg.value_type(dfg.first_result(inst)));
    let ValueDef::Result(source, _) = dfg.value_def(narrow) else { return None };
    // An earlier extension may have left the narrow value as a part of its own.
    let (load, is_direct) = match dfg.insts[source] {
        InstructionData::Unary { opcode: Opcode::Ireduce, arg } => {
            (dfg.value_def(arg).inst()?, false)
        }
        _ => (source, true),
    };
    let access = Access::decode(dfg, load).filter(|it| is_small_int(it.ty) && is_small_int(ty))?;
    let narrow_ty = dfg.value_type(narrow);
    let is_widened = bytes_in(narrow_ty) > bytes_in(access.ty);
    let extension = match (opcode, access.extension) {
        (_, Extension::Zero) if is_widened => Extension::Zero,
        (Opcode::Uextend, _) if !is_widened => Extension::Zero,
        (Opcode::Sextend, _) => Extension::Sign,
        _ => return None,
    };
    if !is_direct {
        let is_same = extension == access.extension
            && dfg.value_type(access.value) == ty
            && bytes_in(narrow_ty) >= bytes_in(access.ty);
        (is_same && unit.allow(Rule::ExtendInLoad, load)).then_some(())?;
        replace(unit.func, inst, access.value);
        unit.add_use(access.value);
        return Some(());
    }
    let is_sole_user = unit.scan.uses(narrow) == 1;
    // A 32-bit load that has other users is as good as it is, and Cranelift hoists a pure one.
    let pays = (is_sole_user || bytes_in(access.ty) < 4) && !access.flags.is_pure();
    (pays && access.flags.is_little() && unit.allow(Rule::ExtendInLoad, load)).then_some(())?;
    let func = &mut *unit.func;
    let wide = func.dfg.first_result(inst);
    func.remove(inst);
    let dfg = func.change(load);
    dfg.clear_results(inst);
    access.extend(dfg, load, extension, wide);
    if is_sole_user {
        return Some(());
    }
    after(func, load).ins().with_result(narrow).ireduce(narrow_ty, wide);
    // The value that it took over has a user more than the scan counted.
    unit.add_use(wide);
    Some(())
}
