//! The linear memories behind a function's alias regions.

use super::Access;
use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{
    AliasRegion, ArgumentPurpose, DataFlowGraph, Function, Type, Value, types,
};
use wasmtime_hook::hook::environ::{IndexType, MemoryKind, MemoryTunables};
use wasmtime_hook::hook::{Definition, Environment, Memory, RegionKind};

/// What the engine's settings and its type say about a linear memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heap {
    pub region: AliasRegion,
    pub index_type: Type,
    pub is_shared: bool,
    pub may_move: bool,
    /// Its length is never less.
    pub minimum: u64,
    /// An access that ends within this many bytes of its length is inside it, or faults.
    pub guard_size: u64,
    /// The same holds for one that ends within this many bytes of its base.
    pub reserved: u64,
    /// An access needs no check if it ends within this many bytes of its index.
    pub headroom: u64,
}

impl Heap {
    fn new(memory: &Memory, env: &Environment<'_>) -> Self {
        let tunables = MemoryTunables::new(env.tunables, MemoryKind::LinearMemory);
        let (ty, page_size_log2) = (memory.ty, env.isa.page_size_align_log2());
        let minimum = ty.minimum_byte_size().unwrap_or(0);
        let (guard_size, reserved) = if ty.can_use_virtual_memory(env.tunables, page_size_log2) {
            let guard_size = tunables.guard_size();
            (guard_size, tunables.reservation().max(minimum).saturating_add(guard_size))
        } else {
            (0, minimum)
        };
        let (region, may_move) = (memory.region, ty.memory_may_move(&tunables));
        let headroom = if ty.can_elide_bounds_check(&tunables, page_size_log2) {
            tunables.reservation() + guard_size - u64::from(u32::MAX)
        } else {
            0
        };
        let index_type = if ty.idx_type == IndexType::I64 { types::I64 } else { types::I32 };
        Self {
            region,
            index_type,
            is_shared: ty.shared,
            may_move,
            minimum,
            guard_size,
            reserved,
            headroom,
        }
    }
}

/// A function's regions, decoded.
pub(crate) struct Heaps<'a> {
    pub env: &'a Environment<'a>,
    pub vmctx: Option<Value>,
    /// In the order of the module's memories.
    heaps: Vec<Heap>,
    regions: PrimaryMap<AliasRegion, (RegionKind, Option<Heap>)>,
}

impl<'a> Heaps<'a> {
    pub(crate) fn new(func: &Function, env: &'a Environment<'a>) -> Self {
        let heaps: Vec<_> = env.origin.memories.iter().map(|it| Heap::new(it, env)).collect();
        let regions = func.dfg.alias_regions.iter().map(|(region, data)| {
            let mut inside = heaps.iter().filter(|heap| heap.region == region);
            let only = inside.next().filter(|_| inside.next().is_none());
            (RegionKind::of(data.user_id), only.copied().filter(|_| !env.origin.has_foreign_code))
        });
        let (regions, vmctx) = (regions.collect(), func.special_param(ArgumentPurpose::VMContext));
        Self { env, vmctx, heaps, regions }
    }

    /// Whether ordinary accesses to some memory have explicit bounds checks.
    pub(crate) fn have_checks(&self) -> bool {
        self.heaps.iter().any(|heap| heap.headroom == 0)
    }

    pub(crate) fn kind(&self, region: AliasRegion) -> RegionKind {
        self.regions.get(region).map_or(RegionKind::Other, |&(kind, _)| kind)
    }

    pub(crate) fn kind_of(&self, access: &Access) -> RegionKind {
        access.region().map_or(RegionKind::Other, |region| self.kind(region))
    }

    /// The memory that an access goes to, if its region holds no other.
    pub(crate) fn behind(&self, access: &Access) -> Option<&Heap> {
        self.regions.get(access.region()?)?.1.as_ref()
    }

    /// The memory of the function's own instance whose base was loaded into `base`.
    pub(crate) fn with_base(&self, dfg: &DataFlowGraph, base: Value) -> Option<&Heap> {
        let load = |value| Access::of(dfg, dfg.value_def(value).inst()?);
        let field = |load: Access| {
            u32::try_from(load.displacement).ok().filter(|_| Some(load.pointer) == self.vmctx)
        };
        let base = load(base).filter(|load| self.kind_of(load) == RegionKind::MemoryBase)?;
        let definition = match field(base) {
            Some(offset) => Definition::Inline(offset),
            None => Definition::Indirect(field(load(base.pointer)?)?),
        };
        let index = self.env.origin.memories.iter().position(|it| it.definition == definition)?;
        Some(&self.heaps[index])
    }
}
