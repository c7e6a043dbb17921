//! Replaces one call by a copy of its callee.

use super::by_value_size;
use crate::analysis::scan::Marker;
use crate::model::call::Call;
use crate::model::program::Body;
use crate::rewrite::edges::new_block;
use crate::rewrite::editor::Editor;
use crate::rewrite::splice::{Counterparts, Splice};
use crate::rewrite::transfer::copy_inline;
use crate::rewrite::values::{alias, before, extend_operand, locate};
use crate::unit::Unit;
use alloc::vec::Vec;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I64, INVALID};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, ExceptionTable, ExceptionTableData, Inst, InstBuilder,
    InstructionData, Opcode, StackSlot, StackSlotData, StackSlotKind, Value,
};
use smallvec::SmallVec;

type Values = SmallVec<[Value; 8]>;
type Args = SmallVec<[BlockArg; 8]>;

pub(super) fn inline<'a>(unit: &mut Unit<'a>, map: &mut Counterparts, call: Inst, body: &'a Body) {
    if body.passes_narrow {
        let operands = &unit.extended_operands;
        let own = &operands[operands.partition_point(|it| it.0 < call)..];
        own.iter().take_while(|it| it.0 == call).for_each(|&it| extend_operand(unit.func, it));
    }
    let func = &mut *unit.func;
    let block = func.layout.inst_block(call).expect("the call is in the layout");
    let mut args = Values::from_slice(func.dfg.inst_args(call));
    let copies = copy_by_value(func, call, body, &mut args);
    let rest = continuation(func, call, body);
    let (srcloc, last_before) = (func.srcloc(call), func.layout.prev_inst(call));
    func.remove(call);
    let layout = &body.func.layout;
    let blocks = core::iter::successors(layout.entry_block(), |&it| layout.next_block(it));
    let keeps_regions = unit.config.module_wide_regions;
    let keeps_locations = unit.config.module_wide_source_locations;
    Splice {
        from: &body.func,
        into: func,
        map,
        keeps_regions,
        keeps_locations,
        keeps_cold_blocks: true,
        srcloc,
    }
    .copy(blocks, block, &args);
    unit.around.roots.extend(body.roots.iter().filter_map(|&it| map.slot(it)));
    unit.around.roots.sort_unstable();
    for (signature, facts) in &body.call_sites {
        let copies = map.signatures.iter().filter(|it| it.0 == *signature);
        copies.for_each(|it| unit.around.callees.describe_site(it.1, facts));
    }

    let stack_map: Vec<_> = func.dfg.user_stack_map_entries(call).unwrap_or_default().to_vec();
    let handlers = func.dfg.insts[call].exception_table();
    for &exit in map.exits.iter().rev() {
        if let Some(rest) = rest {
            return_to(func, exit, rest);
        }
        if func.dfg.insts[exit].opcode().is_safepoint() {
            func.dfg.append_user_stack_map_entries(exit, stack_map.iter().cloned());
            if let Some(handlers) = handlers {
                add_handlers(func, exit, handlers);
            }
        }
    }

    if let Some(fallback) = body.fallback {
        make_call_in(func, map.block(fallback.block), call, rest.filter(|_| fallback.may_return));
    }
    let first = last_before.map_or(func.layout.first_inst(block), |it| func.layout.next_inst(it));
    let ends = rest.and_then(|it| func.layout.first_inst(it));
    let own = map.new_slots().map(|slot| (slot, first));
    for (slot, begins) in own.chain(copies.into_iter().map(|(slot, first)| (slot, Some(first)))) {
        for (next, begins) in [(begins, true), (ends, false)] {
            let marker = next.map(|next| before(func, next).ins().nop());
            unit.around.lifetimes.extend(marker.map(|it| (it, Marker { slot, begins })));
        }
    }
}

/// Puts the inlined call back, in a block that only traps so far. It goes on to `rest`, if there is one.
fn make_call_in(func: &mut Editor, block: Block, call: Inst, rest: Option<Block>) {
    let trap = func.layout.last_inst(block).expect("a block has a terminator");
    func.layout.insert_inst(call, trap);
    if func.dfg.insts[call].opcode().is_terminator() {
        return func.remove(trap);
    }
    func.dfg.make_inst_results(call, INVALID);
    if let Some(rest) = rest {
        let results: Args = func.dfg.inst_results(call).iter().map(|&it| it.into()).collect();
        func.replace(trap).jump(rest, &results);
    }
}

/// Gives each `sarg` argument a slot of its own. Returns those, with the start of each copy.
fn copy_by_value(
    func: &mut Editor,
    call: Inst,
    body: &Body,
    args: &mut [Value],
) -> Vec<(StackSlot, Inst)> {
    let sizes = body.func.signature.params.iter().map(|it| by_value_size(it.purpose));
    let copies = args.iter_mut().zip(sizes).filter_map(|(arg, size)| {
        let size = size?;
        let slot =
            func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 4));
        let at = &mut before(func, call);
        let address = at.ins().stack_addr(I64, slot, 0);
        copy_inline(at, address, *arg, size);
        *arg = address;
        Some((slot, at.func.dfg.value_def(address).unwrap_inst()))
    });
    copies.collect()
}

/// The block that takes the callee's results and carries on. A tail call has none.
fn continuation(func: &mut Editor, call: Inst, body: &Body) -> Option<Block> {
    let block = func.layout.inst_block(call)?;
    if func.dfg.insts[call].opcode().is_return() {
        return None;
    }
    let rest = func.dfg.make_block();
    let types = body.func.signature.returns.iter().map(|it| it.value_type);
    let results: Values = types.map(|ty| func.dfg.append_block_param(rest, ty)).collect();
    if let Some(table) = func.dfg.insts[call].exception_table() {
        let (normal, pool) =
            (*func.dfg.exception_tables[table].normal_return(), &func.dfg.value_lists);
        let target = normal.block(pool);
        let args = normal.args(pool).map(|arg| match arg {
            BlockArg::TryCallRet(index) => results[index as usize].into(),
            _ => arg,
        });
        let args: Args = args.collect();
        func.layout.insert_block_after(rest, block);
        before(func, call).at_bottom(rest).ins().jump(target, &args);
    } else {
        let old = Values::from_slice(func.dfg.inst_results(call));
        func.dfg.clear_results(call);
        old.into_iter().zip(results).for_each(|(old, new)| alias(func, old, new));
        let next = func.layout.next_inst(call)?;
        func.layout.split_block(rest, next);
    }
    if func.layout.is_cold(block) {
        func.layout.set_cold(rest);
    }
    Some(rest)
}

/// Turns a return into a jump to `rest`, and a tail call into a call and that jump.
fn return_to(func: &mut Editor, exit: Inst, rest: Block) {
    match &mut func.dfg.insts[exit] {
        InstructionData::MultiAry { opcode: Opcode::Return, .. } => {
            let results: Args = func.dfg.inst_args(exit).iter().map(|&it| it.into()).collect();
            func.replace(exit).jump(rest, &results);
            return;
        }
        InstructionData::Call { opcode: opcode @ Opcode::ReturnCall, .. } => *opcode = Opcode::Call,
        InstructionData::CallIndirect { opcode: opcode @ Opcode::ReturnCallIndirect, .. } => {
            *opcode = Opcode::CallIndirect
        }
        _ => return,
    }
    func.dfg.make_inst_results(exit, INVALID);
    let results: Args = func.dfg.inst_results(exit).iter().map(|&it| it.into()).collect();
    let srcloc = func.srcloc(exit);
    locate(FuncCursor::new(func).after_inst(exit), srcloc).ins().jump(rest, &results);
}

/// Makes a plain call a `try_call` with the handlers of the call that was inlined.
fn add_handlers(func: &mut Editor, call: Inst, handlers: ExceptionTable) {
    let signature = func.dfg.call_signature(call);
    let (Some(signature), true) =
        (signature, Call::decode(func, call).is_some_and(|it| !it.is_libcall(func)))
    else {
        return;
    };
    let block = func.layout.inst_block(call).expect("the call is in the layout");
    let is_cold = func.layout.is_cold(block);
    let rest = new_block(func, block, is_cold);
    while let Some(next) = func.layout.next_inst(call) {
        func.layout.remove_inst(next);
        func.layout.append_inst(next, rest);
    }
    let results = Values::from_slice(func.dfg.inst_results(call));
    func.dfg.clear_results(call);
    results.iter().for_each(|&it| func.dfg.attach_block_param(rest, it));

    let dfg = &mut func.dfg;
    let mut table = dfg.exception_tables[handlers].deep_clone(&mut dfg.value_lists);
    let returned = (0..results.len() as u32).map(BlockArg::TryCallRet);
    let normal = BlockCall::new(rest, returned, &mut dfg.value_lists);
    table = ExceptionTableData::new(signature, normal, table.items());
    let exception = dfg.exception_tables.push(table);
    dfg.insts[call] = match dfg.insts[call] {
        InstructionData::Call { args, func_ref, .. } => {
            InstructionData::TryCall { opcode: Opcode::TryCall, args, func_ref, exception }
        }
        InstructionData::CallIndirect { args, .. } => {
            InstructionData::TryCallIndirect { opcode: Opcode::TryCallIndirect, args, exception }
        }
        _ => unreachable!("a body with handlers of its own is not inlined under others"),
    };
}
