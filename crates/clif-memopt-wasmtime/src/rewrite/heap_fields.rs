//! Loads a movable memory's base and length once between calls, and outside loops without calls.
//!
//! ```text
//! loop:                                             base = load vmctx+56
//!     base = load vmctx+56                          bound = load vmctx+64
//!     bound = load vmctx+64                =>   loop:
//!     x = load guard(p > bound, base + p)           x = load guard(p > bound, base + p)
//! ```
//!
//! The library could do this too, but optimized Wasm [never reaches it](crate::triage).
//!
//! It is sound because only a call changes these fields (see [`Era`]), and they can be read at
//! any time. The length of a shared memory is the exception, and is left alone.

use crate::ir::{Access, Era, Position, Scoped, Walk};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};

#[derive(Default)]
pub(super) struct HeapFields {
    /// The latest load of each field, by its address.
    loads: Scoped<(Value, i64), (Era, Inst)>,
    /// For a block in or after loops, the block before the outermost one that has the same era.
    before_loops: SecondaryMap<Block, Option<(Era, Block)>>,
}

impl HeapFields {
    /// Must see every block in turn, if loads are to leave loops.
    pub(super) fn enter(&mut self, walk: &Walk, at: Position<'_>) {
        let Some(parent) = walk.graph.parent(at.block) else { return };
        let era = walk.era(at.block);
        let inherited = self.before_loops[parent].filter(|&(other, _)| other == era);
        let is_quiet_loop = || era != Some(at.block.into()) && walk.graph.is_loop_header(at.block);
        self.before_loops[at.block] =
            inherited.or_else(|| is_quiet_loop().then_some((era, parent)));
    }

    /// Takes a load whose pointer is defined at the start of the function.
    pub(super) fn load(&mut self, func: &mut Function, load: &Access, era: Era, at: Position<'_>) {
        let key = (load.pointer, load.displacement);
        if let Some((_, earlier)) = self.loads.get(&key, at).filter(|&(other, _)| other == era) {
            func.layout.remove_inst(load.inst);
            return func.dfg.replace_with_aliases(load.inst, earlier);
        }
        let mut home = at;
        if let Some((_, block)) = self.before_loops[at.block].filter(|&(other, _)| other == era)
            && let Some(branch) = func.layout.last_inst(block)
            // A `try_call` starts the era, so the load cannot go before it.
            && era != Some(branch.into())
        {
            func.layout.remove_inst(load.inst);
            func.layout.insert_inst(load.inst, branch);
            home.block = block;
        }
        self.loads.insert(key, (era, load.inst), home);
    }
}
