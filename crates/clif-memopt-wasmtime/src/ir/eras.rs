//! The stretches of a function in which no memory moves.

use super::walk::Walk;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, ProgramPoint};

/// Names the last call, or the join of paths whose last calls differ. Only a call can move a
/// memory, so a base is still good at any point that it dominates in the same era.
pub(crate) type Era = Option<ProgramPoint>;

/// Each round settles one more level of nested loops. After these, every join starts an era.
const ROUNDS: usize = 8;

/// The era at the start of each block.
pub(super) fn eras(func: &Function, walk: &Walk) -> SecondaryMap<Block, Era> {
    let (mut last_calls, mut eras) = (SecondaryMap::<_, Era>::new(), SecondaryMap::<_, Era>::new());
    for block in func.layout.blocks() {
        let mut insts = func.layout.block_insts(block);
        last_calls[block] =
            insts.rfind(|&it| func.dfg.insts[it].opcode().is_call()).map(Into::into);
    }
    for round in 0.. {
        let mut changed = false;
        for &block in walk.tree.cfg_rpo() {
            let own = Some(block.into());
            // A predecessor without an era has not been reached yet, or never will be.
            let mut incoming = walk.cfg.pred_iter(block).filter_map(|predecessor| {
                let at_start = eras[predecessor.block]?;
                Some(last_calls[predecessor.block].unwrap_or(at_start))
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
