//! Lets accesses at one index share one explicit bounds check.
//!
//! ```text
//! a = load guard(p > bound - 4, base + p)               g = guard(p > bound - 12, base + p)
//! b = load guard(p > bound - 12, base + p + 8)     =>   a = load g
//!                                                       b = load g+8
//! ```
//!
//! The first access, the *leader*, dominates its *followers*, and the memory cannot move in between. Its check is
//! made as strict as the strictest of theirs, so every access still takes its address from a
//! `select_spectre_guard` that covers all its bytes. A follower joins only if the stricter check
//! changes nothing that can be seen:
//!
//! - the leader's check is strict enough as it is; or
//! - earlier accesses prove that the stricter one passes; or
//! - nothing but loads and arithmetic lies between the two, so the follower would have raised the
//!   same trap in the same state.
//!
//! A failed guard yields null. So that speculation finds nothing there, every access stays within
//! the null page. Only the leader can really fault there, and it stays as close to null as
//! Wasmtime's fault handler demands. This runs after the library, so nothing reorders the two.

use super::{add, cursor_at, redirect, widen};
use crate::ir::{
    Access, Check, Era, Extents, Guard, Heap, Heaps, MAX_FAULT_ADDRESS, NULL_PAGE, Position,
    Scoped, Walk, root_of,
};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    AliasRegion, DataFlowGraph, Function, Inst, InstBuilder, TrapCode, Value, types,
};
use smallvec::{SmallVec, smallvec};

/// Accesses share a guarded pointer if they start less than this far past it.
const WINDOW: u64 = NULL_PAGE / 2;

/// An access, `offset` bytes from its group's index.
#[derive(Clone, Copy)]
struct Member {
    inst: Inst,
    offset: u64,
}

/// A leader and its followers.
struct Group {
    base: Value,
    /// When the base is good, if the memory can move.
    era: Era,
    index: Value,
    check: Check,
    /// This many bytes from the index on were known to be in bounds before the leader.
    extent: u64,
    /// The number of effects before the leader; see [`Search::effects`].
    effects: usize,
    members: SmallVec<[Member; 4]>,
}

/// Returns the number of followers.
pub(crate) fn run(func: &mut Function, heaps: &Heaps<'_>, walk: &Walk) -> u64 {
    let mut search = Search::default();
    for at in walk.graph.preorder() {
        search.era = walk.era(at.block);
        for inst in func.layout.block_insts(at.block) {
            if let Some(access) = Access::of(&func.dfg, inst)
                // Another thread may grow a shared memory between two checks.
                && let Some(heap) = heaps.behind(&access).filter(|heap| !heap.is_shared)
            {
                search.visit(&func.dfg, &access, heap, at);
            }
            if func.dfg.insts[inst].opcode().is_call() {
                search.era = Some(inst.into());
            }
            search.effects += usize::from(has_effect(&func.dfg, inst));
        }
    }
    let shared = search.groups.iter().filter(|group| group.members.len() > 1);
    shared.inspect(|group| group.emit(func)).map(|group| group.members.len() as u64 - 1).sum()
}

/// Whether an out-of-bounds trap before `inst` could be told from one after it.
fn has_effect(dfg: &DataFlowGraph, inst: Inst) -> bool {
    let (data, opcode) = (&dfg.insts[inst], dfg.insts[inst].opcode());
    let other_trap = |code| code != TrapCode::HEAP_OUT_OF_BOUNDS;
    opcode.can_store()
        || opcode.can_trap()
        || opcode.is_call()
        || opcode.is_terminator()
        || opcode.other_side_effects()
        || data.memflags_trap_code(dfg).is_some_and(other_trap)
}

#[derive(Default)]
struct Search {
    extents: Extents,
    groups: Vec<Group>,
    /// The latest group for a memory and an index.
    latest: Scoped<(AliasRegion, Value), usize>,
    era: Era,
    /// Counts the instructions so far that have an effect.
    effects: usize,
}

impl Search {
    fn visit(
        &mut self,
        dfg: &DataFlowGraph,
        access: &Access,
        heap: &Heap,
        at: Position<'_>,
    ) -> Option<()> {
        let (guarded, displacement) = root_of(dfg, access);
        let (address, mut check) = Guard::of(dfg, guarded)?.decode(dfg)?;
        let index = self.extents.resolve(dfg, heap, address.index, at);
        let offset = index.added + address.offset + u64::try_from(displacement).ok()?;
        self.extents.prove(heap, index, offset + access.size, at);

        check.margin += i128::from(index.added);
        // `bound - margin` must not wrap, even in speculation.
        let most = if check.bound.is_some() { heap.minimum } else { 0 };
        if check.adds_to_index || check.margin > most.into() {
            return None;
        }
        let (root, member) = (index.root?, Member { inst: access.inst, offset });
        let key = (heap.region, root);
        let era = self.era.filter(|_| heap.may_move);
        match self.latest.get(&key, at).map(|group| &mut self.groups[group]) {
            Some(group) if group.era == era && group.admits(check, self.effects) => {
                group.check.margin = group.check.margin.max(check.margin);
                group.members.push(member);
            }
            _ => {
                self.latest.insert(key, self.groups.len(), at);
                self.groups.push(Group {
                    base: address.base,
                    era,
                    index: root,
                    check,
                    extent: index.extent,
                    effects: self.effects,
                    members: smallvec![member],
                });
            }
        }
        Some(())
    }
}

impl Group {
    fn admits(&self, check: Check, effects: usize) -> bool {
        check.bound.is_some() == self.check.bound.is_some()
            && (check.margin <= self.check.margin
                || self.surely_passes(check.margin)
                || effects == self.effects)
    }

    fn surely_passes(&self, margin: i128) -> bool {
        self.check.bound.is_some() && self.extent > 0 && margin <= self.extent.into()
    }

    /// The offset of the guarded pointer that serves an access at `offset`.
    fn anchor(&self, offset: u64) -> u64 {
        let leader = self.members[0].offset;
        let needs_own_anchor =
            leader % WINDOW > MAX_FAULT_ADDRESS && !self.surely_passes(self.check.margin);
        if needs_own_anchor && (leader..leader + WINDOW).contains(&offset) {
            leader
        } else {
            offset - offset % WINDOW
        }
    }

    fn emit(&self, func: &mut Function) {
        let mut cursor = cursor_at(func, self.members[0].inst);
        let (index, margin) = (widen(&mut cursor, self.index), self.check.margin as i64);
        let limit = match self.check.bound {
            Some(bound) => {
                let margin = cursor.ins().iconst(types::I64, margin);
                cursor.ins().isub(bound, margin)
            }
            None => cursor.ins().iconst(types::I64, margin.wrapping_neg()),
        };
        let fails = cursor.ins().icmp(IntCC::UnsignedGreaterThan, index, limit);
        let start = cursor.ins().iadd(self.base, index);
        let null = cursor.ins().iconst(types::I64, 0);

        // Cranelift merges the guards that come out equal, and sinks each to its first use.
        for &Member { inst, offset } in &self.members {
            let anchor = self.anchor(offset);
            let pointer = add(&mut cursor, start, anchor);
            let guarded = cursor.ins().select_spectre_guard(fails, null, pointer);
            redirect(&mut cursor.func.dfg, inst, guarded, (offset - anchor) as i32);
        }
    }
}
