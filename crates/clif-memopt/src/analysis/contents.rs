//! What a few bytes of memory are known to hold, from the accesses just before a point.

use super::accessible::{Point, byte_mask};
use super::address::Base;
use super::alias::{Place, Provenance};
use super::cfg::Cfg;
use super::dominators::Dominators;
use super::index::{Node, OpIndex};
use super::scan::{Kind, Scan};
use crate::model::bytes::{Bytes, Part, Parts, clip};
use cranelift_codegen::ir::Function;

/// What a search found.
pub(crate) enum Contents {
    /// The bytes, and the last op looked at, which supplied some of them.
    Known(Parts, OpIndex),
    /// The op at this position may have changed them.
    Clobbered(OpIndex),
    /// Nothing since the start of this node has touched them.
    Untouched(Node),
    /// Another thread may have changed them while a loop waited.
    AfterWait,
    /// The search gave up.
    Unknown,
}

/// A backward search for the bytes of one place.
pub(crate) struct Search<'a> {
    pub(crate) func: &'a Function,
    pub(crate) cfg: &'a Cfg,
    /// Needed to step over joins.
    pub(crate) dominators: Option<&'a Dominators>,
    pub(crate) scan: &'a mut Scan,
    /// How many more ops and blocks it may look at.
    pub(crate) steps: u32,
    /// Whether a source must also show that a load of the place would not trap.
    pub(crate) must_prove: bool,
    /// The first join that it has stepped over although a load on the way there may know the bytes.
    /// Nothing has touched them since.
    pub(crate) passed_join: Option<Node>,
}

/// How far up a search may go.
#[derive(Clone, Copy)]
pub(crate) enum Within {
    Block,
    /// Up to the nearest join.
    StraightLine,
    /// Up to the nearest loop header, or the nearest join on the way to which the bytes may change.
    Dominators,
}

impl Search<'_> {
    pub(crate) fn contents(&mut self, from: Point, place: &Place, within: Within) -> Contents {
        self.through_copies(from, place, within, 2)
    }

    fn through_copies(
        &mut self,
        from: Point,
        place: &Place,
        within: Within,
        copies: u32,
    ) -> Contents {
        let Point { mut node, mut at } = from;
        let mut parts = Parts::new();
        let mut missing = byte_mask(0, place.size);
        let def_node = self.scan.def_node(place);
        loop {
            let first = self.scan.ops_in(node).start;
            while at > first {
                at -= 1;
                let Some(steps) = self.steps.checked_sub(1) else { return Contents::Unknown };
                self.steps = steps;
                let kind = self.scan.ops[at].kind;
                if matches!(kind, Kind::Gone | Kind::Trap | Kind::Call { .. } | Kind::Read) {
                    continue;
                }
                self.scan.relocate(self.func, self.cfg, at);
                if kind == Kind::Load && self.scan.places[at].base != place.base {
                    continue;
                }
                if kind != Kind::Load && !self.scan.may_write(at, place) {
                    continue;
                }
                if kind == Kind::CopyTo
                    && !self.scan.ops[at].is_move
                    && self.scan.places[at - 1].covers(place)
                {
                    continue;
                }
                if kind == Kind::CopyTo && parts.is_empty() && copies > 0 {
                    return self.copied(at, place, within, copies - 1);
                }
                match self.supply(at, place) {
                    Some(part) => take(&mut parts, &mut missing, part),
                    None if kind == Kind::Load => continue,
                    None => return Contents::Clobbered(at),
                }
                if missing == 0 {
                    parts.sort_unstable_by_key(|it| it.at);
                    return Contents::Known(clip(&parts, 0, place.size), at);
                }
            }
            match self.cfg.predecessors(node) {
                _ if self.scan.is_changed_by_wait(node, place) => return Contents::AfterWait,
                [_, _, ..]
                    if let (Within::Dominators, Some(dominators)) = (within, self.dominators)
                        && node != def_node
                        && self.can_step_over(dominators, node, place, parts.is_empty()) =>
                {
                    Point { node, at } = self.scan.end_of(dominators.parent(node));
                }
                [edge] if !matches!(within, Within::Block) && node != def_node => {
                    let Some(steps) = self.steps.checked_sub(1) else { return Contents::Unknown };
                    self.steps = steps;
                    Point { node, at } = self.scan.end_of(edge.from());
                }
                _ if parts.is_empty() => return Contents::Untouched(node),
                _ => return Contents::Unknown,
            }
        }
    }

    /// Whether the bytes stay as they are from the end of a join's dominator to its start.
    fn can_step_over(
        &mut self,
        dominators: &Dominators,
        join: Node,
        place: &Place,
        is_untouched: bool,
    ) -> bool {
        if self.cfg.is_header(join) || !dominators.is_reducible || self.steps == 0 {
            return false;
        }
        self.steps -= 1;
        let (may_write, may_load) = self.scan.accesses_before((self.cfg, dominators), join, place);
        if is_untouched && may_load && !may_write {
            self.passed_join.get_or_insert(join);
        }
        !may_write
    }

    /// The bytes of `place` that the op at `at` surely leaves there.
    #[inline]
    fn supply(&self, at: OpIndex, place: &Place) -> Option<Part> {
        let (op, source, dfg) = (&self.scan.ops[at], &self.scan.places[at], &self.func.dfg);
        if self.scan.renews(at, place) {
            // An allocator may have returned null.
            let is_slot = self.scan.slot_of(op).is_some() && place.guard == Base::ZERO;
            let bytes = match op.kind {
                Kind::Zero if !self.must_prove => Bytes::ZERO,
                Kind::Reset if is_slot || !self.must_prove => Bytes::Undefined,
                _ => return None,
            };
            return Some(Part::whole(place.size, bytes));
        }
        let (start, end) = place.shared_with(source)?;
        if self.must_prove && place.guard != Base::ZERO && place.guard != source.guard {
            return None;
        }
        let bytes = match op.kind {
            // Loading again is no slower than taking a vector apart, or joining loaded pieces.
            Kind::Load if end - start < place.size => return None,
            Kind::Load if place.size < source.size && dfg.value_type(op.value()).is_vector() => {
                return None;
            }
            Kind::Load if !op.holds_bytes(dfg) => return None,
            Kind::Load if self.scan.is_probing_poll(self.cfg, op) => return None,
            Kind::Load | Kind::Store => Bytes::of(dfg, op.value()),
            Kind::Fill => Bytes::filled_with(dfg, op.value()),
            _ => return None,
        };
        let skipped = (source.distance_to(place)? + i64::from(start)) as u32;
        Some(Part { at: start, len: end - start, bytes: bytes.skip(skipped) })
    }

    /// Bytes that a copy wrote are those that its source held.
    fn copied(&mut self, at: OpIndex, place: &Place, within: Within, copies: u32) -> Contents {
        let is_guarded = self.must_prove && place.guard != Base::ZERO;
        let Some(inside) = self.scan.places[at].offset_of(place).filter(|_| !is_guarded) else {
            return Contents::Clobbered(at);
        };
        self.scan.relocate(self.func, self.cfg, at - 1);
        let source = self.scan.places[at - 1].slice(inside.into(), place.size);
        // What lies above the copy says nothing of its destination.
        let passed_join = self.passed_join;
        let contents = self.through_copies(self.scan.point(at - 1), &source, within, copies);
        self.passed_join = passed_join;
        match contents {
            known @ Contents::Known(..) => known,
            Contents::Untouched(Node::ENTRY) if self.scan.is_in_slot(&source) => {
                Contents::Known(Parts::new(), at)
            }
            _ => Contents::Clobbered(at),
        }
    }
}

impl Scan {
    pub(crate) fn is_in_slot(&self, place: &Place) -> bool {
        matches!(place.provenance, Provenance::Distinct(it) if self.objects[it].slot().is_some())
    }
}

/// Adds the bytes of `part` that no later op has supplied.
fn take(parts: &mut Parts, missing: &mut u64, part: Part) {
    let mut wanted = *missing & byte_mask(part.at, part.end());
    *missing &= !wanted;
    while wanted != 0 {
        let at = wanted.trailing_zeros();
        let len = (wanted >> at).trailing_ones();
        parts.push(Part { at, len, bytes: part.bytes.skip(at - part.at) });
        wanted &= !byte_mask(at, at + len);
    }
}
