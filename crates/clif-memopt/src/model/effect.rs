//! A coarse classification of every opcode.

use super::access::Flags;
use super::constant::{definition, literal, mask};
use super::release;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Opcode, Value};

/// What an instruction does besides computing its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing.
    Pure,
    /// A plain load or store.
    Access,
    /// It may trap, and touches no memory.
    Trap,
    /// It only chooses the next block.
    Branch,
    Return,
    Call,
    /// It must stay where it is, but touches no memory.
    Anchored,
    /// It reads and writes everything.
    Barrier,
}

impl Effect {
    #[inline]
    pub(crate) fn of(opcode: Opcode) -> Self {
        Self::listed(opcode).unwrap_or_else(|| Self::unlisted(opcode))
    }

    #[inline]
    fn listed(opcode: Opcode) -> Option<Self> {
        use Opcode::*;
        Some(match opcode {
            // The commonest, to spare them Cranelift's predicates.
            Iconst | StackAddr | Iadd | Isub | Imul | Icmp | Band | Bor | Bxor | Ishl | Ushr
            | Sshr | Uextend | Sextend | Ireduce | Select | SymbolValue => Self::Pure,
            Load | Uload8 | Sload8 | Uload16 | Sload16 | Uload32 | Sload32 | Uload8x8
            | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 | Store | Istore8
            | Istore16 | Istore32 => Self::Access,
            Trap | Trapz | Trapnz | Udiv | Sdiv | Urem | Srem | UaddOverflowTrap | FcvtToUint
            | FcvtToSint => Self::Trap,
            Jump | Brif | BrTable => Self::Branch,
            Return => Self::Return,
            Call | CallIndirect | ReturnCall | ReturnCallIndirect | TryCall | TryCallIndirect => {
                Self::Call
            }
            GetPinnedReg | Nop => Self::Anchored,
            AtomicRmw | AtomicCas | AtomicLoad | AtomicStore | Fence | Debugtrap | StackSwitch
            | SequencePoint | SetPinnedReg => Self::Barrier,
            _ if release::is_interrupt_poll(opcode) => Self::Barrier,
            _ => return None,
        })
    }

    fn unlisted(opcode: Opcode) -> Self {
        let acts = opcode.can_load()
            || opcode.can_store()
            || opcode.can_trap()
            || opcode.is_call()
            || opcode.is_terminator()
            || opcode.other_side_effects();
        if acts { Self::Barrier } else { Self::Pure }
    }
}

/// Whether the instruction can go if its results are unused.
#[inline]
pub(crate) fn is_removable(dfg: &DataFlowGraph, inst: Inst) -> bool {
    match dfg.insts[inst] {
        InstructionData::Load { flags, arg, .. } => {
            let flags = Flags::of(dfg, flags);
            (flags.trap_code().is_none() || is_in_slot(dfg, arg)) && !flags.is_volatile(dfg)
        }
        ref data => Effect::of(data.opcode()) == Effect::Pure,
    }
}

/// Whether an instruction divides by a constant that cannot make it trap.
pub(crate) fn is_safe_division(dfg: &DataFlowGraph, inst: Inst) -> bool {
    use Opcode::*;
    let InstructionData::Binary { opcode: Udiv | Urem | Sdiv | Srem, args: [_, divisor] } =
        dfg.insts[inst]
    else {
        return false;
    };
    literal(dfg, divisor).is_some_and(|it| it != 0 && it != mask(dfg.value_type(divisor)))
}

/// Whether an address plainly comes from a slot, so that an access to it is safe or undefined.
fn is_in_slot(dfg: &DataFlowGraph, mut address: Value) -> bool {
    for _ in 0..4 {
        match definition(dfg, address) {
            Some(InstructionData::StackAddr { .. }) => return true,
            Some(&InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] })
                if literal(dfg, y).is_some() =>
            {
                address = x
            }
            _ => break,
        }
    }
    false
}

/// Whether the result depends on which function's frame the instruction runs in.
pub(crate) fn inspects_frame(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        GetFramePointer
            | GetStackPointer
            | GetReturnAddress
            | GetExceptionHandlerAddress
            | StackSwitch
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_opcode_with_an_effect_is_classified() {
        for &opcode in Opcode::all() {
            let is_pure = Effect::unlisted(opcode) == Effect::Pure;
            match Effect::listed(opcode) {
                None | Some(Effect::Pure) => assert!(is_pure, "classify `{opcode}`"),
                Some(_) => {}
            }
        }
    }
}
