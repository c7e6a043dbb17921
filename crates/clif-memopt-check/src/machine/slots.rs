//! What a frontend may count on in the frame that Cranelift lays out.

use cranelift_codegen::ir::{Function, InstructionData, Opcode, StackSlot, Value, types};

/// The alignment that each slot gets, up to 16: slots lie in order from an aligned base.
pub(crate) fn alignments(func: &Function) -> impl Iterator<Item = u64> {
    func.sized_stack_slots.values().scan(0u64, |end, slot| {
        let start = end.next_multiple_of(1 << slot.align_shift.clamp(3, 31));
        *end = start + u64::from(slot.size);
        Some(1 << (start | 16).trailing_zeros())
    })
}

/// The slots that only take stores of whole words, none of them constant. They are there for a
/// collector that scans the stack.
pub(super) fn roots(func: &Function) -> Vec<StackSlot> {
    let dfg = &func.dfg;
    let slot_of = |value: Value| dfg.insts[dfg.value_def(value).inst()?].stack_slot();
    let is_constant = |value: Value| {
        dfg.value_def(value).inst().is_some_and(|it| dfg.insts[it].opcode() == Opcode::Iconst)
    };
    let words = func.sized_stack_slots.iter().filter(|(_, data)| data.size == 8);
    let mut roots: Vec<_> = words.map(|(slot, _)| slot).collect();
    for inst in crate::insts(func) {
        if roots.is_empty() {
            break;
        }
        let stores_object = matches!(dfg.insts[inst],
            InstructionData::Store { opcode: Opcode::Store, args: [value, _], .. }
                if dfg.value_type(value) == types::I64 && !is_constant(value));
        let used = dfg.inst_values(inst).take(if stores_object { 1 } else { usize::MAX });
        let mapped = dfg.user_stack_map_entries(inst).unwrap_or_default().iter().map(|it| it.slot);
        used.filter_map(slot_of).chain(mapped).for_each(|slot| roots.retain(|&it| it != slot));
    }
    roots
}
