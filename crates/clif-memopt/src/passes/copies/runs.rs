//! Finds the copies: calls, and the runs of loads and stores that frontends emit for short ones.

use super::Copy;
use crate::analysis::accessible::Permission;
use crate::analysis::address::Base;
use crate::analysis::index::OpIndex;
use crate::analysis::scan::{Kind, Op, Scan};
use crate::unit::Unit;
use alloc::vec::Vec;

const LONGEST_RUN: usize = 32;

/// A quick test that spares a function the places: whether it has a copy or fill at all.
pub(super) fn may_find(scan: &Scan) -> bool {
    let is_in_slot = |op: &Op| scan.slot_of(op).is_some();
    scan.ops.iter().any(|op| match op.kind {
        Kind::CopyTo | Kind::Fill => true,
        Kind::Store => {
            scan.load_of(op.value()).is_some_and(|it| is_in_slot(op) || is_in_slot(&scan.ops[it]))
        }
        _ => false,
    })
}

pub(super) fn find(unit: &Unit, copies: &mut Vec<Copy>) {
    copies.clear();
    let (scan, mut at) = (&*unit.scan, OpIndex::FIRST);
    while at < scan.ops.next_key() {
        let copy = match scan.ops[at].kind {
            Kind::CopyFrom => {
                let (from, to) = (scan.places[at], scan.places[at + 1]);
                Some(Copy {
                    ops: at.through(at + 1),
                    read: at,
                    write: at + 1,
                    from,
                    to,
                    is_loose: false,
                })
            }
            Kind::Load if scan.uses(scan.ops[at].value()) == 1 => run_from(unit, at),
            Kind::Store => stores_from(unit, at),
            _ => None,
        };
        at = copy.as_ref().map_or(at + 1, |it| it.ops.end);
        copies.extend(copy);
    }
}

/// The longest run of stores from `first` on that fill a slot upwards with what earlier loads of
/// their block took from one range. That is what promotion leaves of a chain of copies.
fn stores_from(unit: &Unit, first: OpIndex) -> Option<Copy> {
    let scan = &*unit.scan;
    let (read, node) = (scan.load_of(scan.ops[first].value())?, scan.ops[first].node());
    scan.slot_of(&scan.ops[first])?;
    let (mut size, mut earliest, mut end) = (0, read, first);
    for at in first.until(scan.ops_in(node).end).take(LONGEST_RUN) {
        let load = (scan.ops[at].kind == Kind::Store)
            .then(|| scan.load_of(scan.ops[at].value()))
            .flatten();
        let is_next = |start: OpIndex, it: OpIndex| {
            let (op, place) = (&scan.ops[it], &scan.places[it]);
            scan.places[start].distance_to(place) == Some(size.into())
                && (op.node(), place.guard) == (node, Base::ZERO)
                && op.region.is_none()
                && unit.func.dfg.value_type(op.value()).bytes() == op.size
        };
        let Some(load) = load.filter(|&it| is_next(read, it) && is_next(first, at)) else { break };
        (size, earliest, end) = (size + scan.ops[at].size, earliest.min(load), at + 1);
    }
    let (from, to) = (scan.places[read].slice(0, size), scan.places[first].slice(0, size));
    let is_intact = size > 0
        && end - earliest <= 4 * LONGEST_RUN
        && earliest.until(end).all(|at| !scan.may_write(at, &from));
    is_intact.then_some(Copy {
        ops: first.until(end),
        read,
        write: first,
        from,
        to,
        is_loose: true,
    })
}

/// The longest run that starts with the load at `first`, goes upwards, and has a slot at one end.
fn run_from(unit: &Unit, first: OpIndex) -> Option<Copy> {
    let scan = &*unit.scan;
    let is_plain = |op: &Op, place| {
        (op.trap.is_none()
            || scan.is_always_accessible(
                place,
                if op.is_writer() { Permission::Write } else { Permission::Read },
            ))
            && op.region.is_none()
            && unit.func.dfg.value_type(op.value()).bytes() == op.size
    };
    let end = scan.ops_in(scan.ops[first].node()).end.min(first + LONGEST_RUN);
    let (mut loaded, mut stored, mut write, mut copy) = (0, 0, None, None);
    for at in first.until(end) {
        let (op, place) = (&scan.ops[at], &scan.places[at]);
        match op.kind {
            Kind::Load
                if is_plain(op, place)
                    && scan.uses(op.value()) == 1
                    && scan.places[first].distance_to(place) == Some(loaded.into()) =>
            {
                let written = write.map(|it: OpIndex| scan.places[it].slice(0, stored));
                if written.is_some_and(|it| scan.may_alias(&it, place)) {
                    break;
                }
                loaded += op.size;
            }
            Kind::Store if is_plain(op, place) => {
                let source = scan.load_of(op.value()).filter(|&it| it >= first);
                let start = *write.get_or_insert(at);
                let is_next = |from: OpIndex, it: OpIndex| {
                    scan.places[from].distance_to(&scan.places[it]) == Some(stored.into())
                };
                if !source.is_some_and(|it| is_next(first, it)) || !is_next(start, at) {
                    break;
                }
                stored += op.size;
                if stored == loaded {
                    let (from, to) =
                        (scan.places[first].slice(0, stored), scan.places[start].slice(0, stored));
                    copy = Some(Copy {
                        ops: first.through(at),
                        read: first,
                        write: start,
                        from,
                        to,
                        is_loose: false,
                    });
                }
            }
            _ => break,
        }
    }
    let is_unguarded =
        |it: &Copy| scan.places[it.ops.clone()].iter().all(|it| it.guard == Base::ZERO);
    copy.filter(|it| (scan.is_in_slot(&it.from) || scan.is_in_slot(&it.to)) && is_unguarded(it))
}
