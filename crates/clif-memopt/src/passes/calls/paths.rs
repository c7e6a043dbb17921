//! Follows every path from a call to the first op that it cannot be delayed past.

use crate::analysis::index::OpIndex;
use crate::limits;
use crate::unit::{Ahead, Unit};
use smallvec::SmallVec;

/// The first op after `start`, on each path, for which `can_pass` fails. Each such op comes only
/// after `start`, and after none of the others. There is no answer if a path goes round a loop.
pub(super) fn stops(
    unit: &mut Unit,
    start: OpIndex,
    mut can_pass: impl FnMut(&mut Unit, OpIndex) -> bool,
) -> Option<SmallVec<[OpIndex; 2]>> {
    let (mut stops, mut has_gap) = (SmallVec::<[OpIndex; 2]>::new(), false);
    let from = unit.scan.point_after(start);
    unit.walk_forward(from, 1, limits::CALL_DELAY_OPS, |unit, ahead, pending| {
        match ahead {
            Ahead::Op(at) if !can_pass(unit, at) => {
                stops.push(at);
                return Some(0);
            }
            Ahead::Op(at) => {
                let node = unit.scan.ops[at].node();
                has_gap =
                    at + 1 == unit.scan.ops_in(node).end && unit.cfg.successors(node).len() == 0;
            }
            Ahead::Edge { from, to } => has_gap = to <= from,
        }
        (!has_gap).then_some(pending)
    })?;
    (!has_gap).then_some(())?;
    let follows =
        |&stop: &OpIndex| unit.scan.all_between(unit.cfg, start, stop, |at| !stops.contains(&at));
    stops.iter().all(follows).then_some(stops)
}
