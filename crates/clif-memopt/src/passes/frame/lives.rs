//! The span of ops outside which a slot's contents do not matter.

use crate::analysis::accessible::byte_mask;
use crate::analysis::index::{Node, OpIndex, Table};
use crate::analysis::reset;
use crate::analysis::scan::{Kind, ObjectData, Scan};
use crate::limits;
use crate::remark::Obstacle;
use crate::unit::{Ahead, Unit};
use alloc::vec::Vec;
use cranelift_codegen::ir::StackSlot;
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

#[derive(Clone, Default)]
struct Life {
    /// The positions of its first and last op.
    ops: Option<(OpIndex, OpIndex)>,
    /// Whether some op may see contents from before the first op's block.
    is_stale: bool,
    /// The bytes that the first op's block has surely written so far.
    written: u64,
    is_tagged: bool,
    /// Where the lives of an inlined slot begin.
    births: SmallVec<[OpIndex; 1]>,
}

#[derive(Default)]
pub(super) struct Lives {
    lives: Vec<Life>,
    /// For each node, the last that it can reach, and the number of headers up to it.
    nodes: Table<Node, (Node, u32)>,
    spans: Vec<(OpIndex, OpIndex, StackSlot)>,
}

impl Lives {
    /// The slots that may share space, each with the start and end of its span, in order.
    pub(super) fn compute(&mut self, unit: &mut Unit) -> &[(OpIndex, OpIndex, StackSlot)] {
        unit.need_dominators();
        self.survey_nodes(unit);
        self.survey_ops(unit);
        self.spans.clear();
        let has_regions = unit.func.dfg.alias_regions.iter().next().is_some();
        for slot in unit.func.sized_stack_slots.keys() {
            let (data, life) =
                (unit.scan.objects[Scan::slot_object(slot)], &self.lives[slot.index()]);
            let is_barred = data.is_pinned
                || data.is_compared
                || life.is_tagged
                || (has_regions && !data.is_private());
            if data.is_named()
                && !is_barred
                && !matches!(data.escape, Some((Obstacle::OutOfRange, _)))
            {
                let span = self.span(unit, slot, &data);
                self.spans.extend(span.map(|(start, end)| (start, end, slot)));
            }
        }
        self.spans.sort_unstable();
        &self.spans
    }

    /// The slots that the last computation found.
    pub(super) fn sharable(&self) -> impl Iterator<Item = StackSlot> {
        self.spans.iter().map(|it| it.2)
    }

    fn survey_nodes(&mut self, unit: &Unit) {
        self.nodes.clear();
        let mut headers = 0;
        for node in unit.cfg.nodes() {
            headers += u32::from(unit.cfg.is_header(node));
            self.nodes.push((node, headers));
        }
        let mut rest = unit.cfg.nodes();
        while let Some(last) = rest.next_back() {
            // The nodes of a cycle all reach the same.
            let cycle = unit.cfg.cycle_span(last);
            let group = if cycle.is_empty() { last.through(last) } else { cycle };
            let successors = group.clone().flat_map(|it| unit.cfg.successors(it));
            let reach = successors.map(|it| self.nodes[it].0).fold(last, Node::max);
            rest.end = group.start;
            self.nodes[group].iter_mut().for_each(|it| it.0 = reach);
        }
    }

    fn survey_ops(&mut self, unit: &Unit) {
        reset(&mut self.lives, unit.func.sized_stack_slots.len(), Life::default());
        let scan = &*unit.scan;
        for (at, op) in scan.ops.keyed() {
            let Some(slot) = scan.slot_of(op) else { continue };
            let (life, hull) =
                (&mut self.lives[slot.index()], scan.objects[Scan::slot_object(slot)].accessed);
            let is_indexed = scan.objects[Scan::slot_object(slot)].is_indexed;
            let first = life.ops.map_or(at, |it| it.0);
            let home = scan.ops[first].node();
            life.ops = Some((first, at));
            life.is_tagged |= op.region.is_some() || op.is_volatile;
            let start =
                op.origin.offset().map(|it| i64::from(it) - hull.start).filter(|&it| it >= 0);
            let end = start.map(|it| it + i64::from(op.size));
            let bytes = match (start, end) {
                _ if op.kind == Kind::Reset => Some(u64::MAX),
                (Some(start), Some(end @ ..64)) => Some(byte_mask(start as u32, end as u32)),
                (Some(0), Some(end))
                    if op.is_writer()
                        && !is_indexed
                        && end >= hull.end.saturating_sub(hull.start) =>
                {
                    Some(u64::MAX)
                }
                _ => None,
            };
            if op.is_reader() {
                life.is_stale |= bytes.unwrap_or(u64::MAX) & !life.written != 0
                    || !unit.dominators.dominates(home, op.node());
            } else if op.node() == home && op.kind != Kind::Write {
                life.written |= bytes.unwrap_or(0);
            }
            if op.kind == Kind::Reset && unit.around.lifetimes[&op.inst].begins {
                life.births.push(at);
            }
        }
    }

    fn span(
        &mut self,
        unit: &mut Unit,
        slot: StackSlot,
        data: &ObjectData,
    ) -> Option<(OpIndex, OpIndex)> {
        let life = self.lives[slot.index()].clone();
        let scan = &*unit.scan;
        let mut ops =
            life.ops.map(|(first, last)| (scan.ops_of(first).start, scan.ops_of(last).end));
        if !life.births.is_empty() {
            let last = last_alive(unit, slot, &life.births)?;
            return ops.map(|(start, end)| (start, end.max(last)));
        }
        if !data.is_private() {
            let start = ops.map_or(OpIndex::NEVER, |it| it.0).min(data.exposed_from);
            let (first, last) = data.exposures.unwrap_or((Node::ENTRY, Node::ENTRY));
            let nodes = life.ops.map_or(first.through(last), |it| {
                first.min(scan.ops[it.0].node()).through(last.max(scan.ops[it.1].node()))
            });
            let reach = match nodes.len() <= limits::SLOT_LIFE_NODES && !data.is_chosen {
                true => nodes.map(|it| self.nodes[it].0).max(),
                false => None,
            };
            ops = Some((start, scan.ops_in(reach.unwrap_or(unit.cfg.nodes().end - 1)).end));
        }
        let (mut start, mut end) = ops?;
        let Some((first, last)) = life.ops.map(|it| (scan.ops[it.0].node(), scan.ops[it.1].node()))
        else {
            return ops;
        };
        let is_fresh = data.is_private() && !life.is_stale;
        let (early, late) = (unit.cfg.cycle_span(first), unit.cfg.cycle_span(last));
        if !is_fresh && !early.is_empty() {
            start = start.min(scan.ops_in(early.start).start);
        }
        if !late.is_empty() && (!is_fresh || self.nodes[first].1 != self.nodes[last].1) {
            end = end.max(scan.ops_in(late.end - 1).end);
        }
        Some((start, end))
    }
}

/// The position after the last op at which an inlined slot's life is still going on.
fn last_alive(unit: &mut Unit, slot: StackSlot, births: &[OpIndex]) -> Option<OpIndex> {
    let (object, first) = (Some(Scan::slot_object(slot)), unit.scan.ops[births[0]].node());
    let (mut last, mut comes_round) = (OpIndex::FIRST, false);
    for &birth in births {
        let from = unit.scan.point_after(birth);
        unit.walk_forward(from, 1, limits::SLOT_LIFE_STEPS, |unit, ahead, pending| {
            match ahead {
                Ahead::Op(at) => {
                    let op = &unit.scan.ops[at];
                    if op.kind == Kind::Reset && op.origin.object() == object {
                        return Some(0);
                    }
                    last = last.max(at + 1);
                }
                Ahead::Edge { from, to } => {
                    (last, comes_round) = (last.max(unit.scan.ops_in(from).end), to <= first);
                }
            }
            (!comes_round).then_some(pending)
        })?;
        (!comes_round).then_some(())?;
    }
    Some(last)
}
