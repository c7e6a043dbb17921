//! Brings a scan up to date by walking only the instructions that are new or changed.
//!
//! The result may know less than a new scan, and is then more cautious: an object stays escaped, and
//! a load that has become a pointer has no origin. Where that would cost a pass much, the update
//! gives up.

use super::walk::{Surroundings, Walk};
use super::{Hull, Kind, ObjectKind, Op, Scan, UNKNOWN_SIZE, ValueData};
use crate::analysis::cfg::Cfg;
use crate::analysis::index::{Node, OpIndex, Span, Table};
use crate::analysis::reset;
use crate::limits;

use crate::model::constant::constant;
use crate::model::value::resolve;
use alloc::vec::Vec;
use core::mem::{swap, take};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Value};
use cranelift_entity::EntityRef;

/// What has been done to a function since it was scanned.
#[derive(Default)]
pub(crate) struct Edits {
    /// For each instruction that the scan saw, whether it has been changed or removed.
    is_withdrawn: Vec<bool>,
    withdrawn: Vec<Inst>,
    /// The values that have lost a use, once for each.
    pub(crate) unused: Vec<Value>,
    /// The values that edges pass to new parameters.
    pub(crate) passed: Vec<Value>,
    /// Each value that has become an alias, and of which.
    pub(crate) aliases: Vec<(Value, Value)>,
    pub(crate) has_lost_params: bool,
}

impl Edits {
    pub(crate) fn reset(&mut self, func: &Function) {
        reset(&mut self.is_withdrawn, func.dfg.num_insts(), false);
        self.withdrawn.clear();
        self.unused.clear();
        self.passed.clear();
        self.aliases.clear();
        self.has_lost_params = false;
    }

    /// Says whether the scan had the instruction until now.
    #[inline]
    pub(crate) fn withdraw(&mut self, inst: Inst) -> bool {
        let is_news = self.is_scanned(inst);
        if is_news {
            self.is_withdrawn[inst.index()] = true;
            self.withdrawn.push(inst);
        }
        is_news
    }

    #[inline]
    pub(crate) fn is_scanned(&self, inst: Inst) -> bool {
        self.is_withdrawn.get(inst.index()) == Some(&false)
    }

    /// The instructions that the scan lacks. Some may be gone again.
    fn unscanned(&self, func: &Function) -> impl Iterator<Item = Inst> {
        let new = (self.is_withdrawn.len()..func.dfg.num_insts()).map(Inst::new);
        self.withdrawn.iter().copied().chain(new)
    }
}

/// The tables of the scan before the update, and where their entries went.
#[derive(Clone, Default)]
pub(super) struct Previous {
    ops: Table<OpIndex, Op>,
    starts: Table<Node, OpIndex>,
    exposed_from: Vec<OpIndex>,
    /// For each old node, the new one.
    nodes: Table<Node, Node>,
    /// For each new node, whether it holds an instruction that the scan lacks.
    is_edited: Table<Node, bool>,
    /// For each old position, the first new one after all the ops that came before it.
    positions: Table<OpIndex, OpIndex>,
    /// For each new op, its old position.
    sources: Table<OpIndex, Option<OpIndex>>,
}

impl Scan {
    /// `cfg` may differ from the scan's own by new blocks on edges. After a failure the scan is of no
    /// use.
    pub(crate) fn update(
        &mut self,
        func: &Function,
        cfg: &Cfg,
        around: &Surroundings,
        edits: &Edits,
    ) -> Option<()> {
        // Once it is pinned, such a slot looks as if its address had escaped.
        let has_volatile_slot = around.own.is_some_and(|it| !it.volatile_slots.is_empty());
        (!has_volatile_slot && !self.would_miss_much(func, edits)).then_some(())?;
        let mut old = take(&mut self.previous);
        let updated = self.update_from(&mut old, func, cfg, around, edits);
        self.previous = old;
        updated
    }

    /// Whether the edits may have freed an object, or told more about a pointer.
    fn would_miss_much(&self, func: &Function, edits: &Edits) -> bool {
        let dfg = &func.dfg;
        let has_lost_comparison = || {
            let mut lost = edits.withdrawn.iter();
            lost.any(|&it| matches!(dfg.insts[it], InstructionData::IntCompare { .. }))
        };
        let may_be_freed = self.objects.values().any(|data| {
            let has_lost_cause = data.escape.and_then(|it| it.1).is_some_and(|cause| {
                let opcode = dfg.insts[cause].opcode();
                let is_parked = || {
                    matches!(dfg.insts[cause], InstructionData::Store { args: [_, address], .. }
                        if self.is_slot_address(resolve(dfg, address)))
                };
                (!edits.is_scanned(cause) && (data.is_distinct() || is_parked()))
                    || (data.is_distinct() && edits.has_lost_params && opcode.is_branch())
            });
            has_lost_cause
                || matches!(data.kind, ObjectKind::Choice { .. })
                || (data.is_distinct() && data.is_compared && has_lost_comparison())
        });
        let tells_more = |&(old, new): &(Value, Value)| {
            let (was, is) = (self.origin(old), self.origin(resolve(dfg, new)));
            let is_distinct = is.object().is_some_and(|it| self.objects[it].is_distinct());
            !self.is_located || (was != is && (was.object().is_some() || is_distinct))
        };
        may_be_freed || edits.aliases.iter().any(tells_more)
    }

    fn update_from(
        &mut self,
        old: &mut Previous,
        func: &Function,
        cfg: &Cfg,
        around: &Surroundings,
        edits: &Edits,
    ) -> Option<()> {
        self.follow_graph(old, cfg)?;
        edits.aliases.iter().all(|&it| self.still_varies(func, cfg, it)).then_some(())?;
        self.follow_instructions(old, func, cfg, edits)?;
        swap(&mut self.ops, &mut old.ops);
        swap(&mut self.starts, &mut old.starts);
        self.ops.clear();
        self.starts.clear();
        old.positions.clear();
        old.sources.clear();
        old.exposed_from.clear();
        for data in self.objects.values_mut() {
            old.exposed_from.push(core::mem::replace(&mut data.exposed_from, OpIndex::NEVER));
            (data.accessed, data.is_indexed) = (Hull::EMPTY, false);
        }
        Merge { walk: Walk::new(self, func, cfg, around), old, edits, kept_until: OpIndex::FIRST }
            .run()?;
        (self.objects.len() == old.exposed_from.len()).then_some(())?;
        for (data, &was) in self.objects.values_mut().zip(&old.exposed_from) {
            let was = old.positions.get(was).copied().unwrap_or(OpIndex::NEVER);
            // The places of its accesses at variable offsets would change.
            (was <= data.exposed_from || !data.is_indexed || data.slot().is_none()).then_some(())?;
            data.expose(was);
        }
        self.follow_values(func, edits);
        self.conclude(func, cfg, around);
        if !self.bounds.is_empty() {
            let kept = old.sources.keyed();
            self.bounds = kept
                .filter_map(|(at, source)| Some((at, *self.bounds.get(&(*source)?)?)))
                .collect();
        }
        if self.is_located {
            self.move_places(func, cfg, around.callees.facts, &old.sources);
        }
        (edits.aliases.is_empty() || !self.has_new_constant_range(func)).then_some(())
    }

    /// Whether the addresses made from a value vary in the same loops now that it is an alias. If not, one
    /// may have become that of a poll.
    fn still_varies(&mut self, func: &Function, cfg: &Cfg, (old, new): (Value, Value)) -> bool {
        let Some(was) = self.addresses.leaf(old).map(|it| self.addresses.bases[it].def_node) else {
            return true;
        };
        if was >= cfg.nodes().end {
            return false;
        }
        let between = (self.last_input(func, cfg, new) + 1).through(was);
        cfg.cycle_span(was).is_empty()
            || (between.len() <= limits::WALK_NODES
                && !between.into_iter().any(|it| cfg.is_header(it)))
    }

    /// Renumbers the nodes. Fails unless they are all still there, in the same order.
    fn follow_graph(&mut self, old: &mut Previous, cfg: &Cfg) -> Option<()> {
        old.nodes.clear();
        for &block in &self.blocks {
            old.nodes.push(cfg.node(block).filter(|it| Some(it) > old.nodes.iter().next_back())?);
        }
        if old.nodes.len() == cfg.len() {
            return Some(());
        }
        let moved = |node: Node| old.nodes.get(node).map_or(cfg.nodes().end, |&it| it);
        for data in self.objects.values_mut() {
            data.exposures = data.exposures.map(|(first, last)| (moved(first), moved(last)));
            data.non_null_in = data.non_null_in.map(moved);
        }
        self.escapes.iter_mut().for_each(|it| it.1 = old.nodes[it.1]);
        self.addresses.bases.values_mut().for_each(|it| it.def_node = moved(it.def_node));
        if !self.follows_wait.is_empty() {
            // A new block takes after the one that it leads to.
            let mut follows = cfg.table(None);
            old.nodes
                .iter()
                .zip(&self.follows_wait)
                .for_each(|(&it, &was)| follows[it] = Some(was));
            let of = |node: Node| follows[node].or_else(|| follows[cfg.successor(node, 0)]);
            self.follows_wait = cfg.nodes().map(|node| of(node).unwrap_or(true)).collect();
        }
        Some(())
    }

    /// Finds the nodes that must be walked. Fails at a new call, since calls make objects.
    fn follow_instructions(
        &mut self,
        old: &mut Previous,
        func: &Function,
        cfg: &Cfg,
        edits: &Edits,
    ) -> Option<()> {
        self.values.resize(func.dfg.num_values(), ValueData::default());
        self.census.instructions -= edits.withdrawn.len() as u32;
        for &inst in &edits.withdrawn {
            if let InstructionData::StackAddr { stack_slot, .. } = func.dfg.insts[inst] {
                self.objects[Self::slot_object(stack_slot)].names -= 1;
                self.census.slot_addresses -= 1;
            }
        }
        old.is_edited.reset(cfg.len(), false);
        for inst in edits.unscanned(func) {
            let is_call = func.dfg.insts[inst].opcode().is_call();
            if let Some(block) = func.layout.inst_block(inst) {
                old.is_edited[cfg.node(block).filter(|_| !is_call)?] = true;
            }
        }
        Some(())
    }

    fn follow_values(&mut self, func: &Function, edits: &Edits) {
        for &(old, new) in &edits.aliases {
            self.add_uses(resolve(&func.dfg, new), self.uses(old));
            self.addresses.note_replaced(old);
        }
        for &value in &edits.unused {
            let uses = &mut self.values[resolve(&func.dfg, value).index()].uses;
            *uses -= u8::from(*uses != u8::MAX);
        }
    }

    /// Whether a length, or an offset into a slot, has become constant.
    fn has_new_constant_range(&self, func: &Function) -> bool {
        self.ops.iter().zip(&self.places).any(|(op, place)| match op.kind {
            Kind::CopyTo | Kind::Fill if op.size == UNKNOWN_SIZE => {
                let length = func.dfg.inst_args(op.inst).last();
                length.is_some_and(|&it| constant(&func.dfg, it).is_some())
            }
            _ => {
                op.origin.offset().is_none()
                    && op.origin.object().is_some_and(|it| self.objects[it].is_distinct())
                    && self.addresses.object_at(place.base).is_some()
            }
        })
    }
}

/// Lists the ops anew: the old ones that still hold, and among them those of the new instructions.
struct Merge<'a> {
    walk: Walk<'a>,
    old: &'a mut Previous,
    edits: &'a Edits,
    /// The new position after the latest old op.
    kept_until: OpIndex,
}

impl Merge<'_> {
    fn run(&mut self) -> Option<()> {
        let (func, cfg, mut next_old) = (self.walk.func, self.walk.cfg, Node::ENTRY);
        for node in cfg.nodes() {
            self.walk.enter(node);
            let mut ops = Span::default();
            if self.old.nodes.get(next_old) == Some(&node) {
                ops = self.old.starts[next_old].until(self.old.starts[next_old + 1]);
                next_old += 1;
            }
            if self.old.is_edited[node] {
                for inst in func.layout.block_insts(cfg.block(node)) {
                    match self.edits.is_scanned(inst) {
                        true => self.keep(&mut ops, Some(inst))?,
                        false => self.add(inst),
                    }
                }
            }
            self.keep(&mut ops, None)?;
        }
        self.old.positions.push(self.kept_until);
        for &value in &self.edits.passed {
            // The parameter has no origin, so the pointer must have escaped before.
            let origin = self.walk.operand(value).1;
            let has_escaped = |it| self.walk.scan.objects[it].escape.is_some();
            origin.object().is_none_or(has_escaped).then_some(())?;
        }
        Some(())
    }

    fn add(&mut self, inst: Inst) {
        let dfg = &self.walk.func.dfg;
        if dfg.insts[inst].opcode().is_terminator() {
            // It passes on what the edge that was split did.
            dfg.inst_values(inst).for_each(|it| _ = self.walk.operand(it));
        } else {
            self.walk.visit(inst);
        }
        self.old.sources.resize(self.walk.scan.ops.len(), None);
    }

    /// Takes over the first of `ops`, up to those of `last`, or else all of them.
    #[inline]
    fn keep(&mut self, ops: &mut Span<OpIndex>, last: Option<Inst>) -> Option<()> {
        while let Some(op) = self.old.ops[ops.clone()].first() {
            let is_kept = self.edits.is_scanned(op.inst);
            if is_kept && last.is_some_and(|it| it != op.inst) {
                break;
            }
            self.old.positions.push(self.kept_until);
            if is_kept {
                self.walk.take_over(*op, !self.edits.aliases.is_empty());
                self.old.sources.push(Some(ops.start));
                self.kept_until = self.walk.scan.ops.next_key();
            } else if !op.is_transfer && self.walk.func.dfg.insts[op.inst].opcode().is_call() {
                // The call may have made an object, or let one escape.
                return None;
            }
            ops.start += 1;
        }
        Some(())
    }
}

impl Walk<'_> {
    /// Lists an op of an earlier scan again.
    #[inline(always)]
    fn take_over(&mut self, mut op: Op, has_aliases: bool) {
        let (dfg, at) = (&self.func.dfg, self.scan.ops.next_key());
        op.node = self.node;
        if has_aliases {
            op.value = op.value.map(|it| resolve(dfg, it)).into();
            op.address = op.address.map(|it| resolve(dfg, it)).into();
        }
        if let Some(value) = op.value.expand().filter(|_| op.is_reader()) {
            self.scan.values[value.index()].load = at.into();
        }
        if op.address.is_some() {
            // A proof that it cannot fault may rest on an access that is gone.
            if core::mem::take(&mut op.has_sought_proof) {
                op.trap = dfg.insts[op.inst].memflags_trap_code(dfg);
            }
            if let Some(object) = op.origin.object()
                && !matches!(op.kind, Kind::Reset | Kind::Zero | Kind::Free)
            {
                let data = &mut self.scan.objects[object];
                op.origin.offset().map(|it| data.note_access_inside(it, op.size));
                data.is_indexed |= op.origin.offset().is_none() || op.size == UNKNOWN_SIZE;
            }
        }
        self.push(op);
    }
}
