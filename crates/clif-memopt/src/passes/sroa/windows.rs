//! Picks the slots that are worth a plan, and lays their accessed bytes end to end.

use crate::analysis::reset;
use crate::analysis::scan::{Hull, Kind, Object, ObjectData, Op, UNKNOWN_SIZE};
use crate::remark::Obstacle;
use crate::unit::Unit;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_entity::EntityRef;

/// A slot larger than this is looked at only if it has accesses to match.
const ALWAYS_SMALL: i64 = 1024;

/// The accessed bytes of one slot. They are empty unless it is a candidate.
#[derive(Clone)]
pub(super) struct Window {
    pub(super) bytes: Range<u32>,
    /// The slot's offset of the first.
    pub(super) offset: i32,
    /// Whether all of it is known to stay in memory.
    pub(super) is_fixed: bool,
    /// The loads, stores, copies and fills of constant ranges, and their hull.
    accesses: u32,
    direct: Hull,
    /// The longest range that must stay in memory.
    lent: Hull,
}

impl Window {
    const CLOSED: Self = Self {
        bytes: 0..0,
        offset: 0,
        is_fixed: false,
        accesses: 0,
        direct: Hull::EMPTY,
        lent: Hull { start: 0, end: 0 },
    };

    #[inline]
    fn note(&mut self, op: &Op) {
        let start = op.origin.offset().map(i64::from);
        match (op.kind, start) {
            (Kind::Reset, _) => {}
            _ if op.size == UNKNOWN_SIZE => self.lent = Hull { start: 0, end: i64::MAX },
            (_, None) => {}
            (
                Kind::Load | Kind::Store | Kind::CopyFrom | Kind::CopyTo | Kind::Fill,
                Some(start),
            ) => {
                self.accesses += 1;
                self.direct.include(start, start + i64::from(op.size));
            }
            (_, Some(start)) if i64::from(op.size) > self.lent.end - self.lent.start => {
                self.lent = Hull { start, end: start + i64::from(op.size) };
            }
            _ => {}
        }
    }

    fn has_promotable_bytes(&self) -> bool {
        self.direct.start < self.lent.start || self.direct.end > self.lent.end
    }
}

/// A window for each slot.
#[derive(Default)]
pub(super) struct Windows(pub(super) Vec<Window>);

impl Windows {
    /// Gives the number of bytes in all of them.
    pub(super) fn open(&mut self, unit: &mut Unit) -> u32 {
        let is_candidate = |data: &ObjectData| data.escape.is_none() && !data.accessed.is_empty();
        if !unit.scan.slots().any(|it| is_candidate(it.1)) {
            return 0;
        }
        reset(&mut self.0, unit.func.sized_stack_slots.len(), Window::CLOSED);
        for op in &unit.scan.ops {
            if let Some(window) = op.origin.object().and_then(|it| self.0.get_mut(it.index())) {
                window.note(op);
            }
        }
        let mut total = 0;
        for (window, (slot, data)) in self.0.iter_mut().zip(unit.scan.slots()) {
            if !window.has_promotable_bytes() || !is_candidate(data) {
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
        total
    }

    #[inline(always)]
    pub(super) fn of(&self, op: &Op) -> Option<&Window> {
        self.0.get(op.origin.object()?.index()).filter(|it| !it.bytes.is_empty())
    }

    /// The index of an op's first byte, if it has a constant range in a candidate.
    #[inline(always)]
    pub(super) fn start_of(&self, op: &Op) -> Option<u32> {
        let window = self.of(op).filter(|_| op.size != UNKNOWN_SIZE)?;
        let start = u32::try_from(op.origin.offset()? - window.offset).ok()?;
        Some(window.bytes.start + start).filter(|it| it + op.size <= window.bytes.end)
    }

    pub(super) fn bytes_of(&self, object: Object) -> Range<u32> {
        self.0[object.index()].bytes.clone()
    }
}
