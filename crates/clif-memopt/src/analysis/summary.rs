//! Infers what a function's callers may assume, from its ops.

use super::accessible::byte_mask;
use super::cfg::Cfg;
use super::scan::{Kind, Object, ObjectData, ObjectKind, Op, Scan, UNKNOWN_SIZE, foreign_region};
use crate::facts::{Access, Extent, FunctionFacts, Memory};
use crate::model::release::Overflow;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::Function;

/// The facts that hold of every call to `func`, if its loops end. Regions are named only if `name_regions`. If it
/// has cycles, the scan must have been located.
pub(crate) fn summarize(
    func: &Function,
    cfg: &Cfg,
    scan: &Scan,
    name_regions: bool,
) -> Option<FunctionFacts> {
    let overflow = Overflow::of(func);
    if scan.census.inspects_frame || scan.census.has_hidden_edges || overflow == Overflow::Handler {
        return None;
    }
    let mut summary = FunctionFacts::pure();
    // The prologue loads the limit and may trap.
    summary.may_trap = overflow == Overflow::Trap;
    if overflow == Overflow::Trap {
        summary.reads = Memory::Anything;
    }
    // While it waits, another thread may read and write anything.
    if !scan.follows_wait.is_empty() {
        (summary.reads, summary.writes) = (Memory::Anything, Memory::Anything);
    }
    let returned = returned_objects(scan);
    if let [Some((object, true))] = returned[..]
        && let ObjectKind::Param { index, by_value: false, .. } = scan.objects[object].kind
    {
        summary.returns_param = Some(index);
    }
    let is_borrowed = |object: Object| {
        let data = &scan.objects[object];
        let is_returned = returned.iter().flatten().any(|it| it.0 == object);
        matches!(data.kind, ObjectKind::Param { by_value: false, .. })
            && data.escape.is_none()
            && !data.is_compared
            && (!is_returned || summary.returns_param.is_some())
    };
    let borrowed: Vec<bool> = scan.objects.keys().map(is_borrowed).collect();
    let mut touched = vec![(false, false); scan.objects.len()];
    for op in &scan.ops {
        note_op(&mut summary, scan, op);
        if !(op.is_reader() || op.is_writer()) || is_in_frame(scan, op) {
            continue;
        }
        if let Some(index) =
            op.origin.object().map(|it| it.as_u32() as usize).filter(|&it| borrowed[it])
        {
            summary.assumed_alignment = summary.assumed_alignment.max(op.alignment);
            touched[index].0 |= op.is_reader();
            touched[index].1 |= op.is_writer();
        } else {
            let region = op.region.expand().filter(|&it| name_regions && it != foreign_region());
            let memory = if op.is_reader() { &mut summary.reads } else { &mut summary.writes };
            include(memory, region.map(|it| func.dfg.alias_regions[it].user_id));
        }
    }
    for ((object, data), (reads, writes)) in scan.objects.iter().zip(touched) {
        if let (true, ObjectKind::Param { index, .. }) =
            (borrowed[object.as_u32() as usize], data.kind)
        {
            let extent = extent(data);
            let access = match (reads, writes, extent) {
                (false, false, _) => Access::Unused,
                (true, false, _) => Access::Read,
                (true, true, _) => Access::ReadWrite,
                (.., Extent::Bytes(size)) if initializes(cfg, scan, object, size) => {
                    Access::Initialize
                }
                _ => Access::Write,
            };
            summary = summary
                .borrows(index, access, extent)
                .readable(index, data.readable)
                .writable(index, data.writable);
        }
    }
    Some(summary)
}

fn note_op(summary: &mut FunctionFacts, scan: &Scan, op: &Op) {
    // An allocator has state of its own, and a volatile access must never be dropped or cached.
    let is_allocation =
        matches!(op.kind, Kind::Free | Kind::Zero | Kind::Reset) && op.address.is_some();
    if op.kind == Kind::Opaque || is_allocation || op.is_volatile {
        (summary.reads, summary.writes) = (Memory::Anything, Memory::Anything);
    }
    let leaves = matches!(op.kind, Kind::Opaque | Kind::Call { leaves: true });
    summary.may_diverge |= leaves;
    summary.may_trap |=
        leaves || op.kind == Kind::Trap || (op.trap.is_some() && scan.slot_of(op).is_none());
}

fn is_in_frame(scan: &Scan, op: &Op) -> bool {
    let kind = op.origin.object().map(|it| scan.objects[it].kind);
    let is_own_copy = matches!(kind, Some(ObjectKind::Param { by_value: true, .. }))
        && op.origin.offset().is_some()
        && op.size != UNKNOWN_SIZE;
    is_own_copy || scan.slot_of(op).is_some()
}

/// The different objects that the first result may point into, each with whether to its start.
fn returned_objects(scan: &Scan) -> Vec<Option<(Object, bool)>> {
    let returns = scan.ops.iter().filter(|op| op.kind == Kind::Return);
    let origins = returns.map(|op| op.value.map(|it| scan.origin(it)).unwrap_or_default());
    let mut objects: Vec<_> =
        origins.map(|it| Some((it.object()?, it.offset() == Some(0)))).collect();
    objects.sort_unstable();
    objects.dedup();
    objects
}

fn include(memory: &mut Memory, region: Option<u32>) {
    const MOST_REGIONS: usize = 8;
    match (&mut *memory, region) {
        (Memory::Nothing, Some(id)) => *memory = Memory::Regions(vec![id]),
        (Memory::Regions(ids), Some(id)) if ids.contains(&id) => {}
        (Memory::Regions(ids), Some(id)) if ids.len() < MOST_REGIONS => ids.push(id),
        _ => *memory = Memory::Anything,
    }
}

fn extent(data: &ObjectData) -> Extent {
    match u32::try_from(data.accessed.end.max(0)) {
        Ok(size) if !data.is_indexed && data.accessed.start >= 0 => Extent::Bytes(size),
        _ => Extent::Unknown,
    }
}

/// Whether every return comes after writes to all of an object's first `size` bytes.
fn initializes(cfg: &Cfg, scan: &Scan, object: Object, size: u32) -> bool {
    if size > u64::BITS {
        return false;
    }
    // Nothing is carried into a cycle, which spares a fixed point.
    let mut written = cfg.table(0);
    cfg.nodes().all(|node| {
        let edges = cfg.predecessors(node).iter();
        let arriving = edges.map(|edge| if edge.from() < node { written[edge.from()] } else { 0 });
        let mut bytes: u64 = arriving.reduce(|a, b| a & b).unwrap_or(0);
        let is_complete = scan.ops[scan.ops_in(node)].iter().all(|op| {
            let is_certain =
                matches!(op.kind, Kind::Store | Kind::CopyTo | Kind::Fill | Kind::Init);
            if let (true, Some(start)) =
                (is_certain && op.origin.object() == Some(object), op.origin.offset())
            {
                bytes |= byte_mask(start as u32, start as u32 + op.size);
            }
            op.kind != Kind::Return || bytes == byte_mask(0, size)
        });
        written[node] = bytes;
        is_complete
    })
}
