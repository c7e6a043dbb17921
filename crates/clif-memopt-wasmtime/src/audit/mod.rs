//! Checks, on the output IR, that no Spectre guard was lost or weakened.
//!
//! Such a fault changes nothing that a program can see, so no test that runs code could find it.
//! The audit runs whenever Cranelift's verifier does.

use crate::ir::{Access, Address, Guard, Heap, Heaps, NULL_PAGE, is_narrow, root_of};
use cranelift_codegen::ir::{AliasRegion, DataFlowGraph, Function, Inst, Opcode, Value};
use cranelift_codegen::verifier::VerifierErrors;
use cranelift_codegen::{CodegenError, CodegenResult};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use wasmtime_hook::hook::RegionKind;

type Verdict = Result<(), &'static str>;

/// What Wasmtime guarded.
#[derive(Default)]
pub(crate) struct Audit {
    accesses: FxHashSet<Inst>,
    /// For each guarded pointer, the region and the span of the bytes reached through it.
    spans: FxHashMap<Value, (Option<AliasRegion>, Range<i64>)>,
}

impl Audit {
    pub(crate) fn before(func: &Function) -> Self {
        let mut audit = Self::default();
        for access in accesses(func) {
            let (root, bytes) = bytes_of(&func.dfg, &access);
            if Guard::of(&func.dfg, root).is_some() {
                audit.accesses.insert(access.inst);
                let (_, span) = audit.spans.entry(root).or_insert((access.region(), bytes.clone()));
                *span = span.start.min(bytes.start)..span.end.max(bytes.end);
            }
        }
        audit
    }

    pub(crate) fn after(&self, func: &Function, heaps: &Heaps<'_>) -> CodegenResult<()> {
        let mut errors = VerifierErrors::new();
        for access in accesses(func) {
            if let Err(fault) = self.judge(&func.dfg, heaps, &access) {
                errors.report((access.inst, format!("clif-memopt made an access that {fault}")));
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(CodegenError::Verifier(errors)) }
    }

    fn judge(&self, dfg: &DataFlowGraph, heaps: &Heaps<'_>, access: &Access) -> Verdict {
        let (root, bytes) = bytes_of(dfg, access);
        let opcode = dfg.value_def(root).inst().map(|inst| dfg.insts[inst].opcode());
        let on_stack = opcode == Some(Opcode::StackAddr);
        require(access.region().is_some() || on_stack, "has no region")?;
        let Some(guard) = Guard::of(dfg, root) else {
            require(!self.accesses.contains(&access.inst), "has lost its guard")?;
            return heaps.behind(access).map_or(Ok(()), |heap| unguarded(dfg, heaps, heap, access));
        };
        let original = self.spans.get(&root);
        if let Some((region, span)) = original {
            require(*region == access.region(), "has another memory's region")?;
            if span.start <= bytes.start && bytes.end <= span.end {
                return Ok(());
            }
        }
        if heaps.kind_of(access) == RegionKind::LinearMemory {
            guarded(dfg, heaps, guard, access, bytes)
        } else {
            // We read no checks of tables and GC objects. A new guard there is a copied one.
            require(original.is_none(), "reaches past its guard")
        }
    }
}

/// Judges an access to linear memory by what its guard's condition covers.
fn guarded(
    dfg: &DataFlowGraph,
    heaps: &Heaps<'_>,
    guard: Guard,
    access: &Access,
    bytes: Range<i64>,
) -> Verdict {
    require(bytes.start >= 0 && bytes.end <= NULL_PAGE as i64, "could leave the null page")?;
    let (address, check) = guard.decode(dfg).ok_or("has a guard on another address")?;
    let by_base = heaps.with_base(dfg, address.base);
    let in_region = by_base.is_none_or(|heap| Some(heap.region) == access.region());
    require(in_region, "has another memory's region")?;

    let heap = by_base.or(heaps.behind(access));
    // Of an unknown memory we know only the settings, which are the engine's.
    let (tunables, unknown) = (heaps.env.tunables, heap.is_none());
    let beyond_check = match check.bound {
        Some(_) => heap.map_or(tunables.memory_guard_size, |heap| heap.guard_size),
        None => heap.map_or(u64::MAX, |heap| heap.reserved),
    };
    let end = i128::from(address.offset) + i128::from(bytes.end);
    require(end <= check.margin + i128::from(beyond_check), "reaches past its guard")?;

    let minimum = heap.map_or(0, |heap| heap.minimum.into());
    let may_wrap = check.bound.is_some() && !check.adds_to_index && check.margin > minimum.max(1);
    require(unknown || !may_wrap, "has a guard whose limit could wrap")
}

/// Wasmtime omits the guard if it is told to, or if no index can take the access out of bounds.
fn unguarded(dfg: &DataFlowGraph, heaps: &Heaps<'_>, heap: &Heap, access: &Access) -> Verdict {
    if !heaps.env.isa.flags().enable_heap_access_spectre_mitigation() {
        return Ok(());
    }
    let address = Address::of(dfg, access.pointer).ok_or("needs a guard and has none")?;
    let reach = match address.index {
        Some(index) if is_narrow(dfg, index) => heap.headroom,
        Some(_) => 0,
        None => heap.reserved,
    };
    let end = (address.offset + access.size).checked_add_signed(access.displacement);
    require(end.is_some_and(|end| end <= reach), "needs a guard and has none")
}

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

fn accesses(func: &Function) -> impl Iterator<Item = Access> {
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    insts.filter_map(|inst| Access::of(&func.dfg, inst))
}

fn bytes_of(dfg: &DataFlowGraph, access: &Access) -> (Value, Range<i64>) {
    let (root, start) = root_of(dfg, access);
    (root, start..start.saturating_add_unsigned(access.size))
}

#[cfg(test)]
mod tests;
