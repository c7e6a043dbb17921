//! Combines neighbouring accesses in a block into wider ones.
//!
//! ```text
//! istore8 v1, v0+1
//! istore8 (ushr v1, 8), v0      =>      store.i16 (bswap v1), v0
//! ```
//!
//! Stores merge if they write constants, the pieces of one value, or the bytes of neighbouring
//! loads, perhaps with some bits set or cleared. Loads merge if they are shifted and combined into
//! one integer.
//!
//! # Soundness
//!
//! The wide access touches exactly the bytes that the narrow ones did, under the same region and
//! Spectre guard, and stands where the last of them stood. Nothing in between touches those bytes
//! or can leave while they are visible. Stores merge only if none can fault, since a fault would
//! show which had been made. Loads that can fault must share a trap code and have no effect
//! between them.

mod extensions;
mod loads;
mod origins;
mod stores;
mod wide;

pub(crate) use extensions::run as extend_loads;

use crate::passes::Changed;
use crate::unit::Unit;

pub(crate) fn run(unit: &mut Unit) -> Changed {
    unit.need_places();
    unit.need_dominators();

    for node in unit.cfg.nodes() {
        if unit.scan.ops_in(node).len() > 1 {
            loads::run(unit, node);
        }
        stores::run(unit, node);
    }
    Changed::USES
}
