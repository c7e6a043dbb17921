//! Points the readers of a copy at the original, so that the copy may die.
//!
//! # Soundness
//!
//! The reader takes only bytes that the copy wrote, and neither end is written from the copy
//! until the reader is done. A callee must have only borrowed the pointer, so that it cannot tell
//! the two addresses apart, and the original must be as well aligned as the copy was.

use super::temporaries::{alignment, needed_alignment};
use super::{Copy, Scratch, may_be_tagged};
use crate::analysis::alias::Place;
use crate::analysis::index::OpIndex;
use crate::analysis::scan::{Kind, Scan};
use crate::facts::Role;
use crate::limits;
use crate::model::access::{Access, Flags};
use crate::model::call::Call;
use crate::model::constant::definition;
use crate::rewrite::assemble::resize;
use crate::rewrite::slots::can_redirect;
use crate::rewrite::transfer::Transfer;
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{ArgumentPurpose, InstBuilder, InstructionData, Opcode, Value};
use smallvec::SmallVec;

pub(super) fn redirect_all(unit: &mut Unit, scratch: &Scratch, copy: &Copy) {
    let scan = &*unit.scan;
    let is_intact = !scan.ops[copy.read].is_redirected
        && scan.ops[copy.ops.clone()].iter().all(|op| !op.is_redirected);
    if !is_intact
        || !scan.can_load_untagged(&scan.ops[copy.read])
        || (scan.may_alias(&copy.from, &copy.to)
            && (!copy.is_call(unit) || scan.ops[copy.write].is_move))
    {
        return;
    }
    let later: SmallVec<[OpIndex; limits::COPY_READERS]> = match scan.slot_of(&scan.ops[copy.write])
    {
        Some(slot) => {
            let ops = scratch.ops_on(slot);
            ops[ops.partition_point(|it| it.1 < copy.ops.end)..]
                .iter()
                .take(limits::COPY_READERS)
                .map(|it| it.1)
                .collect()
        }
        None if copy.is_call(unit) => {
            copy.ops.end.until(scan.ops.next_key()).take(limits::COPY_READERS).collect()
        }
        None => return,
    };
    for at in later {
        if let Some(inside) = offset_read(unit, copy, at).filter(|_| unit.gate.spend(32)) {
            try_reader(unit, copy, at, inside);
        } else if unit.scan.ops[at].origin.offset().is_none() {
            index_original(unit, copy, at);
        }
    }
}

/// Where in the copy's bytes the op at `at` reads, if it reads no others.
fn offset_read(unit: &Unit, copy: &Copy, at: OpIndex) -> Option<u32> {
    let (scan, op, place) = (&*unit.scan, &unit.scan.ops[at], &unit.scan.places[at]);
    if !op.is_reader()
        || op.is_volatile
        || op.is_redirected
        || may_be_tagged(unit, op)
        || !can_redirect(unit.func, scan, op)
    {
        return None;
    }
    let is_lent = op.kind == Kind::Read && op.value.is_none();
    let is_whole_slot = || {
        scan.slot_of(op).is_some_and(|it| {
            op.origin.offset() == Some(0) && unit.func.sized_stack_slots[it].size == copy.to.size
        })
    };
    let is_as_long = || {
        op.kind == Kind::CopyFrom
            && copy.is_call(unit)
            && Transfer::of(unit.func, op.inst).length
                == Transfer::of(unit.func, scan.ops[copy.write].inst).length
    };
    match op.kind {
        // Forwarding has a better answer for the loads of a short copy.
        Kind::Load if !copy.is_call(unit) || (op.trap.is_some() && scan.slot_of(op).is_none()) => {
            None
        }
        _ if place.is_sized() => {
            copy.to.offset_of(place).filter(|_| op.kind != Kind::Read || is_lent)
        }
        _ => (copy.to.distance_to(place) == Some(0) && (is_whole_slot() || is_as_long()))
            .then_some(0),
    }
}

fn try_reader(unit: &mut Unit, copy: &Copy, at: OpIndex, inside: u32) {
    let (scan, op) = (&*unit.scan, unit.scan.ops[at]);
    let size = if scan.places[at].is_sized() { op.size } else { copy.to.size };
    let [original, copied] = [copy.from, copy.to]
        .map(|it| if it.is_sized() { it.slice(inside.into(), size) } else { it });
    let is_harmless = |it: OpIndex| !scan.may_write(it, &original) && !scan.may_write(it, &copied);
    let own = if op.kind == Kind::Read { scan.ops_of(at) } else { at.until(at) };
    // A by-value argument is copied before the callee starts.
    let is_by_value = Call::decode(unit.func, op.inst).is_some_and(|call| {
        matches!(
            call.signature.params[usize::from(op.operand) - call.first_operand()].purpose,
            ArgumentPurpose::StructArgument(_)
        )
    });
    if !(is_by_value || own.into_iter().all(is_harmless))
        || !scan.all_between(unit.cfg, copy.ops.end - 1, scan.ops_of(at).start, is_harmless)
        || (op.kind == Kind::Read && !is_by_value && !is_as_aligned(unit, copy, op.alignment > 0))
    {
        return;
    }
    let rule = match op.kind {
        Kind::Load => Rule::LoadFromOriginal,
        Kind::CopyFrom => Rule::CopyFromOriginal,
        _ => Rule::PassOriginal,
    };
    if op.kind == Kind::CopyFrom && !keep_apart(unit, at, &original) || !unit.allow(rule, op.inst) {
        return;
    }
    if let Some(access) = Access::decode(&unit.func.dfg, op.inst) {
        access.flags.plain().set_on(unit.func.change(op.inst), op.inst);
    }
    let source = unit.scan.ops[copy.read];
    let offset = i64::from(source.offset) + i64::from(inside);
    unit.redirect_op(at, source.address(), offset, Some(original));
}

/// Makes a load at a variable offset in the copy read the original at that offset.
fn index_original(unit: &mut Unit, copy: &Copy, at: OpIndex) -> Option<()> {
    let (scan, dfg, op) = (&*unit.scan, &unit.func.dfg, unit.scan.ops[at]);
    let slot = scan.slot_of(&op).filter(|&it| Some(it) == scan.slot_of(&scan.ops[copy.write]))?;
    let object = Scan::slot_object(slot);
    let copy_start = i64::from(scan.ops[copy.write].origin.offset()?);
    let (start, end) =
        scan.places[at].bounds_in(object).unwrap_or((0, scan.objects[object].readable));
    let is_inside = copy.to.is_sized()
        && copy_start <= start.into()
        && i64::from(end) <= copy_start + i64::from(copy.to.size);
    (op.kind == Kind::Load && op.region.is_none() && !op.is_redirected && is_inside)
        .then_some(())?;

    let (mut address, mut indexes) = (op.address(), SmallVec::<[Value; 4]>::new());
    while scan.origin(address).offset().is_none() {
        let &InstructionData::Binary { opcode: Opcode::Iadd, args } = definition(dfg, address)?
        else {
            return None;
        };
        let [x, y] = args.map(|it| dfg.resolve_aliases(it));
        let index;
        (address, index) = if scan.origin(x).object() == Some(object) { (x, y) } else { (y, x) };
        (indexes.len() < indexes.inline_size()).then(|| indexes.push(index))?;
    }
    let start =
        scan.origin(address).offset().filter(|_| scan.origin(address).object() == Some(object))?;
    let is_harmless =
        |it: OpIndex| !scan.may_write(it, &copy.from) && !scan.may_write(it, &copy.to);
    (unit.gate.spend(32) && scan.all_between(unit.cfg, copy.ops.end - 1, at, is_harmless))
        .then_some(())?;
    unit.allow(Rule::LoadFromOriginal, op.inst).then_some(())?;

    let source = unit.scan.ops[copy.read];
    Flags::NO_TRAP.set_on(unit.func.change(op.inst), op.inst);
    let cursor = &mut before(unit.func, op.inst);
    let address =
        indexes.into_iter().fold(source.address(), |sum, index| cursor.ins().iadd(sum, index));
    let offset = i64::from(source.offset) + i64::from(start) - copy_start + i64::from(op.offset);
    unit.redirect_op(at, address, offset, Some(copy.from));
    unit.supersede_op(at);
    Some(())
}

/// Makes sure that the copy at `at` may read `original`, by making it a move if need be.
fn keep_apart(unit: &mut Unit, at: OpIndex, original: &Place) -> bool {
    let call = Transfer::of(unit.func, unit.scan.ops[at].inst);
    if !unit.scan.may_alias(original, &unit.scan.places[at + 1]) || unit.scan.ops[at + 1].is_move {
        return true;
    }
    let Some(memmove) = unit.helper(Role::Memmove).filter(|_| unit.gate.fuel != Some(0)) else {
        return false;
    };
    let length = resize(&mut before(unit.func, call.inst), I64, call.length);
    unit.make_move(at + 1, memmove, [call.to, call.from, length]);
    true
}

fn is_as_aligned(unit: &Unit, copy: &Copy, is_relied_on: bool) -> bool {
    let slot = unit.scan.slot_of(&unit.scan.ops[copy.write]);
    let offset = unit.scan.ops[copy.write].origin.offset();
    slot.zip(offset).is_some_and(|(slot, offset)| {
        let needed = needed_alignment(unit, slot, is_relied_on);
        offset % needed as i32 == 0 && alignment(unit, copy.read) >= needed
    })
}
