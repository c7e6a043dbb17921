//! The one alias query, and who can see which memory.

use super::address::{Base, Term};
use super::cfg::Cfg;
use super::index::{Node, OpIndex, Table};
use super::scan::{ERRNO_SIZE, Kind, Object, ObjectKind, Op, Scan, UNKNOWN_SIZE};
use crate::facts::{Facts, Memory};
use crate::model::constant::{definition, literal};
use crate::model::value::resolve;
use alloc::vec::Vec;
use cranelift_codegen::ir::{AliasRegion, Function, InstructionData, Opcode, Value};
use cranelift_entity::packed_option::PackedOption;

/// An access this near to null surely faults.
const NULL_PAGE: i64 = 4096;

/// What a pointer was computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provenance {
    /// Anything, including an object of ours that has been exposed.
    Unknown,
    /// A parameter: something older than all our distinct objects.
    Outside,
    /// A symbol. One that is not defined here may be another name for any other.
    Symbol {
        is_defined_here: bool,
    },
    /// The C library's `errno`, which nobody accesses as part of anything larger.
    Errno,
    Distinct(Object),
}

/// A range of bytes, with all that is known about where it lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) base: Base,
    pub(crate) offset: i64,
    pub(crate) size: u32,
    pub(crate) provenance: Provenance,
    pub(crate) region: PackedOption<AliasRegion>,
    /// The Spectre guard that its address comes from, or [`Base::ZERO`]. An access that completes
    /// went to the guarded address, but only another through the same guard proves that it will.
    pub(crate) guard: Base,
    /// The position of its op, which decides what its pointer can have been computed from.
    at: OpIndex,
    /// Modulo 2^32, it lies within `span` bytes from `anchor + low`.
    anchor: Base,
    low: u32,
    span: u32,
}

impl Place {
    fn anywhere() -> Self {
        Self {
            base: Base::ANY,
            offset: 0,
            size: UNKNOWN_SIZE,
            provenance: Provenance::Unknown,
            region: None.into(),
            guard: Base::ZERO,
            at: OpIndex::FIRST,
            anchor: Base::ANY,
            low: 0,
            span: UNKNOWN_SIZE,
        }
    }

    pub(crate) fn is_sized(&self) -> bool {
        self.size != UNKNOWN_SIZE
    }

    /// Where `other` starts, counted from this range's start, if that is known.
    #[inline]
    pub(crate) fn distance_to(&self, other: &Self) -> Option<i64> {
        let is_known = self.base == other.base && self.base != Base::ANY;
        is_known.then(|| other.offset.wrapping_sub(self.offset))
    }

    /// Where `inner` starts in this range, if it surely lies wholly inside.
    #[inline]
    pub(crate) fn offset_of(&self, inner: &Self) -> Option<u32> {
        let start = u32::try_from(self.distance_to(inner)?).ok()?;
        let fits = self.is_sized() && inner.size <= self.size.checked_sub(start)?;
        fits.then_some(start)
    }

    pub(crate) fn covers(&self, inner: &Self) -> bool {
        self.offset_of(inner).is_some()
    }

    pub(crate) fn is_same_range(&self, other: &Self) -> bool {
        self.size == other.size && self.covers(other)
    }

    /// The bytes of this range that `other` surely has too, as offsets from this one's start.
    #[inline]
    pub(crate) fn shared_with(&self, other: &Self) -> Option<(u32, u32)> {
        let start = self.distance_to(other).filter(|_| self.is_sized() && other.is_sized())?;
        let end = start.saturating_add(other.size.into()).min(self.size.into());
        (start.max(0) < end).then_some((start.max(0) as u32, end as u32))
    }

    /// The `size` bytes that start `from` bytes after this range does, in the same object.
    pub(crate) fn slice(&self, from: i64, size: u32) -> Self {
        let slack = if self.is_sized() { self.span - self.size } else { UNKNOWN_SIZE };
        Self {
            offset: self.offset.wrapping_add(from),
            size,
            low: self.low.wrapping_add(from as u32),
            span: slack.saturating_add(size),
            ..*self
        }
    }

    /// One bit for each of its 4-byte words, counted from its anchor, modulo 64.
    #[inline]
    pub(super) fn words(&self) -> u64 {
        let count = (u64::from(self.span) + u64::from(self.low & 3)).div_ceil(4).clamp(1, 64);
        (u64::MAX >> (64 - count)).rotate_left(self.low >> 2)
    }

    /// Whether both lie at known distances from one value.
    #[inline]
    pub(super) fn has_same_anchor(&self, other: &Self) -> bool {
        self.anchor == other.anchor
    }

    /// A range that may alias all that either may, if the two are alike but for their offsets.
    pub(super) fn hull(&self, other: &Self) -> Option<Self> {
        let is_alike = (self.anchor, self.provenance, self.region)
            == (other.anchor, other.provenance, other.region);
        let start = i64::from(other.low.wrapping_sub(self.low) as i32);
        let end = (start + i64::from(other.span)).max(self.span.into());
        is_alike.then(|| Self {
            base: Base::ANY,
            size: UNKNOWN_SIZE,
            at: self.at.max(other.at),
            low: self.low.wrapping_add(start.min(0) as u32),
            span: u32::try_from(end - start.min(0)).unwrap_or(UNKNOWN_SIZE),
            ..*self
        })
    }

    /// Any memory that can be reached from the op at `at`.
    pub(super) fn reachable_from(at: OpIndex) -> Self {
        Self { at, ..Self::anywhere() }
    }

    /// The offsets in `object` between which it surely lies.
    pub(crate) fn bounds_in(&self, object: Object) -> Option<(u32, u32)> {
        let end = self.low.checked_add(self.span).filter(|_| self.anchor == Base::of(object))?;
        Some((self.low, end))
    }
}

/// The memory that the embedder looks at after a trap.
#[derive(Clone, Default)]
pub(super) enum AfterTrap {
    #[default]
    Anything,
    Regions(Vec<AliasRegion>),
    Nothing,
}

impl AfterTrap {
    pub(super) fn new(func: &Function, visible: &Memory) -> Self {
        match visible {
            Memory::Anything => Self::Anything,
            Memory::Nothing => Self::Nothing,
            Memory::Regions(ids) => {
                Self::Regions(ids.iter().filter_map(|&id| func.dfg.alias_regions.get(id)).collect())
            }
        }
    }
}

impl Scan {
    /// Finds the place of every op. Splitting slots needs none, so this is a step of its own.
    pub(crate) fn locate(&mut self, func: &Function, cfg: &Cfg, facts: &Facts) {
        self.addresses.begin(func, cfg, &self.objects);
        self.places.restart(self.ops.len());
        self.addresses.bases.reserve(self.ops.len() / 2);
        for at in self.ops.keys() {
            let place = self.place_of(func, cfg, at);
            self.places.push(place);
        }
        self.follow_places(func, cfg, facts);
    }

    /// Gives each op the place that it had at its old position, if it has one of those.
    pub(super) fn move_places(
        &mut self,
        func: &Function,
        cfg: &Cfg,
        facts: &Facts,
        old_positions: &Table<OpIndex, Option<OpIndex>>,
    ) {
        let old = core::mem::replace(&mut self.places, Vec::with_capacity(self.ops.len()).into());
        for (at, was) in old_positions.keyed() {
            let place = match was.map(|it| &old[it]).filter(|it| !self.is_stale(it)) {
                Some(&place) => Place { at, ..place },
                None => self.place_of(func, cfg, at),
            };
            self.places.push(place);
        }
        self.follow_places(func, cfg, facts);
    }

    fn follow_places(&mut self, func: &Function, cfg: &Cfg, facts: &Facts) {
        self.is_located = true;
        self.find_unmappings(cfg, facts.stays_mapped);
        self.find_extents(func, facts);
        self.summaries.forget();
    }

    /// The place of one op, for a pass that does not need them all.
    pub(crate) fn locate_one(&mut self, func: &Function, cfg: &Cfg, at: OpIndex) -> Place {
        self.addresses.begin(func, cfg, &self.objects);
        self.place_of(func, cfg, at)
    }

    /// Numbers an op's address again if a value in it has been replaced.
    #[inline(always)]
    pub(crate) fn relocate(&mut self, func: &Function, cfg: &Cfg, at: OpIndex) {
        if self.is_stale(&self.places[at]) {
            self.places[at] = self.locate_one(func, cfg, at);
        }
    }

    #[inline(always)]
    fn is_stale(&self, &Place { base, guard, .. }: &Place) -> bool {
        self.addresses.is_stale(base) || (guard != Base::ZERO && self.addresses.is_stale(guard))
    }

    #[inline(always)]
    fn place_of(&mut self, func: &Function, cfg: &Cfg, at: OpIndex) -> Place {
        let op = &self.ops[at];
        match (op.origin.term(), op.address.expand()) {
            (Some(term), _) => self.place_at(term, op, at),
            (None, Some(address)) => self.place_through(func, cfg, address, op.offset.into(), at),
            (None, None) if op.size == ERRNO_SIZE => {
                Place { provenance: Provenance::Errno, at, ..Place::anywhere() }
            }
            (None, None) => Place { region: op.region, at, ..Place::anywhere() },
        }
    }

    /// The offsets in its slot between which the tests before the op at `at` keep it.
    #[inline]
    pub(crate) fn bounds_of(&self, at: OpIndex) -> Option<&(u32, u32)> {
        (!self.bounds.is_empty()).then(|| self.bounds.get(&at))?
    }

    /// The place that the op at `at` would have if it went to `address + offset`.
    pub(crate) fn place_through(
        &mut self,
        func: &Function,
        cfg: &Cfg,
        address: Value,
        offset: i64,
        at: OpIndex,
    ) -> Place {
        let op = self.ops[at];
        let term = self.term(func, cfg, address).plus(offset);
        let may_be_guarded = self.census.has_spectre_guard && (0..NULL_PAGE).contains(&offset);
        let guarded = may_be_guarded.then(|| guarded_address(func, address)).flatten();
        let mut place = match guarded {
            Some(inner) => {
                let inner = self.term(func, cfg, inner).plus(offset);
                Place { guard: term.base, ..self.place_at(inner, &op, at) }
            }
            None => self.place_at(term, &op, at),
        };
        let origin = self.origin(resolve(&func.dfg, address));
        if let Some((&(start, end), object)) =
            self.bounds_of(at).filter(|_| op.address == address.into()).zip(origin.object())
        {
            (place.anchor, place.low, place.span) = (Base::of(object), start, end - start);
        }
        let stays_inside = origin.object().is_some_and(|it| {
            place.bounds_in(it).is_some_and(|(_, end)| end <= self.objects[it].readable)
        });
        let may_stray = !stays_inside
            && origin.offset().is_none()
            && origin
                .object()
                .is_some_and(|it| self.objects[it].escape.is_some() && self.is_exposed(it, at));
        if let Some(slot) = self.slot_of(&Op { origin, may_stray, ..op }) {
            place.provenance = Provenance::Distinct(Self::slot_object(slot));
        }
        place
    }

    #[inline(always)]
    fn place_at(&self, Term { base, offset }: Term, op: &Op, at: OpIndex) -> Place {
        let data = &self.addresses.bases[base];
        let is_whole_object = matches!(op.kind, Kind::Reset | Kind::Zero | Kind::Free);
        // A copy or fill only runs upwards, and its length cannot be a disguised pointer.
        let is_sized = op.size != UNKNOWN_SIZE
            || matches!(op.kind, Kind::CopyFrom | Kind::CopyTo | Kind::Fill);
        let provenance = match self.addresses.object_at(base).map(|it| (it, &self.objects[it])) {
            Some(_) if op.may_stray && !is_sized => Provenance::Unknown,
            Some((object, data)) if data.slot().is_some() => Provenance::Distinct(object),
            Some((object, data)) if data.is_distinct() => {
                let is_inside = offset >= 0 && (is_sized || is_whole_object);
                if is_inside { Provenance::Distinct(object) } else { Provenance::Unknown }
            }
            Some((_, data)) if is_sized && matches!(data.kind, ObjectKind::Param { .. }) => {
                Provenance::Outside
            }
            // A variable offset may be the distance to another symbol.
            None if is_sized && data.is_symbol => {
                Provenance::Symbol { is_defined_here: data.is_defined_here }
            }
            _ => Provenance::Unknown,
        };
        Place {
            base,
            offset,
            size: op.size,
            provenance,
            region: op.region,
            guard: Base::ZERO,
            at,
            anchor: data.spread.anchor,
            low: data.spread.low.wrapping_add(offset as u32),
            span: data.spread.slack.saturating_add(op.size),
        }
    }

    /// Whether two ranges may share a byte.
    #[inline]
    pub(crate) fn may_alias(&self, a: &Place, b: &Place) -> bool {
        if a.region != b.region && a.region.is_some() && b.region.is_some() {
            return false;
        }
        if a.anchor == b.anchor {
            if a.base == b.base && a.is_sized() && b.is_sized() {
                return a.shared_with(b).is_some();
            }
            let gap = b.low.wrapping_sub(a.low);
            return gap < a.span
                || gap.wrapping_neg() < b.span
                || a.span.max(b.span) == UNKNOWN_SIZE;
        }
        match (a.provenance, b.provenance) {
            (Provenance::Distinct(x), Provenance::Distinct(y)) => x == y,
            (Provenance::Distinct(x), Provenance::Unknown) => self.is_exposed(x, b.at),
            (Provenance::Unknown, Provenance::Distinct(y)) => self.is_exposed(y, a.at),
            (Provenance::Distinct(_), _) | (_, Provenance::Distinct(_)) => false,
            (
                Provenance::Symbol { is_defined_here: x },
                Provenance::Symbol { is_defined_here: y },
            ) => !(x && y),
            (Provenance::Errno, _) => b.size <= ERRNO_SIZE || !b.is_sized(),
            (_, Provenance::Errno) => a.size <= ERRNO_SIZE || !a.is_sized(),
            _ => true,
        }
    }

    #[inline]
    pub(crate) fn is_exposed(&self, object: Object, at: OpIndex) -> bool {
        self.objects[object].exposed_from <= at
    }

    /// Whether the op at `at` may change a byte of `place`.
    #[inline]
    pub(crate) fn may_write(&self, at: OpIndex, place: &Place) -> bool {
        let op = &self.ops[at];
        (op.is_writer() || op.kind == Kind::Opaque) && self.may_alias(&self.places[at], place)
    }

    /// Whether the op at `at` may read a byte of `place` if it completes.
    #[inline]
    pub(crate) fn may_read(&self, at: OpIndex, place: &Place) -> bool {
        let op = &self.ops[at];
        (op.is_reader() || op.kind == Kind::Opaque) && self.may_alias(&self.places[at], place)
    }

    /// Whether the op at `at` starts or ends the life of an object that holds all of `place`.
    #[inline]
    pub(crate) fn renews(&self, at: OpIndex, place: &Place) -> bool {
        let whole = &self.places[at];
        matches!(self.ops[at].kind, Kind::Reset | Kind::Zero | Kind::Free)
            && match whole.provenance {
                Provenance::Distinct(object)
                    if (whole.base, whole.offset) == (Base::of(object), 0) =>
                {
                    whole.provenance == place.provenance
                }
                // Freeing null frees nothing.
                _ => {
                    whole.base != Base::ZERO
                        && place.is_sized()
                        && whole.distance_to(place).is_some_and(|it| it >= 0)
                }
            }
    }

    /// Whether anyone can see `place` if the function is left, other than by returning, at `at`.
    pub(crate) fn is_visible_on_leaving(&self, at: OpIndex, place: &Place) -> bool {
        // A callee may unwind, and then the program goes on.
        let is_trap = !matches!(self.ops[at].kind, Kind::Call { .. } | Kind::Opaque);
        let is_looked_at = match (&self.after_trap, place.region.expand()) {
            (AfterTrap::Nothing, _) => false,
            (AfterTrap::Regions(regions), Some(region)) => regions.contains(&region),
            _ => true,
        };
        (is_looked_at || !is_trap) && self.is_visible(at, place)
    }

    /// Whether `place` is visible memory at `at`, in the contract's sense.
    pub(crate) fn is_visible(&self, at: OpIndex, place: &Place) -> bool {
        let Provenance::Distinct(object) = place.provenance else { return true };
        let is_callers =
            matches!(self.objects[object].kind, ObjectKind::Param { by_value: false, .. });
        is_callers || self.is_exposed(object, at)
    }

    /// Whether `node` heads a waiting loop, or is entered from one. Needs places.
    #[inline]
    pub(crate) fn follows_wait(&self, node: Node) -> bool {
        self.follows_wait.get(node) == Some(&true)
    }

    /// Whether another thread may have changed `place` just before `node`, while a loop waited.
    #[inline]
    pub(crate) fn is_changed_by_wait(&self, node: Node, place: &Place) -> bool {
        self.follows_wait(node) && self.is_visible(self.ops_in(node).start, place)
    }

    /// Whether a write to `place` can be dead although nothing later writes or frees its bytes.
    pub(crate) fn may_go_unseen(&self, place: &Place) -> bool {
        matches!(place.provenance, Provenance::Distinct(_))
            || !matches!(self.after_trap, AfterTrap::Anything)
    }

    /// Whether `place` is in a frame that a return takes away.
    pub(crate) fn dies_on_return(&self, at: OpIndex, place: &Place) -> bool {
        let Provenance::Distinct(object) = place.provenance else { return false };
        match self.objects[object].kind {
            ObjectKind::Slot(_) | ObjectKind::Param { by_value: true, .. } => true,
            _ => !self.is_visible(at, place),
        }
    }

    /// Whether every access to `place` is one of our ops, and nobody looks at it afterwards.
    pub(crate) fn is_private(&self, place: &Place) -> bool {
        !self.is_visible(OpIndex::NEVER - 1, place)
    }

    /// Whether an op's bytes lie in a slot that never escapes. This needs no places.
    pub(crate) fn is_in_private_slot(&self, op: &Op) -> bool {
        self.slot_of(op).is_some_and(|it| self.objects[Self::slot_object(it)].is_private())
    }

    /// Whether a load without a region may be made of an op's bytes. Cranelift would not see that
    /// a store with a region writes them.
    pub(crate) fn can_load_untagged(&self, op: &Op) -> bool {
        let slot = self.slot_of(op).map(|it| &self.objects[Self::slot_object(it)]);
        match slot.filter(|it| it.is_private()) {
            Some(slot) => !slot.has_tagged_store,
            None => !self.census.has_tagged_heap_store,
        }
    }
}

/// The address that a `select_spectre_guard` yields unless it yields null.
pub(crate) fn guarded_address(func: &Function, address: Value) -> Option<Value> {
    match *definition(&func.dfg, address)? {
        InstructionData::Ternary { opcode: Opcode::SelectSpectreGuard, args: [_, null, inner] } => {
            (literal(&func.dfg, null) == Some(0)).then_some(inner)
        }
        _ => None,
    }
}
