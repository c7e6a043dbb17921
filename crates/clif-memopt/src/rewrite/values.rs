//! Replacing, removing and recomputing values.

use super::assemble::assemble;
use super::editor::Editor;
use crate::analysis::cfg::Cfg;
use crate::analysis::dominators::Dominators;
use crate::analysis::index::Node;
use crate::limits;
use crate::model::access::{Extension, Flags};
use crate::model::effect::Effect;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, Opcode, SourceLoc, Type, Value, ValueDef,
    ValueLabelAssignments,
};
use smallvec::SmallVec;

/// A cursor that inserts before `inst`, with its source location.
pub(crate) fn before(func: &mut Editor, inst: Inst) -> FuncCursor<'_> {
    before_as(func, inst, inst)
}

/// A cursor that inserts before `inst`, with the source location of `original`.
pub(crate) fn before_as(func: &mut Editor, inst: Inst, original: Inst) -> FuncCursor<'_> {
    let srcloc = func.srcloc(original);
    locate(func.cursor(inst), srcloc)
}

/// Gives a cursor a source location. Cranelift would take "none" for the function's base, and
/// then drop every location that is set later.
pub(crate) fn locate(cursor: FuncCursor<'_>, srcloc: SourceLoc) -> FuncCursor<'_> {
    if srcloc.is_default() { cursor } else { cursor.with_srcloc(srcloc) }
}

/// A cursor that inserts after `inst`, which is not a terminator, with its source location.
pub(crate) fn after(func: &mut Editor, inst: Inst) -> FuncCursor<'_> {
    let next = func.layout.next_inst(inst).expect("a terminator follows");
    before_as(func, next, inst)
}

/// Makes a value that has lost its definition another name for `new`.
#[inline]
pub(crate) fn alias(func: &mut Editor, old: Value, new: Value) {
    if let (_, Some(edits)) = func.noting() {
        edits.aliases.push((old, new));
    }
    let func = func.unlogged();
    if func.dfg.values_labels.is_some() {
        move_labels(func, old, func.dfg.resolve_aliases(new));
    }
    func.dfg.change_to_alias(old, new);
}

/// Cranelift drops the labels of aliases.
fn move_labels(func: &mut Function, old: Value, new: Value) {
    if let Some(labels) = &mut func.dfg.values_labels
        && let Some(moved) = labels.remove(&old)
    {
        match (labels.get_mut(&new), moved) {
            (Some(ValueLabelAssignments::Starts(starts)), ValueLabelAssignments::Starts(more)) => {
                starts.extend(more);
            }
            (_, ValueLabelAssignments::Alias { value, .. }) if value == new => {}
            (None, moved) => _ = labels.insert(new, moved),
            (Some(_), _) => {}
        }
    }
}

/// Removes an instruction. Its result, if it has one, becomes `value`.
pub(crate) fn replace(func: &mut Editor, inst: Inst, value: Value) {
    if let Some(&result) = func.dfg.inst_results(inst).first() {
        func.unlogged().dfg.clear_results(inst);
        alias(func, result, value);
    }
    func.remove(inst);
}

/// Inserts a copy of an instruction that is not a branch through a table.
pub(crate) fn duplicate(at: &mut FuncCursor, inst: Inst) -> Inst {
    let copy = at.func.dfg.clone_inst(inst);
    at.insert_inst(copy);
    let srcloc = at.func.srcloc(inst);
    if !srcloc.is_default() {
        at.func.set_srcloc(copy, srcloc);
    }
    copy
}

/// The same integer of up to 64 bits, with its upper bits extended, in a form that Cranelift's
/// optimizer cannot see through. Only the extension becomes machine code.
pub(crate) fn opaque(at: &mut FuncCursor, value: Value, extension: Extension) -> Value {
    let ty = at.func.dfg.value_type(value);
    let word = match extension {
        _ if ty == I64 => value,
        Extension::Sign => at.ins().sextend(I64, value),
        _ => at.ins().uextend(I64, value),
    };
    // It rewrites no instruction that has two results.
    let pair = at.ins().iconcat(word, word);
    let (word, _) = at.ins().isplit(pair);
    if ty == I64 { word } else { at.ins().ireduce(ty, word) }
}

/// Makes sure that a narrow operand has its upper bits extended in its register.
pub(crate) fn extend_operand(func: &mut Editor, (inst, index, how): (Inst, usize, Extension)) {
    let value = func.dfg.inst_args(inst)[index];
    let extended = opaque(&mut before(func, inst), value, how);
    func.change(inst).inst_args_mut(inst)[index] = extended;
}

/// `address + offset`.
pub(crate) fn offset_by(at: &mut FuncCursor, address: Value, offset: i64) -> Value {
    if offset == 0 {
        return address;
    }
    let offset = at.ins().iconst(I64, offset);
    at.ins().iadd(address, offset)
}

/// `address + offset` as the operands of an access, with room for the upper half of an `i128`.
pub(crate) fn addressing(at: &mut FuncCursor, address: Value, offset: i64) -> (Value, i32) {
    match i32::try_from(offset).ok().filter(|it| it.checked_add(16).is_some()) {
        Some(offset) => (address, offset),
        None => (offset_by(at, address, offset), 0),
    }
}

fn repeatable(func: &Function, value: Value) -> Option<Inst> {
    let ValueDef::Result(inst, 0) = func.dfg.value_def(value) else { return None };
    let is_pure = match func.dfg.insts[inst] {
        InstructionData::Load { opcode, flags, .. } => {
            opcode == Opcode::Load && Flags::of(&func.dfg, flags).is_pure()
        }
        ref data => Effect::of(data.opcode()) == Effect::Pure,
    };
    is_pure.then_some(inst)
}

/// Tells whether a value can be used at the end of `node`.
pub(crate) fn available_in<'a>(
    (cfg, dominators): (&'a Cfg, &'a Dominators),
    node: Node,
) -> impl Fn(&Function, Value) -> bool + 'a {
    move |func, value| {
        // A block that was put on an edge stands for its source, but dominates nothing.
        let block = func.dfg.value_def(value).inst().and_then(|it| func.layout.inst_block(it));
        let home = cfg
            .node_defining(func, value)
            .filter(|&it| block.is_none_or(|block| block == cfg.block(it)));
        home.is_some_and(|it| dominators.dominates(it, node))
    }
}

/// Whether a few pure instructions can compute `value` from those that are available.
pub(crate) fn can_recompute(
    func: &Function,
    value: Value,
    is_available: &impl Fn(&Function, Value) -> bool,
) -> bool {
    let mut pending = SmallVec::<[Value; 8]>::from_slice(&[value]);
    let mut repeated = 0;
    while let Some(value) = pending.pop() {
        if !is_available(func, value) {
            repeated += 1;
            let Some(inst) =
                repeatable(func, value).filter(|_| repeated <= limits::REPEATED_INSTRUCTIONS)
            else {
                return false;
            };
            pending.extend_from_slice(func.dfg.inst_args(inst));
        }
    }
    true
}

/// Computes a value for which [`can_recompute`] holds.
pub(crate) fn recompute(
    at: &mut FuncCursor,
    value: Value,
    is_available: &impl Fn(&Function, Value) -> bool,
) -> Value {
    if is_available(at.func, value) {
        return value;
    }
    let inst = repeatable(at.func, value).expect("checked by `can_recompute`");
    let mut args = SmallVec::<[Value; 3]>::from_slice(at.func.dfg.inst_args(inst));
    for arg in &mut args {
        *arg = recompute(at, *arg, is_available);
    }
    let copy = duplicate(at, inst);
    at.func.dfg.inst_args_mut(copy).copy_from_slice(&args);
    at.func.dfg.first_result(copy)
}

/// The zeros that edges pass for bytes that were never written. Any other value would do as well.
#[derive(Default)]
pub(crate) struct Placeholders(SmallVec<[Value; 4]>);

impl Placeholders {
    pub(crate) fn of_type(&mut self, func: &mut Editor, ty: Type) -> Value {
        let is_present =
            |value| func.dfg.value_def(value).inst().and_then(|it| func.layout.inst_block(it));
        self.0.retain(|it| is_present(*it).is_some());
        self.0.iter().copied().find(|&it| func.dfg.value_type(it) == ty).unwrap_or_else(|| {
            let zero = assemble(&mut at_entry(func), ty, &[]);
            self.0.push(zero);
            zero
        })
    }

    pub(crate) fn contains(&self, value: Value) -> bool {
        self.0.contains(&value)
    }
}

/// A cursor that inserts before all other instructions.
pub(crate) fn at_entry(func: &mut Editor) -> FuncCursor<'_> {
    let first = func.layout.entry_block().and_then(|it| func.layout.first_inst(it));
    func.cursor(first.expect("a function has an entry"))
}
