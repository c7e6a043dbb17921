//! The one forward walk, over all that can run after a point. `Scan::walk_back` is its counterpart.

use super::Unit;
use crate::analysis::accessible::Point;
use crate::analysis::index::{Node, OpIndex, Table};
use alloc::vec::Vec;

/// One bit for each thing that a path has yet to settle. A path ends when none is left.
pub(crate) type Pending = u128;

/// What a path comes to next.
#[derive(Clone, Copy)]
pub(crate) enum Ahead {
    Op(OpIndex),
    Edge { from: Node, to: Node },
}

#[derive(Default)]
pub(super) struct Paths {
    /// For each node, the bits with which it has been entered.
    entered: Table<Node, Pending>,
    touched: Vec<Node>,
    open: Vec<(Point, Pending)>,
}

impl Unit<'_> {
    /// Follows every path from `from`. `visit` gives the bits that are still pending after an op or
    /// edge, or `None` to end the walk. Each node is entered once for each bit.
    ///
    /// Gives the number of steps, unless it ran out of them or of the budget.
    #[inline]
    pub(crate) fn walk_forward(
        &mut self,
        from: Point,
        pending: Pending,
        limit: usize,
        mut visit: impl FnMut(&mut Self, Ahead, Pending) -> Option<Pending>,
    ) -> Option<usize> {
        if self.paths.entered.len() < self.cfg.len() {
            self.paths.entered.resize(self.cfg.len(), 0);
        }
        self.paths.open.push((from, pending));
        let mut steps = 0;
        let mut step = |unit: &mut Self, ahead, pending| {
            steps += 1;
            if steps > limit { None } else { visit(unit, ahead, pending) }
        };
        'walk: while let Some((Point { node, at }, mut pending)) = self.paths.open.pop() {
            for at in at.until(self.scan.ops_in(node).end) {
                match step(self, Ahead::Op(at), pending) {
                    None => break 'walk,
                    Some(0) => continue 'walk,
                    Some(left) => pending = left,
                }
            }
            let successors = self.cfg.successors(node).len();
            for index in 0..successors {
                let to = self.cfg.successor(node, index);
                let Some(left) = step(self, Ahead::Edge { from: node, to }, pending) else {
                    break 'walk;
                };
                let new = left & !self.paths.entered[to];
                if new != 0 {
                    self.paths.entered[to] |= new;
                    self.paths.touched.push(to);
                    self.paths.open.push((self.scan.start_of(to), new));
                }
            }
        }
        let Paths { entered, touched, open } = self.paths;
        touched.drain(..).for_each(|node| entered[node] = 0);
        open.clear();
        (self.gate.spend(steps) && steps <= limit).then_some(steps)
    }
}
