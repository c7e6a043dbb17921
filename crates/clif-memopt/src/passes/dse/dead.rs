//! The forward search for anything that observes a write.

use crate::analysis::alias::Place;
use crate::analysis::conflicts::{Direction, Move};
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::access::Access;
use crate::remark::Obstacle;
use crate::rewrite::transfer::Transfer;
use crate::rule::Rule;
use crate::unit::{Ahead, Pending, Unit};
use smallvec::SmallVec;

/// One bit for each equal share of a write: a byte, unless the write is longer than 128.
type Shares = Pending;

#[derive(Default)]
pub(super) struct Search {
    /// The steps that the next search may take. Searches in vain use them up.
    credit: usize,
}

/// The write under examination.
struct Write {
    at: OpIndex,
    place: Place,
    share: u32,
    can_trap: bool,

    /// The shares that something may observe.
    observed: Shares,
    /// The stores that would trap in its stead.
    stand_ins: SmallVec<[OpIndex; 2]>,
    is_overwritten: bool,
}

impl Write {
    fn shares(start: u32, end: u32) -> Shares {
        let below = |count: u32| Shares::MAX.checked_shr(Shares::BITS - count).unwrap_or(0);
        below(end) & !below(start)
    }

    fn all(&self) -> Shares {
        Self::shares(0, self.place.size.div_ceil(self.share).max(1))
    }

    fn touched_by(&self, other: &Place) -> Shares {
        match self.place.shared_with(other) {
            Some((start, end)) => Self::shares(start / self.share, end.div_ceil(self.share)),
            None => Shares::MAX,
        }
    }

    fn covered_by(&self, other: &Place) -> Shares {
        self.place.shared_with(other).map_or(0, |(start, end)| {
            let end =
                if end == self.place.size { end.div_ceil(self.share) } else { end / self.share };
            Self::shares(start.div_ceil(self.share), end)
        })
    }
}

impl Search {
    pub(super) fn reset(&mut self) {
        self.credit = limits::DEAD_STORE_STEPS;
    }

    /// The rule by which the write at `at` is dead, if it is. A copy or fill may be trimmed.
    pub(super) fn examine(&mut self, unit: &mut Unit, at: OpIndex) -> Option<Rule> {
        let place = unit.scan.places[at];
        let share =
            if place.is_sized() { place.size.div_ceil(Shares::BITS).max(1) } else { place.size };
        let (observed, stand_ins, is_overwritten) = Default::default();

        let mut write =
            Write { at, place, share, can_trap: false, observed, stand_ins, is_overwritten };
        write.can_trap = unit.may_leave(at);
        self.search(unit, &mut write);

        if write.observed != 0 {
            trim(unit, &write);
            return None;
        }
        // What this store proved of them, they must now find out for themselves.
        for stand_in in write.stand_ins {
            unit.inherit_trap(stand_in, at);
        }
        Some(if write.is_overwritten {
            Rule::RemoveOverwritten
        } else {
            Rule::RemoveStoreBeforeDeath
        })
    }

    fn search(&mut self, unit: &mut Unit, write: &mut Write) {
        let (op, all) = (unit.scan.ops[write.at], write.all());
        let mut is_within_reach = true;
        let start = unit.scan.point_after(write.at);
        let steps = unit.walk_forward(start, all, self.credit, |unit, ahead, pending| {
            let left = match ahead {
                _ if pending & !write.observed == 0 => 0,
                Ahead::Op(at) => pass(unit, write, at, pending & !write.observed),
                Ahead::Edge { from, to } if can_follow(unit, write, from, to) => {
                    is_within_reach = !unit.is_fast();
                    pending
                }
                Ahead::Edge { .. } => {
                    write.observed |= pending;
                    0
                }
            };
            // A store stands or falls as a whole.
            let has_fallen =
                write.observed != 0 && (op.kind == Kind::Store || write.observed == all);
            (is_within_reach && !has_fallen).then_some(left)
        });
        if steps.is_none() || !is_within_reach {
            unit.gate.blocked(op.inst, Obstacle::TooFar, None);
            write.observed = all;
        }
        let left = if write.observed == 0 {
            2 * self.credit
        } else {
            self.credit - steps.unwrap_or(self.credit)
        };
        self.credit = (left + limits::LEAST_DEAD_STORE_STEPS).min(limits::DEAD_STORE_STEPS);
    }
}

/// Whether the write can stay unseen along an edge.
fn can_follow(unit: &Unit, write: &Write, from: Node, to: Node) -> bool {
    let (scan, place) = (&*unit.scan, &write.place);
    // Another thread may read an escaped slot while a loop waits for it.
    let may_loop = || {
        scan.is_in_slot(place)
            && scan.def_node(place) == Node::ENTRY
            && !scan.is_visible(scan.ops_in(from).end, place)
    };
    // A store before a loop proves the loop's stores safe, so it is worth more than they are.
    (to > from || may_loop()) && !(write.can_trap && unit.cfg.is_header(to))
}

/// Takes the pending shares past one op, and returns those that are still undecided.
#[inline]
fn pass(unit: &mut Unit, write: &mut Write, at: OpIndex, mut pending: Shares) -> Shares {
    let (op, place) = (unit.scan.ops[at], write.place);
    if op.kind == Kind::Gone {
        return pending;
    }
    if unit.scan.may_read(at, &place) {
        let read = pending & write.touched_by(&unit.scan.places[at]);
        if read != 0 {
            unit.blocked_by(write.at, at);
        }
        (write.observed, pending) = (write.observed | read, pending & !read);
    }
    if write.can_trap && traps_in_its_place(unit, write, at) {
        write.stand_ins.push(at);
        write.is_overwritten = true;
        return 0;
    }
    let is_seen = match op.kind {
        _ if pending == 0 => false,
        // Zeros may be there to wipe a secret before its memory is given up.
        Kind::Return | Kind::Reset | Kind::Zero | Kind::Free
            if (op.kind == Kind::Return || unit.scan.renews(at, &place))
                && super::writes_zeros(unit, write.at) =>
        {
            write.observed |= pending;
            return 0;
        }
        Kind::Return => write.can_trap || !unit.scan.dies_on_return(at, &place),
        _ => {
            let delayed = Move::write(place, Direction::Later);
            unit.traps_conflict(&delayed.trapping_at(write.can_trap.then_some(write.at)), at)
        }
    };
    if is_seen {
        if op.kind != Kind::Return {
            let is_call = matches!(op.kind, Kind::Call { .. } | Kind::Opaque);
            unit.gate.blocked(
                unit.scan.ops[write.at].inst,
                if is_call { Obstacle::Call } else { Obstacle::MayTrap },
                Some(op.inst),
            );
        }
        write.observed |= pending;
        return 0;
    }
    match op.kind {
        Kind::Return => 0,
        _ if write.can_trap => pending,
        Kind::Store | Kind::CopyTo | Kind::Fill | Kind::Init => {
            let covered = if is_as_long(unit, write, at) {
                pending
            } else {
                pending & write.covered_by(&unit.scan.places[at])
            };
            write.is_overwritten |= covered != 0;
            pending & !covered
        }
        _ if unit.scan.renews(at, &place) => 0,
        _ => pending,
    }
}

/// Whether both are copies or fills with one destination and one variable length.
fn is_as_long(unit: &Unit, write: &Write, at: OpIndex) -> bool {
    let length = |at: OpIndex| Transfer::of(unit.func, unit.scan.ops[at].inst).length;
    // Round a loop, the same value may be another number.
    !write.place.is_sized()
        && unit.scan.ops[at].node() == unit.scan.ops[write.at].node()
        && at > write.at
        && matches!(unit.scan.ops[at].kind, Kind::CopyTo | Kind::Fill)
        && write.place.distance_to(&unit.scan.places[at]) == Some(0)
        && length(at) == length(write.at)
}

/// Whether the op at `at` overwrites the write, and traps exactly when that would have.
fn traps_in_its_place(unit: &Unit, write: &Write, at: OpIndex) -> bool {
    let (op, place) = (&unit.scan.ops[at], &unit.scan.places[at]);
    op.kind == Kind::Store
        && place.is_same_range(&write.place)
        && place.guard == write.place.guard
        && Access::of(&unit.func.dfg, op.inst).flags.trap_code() == unit.scan.ops[write.at].trap
        // Cranelift writes some wide values in two steps, and a fault may fall between them.
        && (place.size <= 8 || unit.func.dfg.value_type(op.value()) == unit.func.dfg.value_type(unit.scan.ops[write.at].value()))
}

/// Cuts whole words that nobody observes off both ends of a copy or fill.
fn trim(unit: &mut Unit, write: &Write) {
    let (op, size) = (unit.scan.ops[write.at], write.place.size);
    if op.kind == Kind::Store || !write.place.is_sized() {
        return;
    }
    let start = write.observed.trailing_zeros() * write.share / 8 * 8;
    let end = ((Shares::BITS - write.observed.leading_zeros()) * write.share)
        .next_multiple_of(8)
        .min(size);
    if end - start < size && unit.allow(Rule::TrimTransfer, op.inst) {
        unit.trim_transfer(write.at, start, end);
    }
}
