//! Proves that bytes can be read or written at a point without a fault.
//!
//! A slot always can be, and so can what the facts promise. Otherwise an access that completed
//! earlier on every path is the proof, unless something since may have unmapped memory.

use super::address::Base;
use super::alias::Place;
use super::cfg::Cfg;
use super::dominators::Dominators;
use super::index::{Node, OpIndex, Table};
use super::scan::{Kind, ObjectData, ObjectKind, Op, Scan};
use super::scoped::Scoped;
use crate::facts::Facts;
use crate::limits;
use cranelift_codegen::ir::Function;
use cranelift_entity::EntityRef;

/// What is to be done with some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Permission {
    Read,
    Write,
}

/// The moment just before the op at `at`, which may be one past the node's last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    pub(crate) node: Node,
    pub(crate) at: OpIndex,
}

#[derive(Clone, Default)]
pub(super) struct Mappings {
    /// For each node, how many earlier ones may unmap memory, and how many are headers.
    before: Table<Node, (u32, u32)>,
    stays_mapped: bool,
    /// For each base in a contiguous region, the accesses that reach farther than any before them.
    extents: Scoped<Base, OpIndex>,
}

impl Op {
    pub(crate) fn may_unmap(&self) -> bool {
        match self.kind {
            Kind::Opaque | Kind::Free => true,
            Kind::Write => self.address.is_none() && self.region.is_none() && !self.keeps_mappings,
            _ => false,
        }
    }
}

impl Scan {
    pub(super) fn find_unmappings(&mut self, cfg: &Cfg, stays_mapped: bool) {
        self.mappings.stays_mapped = stays_mapped;
        self.mappings.before.clear();
        let mut counts = (0, 0);
        for node in cfg.nodes() {
            self.mappings.before.push(counts);
            counts.0 += u32::from(self.ops[self.ops_in(node)].iter().any(Op::may_unmap));
            counts.1 += u32::from(cfg.is_header(node));
        }
        self.mappings.before.push(counts);
    }

    pub(super) fn find_extents(&mut self, func: &Function, facts: &Facts) {
        if !self.mappings.extents.is_empty() {
            self.mappings.extents = Scoped::default();
        }
        if facts.contiguous_regions.is_empty() || !facts.stays_mapped {
            return;
        }
        let mut farthest = alloc::vec![i64::MIN; self.addresses.bases.len()];
        for ((at, op), place) in self.ops.keyed().zip(&self.places) {
            let (end, farthest) =
                (place.offset.saturating_add(place.size.into()), &mut farthest[place.base.index()]);
            if matches!(op.kind, Kind::Load | Kind::Store)
                && end > *farthest
                && op.offset > 0
                && op.region.expand().is_some_and(|it| {
                    facts.contiguous_regions.contains(&func.dfg.alias_regions[it].user_id)
                })
            {
                *farthest = end;
                self.mappings.extents.insert(place.base, op.node(), at);
            }
        }
    }

    /// Whether `place` lies between the address operand and the end of a completed access.
    fn is_in_extent(
        &self,
        dominators: &Dominators,
        point: Point,
        place: &Place,
        to: Permission,
    ) -> bool {
        self.mappings.extents.seen_from(&place.base, dominators, point.node).any(|at| {
            let (op, proof) = (&self.ops[at], &self.places[at]);
            (op.kind == Kind::Store || (op.kind == Kind::Load && to == Permission::Read))
                && (proof.region, proof.guard, place.guard)
                    == (place.region, Base::ZERO, Base::ZERO)
                && proof.slice(-i64::from(op.offset), op.offset as u32 + op.size).covers(place)
                && at < point.at
        })
    }

    /// Whether a path from the end of `above`, which dominates `node`, to the start of `node` may
    /// unmap memory. Such a path stays between the two in the order, unless it goes round a cycle.
    fn may_unmap_between(&self, cfg: &Cfg, above: Node, node: Node) -> bool {
        let before = &self.mappings.before;
        let has_header = before[above + 1].1 != before[node + 1].1;
        let end = if has_header { node.max(cfg.cycle_span(node).end) } else { node };
        !self.mappings.stays_mapped && before[above + 1].0 != before[end].0
    }

    pub(crate) fn point(&self, at: OpIndex) -> Point {
        Point { node: self.ops[at].node(), at }
    }

    /// The moment just after the op at `at`.
    pub(crate) fn point_after(&self, at: OpIndex) -> Point {
        Point { node: self.ops[at].node(), at: at + 1 }
    }

    pub(crate) fn start_of(&self, node: Node) -> Point {
        Point { node, at: self.ops_in(node).start }
    }

    pub(crate) fn end_of(&self, node: Node) -> Point {
        Point { node, at: self.ops_in(node).end }
    }

    /// Whether `place` can be accessed wherever its address is known.
    pub(crate) fn is_always_accessible(&self, place: &Place, to: Permission) -> bool {
        self.object_holding(place, to).is_some_and(|it| !matches!(it.kind, ObjectKind::Block(_)))
    }

    fn object_holding(&self, place: &Place, to: Permission) -> Option<&ObjectData> {
        let data = &self.objects
            [self.addresses.object_at(place.base).filter(|_| place.guard == Base::ZERO)?];
        let limit = if to == Permission::Write { data.writable } else { data.readable };
        let end = u32::try_from(place.offset).ok()?.checked_add(place.size)?;
        (place.is_sized() && end <= limit).then_some(data)
    }

    /// Whether `place` can be accessed at `point`, under its region.
    pub(crate) fn is_accessible(
        &self,
        (cfg, dominators): (&Cfg, &Dominators),
        Point { mut node, mut at }: Point,
        place: &Place,
        to: Permission,
    ) -> bool {
        if self.is_always_accessible(place, to)
            || self.is_in_extent(dominators, Point { node, at }, place, to)
        {
            return true;
        }
        if !place.is_sized() || place.size > u64::BITS {
            return false;
        }
        let mut unproved = byte_mask(0, place.size);
        for _ in 0..limits::PROOF_STEPS {
            if at == self.ops_in(node).start {
                let above = dominators.parent(node);
                let def_node = self.addresses.bases[place.base].def_node;
                if node <= def_node || self.may_unmap_between(cfg, above, node) {
                    return false;
                }
                Point { node, at } = self.end_of(above);
                continue;
            }
            at -= 1;
            if self.ops[at].may_unmap() && !self.mappings.stays_mapped {
                return false;
            }
            if let Some((start, end)) = self.proves(at, place, to) {
                unproved &= !byte_mask(start, end);
                if unproved == 0 {
                    return true;
                }
            }
        }
        false
    }

    /// The bytes of `place` that are accessible once the op at `at` has completed.
    fn proves(&self, at: OpIndex, place: &Place, to: Permission) -> Option<(u32, u32)> {
        let proof = &self.places[at];
        let is_enough = match self.ops[at].kind {
            Kind::Store | Kind::CopyTo | Kind::Fill | Kind::Init => true,
            Kind::Load | Kind::CopyFrom => to == Permission::Read,
            _ => false,
        };
        let has_guard = place.guard == Base::ZERO || place.guard == proof.guard;
        let has_region = place.region.is_none() || place.region == proof.region;
        (is_enough && has_guard && has_region).then(|| place.shared_with(proof))?
    }

    /// Whether the op at `at` may trap, unwind or never finish. A proof that it cannot is kept.
    pub(crate) fn may_leave(&mut self, graph: (&Cfg, &Dominators), at: OpIndex) -> bool {
        let op = &self.ops[at];
        match op.kind {
            Kind::Opaque | Kind::Trap | Kind::Call { leaves: true } => true,
            Kind::Gone => false,
            _ if op.trap.is_none() => false,
            _ if op.has_sought_proof => true,
            // A poll faults because another thread has taken its page away.
            Kind::Load if self.is_probing_poll(graph.0, op) => true,
            _ => {
                let to = if op.is_writer() { Permission::Write } else { Permission::Read };
                // The contract makes an access in a slot, or in a block that exists, safe, or else undefined.
                let is_allocated = |it: &ObjectData| {
                    it.non_null_in.is_some_and(|it| graph.1.dominates(it, op.node()))
                };
                let is_safe = self.slot_of(op).is_some()
                    || self.object_holding(&self.places[at], to).is_some_and(is_allocated)
                    || (!op.is_volatile
                        && self.is_accessible(graph, self.point(at), &self.places[at], to));
                let op = &mut self.ops[at];
                op.trap = op.trap.filter(|_| !is_safe);
                op.has_sought_proof = true;
                !is_safe
            }
        }
    }
}

/// One bit for each byte from `start` to `end`, which is at most 64.
pub(crate) fn byte_mask(start: u32, end: u32) -> u64 {
    ((1_u128 << end) - (1 << start)) as u64
}
