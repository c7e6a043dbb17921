//! What Wasmtime's alias regions stand for.

use crate::alias_region::{AliasRegionKey as Key, VmType};
use cranelift_entity::EntityRef;

/// The kind of memory in an alias region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionKind {
    /// One private linear memory, or all the imported and exported ones.
    LinearMemory,
    /// The elements of tables.
    Table,
    /// Every GC object.
    GcHeap,
    /// A data or element segment.
    Segment,
    /// The fields that hold the bases of memories.
    MemoryBase,
    /// The fields that hold the lengths of memories.
    MemoryLength,
    /// The engine's epoch, which another thread advances.
    EpochCounter,
    /// The embedder's own data, as a component's unsafe intrinsics reach it.
    Host,
    /// Globals, stack slots and the rest of the runtime's fields.
    Other,
}

impl RegionKind {
    /// Decodes a region's `user_id`.
    pub fn of(user_id: u32) -> Self {
        let field = |ty| Key::Vm { ty, offset: 0 };
        let module = EntityRef::new(0);
        let kinds = [
            (Key::PublicMemory, Self::LinearMemory),
            (Key::DefinedMemory { module, index: EntityRef::new(0) }, Self::LinearMemory),
            (Key::PublicTable, Self::Table),
            (Key::DefinedTable { module, index: EntityRef::new(0) }, Self::Table),
            (Key::GcHeap, Self::GcHeap),
            (Key::DataSegment, Self::Segment),
            (Key::ElementSegment, Self::Segment),
            (field(VmType::VMMemoryDefinition), Self::MemoryLength),
            (field(VmType::EpochCounter), Self::EpochCounter),
            (Key::UnsafeIntrinsicMemory, Self::Host),
        ];
        if user_id == field(VmType::VMMemoryDefinition).into_raw() {
            return Self::MemoryBase;
        }
        let found = kinds.into_iter().find(|(key, _)| key.into_raw() == user_id & Key::KIND_MASK);
        found.map_or(Self::Other, |(_, kind)| kind)
    }
}
