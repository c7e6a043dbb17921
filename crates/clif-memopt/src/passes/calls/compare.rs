//! Turns a short `memcmp` into loads and comparisons, so that it keeps no slot in memory.
//!
//! # Soundness
//!
//! `memcmp` may read all of both ranges. The result is the difference of the first bytes that
//! differ. Where it is only compared with zero, any number that is zero just then will do.

use crate::analysis::index::OpIndex;
use crate::analysis::scan::Kind;
use crate::model::bytes::carrier;
use crate::model::call::Call;
use crate::model::constant::{comparison, literal};
use crate::model::value::is_small_int;
use crate::rewrite::assemble::resize;
use crate::rewrite::transfer::Memory;
use crate::rewrite::values::{before, replace};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Value};
use smallvec::SmallVec;

/// The most bytes that are compared inline for equality, and for their order.
const LONGEST_EQUALITY: u32 = 32;
const LONGEST_ORDER: u32 = 16;
/// How far after the call its test for zero is looked for.
const REACH: usize = 8;

/// Expands the call whose last op is at `at`, if it is such a one.
pub(super) fn expand(unit: &mut Unit, at: OpIndex) -> Option<()> {
    let (scan, inst) = (&*unit.scan, unit.scan.ops[at].inst);
    let &[first, second, last] = &scan.ops[scan.ops_of(at)] else { return None };
    let call = Call::decode(unit.func, inst).filter(|_| last.kind != Kind::Gone)?;
    unit.around.callees.of(unit.func, &call).facts.filter(|it| it.is_memcmp)?;
    let &[result] = unit.func.dfg.inst_results(inst) else { return None };
    let (ty, size) = (unit.func.dfg.value_type(result), first.size);
    let is_equality = scan.uses(result) == 1 && is_tested_for_zero(unit.func, inst, result);
    let is_possible = is_small_int(ty)
        && ty.bytes() >= 4
        && size <= if is_equality { LONGEST_EQUALITY } else { LONGEST_ORDER }
        && [first, second].iter().all(|op| !op.is_volatile && scan.can_load_untagged(op));
    (is_possible && unit.allow(Rule::ExpandCompare, inst)).then_some(())?;

    let cursor = &mut before(unit.func, inst);
    let (mut words, mut offset) = (SmallVec::<[[Value; 2]; 6]>::new(), 0);
    while offset < size {
        let width = 1 << (size - offset).min(8).ilog2();
        words.push([first, second].map(|op| {
            let word = Memory::of_transfer(op.address(), size).load(cursor, carrier(width), offset);
            resize(cursor, I64, word)
        }));
        offset += width;
    }
    let value =
        if is_equality { any_difference(cursor, &words) } else { first_difference(cursor, &words) };
    let value = resize(cursor, ty, value);
    replace(unit.func, inst, value);
    Some(())
}

fn is_tested_for_zero(func: &Function, call: Inst, result: Value) -> bool {
    let dfg = &func.dfg;
    let mut later = core::iter::successors(Some(call), |&it| func.layout.next_inst(it)).take(REACH);
    later.any(|inst| match dfg.insts[inst] {
        InstructionData::Brif { arg, .. } => dfg.resolve_aliases(arg) == result,
        InstructionData::IntCompare { .. } => matches!(
            comparison(dfg, dfg.first_result(inst)),
            Some((IntCC::Equal | IntCC::NotEqual, x, y)) if x == result && literal(dfg, y) == Some(0)
        ),
        _ => false,
    })
}

fn any_difference(at: &mut FuncCursor, words: &[[Value; 2]]) -> Value {
    let zero = at.ins().iconst(I64, 0);
    let bits = words.iter().fold(zero, |bits, &[x, y]| {
        let different = at.ins().bxor(x, y);
        at.ins().bor(bits, different)
    });
    at.ins().icmp(IntCC::NotEqual, bits, zero)
}

fn first_difference(at: &mut FuncCursor, words: &[[Value; 2]]) -> Value {
    let first = words.iter().copied().rev().reduce(|later, own| {
        let differs = at.ins().icmp(IntCC::NotEqual, own[0], own[1]);
        [0, 1].map(|side| at.ins().select(differs, own[side], later[side]))
    });
    let Some([x, y]) = first else { return at.ins().iconst(I64, 0) };
    let different = at.ins().bxor(x, y);
    let bit = at.ins().ctz(different);
    let shift = at.ins().band_imm_u(bit, 56);
    let [x, y] = [x, y].map(|word| {
        let shifted = at.ins().ushr(word, shift);
        at.ins().band_imm_u(shifted, 0xff)
    });
    at.ins().isub(x, y)
}
