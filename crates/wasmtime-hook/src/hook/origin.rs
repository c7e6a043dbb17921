//! What a function's IR does not say about its module.

use crate::func_environ::FuncEnvironment;
use cranelift_codegen::ir::{AliasRegion, Function};
use std::collections::BTreeSet;
use wasmtime_environ::{MemoryIndex, ModuleTranslation, StaticModuleIndex};

/// Where the code of a function came from.
#[derive(Clone, Debug)]
pub struct Origin {
    module: StaticModuleIndex,
    /// The linear memories of the function's own module.
    pub memories: Vec<Memory>,
    /// The `user_id`s of the regions that hold a shared memory, for inlined code too.
    pub shared_regions: BTreeSet<u32>,
    /// Whether code from outside the module was inlined. It uses other memories, possibly under
    /// the same regions.
    pub has_foreign_code: bool,
}

/// A linear memory.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// Its limits, index type and page size, and whether it is shared.
    pub ty: wasmtime_environ::Memory,
    /// Its region in the function. All imported and exported memories have the same one.
    pub region: AliasRegion,
    /// Where its base and length are kept.
    pub definition: Definition,
}

/// The place of a `VMMemoryDefinition`, which starts with the memory's base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// At this offset in the `vmctx`.
    Inline(u32),
    /// Behind the pointer at this offset in the `vmctx`.
    Indirect(u32),
}

impl Origin {
    pub(crate) fn new(
        translation: &ModuleTranslation<'_>,
        env: &mut FuncEnvironment<'_>,
        func: &mut Function,
    ) -> Self {
        let memories = translation.module.memories.iter().map(|(index, &ty)| Memory {
            ty,
            region: env.memory_alias_region(func, index),
            definition: definition(translation, env, index),
        });
        let memories: Vec<_> = memories.collect();
        let shared = memories.iter().filter(|memory| memory.ty.shared);
        let shared_regions = shared.map(|it| func.dfg.alias_regions[it.region].user_id).collect();
        let module = translation.module_index();
        Self { module, memories, shared_regions, has_foreign_code: false }
    }

    /// Notes that `callee` was inlined. An intrinsic has no origin.
    pub(crate) fn absorb(&mut self, callee: Option<&Self>) {
        self.has_foreign_code |=
            callee.is_none_or(|callee| callee.has_foreign_code || callee.module != self.module);
        self.shared_regions.extend(callee.into_iter().flat_map(|callee| &callee.shared_regions));
    }
}

fn definition(
    translation: &ModuleTranslation<'_>,
    env: &FuncEnvironment<'_>,
    index: MemoryIndex,
) -> Definition {
    let (module, offsets) = (&translation.module, &env.offsets);
    match module.defined_memory_index(index) {
        None => Definition::Indirect(offsets.vmctx_vmmemory_import_from(index)),
        Some(defined) if module.memories[index].shared => {
            Definition::Indirect(offsets.vmctx_vmmemory_pointer(defined))
        }
        Some(defined) => Definition::Inline(
            offsets.vmctx_vmmemory_definition(module.owned_memory_index(defined)),
        ),
    }
}
