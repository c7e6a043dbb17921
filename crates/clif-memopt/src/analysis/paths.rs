//! Bounded walks over all the ops that can run just before a point.

use super::accessible::Point;
use super::alias::Place;
use super::cfg::Cfg;
use super::index::{Node, OpIndex};
use super::scan::Scan;
use crate::limits;
use smallvec::SmallVec;

/// What a walk should do at an op.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Continue,
    /// This path ends well here.
    Stop,
    Fail,
}

/// How a walk ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Walked {
    /// Every path was stopped.
    Stopped,
    /// Every path was stopped or came to the function's entry, and some did the latter.
    ReachedEntry,
    Failed,
}

impl Scan {
    /// The node before whose start a place's address means nothing, or something else.
    pub(crate) fn def_node(&self, place: &Place) -> Node {
        let bases = &self.addresses.bases;
        bases[place.base].def_node.max(bases[place.guard].def_node)
    }

    /// Visits the ops before `from` on every path, nearest first, not going past the start of
    /// `def_node`. Round a cycle that includes the ops from `from` on.
    pub(crate) fn walk_back(
        &self,
        cfg: &Cfg,
        from: Point,
        def_node: Node,
        mut visit: impl FnMut(OpIndex) -> Verdict,
    ) -> Walked {
        let mut points = SmallVec::<[Point; limits::WALK_NODES]>::from_slice(&[from]);
        let (mut next, mut visits, mut outcome) = (0, 0, Walked::Stopped);
        'paths: while let Some(&Point { node, at }) = points.get(next) {
            next += 1;
            for at in self.ops_in(node).start.until(at).rev() {
                visits += 1;
                match visit(at) {
                    Verdict::Stop => continue 'paths,
                    Verdict::Continue if visits < limits::WALK_OPS => {}
                    _ => return Walked::Failed,
                }
            }
            if node == Node::ENTRY {
                outcome = Walked::ReachedEntry;
            } else if node == def_node || self.follows_wait(node) {
                return Walked::Failed;
            }
            for edge in cfg.predecessors(node) {
                if !points[1..].iter().any(|it| it.node == edge.from()) {
                    if points.len() == limits::WALK_NODES {
                        return Walked::Failed;
                    }
                    points.push(self.end_of(edge.from()));
                }
            }
        }
        outcome
    }

    /// Whether `earlier` runs before `later` on every path, with only harmless ops in between.
    /// A path that runs `later` again on the way is included.
    pub(crate) fn all_between(
        &self,
        cfg: &Cfg,
        earlier: OpIndex,
        later: OpIndex,
        mut is_harmless: impl FnMut(OpIndex) -> bool,
    ) -> bool {
        let walked =
            self.walk_back(cfg, self.point(later), self.ops[earlier].node(), |at| match at {
                _ if at == earlier => Verdict::Stop,
                _ if is_harmless(at) => Verdict::Continue,
                _ => Verdict::Fail,
            });
        walked == Walked::Stopped
    }

    /// The one op that is the last to write any of `place` on every path to the op at `before`.
    pub(crate) fn last_writer(&self, cfg: &Cfg, before: OpIndex, place: &Place) -> Option<OpIndex> {
        let mut writer = None;
        let walked = self.walk_back(cfg, self.point(before), self.def_node(place), |at| match self
            .may_write(at, place)
        {
            false => Verdict::Continue,
            true if *writer.get_or_insert(at) == at => Verdict::Stop,
            true => Verdict::Fail,
        });
        writer.filter(|_| walked == Walked::Stopped)
    }
}
