//! Simplifies a `memcpy` or `memmove` by what it reads.
//!
//! # Soundness
//!
//! A copy of no bytes, or onto itself, changes nothing. Bytes that were never written are
//! arbitrary, so the destination's old ones serve as well. If the source holds one byte
//! throughout, a fill writes the same. A move between ranges that cannot overlap is a copy.

use super::Copy;
use crate::analysis::index::Node;
use crate::analysis::paths::{Verdict, Walked};
use crate::analysis::scan::Kind;
use crate::facts::Role;
use crate::rewrite::assemble::resize;
use crate::rewrite::transfer::Transfer;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

/// Says whether the copy is gone or changed.
pub(super) fn simplify(unit: &mut Unit, copy: &Copy) -> bool {
    let call = Transfer::of(unit.func, unit.scan.ops[copy.write].inst);
    let (from, to) = (&unit.scan.places[copy.read], &copy.to);
    let needless = if to.size == 0 || from.distance_to(to) == Some(0) {
        Some(Rule::RemoveIdleCopy)
    } else {
        is_unwritten(unit, copy).then_some(Rule::RemoveCopyOfUnwritten)
    };
    if let Some(rule) = needless {
        if unit.allow(rule, call.inst) {
            unit.remove_op(copy.write);
        }
        return true;
    }
    fill_instead(unit, copy, call) || copy_instead_of_move(unit, copy, call)
}

fn is_unwritten(unit: &Unit, copy: &Copy) -> bool {
    let (scan, from) = (&*unit.scan, &unit.scan.places[copy.read]);
    let walked = scan.walk_back(unit.cfg, scan.point(copy.read), scan.def_node(from), |at| {
        match scan.ops[at].kind {
            Kind::Reset if scan.renews(at, from) => Verdict::Stop,
            _ if scan.may_write(at, from) => Verdict::Fail,
            _ => Verdict::Continue,
        }
    });
    walked == Walked::Stopped || (walked == Walked::ReachedEntry && scan.is_in_slot(from))
}

enum Byte {
    Constant(u8),
    Of(Value),
}

/// The one byte that all of the source holds, if it does.
fn repeated_byte(unit: &Unit, copy: &Copy, call: Transfer) -> Option<Byte> {
    let (scan, from) = (&*unit.scan, &unit.scan.places[copy.read]);
    if let Some([first, rest @ ..]) = unit.constant_data(from) {
        return rest.iter().all(|it| it == first).then_some(Byte::Constant(*first));
    }
    let writer = scan.last_writer(unit.cfg, copy.read, from)?;
    let (op, filled) = (&scan.ops[writer], &scan.places[writer]);
    let is_as_long = || {
        filled.distance_to(from) == Some(0)
            && Transfer::of(unit.func, op.inst).length == call.length
    };
    // What the fill leaves out may be bytes that were never written.
    let rest_is_unwritten = || {
        let walked = scan.walk_back(unit.cfg, scan.point(writer), Node::ENTRY, |at| {
            if scan.may_write(at, from) { Verdict::Fail } else { Verdict::Continue }
        });
        scan.is_in_slot(from)
            && from.shared_with(filled).is_some()
            && walked == Walked::ReachedEntry
    };
    match op.kind {
        Kind::Zero if scan.renews(writer, from) => Some(Byte::Constant(0)),
        Kind::Fill if filled.covers(from) || is_as_long() || rest_is_unwritten() => {
            Some(Byte::Of(op.value()))
        }
        _ => None,
    }
}

fn fill_instead(unit: &mut Unit, copy: &Copy, call: Transfer) -> bool {
    let Some((byte, memset)) =
        repeated_byte(unit, copy, call).and_then(|it| Some((it, unit.helper(Role::Memset)?)))
    else {
        return false;
    };
    if unit.allow(Rule::FillForCopy, call.inst) {
        let at = &mut before(unit.func, call.inst);
        let byte = match byte {
            Byte::Constant(byte) => at.ins().iconst(I32, i64::from(byte)),
            Byte::Of(value) => resize(at, I32, value),
        };
        let length = resize(at, I64, call.length);
        memset.take_over(unit.func, call.inst, &[call.to, byte, length]);
        unit.forget_op(copy.read);
        unit.supersede_op(copy.write);
    }
    true
}

fn copy_instead_of_move(unit: &mut Unit, copy: &Copy, call: Transfer) -> bool {
    if !unit.scan.ops[copy.write].is_move
        || unit.scan.may_alias(&unit.scan.places[copy.read], &copy.to)
    {
        return false;
    }
    let Some(memcpy) =
        unit.helper(Role::Memcpy).filter(|_| unit.allow(Rule::CopyForMove, call.inst))
    else {
        return false;
    };
    let length = resize(&mut before(unit.func, call.inst), I64, call.length);
    memcpy.take_over(unit.func, call.inst, &[call.to, call.from, length]);
    true
}
