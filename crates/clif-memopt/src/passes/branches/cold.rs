//! Marks the blocks that call a function which never returns, or only reports an error.
//!
//! Cranelift lays cold blocks out last, and spills there rather than on the way to them.
//!
//! # Soundness
//!
//! The mark changes no behaviour.

use crate::analysis::index::Node;
use crate::analysis::scan::Kind;
use crate::model::call::Call;
use crate::rule::Rule;
use crate::unit::Unit;

pub(crate) fn mark(unit: &mut Unit) {
    for at in unit.scan.ops_in(Node::ENTRY).end.until(unit.scan.ops.next_key()) {
        let op = unit.scan.ops[at];
        let block = unit.cfg.block(op.node());
        if matches!(op.kind, Kind::Opaque | Kind::Call { .. })
            && !unit.func.is_effectively_cold(block)
            && Call::decode(unit.func, op.inst)
                .is_some_and(|it| unit.around.callees.of(unit.func, &it).is_cold)
            && unit.allow(Rule::MarkCold, block)
        {
            unit.func.mark_cold(block);
        }
    }
}
