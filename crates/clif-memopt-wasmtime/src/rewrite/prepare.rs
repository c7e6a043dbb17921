//! The one walk over a function before the library runs.

use super::addresses::Shortener;
use super::in_bounds::Marks;
use crate::ir::{Access, Address, Extents, Guard, Heaps, Position, Walk};
use crate::triage::Triage;
use cranelift_codegen::ir::{Function, Inst, InstructionData};
use wasmtime_hook::hook::RegionKind;

/// What the walk found.
#[derive(Default)]
pub(crate) struct Findings {
    pub marks: Marks,
    pub triage: Triage,
}

/// Shortens addresses on the way. The graph of blocks stays as it is.
pub(crate) fn run(func: &mut Function, heaps: &Heaps<'_>, walk: &Walk) -> Findings {
    let mut visitor = Visitor::default();
    for at in walk.blocks(func) {
        visitor.found.triage.forget();
        let mut next = func.layout.first_inst(at.block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            match func.dfg.insts[inst] {
                InstructionData::Load { flags, .. } if func.dfg.mem_flags[flags].can_move() => {
                    visitor.shortener.constant_load(func, heaps, inst);
                }
                InstructionData::Load { .. } | InstructionData::Store { .. } => {
                    visitor.access(func, heaps, inst, at);
                }
                InstructionData::Call { .. } | InstructionData::CallIndirect { .. } => {
                    visitor.found.triage.forget();
                }
                _ => {}
            }
        }
    }
    visitor.found
}

#[derive(Default)]
struct Visitor {
    extents: Extents,
    shortener: Shortener,
    found: Findings,
}

impl Visitor {
    fn access(&mut self, func: &mut Function, heaps: &Heaps<'_>, inst: Inst, at: Position<'_>) {
        let Some(access) = Access::of(&func.dfg, inst) else { return };
        let kind = heaps.kind_of(&access);
        let is_in_bounds = match kind {
            RegionKind::LinearMemory => self.linear(func, heaps, &access, at) == Some(true),
            RegionKind::GcHeap => {
                self.found.triage.note_object();
                false
            }
            RegionKind::Table | RegionKind::Segment => false,
            _ => return,
        };
        self.found.marks.note(&access, kind, is_in_bounds);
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
