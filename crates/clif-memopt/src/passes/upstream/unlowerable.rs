//! The shapes that Cranelift's optimizer panics on, or turns into what it cannot lower.
//!
//! Its rules match only once they see that two operands are one value, or what computed them.
//! Memory hides that, so a function that compiles may stop doing so when its loads are gone.
//!
//! # Soundness
//!
//! An operand is replaced by one with the same value, or a shift count by its low half, which is
//! all that counts.

use crate::model::access::Extension;
use crate::model::effect::Effect;
use crate::model::release::fault;
use crate::model::value::{is_small_int, operands};
use crate::rewrite::editor::Editor;
use crate::rewrite::values::{before, opaque};
use alloc::vec::Vec;
use cranelift_codegen::ir::types::{F16, F128, I128};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, Type, Value};

fn instructions(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}

/// The types of all values, past and present. Cranelift's own iterator is much slower.
fn types(func: &Function) -> impl Iterator<Item = Type> {
    (0..func.dfg.num_values() as u32).map(|it| func.dfg.value_type(Value::from_u32(it)))
}

/// Whether the function does more than move the types for which many rules make constants that
/// cannot exist. It is left alone then.
pub(crate) fn computes_on_rare_types(func: &Function) -> bool {
    let is_rare =
        |ty: Type| matches!(ty.lane_type(), F16 | F128) || (ty.is_vector() && ty.bytes() != 16);
    types(func).any(|it| !is_small_int(it) && is_rare(it))
        && instructions(func).any(|inst| {
            let opcode = func.dfg.insts[inst].opcode();
            let mut values = operands(&func.dfg, inst).iter().chain(func.dfg.inst_results(inst));
            Effect::of(opcode) == Effect::Pure
                && opcode != Opcode::Bitcast
                && !operands(&func.dfg, inst).is_empty()
                && values.any(|&it| is_rare(func.dfg.value_type(it)))
        })
}

/// Hides the comparison behind each choice of an `i128`, and the width of each shift count.
pub(crate) fn hide_wide_shapes(func: &mut Editor) {
    use Opcode::*;
    if !types(func).any(|it| it == I128) {
        return;
    }
    for inst in instructions(func).collect::<Vec<_>>() {
        match func.dfg.insts[inst] {
            InstructionData::Ternary { opcode: Select, args: [test, yes, _] }
                if fault::CANNOT_LOWER_WIDE_MIN_MAX
                    && func.dfg.value_type(yes) == I128
                    && is_small_int(func.dfg.value_type(test)) =>
            {
                let hidden = opaque(&mut before(func, inst), test, Extension::Zero);
                func.dfg.inst_args_mut(inst)[0] = hidden;
            }
            InstructionData::Binary {
                opcode: Ishl | Ushr | Sshr | Rotl | Rotr,
                args: [_, count],
            } if fault::PANICS_ON_WIDE_SHIFT_COUNT && func.dfg.value_type(count) == I128 => {
                let (low, _) = before(func, inst).ins().isplit(count);
                func.dfg.inst_args_mut(inst)[1] = low;
            }
            _ => {}
        }
    }
}
