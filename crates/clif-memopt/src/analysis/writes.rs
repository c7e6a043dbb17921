//! Summaries of what each block, each branching region and each loop may write.
//!
//! With them a backward search steps over a whole `if` or loop at once. They are made on demand,
//! and each from those inside it.

use super::alias::{Place, Provenance};
use super::cfg::Cfg;
use super::dominators::Dominators;
use super::index::{Node, Table};
use super::scan::{Kind, Scan};
use crate::limits;
use alloc::vec::Vec;
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;

const UNKNOWN: u32 = u32::MAX;

/// What some ops may write.
#[derive(Clone, Default)]
struct Writes {
    /// Whether it was given up.
    is_everything: bool,
    /// Each range, with the words in it that are written.
    ranges: SmallVec<[(Place, u64); 2]>,
    /// One bit for each private slot, by its number modulo 64.
    private_slots: u64,
    /// One bit for each base that is loaded from, in the same way.
    loaded_bases: u64,
}

fn bit(entity: impl EntityRef) -> u64 {
    1 << (entity.index() % 64)
}

impl Writes {
    fn add_range(&mut self, place: Place, words: u64) {
        for (known, its_words) in &mut self.ranges {
            if let Some(hull) = known.hull(&place) {
                (*known, *its_words) = (hull, *its_words | words);
                return;
            }
        }
        match self.ranges.len() {
            ..limits::SUMMARY_RANGES => self.ranges.push((place, words)),
            _ => self.is_everything = true,
        }
    }

    fn add(&mut self, other: &Self) {
        self.is_everything |= other.is_everything;
        self.private_slots |= other.private_slots;
        self.loaded_bases |= other.loaded_bases;
        other.ranges.iter().for_each(|&(place, words)| self.add_range(place, words));
    }

    fn may_write(&self, scan: &Scan, place: &Place) -> bool {
        let is_private_written = matches!(place.provenance, Provenance::Distinct(it) if self.private_slots & bit(it) != 0);
        self.is_everything
            || is_private_written
            || self.ranges.iter().any(|(range, words)| {
                scan.may_alias(range, place)
                    && (!range.has_same_anchor(place) || words & place.words() != 0)
            })
    }
}

#[derive(Clone, Default)]
pub(super) struct Summaries {
    all: Vec<Writes>,
    /// For each node, the index of its own summary, and of that of the way to it.
    indexes: Table<Node, [u32; 2]>,
    /// For each node, the last join from which it was walked.
    walked_from: Table<Node, PackedOption<Node>>,
    steps: usize,
}

impl Summaries {
    pub(super) fn forget(&mut self) {
        self.all.clear();
        self.indexes.clear();
    }
}

impl Scan {
    /// Whether `place` may be written, and whether it may be loaded, on the way from the end of a
    /// join's immediate dominator to its start. For a loop's header that includes the whole loop.
    /// The graph must be reducible.
    pub(crate) fn accesses_before(
        &mut self,
        graph: (&Cfg, &Dominators),
        join: Node,
        place: &Place,
    ) -> (bool, bool) {
        if self.summaries.indexes.get(join).is_none_or(|it| it[1] == UNKNOWN) {
            self.summarize_join(graph, join);
        }
        let writes = &self.summaries.all[self.summaries.indexes[join][1] as usize];
        (writes.may_write(self, place), writes.loaded_bases & bit(place.base) != 0)
    }

    fn summarize_join(&mut self, (cfg, dominators): (&Cfg, &Dominators), join: Node) {
        if self.summaries.indexes.is_empty() {
            self.summaries.indexes.reset(cfg.len(), [UNKNOWN; 2]);
            self.summaries.walked_from.reset(cfg.len(), None.into());
            self.summaries.steps = limits::SUMMARY_STEPS_PER_EDGE * cfg.edge_count();
        }
        // Each join waits, with the nodes on the way to it, for the joins among those.
        let mut waiting = SmallVec::<[(Node, Option<SmallVec<[Node; 8]>>); 4]>::new();
        waiting.push((join, None));
        while let Some((join, way)) = waiting.pop() {
            if self.summaries.indexes[join][1] != UNKNOWN {
                continue;
            }
            match way {
                Some(way) => self.summarize_way(cfg, join, &way),
                None => {
                    let way = self.way_to((cfg, dominators), join);
                    let inner =
                        way.iter().filter(|&&it| it != join && cfg.predecessors(it).len() > 1);
                    let inner: SmallVec<[Node; 4]> = inner.copied().collect();
                    waiting.push((join, Some(way)));
                    waiting.extend(inner.into_iter().map(|it| (it, None)));
                }
            }
        }
    }

    /// The dominators of a join's predecessors that lie below its own. None if the steps run out.
    fn way_to(
        &mut self,
        (cfg, dominators): (&Cfg, &Dominators),
        join: Node,
    ) -> SmallVec<[Node; 8]> {
        let (Summaries { walked_from, steps, .. }, mut way) =
            (&mut self.summaries, SmallVec::new());
        for edge in cfg.predecessors(join) {
            let mut node = edge.from();
            while node != dominators.parent(join) && walked_from[node] != join.into() {
                let Some(left) = steps.checked_sub(1) else { return SmallVec::new() };
                (*steps, walked_from[node]) = (left, join.into());
                way.push(node);
                node = dominators.parent(node);
            }
        }
        way
    }

    fn summarize_way(&mut self, cfg: &Cfg, join: Node, way: &[Node]) {
        let mut writes = Writes { is_everything: self.summaries.steps == 0, ..Writes::default() };
        for &node in way {
            let own = self.summarize_node(node);
            writes.add(&self.summaries.all[own]);
            if node != join && cfg.predecessors(node).len() > 1 {
                writes.add(&self.summaries.all[self.summaries.indexes[node][1] as usize]);
            }
        }
        self.summaries.indexes[join][1] = self.summaries.all.len() as u32;
        self.summaries.all.push(writes);
    }

    fn summarize_node(&mut self, node: Node) -> usize {
        if self.summaries.indexes[node][0] == UNKNOWN {
            let mut writes = Writes::default();
            if self.follows_wait(node) {
                writes.add_range(Place::reachable_from(self.ops_in(node).start), u64::MAX);
            }
            for at in self.ops_in(node) {
                let (op, place) = (&self.ops[at], self.places[at]);
                match place.provenance {
                    _ if op.kind == Kind::Load => writes.loaded_bases |= bit(place.base),
                    _ if !op.is_writer() && op.kind != Kind::Opaque => {}
                    Provenance::Distinct(it)
                        if self.objects[it].slot().is_some() && self.objects[it].is_private() =>
                    {
                        writes.private_slots |= bit(it);
                    }
                    _ => writes.add_range(place, place.words()),
                }
            }
            self.summaries.indexes[node][0] = self.summaries.all.len() as u32;
            self.summaries.all.push(writes);
        }
        self.summaries.indexes[node][0] as usize
    }
}
