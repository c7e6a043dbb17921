//! A guess at how many registers a loop leaves free.
//!
//! A value that is kept round a loop without a register to spare is spilled, and then costs more
//! than the load that it replaced.

use super::cfg::{Cfg, Node};
use super::loops::Loops;
use crate::Map;
use crate::model::constant::definition;
use crate::model::target::Target;
use crate::model::value::{operands, resolve};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, InstructionData, Type, Value};
use cranelift_entity::EntityRef;

/// A loop with more instructions than this that are not cold is taken to be full.
const LARGEST_LOOP: u32 = 600;
/// The registers that a loop's own intermediate values need.
const TEMPORARIES: u32 = 3;

/// Integer registers, then float and vector ones.
type Registers = [u32; 2];

fn class(ty: Type) -> usize {
    usize::from(!ty.is_int())
}

#[derive(Default)]
pub(crate) struct Pressure {
    spare: Map<Node, Registers>,
    /// For each value, the header for which it was last counted.
    counted_for: Vec<u32>,
}

impl Pressure {
    pub(crate) fn forget(&mut self) {
        if !self.spare.is_empty() {
            self.spare = Map::default();
        }
    }

    /// How many registers for a `ty` the loop with this header has left.
    pub(crate) fn spare(
        &mut self,
        func: &Function,
        graph: (&Cfg, &Loops),
        target: Target,
        header: Node,
        ty: Type,
    ) -> u32 {
        if !self.spare.contains_key(&header) {
            if self.spare.is_empty() {
                self.counted_for.clear();
            }
            self.counted_for.resize(func.dfg.num_values(), u32::MAX);
            let spare = self.measure(func, graph, target, header);
            self.spare.insert(header, spare);
        }
        self.spare[&header][class(ty)]
    }

    /// Notes that a loop which has been asked about keeps one more value.
    pub(crate) fn occupy(&mut self, header: Node, ty: Type) {
        if let Some(spare) = self.spare.get_mut(&header) {
            spare[class(ty)] = spare[class(ty)].saturating_sub(1);
        }
    }

    fn measure(
        &mut self,
        func: &Function,
        (cfg, loops): (&Cfg, &Loops),
        target: Target,
        header: Node,
    ) -> Registers {
        let dfg = &func.dfg;
        let (mut available, mut invariants, mut own, mut inner) =
            (target.registers, [0; 2], [0; 2], [0; 2]);
        let mut size = 0;
        for node in header..=loops.last(header) {
            size += 1;
            if size > LARGEST_LOOP {
                return [0; 2];
            } else if loops.is_cold(node) || !loops.contains(header, node) {
                continue;
            }
            if cfg.is_header(node) {
                let mut params = [0; 2];
                dfg.block_params(cfg.block(node))
                    .iter()
                    .for_each(|&it| params[class(dfg.value_type(it))] += 1);
                let counts = if node == header { &mut own } else { &mut inner };
                *counts = [0, 1].map(|it| counts[it].max(params[it]));
            }
            let is_usual = loops.frequency(node) * 2.0 >= loops.frequency(header);
            for inst in func.layout.block_insts(cfg.block(node)).take(LARGEST_LOOP as usize) {
                size += 1;
                if is_usual && dfg.insts[inst].opcode().is_call() {
                    available = target.preserved_registers.map(|it| it + TEMPORARIES);
                }
                for value in operands(dfg, inst).iter().map(|&it| resolve(dfg, it)) {
                    let is_new =
                        core::mem::replace(&mut self.counted_for[value.index()], header as u32)
                            != header as u32;
                    if is_new
                        && cfg.node_defining(func, value).is_some_and(|it| it < header)
                        && needs_register(func, value)
                    {
                        invariants[class(dfg.value_type(value))] += 1;
                    }
                }
            }
        }
        [0, 1].map(|it| {
            available[it].saturating_sub(invariants[it] + own[it] + inner[it] + TEMPORARIES)
        })
    }
}

fn needs_register(func: &Function, value: Value) -> bool {
    !matches!(
        definition(&func.dfg, value),
        Some(InstructionData::UnaryImm { .. } | InstructionData::StackAddr { .. })
    )
}
