//! Decides which bytes of which slots to promote, and where to cut them.
//!
//! The accessed bytes of all candidate slots are laid end to end, and each gets a few flags.

use crate::analysis::reset;
use crate::analysis::scan::{Kind, Object, ObjectData, Op, Scan, UNKNOWN_SIZE};
use crate::model::bytes::{Bytes, WIDEST, carrier};
use crate::remark::Obstacle;
use crate::unit::Unit;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::Type;
use cranelift_entity::EntityRef;

/// A slot larger than this is looked at only if it has accesses to match.
const ALWAYS_SMALL: i64 = 1024;
/// The longest stretch that is promoted although it is only copied or filled.
const LONGEST_COPIED: usize = 64;
/// The most pieces into which a copy is cut.
const MOST_PER_COPY: usize = 24;

/// A piece begins here.
const CUT: u8 = 1;
/// A load or store touches it, here or at the other end of a copy.
const SCALAR: u8 = 2;
/// It stays in memory.
const FIXED: u8 = 4;
/// It is inside a stored value, which loads can take apart without a cut.
const IN_STORE: u8 = 8;
/// It is inside a vector, whose lanes can also be written without a cut.
const IN_VECTOR: u8 = 16;

pub(super) const NO_PIECE: u32 = u32::MAX;

/// The accessed bytes of one candidate slot.
#[derive(Clone, Default)]
struct Window {
    bytes: Range<u32>,
    /// The slot's offset of the first.
    offset: i32,
    accesses: u32,
}

/// A run of bytes that becomes one variable.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) object: Object,
    /// The index of its first byte.
    pub(super) start: u32,
    pub(super) len: u32,
    /// Where it lies in the value that carries it. An odd size keeps its place in its word.
    pub(super) shift: u32,
    /// The type that the program accesses it with.
    pub(super) ty: Option<Type>,
}

impl Piece {
    pub(super) fn end(&self) -> u32 {
        self.start + self.len
    }

    pub(super) fn carrier(&self) -> Type {
        self.ty.unwrap_or(carrier(self.len.next_power_of_two()))
    }
}

/// An op that the plan concerns.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub(super) at: u32,
    /// The index of its first byte, if it is in a candidate slot.
    pub(super) start: Option<u32>,
    /// For the two ends of a copy, or a load that only feeds a store, the position of the other.
    pub(super) partner: Option<u32>,
}

#[derive(Default)]
pub(super) struct Plan {
    windows: Vec<Window>,
    flags: Vec<u8>,
    /// The first bytes at both ends of each copy between candidates, and its length.
    links: Vec<(u32, u32, u32)>,
    pub(super) uses: Vec<Use>,
    pub(super) pieces: Vec<Piece>,
    pub(super) piece_at: Vec<u32>,
}

impl Plan {
    /// Says whether there is anything to promote.
    pub(super) fn compute(&mut self, unit: &mut Unit) -> bool {
        if !self.open_windows(unit) {
            return false;
        }
        self.collect_uses(unit);
        if !self.mark_uses(unit) {
            return false;
        }
        self.share_flags(unit);
        self.limit_copies(unit);
        self.cut_long_runs();
        self.share_flags(unit);
        self.make_pieces(unit);
        !self.pieces.is_empty()
    }

    fn open_windows(&mut self, unit: &mut Unit) -> bool {
        let is_candidate = |data: &ObjectData| data.escape.is_none() && !data.accessed.is_empty();
        if !unit.scan.slots().any(|it| is_candidate(it.1)) {
            return false;
        }
        reset(&mut self.windows, unit.func.sized_stack_slots.len(), Window::default());
        for op in &unit.scan.ops {
            if let Some(window) = op.origin.object().and_then(|it| self.windows.get_mut(it.index()))
            {
                let is_direct = matches!(
                    op.kind,
                    Kind::Load | Kind::Store | Kind::CopyFrom | Kind::CopyTo | Kind::Fill
                );
                window.accesses += u32::from(is_direct);
            }
        }
        let mut total = 0;
        for (window, (slot, data)) in self.windows.iter_mut().zip(unit.scan.slots()) {
            if !is_candidate(data) || window.accesses == 0 {
                continue;
            }
            let len = data.accessed.end - data.accessed.start;
            if len > ALWAYS_SMALL + 64 * i64::from(window.accesses) || data.accessed.end > 1 << 30 {
                unit.gate.blocked(slot, Obstacle::TooLarge, None);
            } else if unit.gate.spend(len as usize / 8) {
                window.bytes = total..total + len as u32;
                window.offset = data.accessed.start as i32;
                total = window.bytes.end;
            }
        }
        reset(&mut self.flags, total as usize + 1, 0);
        total > 0
    }

    fn window(&self, op: &Op) -> Option<&Window> {
        self.windows.get(op.origin.object()?.index()).filter(|it| !it.bytes.is_empty())
    }

    /// The index of an op's first byte, if it has a constant range in a candidate.
    pub(super) fn start_of(&self, op: &Op) -> Option<u32> {
        let window = self.window(op).filter(|_| op.size != UNKNOWN_SIZE)?;
        let start = u32::try_from(op.origin.offset()? - window.offset).ok()?;
        Some(window.bytes.start + start).filter(|it| it + op.size <= window.bytes.end)
    }

    pub(super) fn bytes_of(&self, object: Object) -> Range<u32> {
        self.windows[object.index()].bytes.clone()
    }

    fn collect_uses(&mut self, unit: &Unit) {
        let scan = &*unit.scan;
        self.uses.clear();
        let is_whole_and_safe = |op: &Op| {
            unit.func.dfg.value_type(op.value()).bytes() == op.size
                && (op.trap.is_none() || scan.slot_of(op).is_some())
        };
        let mut is_sorted = true;
        for (at, op) in scan.ops.iter().enumerate() {
            let source = match op.kind {
                Kind::CopyTo if op.size != UNKNOWN_SIZE => Some(at - 1),
                Kind::Store if scan.uses(op.value()) == 1 => scan
                    .load_of(op.value())
                    .filter(|&it| is_whole_and_safe(op) && is_whole_and_safe(&scan.ops[it])),
                _ => None,
            };
            let source =
                source.filter(|&it| self.window(op).or(self.window(&scan.ops[it])).is_some());
            if let Some(source) = source {
                let start = self.start_of(&scan.ops[source]);
                self.uses.push(Use { at: source as u32, start, partner: Some(at as u32) });
                is_sorted = false;
            }
            if source.is_some() || self.window(op).is_some() {
                let partner = source.map(|it| it as u32);
                self.uses.push(Use { at: at as u32, start: self.start_of(op), partner });
            }
        }
        if !is_sorted {
            // A source may be listed twice; the entry that knows its partner stays.
            self.uses.sort_by_key(|it| (it.at, it.partner.is_none()));
            self.uses.dedup_by_key(|it| it.at);
        }
    }

    fn set(&mut self, bytes: Range<u32>, flag: u8) {
        self.flags[bytes.start as usize..bytes.end as usize].iter_mut().for_each(|it| *it |= flag);
    }

    fn cut(&mut self, byte: u32, unless: u8) {
        let flags = &mut self.flags[byte as usize];
        *flags |= if *flags & unless == 0 { CUT } else { 0 };
    }

    fn mark_uses(&mut self, unit: &mut Unit) -> bool {
        self.links.clear();
        for index in 0..self.uses.len() {
            let Use { at, start, partner } = self.uses[index];
            let op = unit.scan.ops[at as usize];
            let Some(start) = start.filter(|_| op.kind != Kind::Reset) else {
                self.fix_indexed(unit, at as usize);
                continue;
            };
            if !unit.gate.spend(op.size as usize / 8) {
                return false;
            }
            let (bytes, inside) = (start..start + op.size, start + 1..start + op.size);
            let source = partner.filter(|&it| it < at).map(|it| unit.scan.ops[it as usize]);
            self.links.extend(source.and_then(|it| Some((self.start_of(&it)?, start, op.size))));
            match op.kind {
                Kind::Load | Kind::Store if partner.is_none() => {
                    self.set(bytes, SCALAR);
                    let is_constant =
                        matches!(Bytes::of(&unit.func.dfg, op.value()), Bytes::Constant(_));
                    if op.size == WIDEST {
                        let is_vector = unit.func.dfg.value_type(op.value()).is_vector();
                        self.set(inside, if is_vector && !is_constant { IN_VECTOR } else { 0 });
                    } else if op.kind == Kind::Store && !is_constant {
                        self.set(inside, IN_STORE);
                    }
                }
                Kind::Load | Kind::Store => self.set(bytes, SCALAR),
                Kind::CopyTo if !source.is_some_and(|it| unit.scan.can_load_untagged(&it)) => {
                    self.set(bytes, FIXED);
                }
                Kind::CopyFrom if !unit.scan.can_load_untagged(&op) => self.set(bytes, FIXED),
                Kind::CopyFrom | Kind::CopyTo | Kind::Fill => {}
                _ => self.set(bytes, FIXED),
            }
        }
        for index in 0..self.uses.len() {
            let Use { at, start: Some(start), .. } = self.uses[index] else { continue };
            let op = &unit.scan.ops[at as usize];
            let unless = if op.kind == Kind::Load { IN_STORE | IN_VECTOR } else { IN_VECTOR };
            self.cut(start, unless);
            self.cut(start + op.size, unless);
        }
        for (slot, data) in unit.scan.slots().filter(|it| !it.1.chosen.is_empty()) {
            self.fix(Scan::slot_object(slot), data.chosen.start, data.chosen.end);
        }
        true
    }

    /// Keeps in memory all that an access without a constant range may touch.
    fn fix_indexed(&mut self, unit: &mut Unit, at: usize) {
        let op = unit.scan.ops[at];
        let Some(object) = op.origin.object().filter(|_| self.window(&op).is_some()) else {
            return;
        };
        if op.kind == Kind::Reset || op.size == 0 {
            return;
        }
        let mut bounds = None;
        if op.size != UNKNOWN_SIZE && !unit.is_fast() {
            unit.need_places();
            bounds = unit.scan.places[at].bounds_in(object);
        }
        let (start, end) = bounds.filter(|it| it.1 <= 1 << 30).unwrap_or((0, u32::MAX));
        if unit.gate.spend(self.bytes_of(object).len() / 64) {
            self.fix(object, start.into(), end.into());
        } else {
            self.fix(object, 0, i64::MAX);
            self.windows[object.index()].accesses = 0;
        }
    }

    fn fix(&mut self, object: Object, start: i64, end: i64) {
        let Window { ref bytes, offset, accesses: 1.. } = self.windows[object.index()] else {
            return;
        };
        let index = |it: i64| {
            bytes.start + it.saturating_sub(offset.into()).clamp(0, bytes.len() as i64) as u32
        };
        self.set(index(start)..index(end), FIXED);
    }

    /// Cuts both ends of each copy alike, so that pieces pass through it whole.
    fn share_flags(&mut self, unit: &mut Unit) {
        const ROUNDS: usize = 6;
        for _ in 0..ROUNDS {
            let mut changed = false;
            for &(from, to, len) in &self.links {
                if !unit.gate.spend(len as usize / 4) {
                    return;
                }
                for (from, to) in (from as usize..).zip(to as usize..).take(len as usize) {
                    let (x, y) = (self.flags[from], self.flags[to]);
                    if (x ^ y) & (CUT | SCALAR) != 0 && (x | y) & (FIXED | IN_VECTOR) == 0 {
                        let shared = (x | y) & (CUT | SCALAR);
                        (self.flags[from], self.flags[to]) = (x | shared, y | shared);
                        changed = true;
                    }
                }
            }
            if !changed {
                return;
            }
            // Cuts travel both ways along a chain of copies.
            self.links.reverse();
        }
    }

    /// Leaves in memory what would take too many registers or instructions to copy.
    fn limit_copies(&mut self, unit: &mut Unit) {
        for window in self.windows.iter().filter(|it| it.bytes.len() > LONGEST_COPIED) {
            let flags = &mut self.flags[window.bytes.start as usize..window.bytes.end as usize];
            let runs = flags.split_mut(|it| it & (SCALAR | FIXED) != 0);
            runs.filter(|run| run.len() > LONGEST_COPIED).flatten().for_each(|it| *it |= FIXED);
        }
        for index in 0..self.uses.len() {
            let Use { at, start: Some(start), .. } = self.uses[index] else { continue };
            let op = &unit.scan.ops[at as usize];
            if matches!(op.kind, Kind::CopyFrom | Kind::CopyTo) && op.size as usize > MOST_PER_COPY
            {
                let flags = &self.flags[start as usize..][..op.size as usize];
                let cuts = flags.iter().filter(|&it| it & (CUT | FIXED) == CUT).count();
                let free = flags.iter().filter(|&it| it & FIXED == 0).count();
                if cuts.max(free / WIDEST as usize) > MOST_PER_COPY {
                    self.set(start..start + op.size, FIXED);
                }
            }
        }
    }

    /// The end of the run of promoted bytes, without a cut, that starts at `start`.
    fn run_end(&self, start: u32, limit: u32) -> u32 {
        let rest = &self.flags[start as usize + 1..limit as usize];
        start + 1 + rest.iter().take_while(|&it| it & (CUT | FIXED) == 0).count() as u32
    }

    /// Cuts each run that no register holds into vectors and words.
    fn cut_long_runs(&mut self) {
        for index in 0..self.windows.len() {
            let Window { bytes, offset, .. } = self.windows[index].clone();
            if bytes.len() <= 8 {
                continue;
            }
            let mut start = bytes.start;
            while start < bytes.end {
                let is_fixed = self.flags[start as usize] & FIXED != 0;
                let len = if is_fixed {
                    1
                } else {
                    self.run_end(start, bytes.end.min(start + 17)) - start
                };
                let misalignment = (start - bytes.start + offset as u32) % 8;
                let kept = match len {
                    ..=8 | WIDEST => len,
                    _ if misalignment != 0 || len < WIDEST => 8 - misalignment,
                    _ => WIDEST,
                };
                start += kept;
                if kept < len {
                    self.cut(start, 0);
                }
            }
        }
    }

    fn make_pieces(&mut self, unit: &Unit) {
        self.pieces.clear();
        reset(&mut self.piece_at, self.flags.len(), NO_PIECE);
        for (index, window) in self.windows.iter().enumerate() {
            let mut start = window.bytes.start;
            while start < window.bytes.end {
                if self.flags[start as usize] & FIXED != 0 {
                    start += 1;
                    continue;
                }
                let run = self.run_end(start, window.bytes.end.min(start + WIDEST)) - start;
                let len = if run == WIDEST { run } else { run.min(8) };
                let width = len.next_power_of_two();
                let shift = (start - window.bytes.start + window.offset as u32) % width;
                let shift = if shift + len <= width { shift } else { 0 };
                self.piece_at[start as usize..][..len as usize].fill(self.pieces.len() as u32);
                self.pieces.push(Piece { object: Object::new(index), start, len, shift, ty: None });
                start += len;
            }
        }
        for it in &self.uses {
            let op = &unit.scan.ops[it.at as usize];
            let piece =
                it.start.and_then(|it| self.pieces.get_mut(self.piece_at[it as usize] as usize));
            if let (Some(piece), Kind::Load | Kind::Store) = (piece, op.kind) {
                let ty = unit.func.dfg.value_type(op.value());
                // An integer that is only moved says nothing about the piece.
                let is_telling = it.partner.is_none() || !ty.is_int();
                if is_telling
                    && Some(piece.start) == it.start
                    && [op.size, ty.bytes()] == [piece.len; 2]
                {
                    piece.ty.get_or_insert(ty);
                }
            }
        }
    }

    /// Leaves a slot in memory after all.
    pub(super) fn withdraw(&mut self, object: Object) {
        let bytes = self.bytes_of(object);
        self.piece_at[bytes.start as usize..bytes.end as usize].fill(NO_PIECE);
    }

    /// The piece at a byte, if any, and where it or the run of unpromoted bytes ends.
    #[inline]
    pub(super) fn segment(&self, byte: u32, limit: u32) -> (Option<usize>, u32) {
        match self.piece_at[byte as usize] {
            NO_PIECE => {
                let rest = &self.piece_at[byte as usize..limit as usize];
                (None, byte + rest.iter().take_while(|&&it| it == NO_PIECE).count() as u32)
            }
            piece => (Some(piece as usize), self.pieces[piece as usize].end().min(limit)),
        }
    }

    /// The pieces among some bytes.
    pub(super) fn pieces_in(&self, bytes: Range<u32>) -> impl Iterator<Item = usize> {
        let mut next = bytes.start;
        let segments = core::iter::from_fn(move || {
            let (piece, end) = (next < bytes.end).then(|| self.segment(next, bytes.end))?;
            next = end;
            Some(piece)
        });
        segments.flatten()
    }
}
