//! The one query for whether an access can change places with another op.

use super::accessible::Permission;
use super::alias::Place;
use super::index::OpIndex;
use super::scan::{Kind, Scan};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Earlier,
    Later,
}

/// An access that a pass wants to make at another time.
#[derive(Clone, Copy)]
pub(crate) struct Move {
    pub(crate) place: Place,
    pub(crate) is_write: bool,
    pub(crate) direction: Direction,
    /// Its position, if it may trap.
    pub(crate) trap: Option<OpIndex>,
}

impl Move {
    /// A write that cannot trap.
    pub(crate) fn write(place: Place, direction: Direction) -> Self {
        Self { place, is_write: true, direction, trap: None }
    }

    /// A read that cannot trap where it is now.
    pub(crate) fn read(place: Place, direction: Direction) -> Self {
        Self { is_write: false, ..Self::write(place, direction) }
    }

    pub(crate) fn trapping_at(self, trap: Option<OpIndex>) -> Self {
        Self { trap, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Conflict {
    No,
    /// Only if the other op may trap, unwind or never finish, which takes a search to tell.
    IfItLeaves,
    Yes,
}

impl Scan {
    /// Whether a move past the op at `other` could be noticed. Unknown calls, atomic operations and
    /// fences read and write all visible memory, so no such access passes them.
    #[inline]
    pub(crate) fn conflict(&self, moved: &Move, other: OpIndex) -> Conflict {
        let op = &self.ops[other];
        let shares_bytes = op.is_volatile
            || op.is_redirected
            || self.may_write(other, &moved.place)
            || (moved.is_write && self.may_read(other, &moved.place));
        if shares_bytes { Conflict::Yes } else { self.trap_conflict(moved, other) }
    }

    /// The part of [`conflict`](Self::conflict) that holds although the two share no bytes.
    #[inline]
    pub(crate) fn trap_conflict(&self, moved: &Move, other: OpIndex) -> Conflict {
        let (op, is_later) = (&self.ops[other], moved.direction == Direction::Later);
        // An access may be safe only because an earlier one did not trap.
        let may_be_guarded = || {
            (op.is_reader() || op.is_writer())
                && !self.is_always_accessible(&self.places[other], Permission::Write)
        };
        match moved.trap {
            Some(trap) if self.has_effect(other, trap) || (is_later && may_be_guarded()) => {
                Conflict::Yes
            }
            Some(_) => Conflict::IfItLeaves,
            None if moved.is_write && self.is_visible_on_leaving(other, &moved.place) => {
                Conflict::IfItLeaves
            }
            None if moved.is_write => Conflict::No,
            None if !is_later => Conflict::IfItLeaves,
            None if op.may_unmap() => Conflict::Yes,
            None => Conflict::No,
        }
    }

    /// Whether the op at `at` does anything that must not be done if the one at `trap` traps.
    fn has_effect(&self, at: OpIndex, trap: OpIndex) -> bool {
        let op = &self.ops[at];
        op.is_volatile
            || matches!(op.kind, Kind::Call { .. } | Kind::Opaque)
            || (op.is_writer() && self.is_visible_on_leaving(trap, &self.places[at]))
    }
}
