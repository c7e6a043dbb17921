//! The one estimate of what it costs to keep a value in a register: round a loop, along straight
//! code, and across the edges into a join.
//!
//! A value without a register to spare is spilled, and then costs more than the access that it
//! replaced.

use super::cfg::Cfg;
use super::index::{Node, OpIndex, Span, Table};
use super::loops::Loops;
use cranelift_entity::packed_option::PackedOption;

use super::scan::{Kind, Scan};
use crate::Map;
use crate::limits;
use crate::model::constant::definition;
use crate::model::target::Target;
use crate::model::value::{operands, resolve};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, InstructionData, Type, Value};
use cranelift_entity::EntityRef;

/// The registers that straight code is taken to fill with values that we do not count.
const UNCOUNTED: u32 = 6;
/// A join with this many edges is a clean-up block, a landing pad or the like.
const MANY_EDGES: usize = 8;
/// Over so few ops a value always finds a register.
const SHORT_LIFE: usize = 6;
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
    counted_for: Vec<PackedOption<Node>>,
    /// For each op, how many values have been made to live across it.
    held: Table<OpIndex, [u8; 2]>,
}

impl Pressure {
    /// Ends the estimate of one round.
    #[inline]
    pub(crate) fn forget(&mut self) {
        self.held.clear();
        if !self.spare.is_empty() {
            self.spare = Map::default();
        }
    }

    /// Takes a register for a `ty` during some ops, if there is one. Of their blocks, those for
    /// which `is_on_way` holds are sure to run in that time.
    pub(crate) fn hold(
        &mut self,
        scan: &Scan,
        target: Target,
        ops: Span<OpIndex>,
        ty: Type,
        is_on_way: impl Fn(Node) -> bool,
    ) -> bool {
        self.held.resize(scan.ops.len(), [0; 2]);
        let (class, len) = (class(ty), ops.len().saturating_sub(1).min(limits::LIFE_OPS));
        let life = (ops.end - len).until(ops.end);
        let (held, ops) = (&mut self.held[life.clone()], &scan.ops[life]);
        let is_short = ops.len() <= SHORT_LIFE;
        let fits = held.iter().zip(ops).all(|(held, op)| match op.kind {
            // Saving and restoring one more register costs as much as the load would.
            Kind::Call { .. } | Kind::Opaque if is_on_way(op.node()) => {
                u32::from(held[class]) < target.preserved_registers[class] / 2
            }
            _ => is_short || u32::from(held[class]) < target.registers[class] - UNCOUNTED,
        });
        if fits {
            held.iter_mut().for_each(|it| it[class] = it[class].saturating_add(1));
        }
        fits
    }

    pub(crate) fn knows(&self, header: Node) -> bool {
        self.spare.contains_key(&header)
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
            self.counted_for.resize(func.dfg.num_values(), None.into());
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
        for node in header.through(loops.last(header)) {
            if loops.is_cold(node) || !loops.contains(header, node) {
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
            for inst in func.layout.block_insts(cfg.block(node)) {
                if is_usual && dfg.insts[inst].opcode().is_call() {
                    available = target.preserved_registers.map(|it| it + TEMPORARIES);
                }
                for value in operands(dfg, inst).iter().map(|&it| resolve(dfg, it)) {
                    let is_new =
                        core::mem::replace(&mut self.counted_for[value.index()], header.into())
                            != header.into();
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

/// How many more parameters a join can take in registers. Each one beyond that is copied from one
/// spill slot to another on every edge.
pub(crate) fn room_at_join(
    func: &Function,
    cfg: &Cfg,
    scan: &Scan,
    target: Target,
    join: Node,
) -> usize {
    let calls = |node| {
        scan.ops[scan.ops_in(node)]
            .iter()
            .rev()
            .take(SHORT_LIFE)
            .any(|op| matches!(op.kind, Kind::Call { .. } | Kind::Opaque))
    };
    let edges = cfg.predecessors(join);
    let after_calls =
        edges.iter().take(16).filter(|it| calls(it.from())).count() * 2 > edges.len().min(16);
    let registers =
        if after_calls { target.preserved_registers[0] } else { target.registers[0] - TEMPORARIES };
    // Outside loops a move on each edge is never repaid, so leave room for values that pass by.
    let registers = if edges.len() >= MANY_EDGES && cfg.cycle_span(join).is_empty() {
        registers / 2
    } else {
        registers
    };
    (registers as usize).saturating_sub(func.dfg.num_block_params(cfg.block(join)))
}

/// Whether a value is more than what an instruction can hold as an immediate or an address.
pub(crate) fn needs_register(func: &Function, value: Value) -> bool {
    !matches!(
        definition(&func.dfg, value),
        Some(InstructionData::UnaryImm { .. } | InstructionData::StackAddr { .. })
    )
}
