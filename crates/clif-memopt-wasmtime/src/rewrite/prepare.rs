//! The one walk over a function before the library runs.

use super::addresses::Shortener;
use super::heap_fields::HeapFields;
use super::in_bounds::Marks;
use crate::ir::{Access, Address, Era, Extents, Guard, Heaps, Position, Walk};
use crate::triage::Triage;
use cranelift_codegen::ir::Function;
use wasmtime_hook::hook::RegionKind;

/// What the walk found.
#[derive(Default)]
pub(crate) struct Findings {
    pub marks: Marks,
    pub triage: Triage,
}

/// Shortens addresses on the way, and if `forwards` also reuses the bases and lengths of memories.
/// The graph of blocks stays as it is.
pub(crate) fn run(func: &mut Function, heaps: &Heaps<'_>, walk: &Walk, forwards: bool) -> Findings {
    let reuses_fields =
        forwards && heaps.have_checks() && heaps.env.origin.shared_regions.is_empty();
    let mut visitor =
        Visitor { fields: reuses_fields.then(HeapFields::default), ..Visitor::default() };
    for at in walk.graph.preorder() {
        visitor.enter(walk.era(at.block));
        if let Some(fields) = &mut visitor.fields
            && heaps.env.isa.flags().enable_licm()
        {
            fields.enter(walk, at);
        }
        let mut next = func.layout.first_inst(at.block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            if let Some(access) = Access::of(&func.dfg, inst) {
                visitor.access(func, heaps, &access, at);
            } else if func.dfg.insts[inst].opcode().is_call() {
                visitor.enter(Some(inst.into()));
            }
        }
    }
    visitor.found
}

#[derive(Default)]
struct Visitor {
    era: Era,
    extents: Extents,
    fields: Option<HeapFields>,
    shortener: Shortener,
    found: Findings,
}

impl Visitor {
    /// Starts a block, or the code after a call.
    fn enter(&mut self, era: Era) {
        self.era = era;
        self.found.triage.forget();
    }

    fn access(
        &mut self,
        func: &mut Function,
        heaps: &Heaps<'_>,
        access: &Access,
        at: Position<'_>,
    ) {
        let (flags, kind) = (access.flags, heaps.kind_of(access));
        match kind {
            _ if flags.can_move() && flags.readonly() && flags.notrap() => {
                self.shortener.constant_load(func, heaps, access);
            }
            RegionKind::MemoryBase | RegionKind::MemoryLength if !access.is_store => {
                if let Some(fields) = &mut self.fields
                    && self.shortener.is_at_entry(heaps, access.pointer)
                {
                    fields.load(func, access, self.era, at);
                }
            }
            RegionKind::LinearMemory => {
                let is_in_bounds = self.linear(func, heaps, access, at) == Some(true);
                self.found.marks.note(access, kind, is_in_bounds);
            }
            // With `can_move`, a `notrap` load of an object could leave its null check behind.
            _ if flags.can_move() => {}
            RegionKind::GcHeap => {
                self.found.triage.note_object();
                self.found.marks.note(access, kind, false);
            }
            RegionKind::Table | RegionKind::Segment => self.found.marks.note(access, kind, false),
            _ => {}
        }
    }

    /// Returns whether the access is known to be in bounds.
    fn linear(
        &mut self,
        func: &mut Function,
        heaps: &Heaps<'_>,
        access: &Access,
        at: Position<'_>,
    ) -> Option<bool> {
        let guard = Guard::of(&func.dfg, access.pointer);
        let mut address = Address::of(&func.dfg, guard.map_or(access.pointer, |it| it.value))?;
        address.offset += u64::try_from(access.displacement).ok()?;
        self.found.triage.note(access, &address);

        let heap = heaps.behind(access)?;
        let index = self.extents.resolve(&func.dfg, heap, address.index, at);
        let rooted = Address { index: index.root, offset: address.offset + index.added, ..address };
        let end = rooted.offset + access.size;
        self.extents.prove(heap, index, end, at);

        // The accesses of a copy have no trap code, and share their pointer.
        if guard.is_none() && !access.flags.notrap() && end <= heap.headroom {
            self.shortener.access(func, access, rooted, at);
        }
        Some(end <= index.extent)
    }
}
