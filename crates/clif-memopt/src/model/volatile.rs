//! The mark by which a frontend says that one access is volatile.

use super::release;
use cranelift_codegen::ir::{AliasRegion, AliasRegionData, DataFlowGraph, Function, MemFlagsData};

/// The description of an alias region that is only a mark.
const MARK: &str = "volatile";

/// Makes the flags of a load or store of `func` say that it is volatile. Such an access is never
/// removed, added, merged or reordered with another, in a stack slot either.
///
/// Where Cranelift has a `volatile` flag, this sets it. Elsewhere the mark is an alias region whose
/// description is `volatile`. It takes the place of any region that `flags` had, and does not
/// promise that the bytes are apart from others.
///
/// ```
/// use cranelift_codegen::ir::{Function, MemFlagsData};
///
/// let mut func = Function::new();
/// let flags = clif_memopt::volatile(&mut func, MemFlagsData::new());
/// // builder.ins().store(flags, value, address, 0);
/// ```
pub fn volatile(func: &mut Function, flags: MemFlagsData) -> MemFlagsData {
    if release::HAS_VOLATILE_FLAG {
        release::with_volatile(flags)
    } else {
        flags.with_alias_region(Some(declare_mark(&mut func.dfg)))
    }
}

#[inline]
pub(crate) fn is_mark(dfg: &DataFlowGraph, region: AliasRegion) -> bool {
    dfg.alias_regions[region].description == MARK
}

/// One of the function's marks. A frontend may have declared several.
pub(crate) fn find_mark(dfg: &DataFlowGraph) -> Option<AliasRegion> {
    dfg.alias_regions.iter().find(|it| it.1.description == MARK).map(|it| it.0)
}

/// The function's mark. A new one takes its id from the top, far from the frontend's own.
pub(crate) fn declare_mark(dfg: &mut DataFlowGraph) -> AliasRegion {
    find_mark(dfg).unwrap_or_else(|| {
        let free = (0..=u32::MAX).rev().find(|&id| !dfg.alias_regions.contains(id));
        let user_id = free.expect("a function has fewer regions than there are ids");
        dfg.alias_regions.insert(AliasRegionData { user_id, description: MARK.into() })
    })
}

/// The function's regions other than the mark.
pub(crate) fn real_regions(dfg: &DataFlowGraph) -> impl Iterator<Item = AliasRegion> {
    dfg.alias_regions.iter().map(|it| it.0).filter(|&it| !is_mark(dfg, it))
}
