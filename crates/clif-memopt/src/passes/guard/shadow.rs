//! Carries out a plan.

use super::Loop;
use super::fields::{Field, Fields, Mask, members};
use super::overlap::Operands;
use super::plan::Plan;
use super::trace::{Action, Trace};
use crate::model::access::{Access, Flags};
use crate::model::bytes::{Bytes, Part, WIDEST};
use crate::rewrite::assemble::assemble;
use crate::rewrite::edges::{new_block, point_on_edge};
use crate::rewrite::values::{after, available_in, before, before_as, recompute};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, StackSlot, StackSlotData, StackSlotKind, Value,
};
use smallvec::SmallVec;

/// The slot in which each field has a cell, and the address from which the fields are loaded.
#[derive(Clone, Copy)]
struct Shadow {
    slot: StackSlot,
    address: Value,
}

impl Shadow {
    fn cell(self, at: &mut FuncCursor, index: usize) -> Value {
        at.ins().stack_addr(I64, self.slot, index as i32 * WIDEST as i32)
    }

    fn reload(self, at: &mut FuncCursor, index: usize, field: &Field) {
        let value = field.flags.load(at, field.ty, self.address, field.offset);
        let cell = self.cell(at, index);
        Flags::NO_TRAP.store(at, value, cell, 0);
    }

    /// Copies what a load or store has just moved.
    fn record(self, func: &mut Function, inst: Inst, index: usize) {
        let (access, at) = (Access::of(&func.dfg, inst), &mut after(func, inst));
        let cell = self.cell(at, index);
        let bytes = Part::whole(access.ty.bytes(), Bytes::Of { value: access.value, from: 0 });
        let value = assemble(at, access.ty, &[bytes]);
        Flags::NO_TRAP.store(at, value, cell, 0);
    }

    fn answer(self, func: &mut Function, load: Inst, index: usize) {
        let cell = self.cell(&mut before(func, load), index);
        Access::redirect(&mut func.dfg, load, cell, 0);
        Flags::NO_TRAP.set_on(&mut func.dfg, load);
    }
}

/// A test that is still to be put after its store.
pub(super) struct Test {
    store: Inst,
    /// The offsets between which the stores wrote, and between which the fields lie.
    stored: (i64, i64),
    kept: (i64, i64),
    shadow: Shadow,
    fields: SmallVec<[(usize, Field); 4]>,
}

impl Test {
    pub(super) fn insert(self, func: &mut Function) {
        let address = Access::of(&func.dfg, self.store).address;
        let operands = Operands::of(&func.dfg, address, self.shadow.address);
        let block = func.layout.inst_block(self.store).expect("the store is in the layout");
        let next = func.layout.next_inst(self.store).expect("a terminator follows");
        let rest = func.dfg.make_block();
        func.layout.split_block(rest, next);
        let hit = new_block(func, block, true);

        let at = &mut before_as(func, next, self.store).at_bottom(block);
        let is_hit = operands.overlap(at, self.stored, self.kept);
        at.ins().brif(is_hit, hit, &[], rest, &[]);
        at.goto_bottom(hit);
        self.fields.iter().for_each(|(index, field)| self.shadow.reload(at, *index, field));
        at.ins().jump(rest, &[]);
    }
}

/// Makes all the changes but the tests, which it adds to `tests`.
pub(super) fn build(
    unit: &mut Unit,
    body: Loop,
    fields: &Fields,
    trace: &Trace,
    plan: &Plan,
    tests: &mut Vec<Test>,
) {
    let size = fields.list.len() as u32 * WIDEST;
    let slot =
        unit.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 4));
    let entry = point_on_edge(unit.func, unit.cfg, body.header, 0);
    let address = recompute(
        &mut before(unit.func, entry),
        fields.address,
        &available_in((unit.cfg, unit.dominators), body.before),
    );
    let shadow = Shadow { slot, address };
    load_on_edges(unit, body, fields, plan, shadow);

    for (event, moment) in trace.events.iter().zip(&plan.moments) {
        let (inst, index) = (unit.scan.ops[event.at].inst, event.fields.trailing_zeros() as usize);
        let needed: Mask = event.fields & moment.needed;
        match event.action {
            Action::Load if event.fields & moment.valid != 0 => {
                shadow.answer(unit.func, inst, index)
            }
            _ if needed == 0 => {}
            Action::Load | Action::Store => shadow.record(unit.func, inst, index),
            Action::Test { start, end } => tests.push(Test {
                store: inst,
                stored: (start, end),
                kept: fields.span(needed),
                shadow,
                fields: members(needed).map(|it| (it, fields.list[it])).collect(),
            }),
            Action::Clobber => unreachable!("a field is needed only where it is valid"),
        }
    }
}

fn load_on_edges(unit: &mut Unit, body: Loop, fields: &Fields, plan: &Plan, shadow: Shadow) {
    for &node in body.nodes {
        for which in 0..unit.cfg.predecessors(node).len() {
            let from = unit.cfg.predecessors(node)[which].from();
            for index in members(plan.loads_between(body, from, node)) {
                let (field, next) =
                    (&fields.list[index], point_on_edge(unit.func, unit.cfg, node, which));
                let original = unit.scan.ops[field.load].inst;
                shadow.reload(&mut before_as(unit.func, next, original), index, field);
            }
        }
    }
}
