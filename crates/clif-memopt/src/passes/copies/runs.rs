//! Finds the copies: calls, and the runs of loads and stores that frontends emit for short ones.

use super::Copy;
use crate::analysis::accessible::Use;
use crate::analysis::address::Base;
use crate::analysis::scan::{Kind, Op};
use crate::unit::Unit;
use alloc::vec::Vec;

const LONGEST_RUN: usize = 32;

pub(super) fn find(unit: &Unit, copies: &mut Vec<Copy>) {
    copies.clear();
    let (scan, mut at) = (&*unit.scan, 0);
    while at < scan.ops.len() {
        let copy = match scan.ops[at].kind {
            Kind::CopyFrom => {
                let (from, to) = (scan.places[at], scan.places[at + 1]);
                Some(Copy { ops: at..at + 2, read: at, write: at + 1, from, to })
            }
            Kind::Load if scan.uses(scan.ops[at].value()) == 1 => run_from(unit, at),
            _ => None,
        };
        at = copy.as_ref().map_or(at + 1, |it| it.ops.end);
        copies.extend(copy);
    }
}

/// The longest run that starts with the load at `first`, goes upwards, and has a slot at one end.
fn run_from(unit: &Unit, first: usize) -> Option<Copy> {
    let scan = &*unit.scan;
    let is_plain = |op: &Op, place| {
        (op.trap.is_none()
            || scan
                .is_always_accessible(place, if op.is_writer() { Use::Write } else { Use::Read }))
            && op.region.is_none()
            && unit.func.dfg.value_type(op.value()).bytes() == op.size
    };
    let end = scan.ops_in(scan.ops[first].node()).end.min(first + LONGEST_RUN);
    let (mut loaded, mut stored, mut write, mut copy) = (0, 0, None, None);
    for at in first..end {
        let (op, place) = (&scan.ops[at], &scan.places[at]);
        match op.kind {
            Kind::Load
                if is_plain(op, place)
                    && scan.uses(op.value()) == 1
                    && scan.places[first].distance_to(place) == Some(loaded.into()) =>
            {
                let written = write.map(|it: usize| scan.places[it].slice(0, stored));
                if written.is_some_and(|it| scan.may_alias(&it, place)) {
                    break;
                }
                loaded += op.size;
            }
            Kind::Store if is_plain(op, place) => {
                let source = scan.load_of(op.value()).filter(|&it| it >= first);
                let start = *write.get_or_insert(at);
                let is_next = |from: usize, it: usize| {
                    scan.places[from].distance_to(&scan.places[it]) == Some(stored.into())
                };
                if !source.is_some_and(|it| is_next(first, it)) || !is_next(start, at) {
                    break;
                }
                stored += op.size;
                if stored == loaded {
                    let (from, to) =
                        (scan.places[first].slice(0, stored), scan.places[start].slice(0, stored));
                    copy = Some(Copy { ops: first..at + 1, read: first, write: start, from, to });
                }
            }
            _ => break,
        }
    }
    let is_unguarded =
        |it: &Copy| scan.places[it.ops.clone()].iter().all(|it| it.guard == Base::ZERO);
    copy.filter(|it| (scan.is_in_slot(&it.from) || scan.is_in_slot(&it.to)) && is_unguarded(it))
}
