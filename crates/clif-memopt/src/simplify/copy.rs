//! Gives an edge its own copy of some blocks.

use crate::analysis::cfg::{Edge, destinations};
use crate::limits;
use crate::model::constant::definition;
use crate::model::effect::Effect;
use crate::model::value::{operands, resolve};
use crate::rewrite::edges::split_edge;
use crate::rewrite::editor::Editor;
use crate::rewrite::values::{before, before_as, duplicate};
use crate::unit::Unit;
use cranelift_codegen::ir::{
    Block, BlockArg, DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use smallvec::SmallVec;

/// A value of a copied block, and what stands for it in the copy.
#[derive(Clone, Copy)]
pub(super) struct Twin {
    pub(super) original: Value,
    pub(super) copy: Value,
    /// Which of the copied blocks defines the original.
    pub(super) position: usize,
}

/// One block that does the work of several.
pub(crate) struct Copy {
    pub(crate) block: Block,
    pub(super) terminator: Inst,
    pub(super) twins: SmallVec<[Twin; 8]>,
}

impl Copy {
    pub(super) fn renamed(&self, dfg: &DataFlowGraph, value: Value) -> Value {
        let value = resolve(dfg, value);
        self.twins.iter().find(|it| it.original == value).map_or(value, |it| it.copy)
    }

    fn append(&self, func: &mut Editor, inst: Inst) -> Inst {
        let copy = duplicate(&mut before(func, self.terminator), inst);
        let dfg = &mut func.dfg;
        let values: SmallVec<[Value; 8]> =
            dfg.inst_values(copy).map(|it| self.renamed(dfg, it)).collect();
        dfg.overwrite_inst_values(copy, values.into_iter());
        copy
    }
}

/// Whether an instruction makes a constant or the address of a slot. Those are shared, not copied.
fn is_fixed(dfg: &DataFlowGraph, inst: Inst) -> bool {
    use InstructionData::*;
    let is_leaf = |data: &_| {
        matches!(data, UnaryImm { .. } | UnaryIeee32 { .. } | UnaryIeee64 { .. } | StackAddr { .. })
    };
    match &dfg.insts[inst] {
        Binary { opcode: Opcode::Iadd, args } => {
            args.iter().all(|&it| definition(dfg, it).is_some_and(is_leaf))
        }
        data => is_leaf(data),
    }
}

/// Moves such an instruction to the entry block, with its operands.
fn share(func: &mut Editor, inst: Inst) {
    let entry = func.layout.entry_block().expect("a function has an entry");
    if func.layout.inst_block(inst) != Some(entry) {
        for index in 0..operands(&func.dfg, inst).len() {
            share(func, func.dfg.value_def(operands(&func.dfg, inst)[index]).unwrap_inst());
        }
        func.move_before(inst, func.layout.last_inst(entry).expect("a block has a terminator"));
    }
}

/// The size of a copy of a block, or more than [`limits::THREADED_INSTRUCTIONS`] if there must be none.
pub(crate) fn cost(func: &Function, block: Block) -> u32 {
    const BARRED: u32 = limits::THREADED_INSTRUCTIONS + 1;
    let mut cost =
        if func.dfg.num_block_params(block) > limits::THREADED_PARAMS { BARRED } else { 0 };
    for (index, inst) in func.layout.block_insts(block).enumerate() {
        let opcode = func.dfg.insts[inst].opcode();
        cost += match Effect::of(opcode) {
            _ if cost >= BARRED || index as u32 > 4 * BARRED => return BARRED,
            Effect::Call | Effect::Barrier | Effect::Return => BARRED,
            Effect::Branch => 0,
            _ => u32::from(opcode != Opcode::Nop && !is_fixed(&func.dfg, inst)),
        };
    }
    cost
}

/// Sends `edge` to a copy of `blocks`, each of which jumps to the next. The last one's branch becomes
/// a jump to its destination `taken`, if that is given, and must otherwise be a `brif`.
pub(crate) fn along(unit: &mut Unit, edge: Edge, blocks: &[Block], taken: Option<usize>) -> Copy {
    let func = &mut *unit.func;
    let (block, jump) = split_edge(func, edge);
    let mut copy = Copy { block, terminator: jump, twins: SmallVec::new() };
    let mut last = jump;
    for (position, &home) in blocks.iter().enumerate() {
        let (dfg, first) = (&func.dfg, copy.twins.len());
        let args = destinations(dfg, last)[0].args(&dfg.value_lists).filter_map(|it| it.as_value());
        for (&original, arg) in dfg.block_params(home).iter().zip(args) {
            // Each argument is what it was before any of the parameters changed.
            let earlier = copy.twins[..first].iter().find(|it| it.original == resolve(dfg, arg));
            let value = earlier.map_or(resolve(dfg, arg), |it| it.copy);
            copy.twins.push(Twin { original, copy: value, position });
        }
        if func.layout.is_cold(home) {
            func.mark_cold(block);
        }
        last = func.layout.first_inst(home).expect("a block has a terminator");
        while let Some(next) = func.layout.next_inst(last) {
            let inst = core::mem::replace(&mut last, next);
            if is_fixed(&func.dfg, inst) {
                share(func, inst);
                continue;
            }
            let new = copy.append(func, inst);
            let results = func.dfg.inst_results(inst).iter().zip(func.dfg.inst_results(new));
            copy.twins.extend(results.map(|(&original, &copy)| Twin { original, copy, position }));
            if let Some(&marker) = unit.around.lifetimes.get(&inst) {
                unit.around.lifetimes.insert(new, marker);
            }
        }
    }
    copy.terminator = match taken {
        None => copy.append(func, last),
        Some(taken) => {
            let (call, dfg) = (destinations(&func.dfg, last)[taken], &func.dfg);
            let args =
                call.args(&dfg.value_lists).map(|it| it.map_value(|it| copy.renamed(dfg, it)));
            let (target, args): (_, SmallVec<[BlockArg; 8]>) =
                (call.block(&dfg.value_lists), args.collect());
            before_as(func, jump, last).ins().jump(target, &args)
        }
    };
    func.layout.remove_inst(jump);
    copy
}
