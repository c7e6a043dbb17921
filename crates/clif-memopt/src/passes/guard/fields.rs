//! Which fields of a loop may have a shadow, and where they can be loaded.

use super::{Loop, spectre};
use crate::analysis::accessible::Use;
use crate::analysis::address::Base;
use crate::analysis::alias::Place;
use crate::analysis::scan::Kind;
use crate::model::access::{Access, Flags};
use crate::rewrite::values::{available_in, can_recompute};
use crate::unit::Unit;
use cranelift_codegen::ir::{Type, Value};
use smallvec::SmallVec;

/// A set of fields, by their index.
pub(super) type Mask = u32;

pub(super) const MOST: usize = Mask::BITS as usize;
const WIDEST_FIELD: u32 = 8;
/// How far a field may lie from the first. The wider the range, the likelier a needless hit.
const FARTHEST: u64 = 8192;
/// How many bases of one loop are compared.
const MOST_BASES: usize = 8;
/// With fewer loads than this on each round, no test can pay.
const FEWEST_LOADS: f32 = 2.0;

pub(super) fn members(mut mask: Mask) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let index = (mask != 0).then_some(mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(index)
    })
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    /// The position of its first load in the loop.
    pub(super) load: usize,
    pub(super) place: Place,
    pub(super) ty: Type,
    pub(super) flags: Flags,
    /// From [`Fields::address`].
    pub(super) offset: i32,
}

/// The ranges that a loop loads from one unchanging base, in the order of their first loads.
pub(super) struct Fields {
    pub(super) list: SmallVec<[Field; 8]>,
    pub(super) address: Value,
    /// Those that are proved readable just before the loop.
    pub(super) readable_before: Mask,
    /// Those that are proved readable all through it.
    pub(super) readable_inside: Mask,
}

fn ops<'a>(unit: &'a Unit, body: Loop<'a>) -> impl Iterator<Item = usize> + Clone + 'a {
    body.nodes.iter().flat_map(|&node| unit.scan.ops_in(node))
}

impl Fields {
    /// The fields of the base that the loop reads most.
    pub(super) fn hottest(unit: &Unit, body: Loop) -> Option<Self> {
        let scan = &*unit.scan;
        let loads = ops(unit, body).filter(|&at| {
            let place = &scan.places[at];
            scan.ops[at].kind == Kind::Load
                && place.guard == Base::ZERO
                && place.size <= WIDEST_FIELD
                && scan.birth(place) < body.header
        });
        let mut heat = SmallVec::<[(Base, f32); MOST_BASES]>::new();
        for at in loads.clone() {
            let (base, runs) = (scan.places[at].base, unit.loops.frequency(scan.ops[at].node()));
            match heat.iter().position(|it| it.0 == base) {
                Some(known) => heat[known].1 += runs,
                None if heat.len() < MOST_BASES => heat.push((base, runs)),
                None => {}
            }
        }
        let (base, runs) = heat.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        (runs >= FEWEST_LOADS * unit.loops.frequency(body.header)).then_some(())?;

        let loads = loads.filter(|&at| scan.places[at].base == base);
        let first = loads.clone().next()?;
        let (address, list) = (scan.ops[first].address(), SmallVec::new());
        let mut fields = Self { list, address, readable_before: 0, readable_inside: 0 };
        loads.for_each(|at| _ = fields.add(unit, first, at));
        (!fields.list.is_empty()).then_some(fields)
    }

    fn add(&mut self, unit: &Unit, first: usize, load: usize) -> Option<()> {
        let place = unit.scan.places[load];
        (self.list.len() < MOST && self.at(&place).is_none()).then_some(())?;
        let distance = unit.scan.places[first].distance_to(&place)?;
        (distance.unsigned_abs() <= FARTHEST).then_some(())?;
        let offset = unit.scan.ops[first].offset.checked_add(distance as i32)?;
        let Access { ty, flags, .. } = Access::of(&unit.func.dfg, unit.scan.ops[load].inst);
        self.list.push(Field { load, place, ty, flags: flags.plain(), offset });
        Some(())
    }

    /// The field that is exactly this place.
    pub(super) fn at(&self, place: &Place) -> Option<usize> {
        let is_same = |it: &Field| it.place.is_same_range(place) && it.place.region == place.region;
        self.list.iter().position(is_same).filter(|_| place.guard == Base::ZERO)
    }

    pub(super) fn select(&self, mut is_wanted: impl FnMut(&Field) -> bool) -> Mask {
        self.list.iter().rev().fold(0, |mask, field| mask << 1 | Mask::from(is_wanted(field)))
    }

    /// The offsets between which some fields lie.
    pub(super) fn span(&self, mask: Mask) -> (i64, i64) {
        let fields = members(mask).map(|it| &self.list[it]);
        fields.fold((i64::MAX, i64::MIN), |(start, end), field| {
            let offset = i64::from(field.offset);
            (start.min(offset), end.max(offset + i64::from(field.place.size)))
        })
    }

    /// Gives the fields that may have a shadow, and finds out where they are readable.
    pub(super) fn admit(
        &mut self,
        unit: &mut Unit,
        body: Loop,
        spectre: &mut spectre::Inputs,
    ) -> Option<Mask> {
        let graph = (&*unit.cfg, &*unit.dominators);
        can_recompute(unit.func, self.address, &available_in(graph, body.before)).then_some(())?;
        spectre.find(unit);

        let scan = &*unit.scan;
        let mut admitted = self
            .select(|it| it.place.region.is_some() || scan.can_load_untagged(&scan.ops[it.load]));
        let loads = ops(unit, body).filter(|&at| scan.ops[at].kind == Kind::Load);
        for at in loads.collect::<SmallVec<[usize; 32]>>() {
            let Some(field) = self.at(&unit.scan.places[at]) else { continue };
            let Access { ty, flags, value, .. } =
                Access::of(&unit.func.dfg, unit.scan.ops[at].inst);
            // A widening vector load scatters its bytes, and Cranelift hoists a pure one itself.
            let must_stay = ty.is_vector()
                || flags.is_pure()
                || spectre.contains(value)
                || unit.is_poll(at, unit.loops.depth(body.header));
            admitted &= !(Mask::from(must_stay) << field);
        }
        self.prove_readable(unit, body);
        Some(admitted)
    }

    fn prove_readable(&mut self, unit: &Unit, body: Loop) {
        let (scan, graph) = (&*unit.scan, (&*unit.cfg, &*unit.dominators));
        let entry = scan.end_of(body.before);
        self.readable_before =
            self.select(|it| scan.is_accessible(graph, entry, &it.place, Use::Read));
        let stays_mapped =
            unit.config.facts.stays_mapped || !ops(unit, body).any(|at| scan.ops[at].may_unmap());
        self.readable_inside = match stays_mapped {
            true => self.readable_before,
            false => self.select(|it| scan.is_always_accessible(&it.place, Use::Read)),
        };
    }

    /// Those of `wanted` that the header surely loads, so that loading them all in their order
    /// just before the loop touches the same bytes and reports the same trap.
    pub(super) fn loaded_first(&self, unit: &Unit, body: Loop, wanted: Mask) -> Mask {
        let (mut loaded, mut has_written) = (0, false);
        for at in unit.scan.ops_in(body.header) {
            let op = &unit.scan.ops[at];
            let field = self.at(&unit.scan.places[at]).filter(|it| wanted >> it & 1 == 1);
            match (op.kind, field) {
                (Kind::Load, Some(field)) if op.trap.is_none() || !has_written => {
                    loaded |= 1 << field;
                }
                (Kind::Load | Kind::Store | Kind::Gone, _) if op.trap.is_none() => {
                    has_written |= op.is_writer();
                }
                _ => break,
            }
        }
        loaded
    }
}
