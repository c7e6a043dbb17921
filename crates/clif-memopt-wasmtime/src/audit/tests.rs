//! Each test weakens a guard in real Wasmtime IR, and expects the audit to say how.

use super::{Audit, accesses};
use crate::ir::{Access, Guard, Heaps};
use cranelift_codegen::CodegenResult;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, InstBuilder, MemFlagsData, Value, types};
use std::sync::Arc;
use std::time::Duration;
use wasmtime_hook::hook::{self, Environment, Hook};

const MODULE: &str = r#"(module (memory $a 1) (memory $b 1)
    (func (export "f") (param i32 i32) (result i32)
        (i32.add (i32.load $a offset=8 (local.get 0)) (i32.load $b (local.get 1)))))"#;

/// Adds an access, or changes the first of the two guarded ones.
struct Sabotage(String);

impl Hook for Sabotage {
    fn cache_key(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn run(&self, func: &mut Function, env: &Environment<'_>) -> CodegenResult<()> {
        let audit = Audit::before(func);
        let guarded = accesses(func).filter_map(|it| Some((it, Guard::of(&func.dfg, it.pointer)?)));
        let guarded: Vec<(Access, Guard)> = guarded.collect();
        let [(first, guard), (second, other)] = guarded[..] else { panic!("{}", func.display()) };

        let mut cursor = FuncCursor::new(func).at_inst(second.inst);
        let null = cursor.ins().iconst(types::I64, 0);
        let mismatched = cursor.ins().select_spectre_guard(other.fails, null, guard.value);
        let mut load = |ty, flags: MemFlagsData, pointer: Value, offset: i32| {
            cursor.ins().load(ty, flags, pointer, offset);
        };
        match self.0.as_str() {
            "narrow" => load(types::I8, first.flags, first.pointer, 3),
            "widen" => load(types::I64, first.flags, first.pointer, 0),
            "reach back" => load(types::I32, first.flags, first.pointer, -4),
            "bypass" => load(types::I32, first.flags, guard.value, 0),
            "mismatch" => load(types::I32, first.flags, mismatched, 0),
            "retag" => load(types::I32, second.flags, first.pointer, 0),
            "untag" => load(types::I32, MemFlagsData::new(), first.pointer, 0),
            "unguard" => func.dfg.inst_args_mut(first.inst)[0] = guard.value,
            unknown => panic!("unknown sabotage {unknown}"),
        }
        audit.after(func, &Heaps::new(func, env))
    }

    fn compiled(&self, _: Duration) {}
}

fn compile(sabotage: &str) -> wasmtime::Result<wasmtime::Module> {
    hook::install(|setting| Ok(Arc::new(Sabotage(setting.into()))));
    let mut config = wasmtime::Config::new();
    config.memory_reservation(0).memory_guard_size(0);
    // SAFETY: the code is never run.
    unsafe { config.cranelift_flag_set(hook::SETTING, sabotage) };
    wasmtime::Module::new(&wasmtime::Engine::new(&config)?, MODULE)
}

#[test]
fn an_access_within_the_checked_bytes_passes() {
    compile("narrow").unwrap();
}

#[test]
fn every_weakening_is_named() {
    let cases = [
        ("widen", "reaches past its guard"),
        ("reach back", "could leave the null page"),
        ("bypass", "needs a guard and has none"),
        ("mismatch", "has a guard on another address"),
        ("retag", "has another memory's region"),
        ("untag", "has no region"),
        ("unguard", "has lost its guard"),
    ];
    for (sabotage, fault) in cases {
        let error = format!("{:?}", compile(sabotage).expect_err(sabotage));
        assert!(error.contains(fault), "{sabotage}: {error}");
    }
}
