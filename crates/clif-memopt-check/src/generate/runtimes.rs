//! Idioms of runtimes: collectors, debuggers, the C library and reference counts.

use super::areas::{Area, Base, Owner};
use super::body::Body;
use super::calls::{defined, plain};
use crate::release;
use crate::world::COUNTED;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{DebugTag, InstBuilder, Signature, TrapCode};
use cranelift_codegen::isa::CallConv;

/// A reference is spilled where stack maps name it, and loaded again after the calls.
pub(super) fn safepoint(body: &mut Body) {
    if body.plan.native && body.plan.passes_by_value() {
        return plain(body);
    }
    body.plan.has_stack_maps = true;
    let root = body.new_slot(8);
    let Base::Slot(slot) = root.base else { unreachable!("it was just made") };
    body.assign(root, I64);
    body.roots.push(slot);
    let may_poll = !body.plan.native && body.builder.func.signature.call_conv == CallConv::Tail;
    match body.dice.below(4) {
        _ if let Some(opcode) = release::INTERRUPT_POLL.filter(|_| may_poll) => {
            let (page, context, code) = (body.buffer, body.word, TrapCode::unwrap_user(4));
            let (poll, _) = body.ins().IntAddTrap(opcode, I64, code, page, context);
            body.add_stack_map(poll);
        }
        0 if !body.plan.native => counting(body),
        1 | 2 if body.index > 0 => defined(body),
        _ => plain(body),
    }
    body.interruption();
    body.roots.pop();
    if body.dice.percent(80) {
        body.observe(root, I64);
    }
}

/// A debugger looks at a slot, from a sequence point or a call that may be patched away.
pub(super) fn debugged(body: &mut Body) {
    let local = body.new_slot(8);
    let Base::Slot(slot) = local.base else { unreachable!("it was just made") };
    for line in 0..2 {
        body.assign(local, I64);
        let point = if body.dice.percent(50) {
            body.ins().sequence_point()
        } else {
            let callee =
                body.import(&"breakpoint".into(), || Signature::new(CallConv::PreserveAll));
            let call = body.ins().call(callee, &[]);
            body.add_stack_map(call);
            call
        };
        body.builder.func.debug_tags.set(point, [DebugTag::StackSlot(slot), DebugTag::User(line)]);
    }
}

pub(super) fn string_function(body: &mut Body) {
    let (first, second) = (body.span(16, true), body.span(16, true));
    let (a, b, length) =
        (body.pointer(first.part(4, 8)), body.pointer(second.part(4, 8)), body.int(I64, 8));
    let result = match body.dice.between(2, 5) {
        2 => body.call_named("strlen", &[a], &[I64])[0],
        choice => {
            let byte = body.value(I32);
            let pointer = match choice {
                3 => body.call_named("strchr", &[a, byte], &[I64])[0],
                4 => body.call_named("strcpy", &[a, b], &[I64])[0],
                _ => body.call_named("strncpy", &[a, b, length], &[I64])[0],
            };
            return body.inspect(Area { size: 4, align: 1, ..first.through(pointer) });
        }
    };
    body.consume(result);
}

/// Compares two ranges, which are often equal up to some byte.
pub(super) fn comparison(body: &mut Body) {
    let size = body.dice.pick(&[1, 2, 3, 4, 7, 8, 12, 16, 24, 32, 40]);
    let first = body.span(size, true);
    let mut second = body.span(size, true);
    if body.dice.percent(70) {
        second = body.new_slot(size);
        body.copy(second, first);
        if body.dice.percent(70) {
            let (field, ty) = body.field_in_passing(second);
            body.assign(field, ty);
        }
    }
    let args = [body.pointer(first), body.pointer(second), body.int(I64, size.into())];
    let name = body.dice.pick(&["Memcmp", "memcmp", "memcmp", "bcmp"]);
    let mut result = body.call_named(name, &args, &[I32])[0];
    if name == "bcmp" || body.dice.percent(60) {
        let tests = [IntCC::Equal, IntCC::NotEqual, IntCC::SignedLessThan];
        let test = body.dice.pick(&tests[..if name == "bcmp" { 2 } else { 3 }]);
        result = body.ins().icmp_imm_s(test, result, 0);
    }
    body.consume(result);
}

/// Reads a count inline, as copy on write does.
pub(super) fn inline_count(body: &mut Body) {
    let object = body.int(I64, COUNTED as i64);
    let count = Area { region: body.region(9), ..body.area_at(object, 8, Owner::Buffer) };
    for helper in ["objc_retain", "objc_release"] {
        if body.dice.percent(if helper == "objc_retain" { 40 } else { 90 }) {
            body.inspect(count);
        }
        body.rare_interruption();
        body.call_named(helper, &[object], if helper == "objc_retain" { &[I64] } else { &[] });
    }
    if body.dice.percent(40) {
        body.inspect(count);
    }
}

/// Retains and releases, in the shapes that can be fused or cancelled.
pub(super) fn counting(body: &mut Body) {
    let object = if body.dice.percent(50) { body.wide_selector(0x30) } else { body.word };
    let retain = |body: &mut Body| {
        let result = body.call_named("objc_retain", &[object], &[I64])[0];
        if body.dice.percent(50) { result } else { object }
    };
    let release = |body: &mut Body, object| _ = body.call_named("objc_release", &[object], &[]);
    let cell = body.span(8, false);
    match body.dice.below(8) {
        0..3 => {
            let early = body.dice.percent(50).then(|| body.load_pointer(cell));
            let new = retain(body);
            let old = early.unwrap_or_else(|| body.load_pointer(cell));
            body.interruption();
            let releases_first = body.dice.percent(15);
            releases_first.then(|| release(body, old));
            body.store_pointer(cell, new);
            body.interruption();
            (!releases_first).then(|| release(body, old));
        }
        3 => {
            let retained = retain(body);
            body.interruption();
            let name = body.dice.pick(&["objc_autorelease", "objc_autoreleaseReturnValue"]);
            let result = body.call_named(name, &[retained], &[I64])[0];
            body.consume(result);
        }
        4 if cell.is_safe() => {
            let (pointer, null) = (body.pointer(cell), body.int(I64, 0));
            let object = body.dice.pick(&[null, null, object]);
            let result = body.call_named("objc_initWeak", &[pointer, object], &[I64])[0];
            body.consume(result);
        }
        _ => {
            let retained: Vec<_> = (0..body.dice.between(1, 2)).map(|_| retain(body)).collect();
            for object in retained {
                if body.dice.percent(40) {
                    plain(body)
                } else {
                    body.interruption()
                }
                release(body, object);
            }
        }
    }
}
