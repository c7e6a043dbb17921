//! Finds and builds the one wide value that has some traced bytes.

use super::origins::Byte;
use crate::analysis::alias::Place;
use crate::analysis::conflicts::{Direction, Move};
use crate::analysis::index::OpIndex;
use crate::analysis::scan::{Kind, UNKNOWN_SIZE};
use crate::limits;
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part, WIDEST, carrier};
use crate::model::constant::mask;
use crate::rewrite::assemble::assemble;
use crate::rewrite::editor::Editor;
use crate::rewrite::values::{addressing, before};
use crate::unit::Unit;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{Inst, InstBuilder, Value};
use smallvec::SmallVec;

/// How far back a narrow store would stall a wide load of its bytes.
const STALL_DISTANCE: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Same,
    Reversed,
    HalvesSwapped,
}

impl Order {
    /// Where byte `index` of a result comes from in its source.
    fn source_of(self, index: usize, size: usize) -> i64 {
        match self {
            Self::Same => index as i64,
            Self::Reversed => (size - 1 - index) as i64,
            Self::HalvesSwapped => ((index + size / 2) % size) as i64,
        }
    }

    /// The order in which these positions are consecutive, and the lowest of them.
    fn of(positions: &[Option<i64>]) -> Option<(Self, i64)> {
        let orders: &[Self] = if positions.len() > 8 {
            &[Self::Same]
        } else {
            &[Self::Same, Self::Reversed, Self::HalvesSwapped]
        };
        orders.iter().find_map(|&order| {
            let mut starts = positions.iter().enumerate().filter_map(|(index, it)| {
                Some(it.as_ref()? - order.source_of(index, positions.len()))
            });
            let start = starts.next()?;
            starts.all(|it| it == start).then_some((order, start))
        })
    }
}

enum Source {
    Constant,
    Value {
        value: Value,
        from: u32,
    },
    /// These loads, whose range starts `start` bytes from the last one's.
    Loads {
        loads: SmallVec<[OpIndex; 8]>,
        start: i64,
    },
}

/// A way to compute some bytes at once.
pub(super) struct Wide {
    source: Source,
    order: Order,
    size: u32,
    keep: u128,
    flip: u128,
}

impl Wide {
    /// `bytes` has a length that is a power of two. The stores in `delayed` will come afterwards.
    pub(super) fn find(
        unit: &mut Unit,
        bytes: &[Byte],
        delayed: &[(OpIndex, i64)],
    ) -> Option<Self> {
        let bits = |field: fn(&Byte) -> u8| {
            bytes.iter().rev().fold(0, |bits, it| bits << 8 | u128::from(field(it)))
        };
        let (size, keep, flip) = (bytes.len() as u32, bits(|it| it.keep), bits(|it| it.flip));
        let Some((first, _)) = bytes.iter().find_map(|it| it.source) else {
            return Some(Self { source: Source::Constant, order: Order::Same, size, keep, flip });
        };
        if size == WIDEST && !bytes.iter().all(|it| it.is_unmasked()) {
            return None;
        }
        let (source, order) = if bytes.iter().all(|it| it.source.is_some_and(|it| it.0 == first)) {
            let positions: SmallVec<[_; 16]> =
                bytes.iter().map(|it| it.source.map(|it| i64::from(it.1))).collect();
            let (order, from) = Order::of(&positions)?;
            // An `i128` is stored in halves anyway.
            let is_useful = size < WIDEST || unit.func.dfg.value_type(first).is_vector();
            is_useful.then_some((Source::Value { value: first, from: from as u32 }, order))?
        } else {
            from_loads(unit, bytes, delayed)?
        };
        Some(Self { source, order, size, keep, flip })
    }

    pub(super) fn constant(&self) -> Option<u128> {
        matches!(self.source, Source::Constant).then_some(self.flip)
    }

    /// The positions of the loads that it stands in for.
    pub(super) fn loads(&self) -> &[OpIndex] {
        match &self.source {
            Source::Loads { loads, .. } => loads,
            _ => &[],
        }
    }

    pub(super) fn is_masked(&self) -> bool {
        self.flip != 0 || self.keep != u128::MAX >> (128 - 8 * self.size)
    }

    /// Computes the bytes before `user`. A load stands where the last narrow one does.
    pub(super) fn build(&self, unit: &mut Unit, user: Inst) -> Value {
        let ty = carrier(self.size);
        let whole = |func: &mut Editor, bytes| {
            assemble(&mut before(func, user), ty, &[Part::whole(self.size, bytes)])
        };
        let value = match self.source {
            Source::Constant => return whole(unit.func, Bytes::Constant(self.flip.to_le_bytes())),
            Source::Value { value, from } => whole(unit.func, Bytes::Of { value, from }),
            Source::Loads { ref loads, start } => {
                let last = unit.scan.ops[loads[loads.len() - 1]].inst;
                let access = Access::of(&unit.func.dfg, last);
                let at = &mut before(unit.func, last);
                let (address, offset) =
                    addressing(at, access.address, i64::from(access.offset) + start);
                access.flags.plain().load(at, ty, address, offset)
            }
        };
        self.rearrange(&mut before(unit.func, user), value)
    }

    fn rearrange(&self, at: &mut FuncCursor, mut value: Value) -> Value {
        let ty = carrier(self.size);
        value = match self.order {
            Order::Same => value,
            Order::Reversed => at.ins().bswap(value),
            Order::HalvesSwapped => at.ins().rotl_imm_u(value, i64::from(4 * self.size)),
        };
        if self.is_masked() {
            // Setting bits and flipping them each take one instruction, but not both at once.
            let (all, keep, flip) = (mask(ty), self.keep as u64, self.flip as u64);
            let set = flip & !keep;
            if keep | set != all {
                value = at.ins().band_imm_u(value, (keep | set) as i64);
            }
            if set != 0 {
                value = at.ins().bor_imm_u(value, set as i64);
            }
            if flip & keep != 0 {
                value = at.ins().bxor_imm_u(value, (flip & keep) as i64);
            }
        }
        value
    }
}

/// Whether there is evidence that no narrower store to `range` is on its way to memory when the op
/// at `at` runs. A load that spans several such stores has to wait for them all.
fn is_settled(unit: &mut Unit, at: OpIndex, range: &Place, own: &[(OpIndex, i64)]) -> bool {
    unit.need_loops();
    let (scan, loops, op) = (&*unit.scan, &*unit.loops, &unit.scan.ops[at]);
    if loops.is_cold(op.node()) || Access::of(&unit.func.dfg, op.inst).flags.is_readonly() {
        return true;
    }
    let is_wide = |it: OpIndex| {
        scan.places[it].covers(range)
            && matches!(scan.ops[it].kind, Kind::Store | Kind::CopyTo | Kind::Fill)
    };
    let mut earlier = scan.ops_in(op.node()).start.until(at).rev().take(STALL_DISTANCE);
    if earlier.find(|&it| scan.may_write(it, range)).is_some_and(is_wide) {
        return true;
    }
    // In a loop, only the first round can meet a store from outside it.
    loops.innermost(op.node()).is_some_and(|header| {
        let ops = scan.ops_in(header).start.until(scan.ops_in(loops.last(header)).end);
        let is_harmless = |it: OpIndex| {
            // The block's other copies become as wide as this one.
            let is_own = scan.ops[it].node() == op.node()
                && scan.ops[it].value.expand().is_some_and(|it| {
                    scan.load_of(it).is_some() || !unit.func.dfg.value_is_real(it)
                });
            // On another round the same pointer may be anywhere in its object.
            is_own
                || own.iter().any(|own| own.0 == it)
                || loops.is_cold(scan.ops[it].node())
                || !scan.may_write(it, &range.slice(0, UNKNOWN_SIZE))
        };
        ops.len() <= limits::STALL_LOOP_OPS && ops.into_iter().all(is_harmless)
    })
}

/// Bytes that are all those of some neighbouring loads, which nothing else uses.
fn from_loads(
    unit: &mut Unit,
    bytes: &[Byte],
    delayed: &[(OpIndex, i64)],
) -> Option<(Source, Order)> {
    let scan = &*unit.scan;
    let sources = bytes.iter().map(|it| {
        let (value, index) = it.source?;
        let load = scan
            .load_of(value)
            .filter(|&it| scan.uses(value) == 1 && u32::from(index) < scan.ops[it].size)?;
        let ty = unit.func.dfg.value_type(value);
        (ty.is_int() || ty.bytes() == scan.ops[load].size).then_some((load, i64::from(index)))
    });
    let sources: SmallVec<[(OpIndex, i64); 16]> = sources.collect::<Option<_>>()?;
    let mut loads: SmallVec<[OpIndex; 8]> = sources.iter().map(|it| it.0).collect();
    loads.sort_unstable();
    loads.dedup();
    let (first, last) = (loads[0], loads[loads.len() - 1]);
    let (op, place) = (scan.ops[last], scan.places[last]);
    let positions = sources.iter().map(|&(load, index)| {
        place
            .distance_to(&scan.places[load])?
            .checked_add(index)
            .filter(|it| it.unsigned_abs() < 32)
            .map(Some)
    });
    let (order, start) = Order::of(&positions.collect::<Option<SmallVec<[_; 16]>>>()?)?;
    let range = place.slice(start, bytes.len() as u32);
    let flags = |at: OpIndex| Access::of(&unit.func.dfg, scan.ops[at].inst).flags.plain();
    let is_alike = |&at: &OpIndex| {
        scan.places[at].guard == place.guard
            && flags(at) == flags(last)
            && range.covers(&scan.places[at])
    };
    let is_one_load = scan.ops[first].node() == op.node()
        && last - first <= limits::MERGED_LOAD_SPAN
        && loads.iter().all(is_alike)
        && first
            .until(last)
            .all(|at| !scan.may_write(at, &range) || delayed.iter().any(|it| it.0 == at));
    let stalls = scan.ops_in(op.node()).start.until(first).rev().take(STALL_DISTANCE).any(|at| {
        matches!(scan.ops[at].kind, Kind::Store | Kind::Write | Kind::Init | Kind::Gone)
            && scan.places[at].shared_with(&range).is_some()
            && (scan.ops[at].kind != Kind::Store || !scan.places[at].covers(&range))
    });
    // Several loads that become one integer save enough to run a risk. A copy does not.
    if !is_one_load || stalls || !(delayed.is_empty() || is_settled(unit, first, &range, delayed)) {
        return None;
    }
    // A fault now comes at the last load, so nothing may have happened since the first.
    let can_fault = loads.iter().any(|&at| unit.may_leave(at));
    let moved = Move::read(range, Direction::Later).trapping_at(can_fault.then_some(first));
    let is_safe =
        first.until(last).all(|at| loads.contains(&at) || !unit.traps_conflict(&moved, at));
    is_safe.then_some((Source::Loads { loads, start }, order))
}
