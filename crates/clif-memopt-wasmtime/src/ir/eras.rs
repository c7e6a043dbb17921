//! The stretches of a function in which no memory moves.

use super::heaps::Heaps;
use clif_memopt::internal::Graph;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, ProgramPoint};

/// Names the last call, or the join of paths whose last calls differ. Only a call can move a
/// memory, so a base is still good at any point that it dominates in the same era.
pub(crate) type Era = Option<ProgramPoint>;

/// Each round settles one more level of nested loops. After these, every join starts an era.
const ROUNDS: usize = 8;

/// A function's graph and eras. It keeps its memory between functions.
#[derive(Default)]
pub(crate) struct Walk {
    pub graph: Graph,
    eras: SecondaryMap<Block, Era>,
}

impl Walk {
    pub(crate) fn compute(&mut self, func: &Function, heaps: &Heaps<'_>) {
        self.graph.compute(func);
        self.eras = if heaps.have_checks() { eras(func, &self.graph) } else { SecondaryMap::new() };
    }

    /// The era at the start of a block; known only if [some memory has checks](Heaps::have_checks).
    pub(crate) fn era(&self, block: Block) -> Era {
        self.eras[block]
    }
}

/// The era at the start of each block.
fn eras(func: &Function, graph: &Graph) -> SecondaryMap<Block, Era> {
    let (mut last_calls, mut eras) = (SecondaryMap::<_, Era>::new(), SecondaryMap::<_, Era>::new());
    for block in func.layout.blocks() {
        let mut insts = func.layout.block_insts(block);
        last_calls[block] =
            insts.rfind(|&it| func.dfg.insts[it].opcode().is_call()).map(Into::into);
    }
    for round in 0.. {
        let mut changed = false;
        for block in graph.reverse_postorder() {
            let own = Some(block.into());
            // A predecessor without an era has not been reached yet.
            let mut incoming = graph.predecessors(block).filter_map(|predecessor| {
                let at_start = eras[predecessor]?;
                Some(last_calls[predecessor].unwrap_or(at_start))
            });
            let first = incoming.next();
            let is_join = incoming.any(|other| Some(other) != first || round >= ROUNDS);
            let era = if is_join || eras[block] == own { own } else { first.or(own) };
            changed |= std::mem::replace(&mut eras[block], era) != era;
        }
        if !changed {
            break;
        }
    }
    eras
}
