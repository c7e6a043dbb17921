//! Translations that real programs seldom exercise, run against the same computation in Rust.

use super::{Volatile, translate};
use crate::llvm::Module;
use anyhow::Result;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, MemFlagsData};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module as _, default_libcall_names};

const INPUTS: [u64; 8] = [0, 1, 7, 64, 0x80_0001, 0x0123_4567_89ab_cdef, 1 << 63, u64::MAX];

/// Translates a function of `%a` and `%b`, whose instructions are separated by semicolons.
fn translated(body: &str, volatile: Volatile) -> Result<Function> {
    let file = tempfile::NamedTempFile::new()?;
    let body = body.replace(';', "\n");
    std::fs::write(&file, format!("define i64 @f(i64 %a, i64 %b) {{\n{body}\n}}"))?;
    let module = Module::read(file.path())?;
    module.forget_facts();
    translate(&module, volatile).remove(0).1
}

fn check(body: &str, expected: fn(u64, u64) -> u64) {
    let mut context = Context::for_function(translated(body, Volatile::Unmarked).unwrap());
    let mut module = JITModule::new(JITBuilder::new(default_libcall_names()).unwrap());
    let id = module.declare_anonymous_function(&context.func.signature).unwrap();
    module.define_function(id, &mut context).unwrap();
    module.finalize_definitions().unwrap();
    // SAFETY: this is the signature that `translated` wrote.
    let function: extern "C" fn(u64, u64) -> u64 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };
    for (a, b) in INPUTS.into_iter().flat_map(|a| INPUTS.map(|b| (a, b))) {
        assert_eq!(function(a, b), expected(a, b), "for {a:#x} and {b:#x}");
    }
}

#[test]
fn unusual_widths_wrap_and_keep_their_sign() {
    check(
        "%x = trunc i64 %a to i24; %y = trunc i64 %b to i24; %sum = add i24 %x, %y
         %half = ashr i24 %sum, 1; %r = sext i24 %half to i64; ret i64 %r",
        |a, b| ((a.wrapping_add(b) << 40) as i64 >> 41) as u64,
    );
}

#[test]
fn unusual_widths_touch_only_their_own_bytes() {
    check(
        "%slot = alloca i64; store i64 %a, ptr %slot; %x = trunc i64 %b to i24; store i24 %x, ptr %slot
         %y = load i56, ptr %slot; %r = zext i56 %y to i64; ret i64 %r",
        |a, b| a & 0x00ff_ffff_ff00_0000 | b & 0xff_ffff,
    );
}

#[test]
fn wide_constants_keep_both_halves() {
    check(
        "%x = zext i64 %a to i128; %sum = add i128 %x, -36893488147419103231
         %high = lshr i128 %sum, 64; %r = trunc i128 %high to i64; ret i64 %r",
        |a, _| ((i128::from(a) - 36893488147419103231) >> 64) as u64,
    );
}

#[test]
fn funnel_shifts_and_saturation() {
    check("%r = call i64 @llvm.fshl.i64(i64 %a, i64 5, i64 %b); ret i64 %r", |a, b| {
        (((u128::from(a) << 64 | 5) << (b % 64)) >> 64) as u64
    });
    check("%r = call i64 @llvm.fshr.i64(i64 %a, i64 5, i64 %b); ret i64 %r", |a, b| {
        ((u128::from(a) << 64 | 5) >> (b % 64)) as u64
    });
    check("%r = call i64 @llvm.ssub.sat.i64(i64 %a, i64 %b); ret i64 %r", |a, b| {
        (a as i64).saturating_sub(b as i64) as u64
    });
}

#[test]
fn a_switch_passes_structs_to_phis() {
    check(
        "entry: %pair = insertvalue {i8, [2 x i64]} poison, i64 %b, 1, 1
         switch i64 %a, label %other [i64 -1, label %join i64 7, label %join]
         other: br label %join
         join: %p = phi {i8, [2 x i64]} [%pair, %entry], [%pair, %entry], [zeroinitializer, %other]
         %r = extractvalue {i8, [2 x i64]} %p, 1, 1; ret i64 %r",
        |a, b| if a == 7 || a == u64::MAX { b } else { 0 },
    );
}

const VOLATILE: &str = "%from = alloca i64; %to = alloca i64; store volatile i64 %a, ptr %from
    store i64 %b, ptr %to
    call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 5, i1 true)
    call void @llvm.memset.p0.i64(ptr %to, i8 9, i64 2, i1 true)
    call void @llvm.memset.p0.i64(ptr %to, i8 7, i64 0, i1 true)
    %r = load volatile i64, ptr %to; ret i64 %r";

#[test]
fn volatile_copies_and_fills_touch_their_own_bytes() {
    check(VOLATILE, |a, b| b & 0xffff_ff00_0000_0000 | a & 0xff_ffff_0000 | 0x0909);
}

#[test]
fn only_volatile_accesses_are_marked_and_only_for_us() {
    let marks = |volatile| {
        let mut function = translated(VOLATILE, volatile).unwrap();
        let mark = clif_memopt::volatile(&mut function, MemFlagsData::new()).alias_region();
        let (layout, dfg) = (&function.layout, &function.dfg);
        let insts = layout.blocks().flat_map(|block| layout.block_insts(block));
        let flags = insts.filter_map(|inst| dfg.insts[inst].memflags());
        Vec::from_iter(flags.map(|flags| dfg.mem_flags[flags].alias_region() == mark))
    };
    assert_eq!(marks(Volatile::Marked), [true, false, true, true, true, true, true]);
    assert_eq!(marks(Volatile::Unmarked), [false; 7]);
}

#[test]
fn what_clif_lacks_is_refused() {
    let reason = |body| translated(body, Volatile::Unmarked).unwrap_err().to_string();
    assert_eq!(reason("%p = alloca i8, i64 %a; ret i64 0"), "a slot of variable size");
    assert_eq!(reason("fence seq_cst; ret i64 0"), "an atomic operation");
}
