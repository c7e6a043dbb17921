//! Decides which bytes of the candidate slots to promote, and where to cut them.

use super::marks::{CUT, FIXED, IN_STORE, IN_VECTOR, Marks, SCALAR};
use super::pieces::{NO_PIECE, Piece};
use super::windows::{Window, Windows};
use crate::analysis::index::{OpIndex, Table};
use crate::analysis::scan::{Kind, Object, Op, Scan, UNKNOWN_SIZE};
use crate::analysis::{reset, restart};
use crate::limits;
use crate::model::bytes::{Bytes, WIDEST};
use crate::model::value::bytes_in;
use crate::unit::Unit;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_entity::EntityRef;

/// The longest stretch that is promoted although it is only copied or filled.
const LONGEST_COPIED: usize = 128;

/// An op that the plan concerns.
#[derive(Clone, Copy)]
pub(super) struct PlannedOp {
    pub(super) at: OpIndex,
    /// The index of its first byte, if it is in a candidate slot.
    pub(super) start: Option<u32>,
    /// For the two ends of a copy, or a load that only feeds a store, the position of the other.
    pub(super) partner: Option<OpIndex>,
    /// The piece that is exactly its bytes, or [`NO_PIECE`].
    pub(super) piece: u32,
}

/// A copy between candidates: its position, the first bytes at both ends, and its length.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) at: OpIndex,
    pub(super) from: u32,
    pub(super) to: u32,
    pub(super) len: u32,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) windows: Windows,
    pub(super) marks: Marks,
    /// For each op, the position of the write that takes what it reads.
    sinks: Table<OpIndex, Option<OpIndex>>,
    pub(super) links: Vec<Link>,
    /// The first byte and length of each copy that could fall into too many pieces.
    long_copies: Vec<(u32, u32)>,
    pub(super) uses: Vec<PlannedOp>,
    pub(super) pieces: Vec<Piece>,
    pub(super) piece_at: Vec<u32>,
}

impl Plan {
    /// Says whether there is anything to promote.
    pub(super) fn compute(&mut self, unit: &mut Unit) -> bool {
        let total = self.windows.open(unit);
        if total == 0 {
            return false;
        }
        self.marks.reset(total);
        self.links.clear();
        self.long_copies.clear();
        if self.collect_uses(unit).is_none() {
            return false;
        }
        self.cut_at_uses(unit);
        let is_settled = self.share_flags(unit);
        self.limit_copies();
        if self.cut_long_runs() || !is_settled {
            self.share_flags(unit);
        }
        reset(&mut self.piece_at, total as usize + 1, NO_PIECE);
        self.make_pieces();
        if self.match_pieces(unit) {
            self.share_types();
        }
        !self.pieces.is_empty()
    }

    /// Goes backwards, so that a write is seen before its source. Fails if the budget runs out.
    fn collect_uses(&mut self, unit: &mut Unit) -> Option<()> {
        restart(&mut self.uses, unit.scan.ops.len());
        self.sinks.reset(unit.scan.ops.len(), None);
        for at in unit.scan.ops.keys().rev() {
            let op = &unit.scan.ops[at];
            let (is_candidate, source) = (self.windows.of(op).is_some(), self.source_of(unit, at));
            let partner = source.or(self.sinks[at]);
            if !is_candidate && partner.is_none() {
                continue;
            }
            if let Some(source) = source {
                self.sinks[source] = Some(at);
            }
            let start = self.windows.start_of(op);
            self.uses.push(PlannedOp { at, start, partner, piece: NO_PIECE });
            match start.filter(|_| op.kind != Kind::Reset) {
                Some(start) => {
                    unit.gate.spend(op.size as usize / 8).then_some(())?;
                    self.mark(unit, op, start, source, partner.is_some());
                    // With a field cut out of it, a long copy could no longer go as a whole.
                    if matches!(op.kind, Kind::CopyFrom | Kind::CopyTo)
                        && op.size as usize > LONGEST_COPIED
                        && let Some(is_deferred) = &mut unit.deferred_copies
                    {
                        self.marks.set(start..start + op.size, FIXED);
                        *is_deferred = true;
                    }
                }
                None if is_candidate => self.fix_indexed(unit, at),
                None => {}
            }
        }
        self.uses.reverse();
        Some(())
    }

    /// The read whose bytes the op at `at` only passes on, if either is in a candidate.
    #[inline(always)]
    fn source_of(&self, unit: &Unit, at: OpIndex) -> Option<OpIndex> {
        let (scan, op) = (&*unit.scan, &unit.scan.ops[at]);
        let source = match op.kind {
            Kind::CopyTo if op.size != UNKNOWN_SIZE => at - 1,
            Kind::Store if scan.uses(op.value()) == 1 => scan.load_of(op.value())?,
            _ => return None,
        };
        self.windows.of(op).or_else(|| self.windows.of(&scan.ops[source]))?;
        let is_whole_and_safe = |op: &Op| {
            bytes_in(unit.func.dfg.value_type(op.value())) == op.size
                && (op.trap.is_none() || scan.slot_of(op).is_some())
        };
        let is_copy = op.kind == Kind::CopyTo
            || (is_whole_and_safe(op) && is_whole_and_safe(&scan.ops[source]));
        is_copy.then_some(source)
    }

    #[inline(always)]
    fn mark(&mut self, unit: &Unit, op: &Op, start: u32, source: Option<OpIndex>, is_copy: bool) {
        let (bytes, inside) = (start..start + op.size, start + 1..start + op.size);
        let (at, source) = (source.unwrap_or(OpIndex::FIRST), source.map(|it| &unit.scan.ops[it]));
        if let Some(from) = source.and_then(|it| self.windows.start_of(it)) {
            self.links.push(Link { at, from, to: start, len: op.size });
        }
        let dfg = &unit.func.dfg;
        let is_constant = || matches!(Bytes::of(dfg, op.value()), Bytes::Constant(_));
        match op.kind {
            Kind::Load | Kind::Store => {
                self.marks.set(bytes, SCALAR);
                let flag = match op.kind {
                    _ if is_copy || op.size == 1 => return,
                    _ if op.size == WIDEST && dfg.value_type(op.value()).is_vector() => IN_VECTOR,
                    Kind::Store if op.size < WIDEST => IN_STORE,
                    _ => return,
                };
                if !is_constant() {
                    self.marks.set(inside, flag);
                }
            }
            Kind::CopyFrom | Kind::CopyTo => {
                let read = if op.kind == Kind::CopyFrom { Some(op) } else { source };
                if !read.is_some_and(|it| unit.scan.can_load_untagged(it)) {
                    self.marks.set(bytes, FIXED);
                } else if op.size as usize > limits::PIECES_PER_COPY {
                    self.long_copies.push((start, op.size));
                }
            }
            Kind::Fill => {}
            _ => self.marks.set(bytes, FIXED),
        }
    }

    fn cut_at_uses(&mut self, unit: &Unit) {
        for it in &self.uses {
            let (op, Some(start)) = (&unit.scan.ops[it.at], it.start) else { continue };
            let unless = if op.kind == Kind::Load { IN_STORE | IN_VECTOR } else { IN_VECTOR };
            self.marks.cut(start, unless);
            self.marks.cut(start + op.size, unless);
        }
        for (slot, data) in unit.scan.slots().filter(|it| !it.1.chosen.is_empty()) {
            self.fix(Scan::slot_object(slot), data.chosen.start, data.chosen.end);
        }
    }

    /// Keeps in memory all that an access without a constant range may touch.
    fn fix_indexed(&mut self, unit: &mut Unit, at: OpIndex) {
        let op = unit.scan.ops[at];
        let object = op.origin.object().expect("it is in a candidate");
        if op.kind == Kind::Reset || op.size == 0 || self.windows.0[object.index()].is_fixed {
            return;
        }
        let may_search =
            !unit.is_fast() && unit.gate.spend(self.windows.bytes_of(object).len() / 64);
        let place = may_search.then(|| unit.locate(at));
        let bounds = place.and_then(|it| it.bounds_in(object)).filter(|it| it.1 <= 1 << 30);
        let (start, end) = bounds.unwrap_or((0, u32::MAX));
        self.fix(object, start.into(), end.into());
    }

    fn fix(&mut self, object: Object, start: i64, end: i64) {
        let Window { bytes, offset, is_fixed, .. } = &mut self.windows.0[object.index()];
        let index = |it: i64| {
            bytes.start + it.saturating_sub((*offset).into()).clamp(0, bytes.len() as i64) as u32
        };
        if !*is_fixed {
            *is_fixed = (index(start)..index(end)) == *bytes;
            self.marks.set(index(start)..index(end), FIXED);
        }
    }

    /// Cuts both ends of each copy alike, so that pieces pass through it whole. Says whether all
    /// of them are.
    fn share_flags(&mut self, unit: &mut Unit) -> bool {
        const ROUNDS: usize = 6;
        (0..ROUNDS).any(|_| {
            // Cuts travel both ways along a chain of copies.
            self.links.reverse();
            let mut has_changed = false;
            for &Link { from, to, len, .. } in &self.links {
                has_changed |= unit.gate.spend(len as usize / 4) && self.marks.share(from, to, len);
            }
            !has_changed
        })
    }

    /// Leaves in memory what would take too many registers or instructions to copy.
    fn limit_copies(&mut self) {
        for window in self.windows.0.iter().filter(|it| it.bytes.len() > LONGEST_COPIED) {
            let flags = self.marks.slice(window.bytes.clone());
            let runs = flags.split_mut(|it| it & (SCALAR | FIXED) != 0);
            runs.filter(|run| run.len() > LONGEST_COPIED).flatten().for_each(|it| *it |= FIXED);
        }
        for &(start, size) in self.long_copies.iter().rev() {
            let flags = self.marks.slice(start..start + size);
            let cuts = flags.iter().filter(|&it| it & (CUT | FIXED) == CUT).count();
            let free = flags.iter().filter(|&it| it & FIXED == 0).count();
            if cuts.max(free / WIDEST as usize) > limits::PIECES_PER_COPY {
                self.marks.set(start..start + size, FIXED);
            }
        }
    }

    /// Cuts each run that no register holds into vectors and words. Says whether there was one.
    fn cut_long_runs(&mut self) -> bool {
        let mut has_cut = false;
        for window in self.windows.0.iter().filter(|it| it.bytes.len() > 8 && !it.is_fixed) {
            let Range { mut start, end } = window.bytes;
            while start < end {
                let len = match self.marks.is_fixed(start) {
                    true => 1,
                    false => self.marks.run_end(start, end.min(start + WIDEST + 1)) - start,
                };
                let misalignment = (start - window.bytes.start + window.offset as u32) % 8;
                let kept = match len {
                    ..=8 | WIDEST => len,
                    _ if misalignment != 0 || len < WIDEST => 8 - misalignment,
                    _ => WIDEST,
                };
                start += kept;
                if kept < len {
                    self.marks.cut(start, 0);
                    has_cut = true;
                }
            }
        }
        has_cut
    }
}
