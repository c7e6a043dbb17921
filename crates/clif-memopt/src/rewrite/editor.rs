//! A function that remembers how it has been edited, so that its analyses can follow.
//!
//! It reads as a [`Function`]. The edits of this folder are logged one by one, and the scan is then
//! patched. Any other mutable access is just as safe, but all the analyses are made anew after it.

use crate::analysis::scan::Edits;
use crate::model::effect::Effect;
use crate::model::value::operands;
use core::ops::{Deref, DerefMut};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, StackSlot, Type, Value};

/// The analyses that some edits have put out of date.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outdated {
    pub(crate) scan: bool,
    pub(crate) graph: bool,
    pub(crate) frequencies: bool,
}

pub(crate) struct Editor {
    func: Function,
    outdated: Outdated,
    /// How many instructions there were when `outdated` was last taken.
    instructions: usize,
    edits: Edits,
    /// Whether `edits` has all that has happened since the scan.
    is_logged: bool,
}

impl Default for Editor {
    fn default() -> Self {
        let (outdated, edits) = Default::default();
        Self { func: Function::new(), outdated, instructions: 0, edits, is_logged: false }
    }
}

impl Deref for Editor {
    type Target = Function;

    #[inline(always)]
    fn deref(&self) -> &Function {
        &self.func
    }
}

impl DerefMut for Editor {
    #[inline]
    fn deref_mut(&mut self) -> &mut Function {
        self.outdated.graph = true;
        self.instructions_mut()
    }
}

impl Editor {
    /// Takes a function in, or gives it back.
    pub(crate) fn swap(&mut self, func: &mut Function) {
        core::mem::swap(&mut self.func, func);
        self.is_logged = false;
        self.take_outdated();
    }

    /// What the edits since the last call have put out of date.
    pub(crate) fn take_outdated(&mut self) -> Outdated {
        let before = core::mem::replace(&mut self.instructions, self.func.dfg.num_insts());
        self.outdated.scan |= before != self.instructions;
        core::mem::take(&mut self.outdated)
    }

    /// All the edits since [`start_log`](Self::start_log), unless one could not be logged.
    pub(crate) fn log(&self) -> Option<&Edits> {
        self.is_logged.then_some(&self.edits)
    }

    /// Whether the scan will look at an instruction again.
    pub(crate) fn is_edited(&self, inst: Inst) -> bool {
        self.log().is_none_or(|it| !it.is_scanned(inst))
    }

    pub(crate) fn start_log(&mut self) {
        self.edits.reset(&self.func);
        self.is_logged = true;
    }

    /// For edits that leave all blocks and edges as they are.
    #[inline]
    pub(crate) fn instructions_mut(&mut self) -> &mut Function {
        (self.outdated.scan, self.is_logged) = (true, false);
        &mut self.func
    }

    /// For edits that no analysis can tell, or that are logged apart.
    pub(super) fn unlogged(&mut self) -> &mut Function {
        &mut self.func
    }

    /// For putting a new block on some edges.
    pub(crate) fn splitting_edges(&mut self) -> &mut Function {
        (self.outdated.scan, self.outdated.graph) = (true, true);
        &mut self.func
    }

    /// A cursor that inserts before `inst`. New instructions are known by their numbers.
    #[inline]
    pub(super) fn cursor(&mut self, inst: Inst) -> FuncCursor<'_> {
        FuncCursor::new(&mut self.func).at_inst(inst)
    }

    /// For an edit that the caller adds to the log, if there is one to keep.
    #[inline]
    pub(super) fn noting(&mut self) -> (&mut DataFlowGraph, Option<&mut Edits>) {
        self.outdated.scan = true;
        (&mut self.func.dfg, self.is_logged.then_some(&mut self.edits))
    }

    /// Notes that what the scan says of an instruction no longer holds.
    #[inline]
    fn withdraw(&mut self, inst: Inst) {
        self.outdated.scan = true;
        if self.is_logged && self.edits.withdraw(inst) {
            self.edits.unused.extend_from_slice(operands(&self.func.dfg, inst));
        }
    }

    fn effect(&self, inst: Inst) -> Effect {
        Effect::of(self.func.dfg.insts[inst].opcode())
    }

    /// For changing the operands, flags or results of one instruction that stays no branch.
    pub(crate) fn change(&mut self, inst: Inst) -> &mut DataFlowGraph {
        self.is_logged &= self.effect(inst) == Effect::Access;
        self.withdraw(inst);
        &mut self.func.dfg
    }

    /// Removes an instruction that is no terminator, and whose results are unused.
    #[inline]
    pub(crate) fn remove(&mut self, inst: Inst) {
        self.withdraw(inst);
        self.func.layout.remove_inst(inst);
    }

    /// Moves an instruction that is no terminator.
    pub(crate) fn move_before(&mut self, inst: Inst, next: Inst) {
        if self.effect(inst) != Effect::Pure {
            self.change(inst);
        }
        self.func.layout.remove_inst(inst);
        self.func.layout.insert_inst(inst, next);
    }

    /// Adds a parameter to a block. Each edge into it then needs an argument.
    pub(crate) fn add_param(&mut self, block: Block, ty: Type) -> Value {
        self.outdated.scan = true;
        self.func.dfg.append_block_param(block, ty)
    }

    pub(crate) fn mark_cold(&mut self, block: Block) {
        self.outdated.frequencies = true;
        self.func.layout.set_cold(block);
    }

    /// Gives a slot an alignment of at least `1 << shift`.
    pub(crate) fn align(&mut self, slot: StackSlot, shift: u8) {
        let own = &mut self.func.sized_stack_slots[slot].align_shift;
        *own = shift.max(*own);
    }
}
