//! Reference counting: cancels retains against releases, and fuses calls to a runtime's helpers.
//!
//! # Soundness
//!
//! Only a release can lower a count, so a retain can be delayed past anything but an unknown call,
//! a way out of the function, or an access that may see the count. If it then meets a
//! release of its own object, the count was positive before and is the same after. If it meets an
//! autorelease, or the store and release that replace a cell's contents, the runtime has one
//! helper that does the same. The fused call stands where the last one did, with its stack map.

use super::paths::stops;
use crate::analysis::address::Base;
use crate::analysis::index::OpIndex;
use crate::analysis::scan::Kind;
use crate::facts::{RefCounting, Symbol};
use crate::limits;
use crate::model::access::{Access, Flags};
use crate::model::call::Call;
use crate::model::constant::constant;
use crate::rewrite::imports::{Helper, signature};
use crate::rewrite::values::{before, offset_by, replace};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Inst, Opcode, Signature, Value};
use smallvec::SmallVec;

pub(super) fn run(unit: &mut Unit) {
    unit.need_places();
    unit.need_dominators();
    let facts = unit.around.callees.facts;
    // Backwards, so that inner pairs go first.
    for at in unit.scan.ops.keys().rev() {
        for runtime in &facts.runtimes {
            if let Some(object) = argument(unit, at, Some(&runtime.retain)) {
                delay_retain(unit, runtime, at, object);
            } else {
                init_weak(unit, runtime, at);
            }
        }
    }
}

/// A plain call to `helper` with this many pointers, which returns at most one.
fn call_to<'a>(
    unit: &'a Unit,
    at: OpIndex,
    helper: Option<&Symbol>,
    pointers: usize,
) -> Option<Call<'a>> {
    let op = &unit.scan.ops[at];
    let opcode = unit.func.dfg.insts[op.inst].opcode();
    if !matches!(op.kind, Kind::Opaque | Kind::Call { .. })
        || !matches!(opcode, Opcode::Call | Opcode::CallIndirect)
    {
        return None;
    }
    let call = Call::decode(unit.func, op.inst)?;
    let Signature { params, returns, .. } = call.signature;
    let fits = params.len() == pointers
        && returns.len() <= 1
        && params.iter().chain(returns).all(|it| it.value_type == I64);
    (fits
        && !unit.func.debug_tags.has(op.inst)
        && unit.around.callees.reaches(unit.func, &call, helper?))
    .then_some(call)
}

fn argument(unit: &Unit, at: OpIndex, helper: Option<&Symbol>) -> Option<Value> {
    Some(unit.func.dfg.resolve_aliases(call_to(unit, at, helper, 1)?.args[0]))
}

/// Whether a value is the object that the call `retain` was given.
fn is_retained(unit: &Unit, retain: Inst, object: Value, value: Value) -> bool {
    let value = unit.func.dfg.resolve_aliases(value);
    value == object || unit.func.dfg.inst_results(retain) == [value]
}

fn is_retain(unit: &Unit, runtime: &RefCounting, at: OpIndex) -> bool {
    argument(unit, unit.scan.ops_of(at).end - 1, Some(&runtime.retain)).is_some()
}

/// Whether a retain can happen after the op at `at` rather than before.
fn can_pass(unit: &mut Unit, runtime: &RefCounting, at: OpIndex) -> bool {
    let op = &unit.scan.ops[at];
    let is_unknown_write = op.kind == Kind::Write && op.address.is_none();
    is_retain(unit, runtime, at)
        || (!is_unknown_write && op.kind != Kind::Return && !unit.may_leave(at))
}

/// A frontend may read a count itself, as for copy-on-write, through any pointer.
fn may_see_count(unit: &Unit, runtime: &RefCounting, at: OpIndex) -> bool {
    let op = &unit.scan.ops[at];
    (op.is_reader() || op.is_writer())
        && unit.scan.is_visible(at, &unit.scan.places[at])
        && !is_retain(unit, runtime, at)
}

fn delay_retain(
    unit: &mut Unit,
    runtime: &RefCounting,
    retain: OpIndex,
    object: Value,
) -> Option<()> {
    let [stop] = stops(unit, retain, |unit, at| can_pass(unit, runtime, at))?[..] else {
        return None;
    };
    let mut sighted = SmallVec::<[OpIndex; 4]>::new();
    unit.scan
        .all_between(unit.cfg, retain, stop, |at| {
            sighted.extend(may_see_count(unit, runtime, at).then_some(at));
            true
        })
        .then_some(())?;
    let stop = unit.scan.ops_of(stop).end - 1;
    let (first, last) = (unit.scan.ops[retain].inst, unit.scan.ops[stop].inst);
    if let Some(released) = argument(unit, stop, Some(&runtime.release)) {
        if !is_retained(unit, first, object, released) {
            return store_strong(unit, runtime, (retain, object), (stop, released), &sighted);
        }
        let is_void = !unit.func.dfg.has_results(last);
        (is_void && sighted.is_empty() && unit.allow(Rule::CancelRetainRelease, first))
            .then_some(())?;
        unit.remove_op(stop);
    } else {
        let call = call_to(unit, stop, runtime.autorelease.as_ref(), 1)
            .filter(|it| is_retained(unit, first, object, it.args[0]))?;
        let fused = helper(unit, runtime.retain_autorelease.as_ref()?, call.signature.clone())?;
        (sighted.is_empty() && unit.allow(Rule::FuseRetainAutorelease, first)).then_some(())?;
        fused.take_over(unit.func, last, &[object]);
    }
    unit.replace_op(retain, object);
    Some(())
}

fn helper(unit: &Unit, symbol: &Symbol, signature: Signature) -> Option<Helper> {
    Helper::named(unit.func, &unit.around.callees, unit.around.symbol, symbol, signature)
}

/// `old = *cell; retain(new); *cell = new; release(old)`, with the load and retain in either order.
fn store_strong(
    unit: &mut Unit,
    runtime: &RefCounting,
    (retain, new): (OpIndex, Value),
    (release, old): (OpIndex, Value),
    sighted: &[OpIndex],
) -> Option<()> {
    let scan = &*unit.scan;
    let (load, block) = (scan.load_of(old)?, scan.ops_in(scan.ops[release].node()));
    let store = block
        .start
        .until(scan.ops_of(release).start)
        .rev()
        .find(|&at| scan.ops[at].kind != Kind::Gone)?;
    let (op, cell) = (scan.ops[store], scan.places[store]);
    let (first, last) = (scan.ops[retain].inst, scan.ops[release].inst);
    let is_shaped = op.kind == Kind::Store
        && op.size == 8
// The cell holds a reference, and so is no count.
        && sighted.iter().all(|&at| at == load || at == store)
        && is_retained(unit, first, new, op.value())
        && block.start.until(store).contains(load)
        && store - load <= limits::CALL_DELAY_OPS
        && scan.places[load].is_same_range(&cell)
        && cell.guard == Base::ZERO
        && !scan.is_private(&cell)
        && !unit.func.dfg.has_results(last)
        && (load + 1).until(store).all(|at| !scan.may_write(at, &cell) || is_retain(unit, runtime, at));
    let convention = Call::decode(unit.func, last)?.signature.call_conv;
    let fused = is_shaped.then(|| {
        helper(unit, runtime.store_strong.as_ref()?, signature(convention, &[I64, I64], &[]))
    })??;
    // A fault inside the helper would have no trap code.
    (!unit.may_leave(store) && unit.allow(Rule::FuseStoreStrong, op.inst)).then_some(())?;
    let access = Access::of(&unit.func.dfg, op.inst);
    let address = offset_by(&mut before(unit.func, last), access.address, access.offset.into());
    fused.take_over(unit.func, last, &[address, new]);
    unit.remove_op(store);
    unit.replace_op(retain, new);
    Some(())
}

fn init_weak(unit: &mut Unit, runtime: &RefCounting, at: OpIndex) {
    let Some(&[cell, object]) = call_to(unit, at, runtime.init_weak.as_ref(), 2).map(|it| it.args)
    else {
        return;
    };
    let inst = unit.scan.ops[at].inst;
    if constant(&unit.func.dfg, object) == Some(0) && unit.allow(Rule::StoreNullForWeak, inst) {
        Flags::NO_TRAP.store(&mut before(unit.func, inst), object, cell, 0);
        replace(unit.func, inst, object);
        unit.supersede_op(at);
    }
}
