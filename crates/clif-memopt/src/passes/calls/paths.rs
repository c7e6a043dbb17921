//! Follows every path from a call to the first op that it cannot be delayed past.

use crate::limits;
use crate::unit::Unit;
use smallvec::SmallVec;

/// The first op after `start`, on each path, for which `can_pass` fails. Each such op comes only
/// after `start`, and after none of the others. There is no answer if a path goes round a loop.
pub(super) fn stops(
    unit: &mut Unit,
    start: usize,
    mut can_pass: impl FnMut(&mut Unit, usize) -> bool,
) -> Option<SmallVec<[usize; 2]>> {
    let mut points =
        SmallVec::<[(usize, usize); 8]>::from_slice(&[(unit.scan.ops[start].node(), start + 1)]);
    let (mut stops, mut steps) = (SmallVec::<[usize; 2]>::new(), 0);
    while let Some((node, first)) = points.pop() {
        let ops = first..unit.scan.ops_in(node).end;
        let found = ops.clone().take(limits::CALL_DELAY_OPS).find(|&at| !can_pass(unit, at));
        steps += 1 + found.unwrap_or(ops.end) - first;
        let goes_on = unit.cfg.successors(node).min().is_some_and(|it| it > node);
        match found {
            _ if steps > limits::CALL_DELAY_OPS => return None,
            Some(at) if stops.contains(&at) => {}
            Some(at) => stops.push(at),
            None if goes_on => {
                points.extend(unit.cfg.successors(node).map(|it| (it, unit.scan.ops_in(it).start)));
            }
            None => return None,
        }
    }
    unit.gate.spend(steps).then_some(())?;
    let follows =
        |&stop: &usize| unit.scan.all_between(unit.cfg, start, stop, |at| !stops.contains(&at));
    stops.iter().all(follows).then_some(stops)
}
