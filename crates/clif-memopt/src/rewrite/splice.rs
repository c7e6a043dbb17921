//! Copies one function's blocks into another.
//!
//! `Context::inline` does not say which instruction became which, and we need that to give each
//! its source location, to drop promises that held for one call only, and to mark slots' lives.
//! It also copies every entity that the callee ever had, where this takes only those in use.

use crate::analysis::reset;
use crate::model::access::Flags;
use crate::model::volatile::{declare_mark, is_mark};
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::instructions::InstructionMapper;
use cranelift_codegen::ir::{
    self, Block, BlockArg, BlockCall, ExceptionTableData, ExceptionTableItem, ExtFuncData,
    ExternalName, Function, GlobalValueData, Inst, JumpTableData, Opcode, SourceLoc, StackSlot,
    UserStackMapEntry, Value, ValueList,
};
use cranelift_codegen::ir::{InstBuilder, TrapCode};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

const UNMAPPED: u32 = u32::MAX;

/// What each of the source's entities has become.
#[derive(Default)]
pub(crate) struct Counterparts {
    values: Vec<u32>,
    blocks: Vec<u32>,
    slots: Vec<u32>,
    imports: Vec<u32>,
    globals: Vec<u32>,
    /// Each use of a signature gets a copy of its own.
    pub(crate) signatures: Vec<(ir::SigRef, ir::SigRef)>,
    /// The new calls and returns, which an inliner has to connect.
    pub(crate) exits: Vec<Inst>,
    /// The block that stands for all those that were left out.
    pub(crate) left_out: Option<Block>,
}

impl Counterparts {
    pub(crate) fn block(&self, block: Block) -> Block {
        Block::from_u32(self.blocks[block.index()])
    }

    /// [`left_out`](Self::left_out), which is made if need be. It is cold, and only traps.
    pub(crate) fn stand_in(&mut self, into: &mut Function) -> Block {
        *self.left_out.get_or_insert_with(|| {
            let last = into.layout.last_block().expect("a function has an entry");
            let block = super::edges::new_block(into, last, true);
            FuncCursor::new(into).at_bottom(block).ins().trap(TrapCode::HEAP_OUT_OF_BOUNDS);
            block
        })
    }

    /// What a slot has become, if the copy uses it.
    pub(crate) fn slot(&self, slot: StackSlot) -> Option<StackSlot> {
        self.slots
            .get(slot.index())
            .filter(|&&it| it != UNMAPPED)
            .map(|&it| StackSlot::from_u32(it))
    }

    /// The slots that the copy added.
    pub(crate) fn new_slots(&self) -> impl Iterator<Item = StackSlot> {
        self.slots.iter().filter(|&&it| it != UNMAPPED).map(|&it| StackSlot::from_u32(it))
    }
}

pub(crate) struct Splice<'a> {
    pub(crate) from: &'a Function,
    pub(crate) into: &'a mut Function,
    pub(crate) map: &'a mut Counterparts,
    pub(crate) keeps_regions: bool,
    pub(crate) keeps_locations: bool,
    pub(crate) keeps_cold_blocks: bool,
    /// For instructions that have no location of their own.
    pub(crate) srcloc: SourceLoc,
}

impl Splice<'_> {
    /// Copies `blocks`, which start with the entry and have definitions before uses. The entry's
    /// instructions go to the end of `start`, with `args` for its parameters; the other blocks
    /// are laid out after that one.
    pub(crate) fn copy(
        &mut self,
        blocks: impl Iterator<Item = Block> + Clone,
        start: Block,
        args: &[Value],
    ) {
        let (from, map) = (self.from, &mut *self.map);
        reset(&mut map.values, from.dfg.num_values(), UNMAPPED);
        reset(&mut map.blocks, from.dfg.num_blocks(), UNMAPPED);
        reset(&mut map.slots, from.sized_stack_slots.len(), UNMAPPED);
        reset(&mut map.imports, from.dfg.ext_funcs.len(), UNMAPPED);
        reset(&mut map.globals, from.global_values.len(), UNMAPPED);
        map.exits.clear();
        map.signatures.clear();
        map.left_out = None;
        if self.keeps_locations && !from.srclocs.is_empty() {
            // Locations are kept relative to the first, and only this one can express them all.
            self.into.params.ensure_base_srcloc(SourceLoc::new(0));
        }
        let regions = from.dfg.alias_regions.iter();
        for (_, region) in regions.filter(|it| self.keeps_regions && !is_mark(&from.dfg, it.0)) {
            self.into.dfg.alias_regions.insert(region.clone());
        }
        let (mut last, is_cold) = (None, self.into.layout.is_cold(start));
        for block in blocks.clone() {
            let copy = last.map_or(start, |last| {
                super::edges::new_block(
                    self.into,
                    last,
                    is_cold || (self.keeps_cold_blocks && from.layout.is_cold(block)),
                )
            });
            for (index, &param) in from.dfg.block_params(block).iter().enumerate() {
                let value = match last {
                    None => args[index],
                    Some(_) => self.into.dfg.append_block_param(copy, from.dfg.value_type(param)),
                };
                map.values[param.index()] = value.as_u32();
            }
            (map.blocks[block.index()], last) = (copy.as_u32(), Some(copy));
        }
        for block in blocks {
            let copy = Block::from_u32(self.map.blocks[block.index()]);
            let insts = from.layout.block_insts(block);
            insts
                .filter(|&it| from.dfg.insts[it].opcode() != Opcode::Nop)
                .for_each(|it| self.instruction(it, copy));
        }
    }

    fn instruction(&mut self, inst: Inst, block: Block) {
        let from = self.from;
        let mut data = from.dfg.insts[inst].map(&mut *self);
        // A `bitcast` has flags too, which are only a byte order.
        if let Some(flags) = data.memflags_mut() {
            let old = Flags::of(&from.dfg, from.dfg.insts[inst].memflags().expect("it has flags"));
            let region = match old.region() {
                Some(it) if is_mark(&from.dfg, it) => Some(declare_mark(&mut self.into.dfg)),
                Some(it) if self.keeps_regions => {
                    self.into.dfg.alias_regions.get(from.dfg.alias_regions[it].user_id)
                }
                _ => None,
            };
            *flags = old.outside_its_call().with_region(region).intern(&mut self.into.dfg);
        }
        let copy = self.into.dfg.make_inst(data);
        self.into.layout.append_inst(copy, block);
        let results = from.dfg.inst_results(inst);
        if !results.is_empty() {
            self.into.dfg.make_inst_results(copy, from.dfg.ctrl_typevar(inst));
            for (result, new) in results.iter().zip(self.into.dfg.inst_results(copy)) {
                self.map.values[result.index()] = new.as_u32();
            }
        }
        let own = self.keeps_locations.then(|| from.srcloc(inst));
        let srcloc = own.filter(|it| !it.is_default()).unwrap_or(self.srcloc);
        if !srcloc.is_default() {
            self.into.set_srcloc(copy, srcloc);
        }
        if data.opcode().is_safepoint() || data.opcode().is_return() {
            self.map.exits.push(copy);
            for entry in from.dfg.user_stack_map_entries(inst).unwrap_or_default() {
                let entry = UserStackMapEntry { slot: self.map_stack_slot(entry.slot), ..*entry };
                self.into.dfg.append_user_stack_map_entry(copy, entry);
            }
        }
    }

    fn name(&mut self, name: &ExternalName) -> ExternalName {
        match *name {
            ExternalName::User(user) => {
                let user = self.from.params.user_named_funcs()[user].clone();
                ExternalName::user(self.into.declare_imported_user_function(user))
            }
            _ => name.clone(),
        }
    }
}

impl InstructionMapper for Splice<'_> {
    fn map_value(&mut self, value: Value) -> Value {
        Value::from_u32(self.map.values[self.from.dfg.resolve_aliases(value).index()])
    }

    fn map_value_list(&mut self, list: ValueList) -> ValueList {
        let values = list.as_slice(&self.from.dfg.value_lists).iter().map(|&it| self.map_value(it));
        ValueList::from_slice(
            &values.collect::<SmallVec<[Value; 8]>>(),
            &mut self.into.dfg.value_lists,
        )
    }

    fn map_global_value(&mut self, global: ir::GlobalValue) -> ir::GlobalValue {
        if self.map.globals[global.index()] == UNMAPPED {
            let mut data = self.from.global_values[global].clone();
            if let GlobalValueData::Symbol { name, .. } = &mut data {
                *name = self.name(name);
            }
            self.map.globals[global.index()] = self.into.create_global_value(data).as_u32();
        }
        ir::GlobalValue::from_u32(self.map.globals[global.index()])
    }

    fn map_jump_table(&mut self, table: ir::JumpTable) -> ir::JumpTable {
        let calls = self.from.dfg.jump_tables[table].all_branches().iter();
        let calls: Vec<BlockCall> = calls.map(|&it| self.map_block_call(it)).collect();
        self.into.dfg.jump_tables.push(JumpTableData::new(calls[0], &calls[1..]))
    }

    fn map_exception_table(&mut self, table: ir::ExceptionTable) -> ir::ExceptionTable {
        let table = &self.from.dfg.exception_tables[table];
        let (signature, normal) =
            (self.map_sig_ref(table.signature()), self.map_block_call(*table.normal_return()));
        let items = table.items().map(|item| match item {
            ExceptionTableItem::Tag(tag, call) => {
                ExceptionTableItem::Tag(tag, self.map_block_call(call))
            }
            ExceptionTableItem::Default(call) => {
                ExceptionTableItem::Default(self.map_block_call(call))
            }
            ExceptionTableItem::Context(value) => {
                ExceptionTableItem::Context(self.map_value(value))
            }
        });
        let table = ExceptionTableData::new(signature, normal, items);
        self.into.dfg.exception_tables.push(table)
    }

    fn map_block_call(&mut self, call: BlockCall) -> BlockCall {
        let pool = &self.from.dfg.value_lists;
        if self.map.blocks[call.block(pool).index()] == UNMAPPED {
            return BlockCall::new(
                self.map.stand_in(self.into),
                [],
                &mut self.into.dfg.value_lists,
            );
        }
        let args: SmallVec<[BlockArg; 8]> =
            call.args(pool).map(|arg| arg.map_value(|it| self.map_value(it))).collect();
        BlockCall::new(self.map_block(call.block(pool)), args, &mut self.into.dfg.value_lists)
    }

    fn map_block(&mut self, block: Block) -> Block {
        Block::from_u32(self.map.blocks[block.index()])
    }

    fn map_func_ref(&mut self, import: ir::FuncRef) -> ir::FuncRef {
        if self.map.imports[import.index()] == UNMAPPED {
            let data = &self.from.dfg.ext_funcs[import];
            let data = ExtFuncData {
                name: self.name(&data.name),
                signature: self.map_sig_ref(data.signature),
                ..*data
            };
            self.map.imports[import.index()] = self.into.import_function(data).as_u32();
        }
        ir::FuncRef::from_u32(self.map.imports[import.index()])
    }

    fn map_sig_ref(&mut self, signature: ir::SigRef) -> ir::SigRef {
        let copy = self.into.import_signature(self.from.dfg.signatures[signature].clone());
        self.map.signatures.push((signature, copy));
        copy
    }

    fn map_stack_slot(&mut self, slot: StackSlot) -> StackSlot {
        if self.map.slots[slot.index()] == UNMAPPED {
            let data = self.from.sized_stack_slots[slot].clone();
            self.map.slots[slot.index()] = self.into.create_sized_stack_slot(data).as_u32();
        }
        StackSlot::from_u32(self.map.slots[slot.index()])
    }

    fn map_dynamic_stack_slot(&mut self, _: ir::DynamicStackSlot) -> ir::DynamicStackSlot {
        unreachable!("functions with dynamic types are not copied")
    }

    fn map_constant(&mut self, constant: ir::Constant) -> ir::Constant {
        self.into.dfg.constants.insert(self.from.dfg.constants.get(constant).clone())
    }

    fn map_immediate(&mut self, immediate: ir::Immediate) -> ir::Immediate {
        self.into.dfg.immediates.push(self.from.dfg.immediates[immediate].clone())
    }

    /// [`Splice::instruction`] sets the flags.
    fn map_mem_flags(&mut self, flags: ir::MemFlags) -> ir::MemFlags {
        flags
    }
}
