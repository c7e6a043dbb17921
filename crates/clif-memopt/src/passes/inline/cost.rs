//! The cost model. One unit is about one machine instruction.

use crate::analysis::index::Node;
use crate::analysis::scan::ObjectKind;
use crate::model::call::Call;
use crate::model::constant::{constant, definition};
use crate::model::program::Body;
use crate::unit::Unit;
use cranelift_codegen::ir::{InstructionData, Opcode};

/// A call, its prologue and its epilogue, without the arguments.
const CALL: u32 = 6;

/// What an instruction adds to a body's cost.
pub(super) fn of_instruction(opcode: Opcode, operands: usize) -> u32 {
    use Opcode::*;
    match opcode {
        Iconst | StackAddr | Jump | Return | Nop | Ireduce | Uextend | Bitcast | Icmp | Trap => 0,
        _ if opcode.is_call() => 2 + operands as u32,
        _ => 1,
    }
}

/// How much larger than what it saves a body may be, at a call that runs this often.
fn tolerance(frequency: f32) -> u32 {
    match frequency {
        ..0.2 => 0,
        ..1.5 => 18,
        ..12.0 => 160,
        _ => 400,
    }
}

/// How good it would be to inline a call, if it pays at all.
pub(super) fn worth(unit: &Unit, node: Node, call: &Call, body: &Body) -> Option<f32> {
    if body.is_forced || body.has_one_caller {
        return Some(f32::MAX);
    }
    let dfg = &unit.func.dfg;
    let mut saved = CALL + call.args.len() as u32;
    for (&arg, savings) in call.args.iter().zip(&body.savings) {
        let object = unit.scan.origin(dfg.resolve_aliases(arg)).object();
        let is_function = matches!(definition(dfg, arg), Some(InstructionData::FuncAddr { .. }));
        if object.is_some_and(|it| matches!(unit.scan.objects[it].kind, ObjectKind::Slot(_))) {
            saved += savings.if_slot;
        } else if is_function || constant(dfg, arg).is_some() {
            saved += savings.if_constant;
        }
    }
    let frequency = if unit.loops.is_cold(node) { 0.0 } else { unit.loops.frequency(node) };
    // Where the call hardly runs, only a smaller caller is a gain.
    let limit =
        if frequency < 0.02 { CALL + call.args.len() as u32 } else { saved + tolerance(frequency) };
    (body.cost <= limit).then(|| (frequency + 0.02) * saved as f32 / (body.cost + 1) as f32)
}
