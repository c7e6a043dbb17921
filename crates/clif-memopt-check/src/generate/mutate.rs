//! Edits functions that a real frontend wrote, which have shapes that no idiom foresaw.

use super::dice::Dice;
use crate::machine::{MARK, symbol_of};
use crate::shrink::Edit;
use clif_memopt::Symbol;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, ExtFuncData, ExternalName, Function, Inst, InstBuilder,
    InstructionData, MemFlagsData, Opcode, Signature, StackSlotData, StackSlotKind, types,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};

/// Callees are added while the mutant has fewer instructions than this.
const MAX_SIZE: usize = 1500;

/// Changes a function at an instruction, if that is of the right kind. The verifier then decides.
type Mutation = fn(&mut Function, Inst, &mut Dice) -> Option<()>;

const MUTATIONS: [Mutation; 9] = [
    remove,
    move_earlier,
    repeat_access,
    change_operand,
    change_immediate,
    change_flags,
    narrow_store,
    spill_operand,
    add_call,
];

pub(super) fn mutant(module: &[Function], dice: &mut Dice, isa: &dyn TargetIsa) -> Vec<Function> {
    let mut functions = with_callees(module, dice);
    for _ in 0..dice.pick(&[1, 2, 4, 8, 16]) {
        let index = if dice.percent(70) { 0 } else { dice.below(functions.len() as u32) };
        let mut func = functions[index as usize].clone();
        let (insts, mutation) = (crate::insts(&func).collect::<Vec<_>>(), dice.pick(&MUTATIONS));
        let applied = (0..20).find_map(|_| mutation(&mut func, dice.pick(&insts), dice));
        if applied.is_some() && cranelift_codegen::verify_function(&func, isa).is_ok() {
            func.dfg.resolve_all_aliases();
            functions[index as usize] = func;
        }
    }
    functions
}

fn with_callees(module: &[Function], dice: &mut Dice) -> Vec<Function> {
    let size = |func: &Function| func.dfg.num_insts();
    // A large function is taken less often, so that it gets no more than its share of the time.
    let first = loop {
        let func = &module[dice.below(module.len() as u32) as usize];
        if (dice.below(size(func) as u32 + 1) as usize) < MAX_SIZE / 4 {
            break func;
        }
    };
    let (mut chosen, mut next) = (vec![first], 0);
    while let Some(&caller) = chosen.get(next) {
        next += 1;
        for callee in caller.dfg.ext_funcs.values().filter(|_| dice.percent(70)) {
            let symbol = symbol_of(caller, &callee.name);
            let is_named = |func: &&Function| Symbol::from(&func.name) == symbol;
            let used: usize = chosen.iter().copied().map(size).sum();
            let found = module.iter().find(is_named).filter(|it| used + size(it) < MAX_SIZE);
            chosen.extend(found.filter(|_| !chosen.iter().any(is_named)));
        }
    }
    chosen.into_iter().cloned().collect()
}

fn is_access(func: &Function, inst: Inst) -> bool {
    matches!(func.dfg.insts[inst], InstructionData::Load { .. } | InstructionData::Store { .. })
}

/// Some instruction a little before this one in its block.
fn earlier(func: &Function, inst: Inst, dice: &mut Dice) -> Option<Inst> {
    let before =
        std::iter::successors(func.layout.prev_inst(inst), |&it| func.layout.prev_inst(it));
    before.take(dice.between(1, 12) as usize).last()
}

fn remove(func: &mut Function, inst: Inst, dice: &mut Dice) -> Option<()> {
    let index = dice.below(2) as usize;
    let edit = dice.pick(&[Edit::Delete, Edit::Bypass(index), Edit::Jump(index)]);
    edit.fits(func, inst).then(|| edit.apply(func, inst))
}

fn move_earlier(func: &mut Function, inst: Inst, dice: &mut Dice) -> Option<()> {
    let is_movable = is_access(func, inst) || func.dfg.insts[inst].opcode() == Opcode::Call;
    let before = earlier(func, inst, dice).filter(|_| is_movable)?;
    func.layout.remove_inst(inst);
    func.layout.insert_inst(inst, before);
    Some(())
}

fn repeat_access(func: &mut Function, inst: Inst, _: &mut Dice) -> Option<()> {
    let end = func.layout.last_inst(func.layout.inst_block(inst)?)?;
    let copy = is_access(func, inst).then(|| func.dfg.clone_inst(inst))?;
    func.layout.insert_inst(copy, end);
    let srcloc = func.srcloc(inst);
    if !srcloc.is_default() {
        func.set_srcloc(copy, srcloc);
    }
    Some(())
}

fn change_operand(func: &mut Function, inst: Inst, dice: &mut Dice) -> Option<()> {
    let source = earlier(func, inst, dice)?;
    let other = *func.dfg.inst_results(source).iter().chain(func.dfg.inst_args(source)).last()?;
    let is_alike = |&it: &_| it != other && func.dfg.value_type(it) == func.dfg.value_type(other);
    let index = func.dfg.inst_args(inst).iter().rposition(is_alike)?;
    func.dfg.inst_args_mut(inst)[index] = other;
    Some(())
}

fn change_immediate(func: &mut Function, inst: Inst, dice: &mut Dice) -> Option<()> {
    let step = dice.pick(&[-8, -4, -1, 1, 4, 8]);
    match &mut func.dfg.insts[inst] {
        InstructionData::Load { offset, .. } | InstructionData::Store { offset, .. } => {
            *offset = offset.try_add_i64(step)?;
        }
        // Cranelift cannot lower an address below its slot.
        InstructionData::StackAddr { offset, .. } => *offset = offset.try_add_i64(step.abs())?,
        InstructionData::UnaryImm { imm, .. } => {
            *imm = dice.pick(&[0, imm.bits().wrapping_add(step)]).into();
        }
        _ => return None,
    }
    Some(())
}

/// Lets an access trap, or marks it as volatile.
fn change_flags(func: &mut Function, inst: Inst, dice: &mut Dice) -> Option<()> {
    let mut flags = is_access(func, inst).then(MemFlagsData::new)?;
    if dice.percent(40) {
        let mark = AliasRegionData { user_id: u32::MAX - 1, description: MARK.into() };
        flags = flags.with_alias_region(Some(func.dfg.alias_regions.insert(mark)));
    }
    let flags = func.dfg.mem_flags.insert(flags).ok()?;
    *func.dfg.insts[inst].memflags_mut()? = flags;
    Some(())
}

fn narrow_store(func: &mut Function, inst: Inst, dice: &mut Dice) -> Option<()> {
    let InstructionData::Store { opcode, .. } = &mut func.dfg.insts[inst] else { return None };
    *opcode = dice.pick(&[Opcode::Istore8, Opcode::Istore16, Opcode::Istore32]);
    Some(())
}

fn spill_operand(func: &mut Function, inst: Inst, _: &mut Dice) -> Option<()> {
    let value = *func.dfg.inst_args(inst).first()?;
    let (ty, flags) = (func.dfg.value_type(value), MemFlagsData::new().with_notrap());
    let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.bytes(), 0);
    let slot = func.create_sized_stack_slot(slot);
    let mut cursor = FuncCursor::new(func).at_inst(inst);
    let address = cursor.ins().stack_addr(types::I64, slot, 0);
    cursor.ins().store(flags, value, address, 0);
    let loaded = cursor.ins().load(ty, flags, address, 0);
    func.dfg.inst_args_mut(inst)[0] = loaded;
    Some(())
}

/// Gives an instruction's operands to an unknown function.
fn add_call(func: &mut Function, inst: Inst, _: &mut Dice) -> Option<()> {
    let args: Vec<_> = func.dfg.inst_args(inst).iter().copied().take(2).collect();
    let params = args.iter().map(|&it| AbiParam::new(func.dfg.value_type(it)));
    let signature = Signature { params: params.collect(), ..Signature::new(CallConv::SystemV) };
    let (name, signature) = (ExternalName::testcase("unknown"), func.import_signature(signature));
    let callee = ExtFuncData { name, signature, colocated: false, patchable: false };
    let callee = func.import_function(callee);
    FuncCursor::new(func).at_inst(inst).ins().call(callee, &args);
    Some(())
}
