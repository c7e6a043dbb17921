//! Rewrites of the graph. Folding and threading are part of the walk in `simplify`, which promotion
//! takes too.

mod cold;
mod rotate;
mod selects;
mod shape;

pub(crate) use cold::mark as mark_cold;
pub(crate) use rotate::run as rotate_loops;
pub(crate) use shape::run as shape;

use super::Changed;
use crate::simplify::Simplifier;
use crate::unit::Unit;

/// Takes that walk with nothing to promote.
pub(crate) fn simplify(unit: &mut Unit, simplifier: &mut Simplifier) -> Changed {
    simplifier.reset();
    Changed::by_walk(simplifier.run(unit, |_, _, _, _| {}))
}
