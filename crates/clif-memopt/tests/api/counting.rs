//! Reference counts, against a runtime that notices leaks and use after free.

use crate::support::{Jit, call, declare, define, jit};
use clif_memopt::facts::RefCounting;
use clif_memopt::{Config, Facts, Rule};
use cranelift_module::Linkage;
use std::cell::{Cell, RefCell};

/// An object is its position in [`Heap::counts`], plus one.
type Object = i64;

#[derive(Default)]
struct Heap {
    counts: Vec<u32>,
    pool: Vec<Object>,
    uses_after_free: u32,
    calls: u32,
}

thread_local! {
    static HEAP: RefCell<Heap> = RefCell::default();
}

fn allocate() -> Object {
    HEAP.with_borrow_mut(|heap| {
        heap.counts.push(1);
        heap.counts.len() as Object
    })
}

/// One call into the runtime, which changes some counts.
fn adjust(changes: &[(Object, i32)]) {
    HEAP.with_borrow_mut(|heap| {
        heap.calls += 1;
        for &(object, by) in changes.iter().filter(|it| it.0 != 0) {
            match &mut heap.counts[object as usize - 1] {
                0 => heap.uses_after_free += 1,
                count => *count = count.saturating_add_signed(by),
            }
        }
    });
}

extern "C" fn retain(object: Object) -> Object {
    adjust(&[(object, 1)]);
    object
}

extern "C" fn release(object: Object) {
    adjust(&[(object, -1)]);
}

extern "C" fn assign(cell: &Cell<Object>, new: Object) {
    adjust(&[(new, 1), (cell.replace(new), -1)]);
}

extern "C" fn autorelease(object: Object) -> Object {
    adjust(&[(object, 0)]);
    HEAP.with_borrow_mut(|heap| heap.pool.push(object));
    object
}

extern "C" fn retain_autorelease(object: Object) -> Object {
    HEAP.with_borrow_mut(|heap| heap.pool.push(object));
    retain(object)
}

fn compile(text: &str) -> Jit {
    let runtime = RefCounting::new("retain", "release")
        .store_strong("assign")
        .autorelease("autorelease", "retain_autorelease");
    let symbols = [
        ("retain", retain as *const u8),
        ("release", release as *const u8),
        ("assign", assign as *const u8),
        ("autorelease", autorelease as *const u8),
        ("retain_autorelease", retain_autorelease as *const u8),
        ("unknown", assign as *const u8),
    ];
    let mut module = jit(Config::default().facts(Facts::default().ref_counting(runtime)), &symbols);
    for helper in ["%assign(i64, i64)", "%retain_autorelease(i64) -> i64"] {
        declare(&mut module, Linkage::Import, &format!("function {helper} {{}}"));
    }
    define(&mut module, text);
    module
}

#[derive(Debug, PartialEq)]
struct Audit {
    calls: u32,
    leaks: u32,
    uses_after_free: u32,
}

fn clean(calls: u32) -> Audit {
    Audit { calls, leaks: 0, uses_after_free: 0 }
}

/// Calls `%f(cell, new)` with a cell that is the only owner of its object, and then drops every
/// reference. `new` is another object, or else the cell's own.
fn audit(module: &mut Jit, is_other: bool) -> Audit {
    let cell = Cell::new(allocate());
    let other = if is_other { allocate() } else { 0 };
    call(module, "f", cell.as_ptr() as i64, if is_other { other } else { cell.get() });
    let (calls, pool) = HEAP.with_borrow(|heap| (heap.calls, heap.pool.clone()));
    pool.into_iter().chain([cell.get(), other]).for_each(|it| release(it));
    let heap = HEAP.take();
    Audit { calls, leaks: heap.counts.iter().sum(), uses_after_free: heap.uses_after_free }
}

/// The function `%f(v0, v1)` with this body.
fn function(body: &str) -> String {
    format!(
        "function %f(i64, i64) -> i64 {{
            fn0 = %retain(i64) -> i64
            fn1 = %release(i64)
            fn2 = %autorelease(i64) -> i64
            fn3 = %unknown(i64, i64)
        block0(v0: i64, v1: i64):
            {body}
            return v1
        }}"
    )
}

#[test]
fn the_runtime_notices_faults() {
    assert_eq!(audit(&mut compile(&function("v2 = call fn0(v1)")), true).leaks, 1);
    assert_eq!(audit(&mut compile(&function("call fn1(v1)")), true).uses_after_free, 1);
}

#[test]
fn an_assignment_is_one_call_even_to_itself() {
    let mut module = compile(&function(
        "v2 = load.i64 notrap v0
        v3 = call fn0(v1)
        store notrap v3, v0
        call fn1(v2)",
    ));
    assert_eq!(module.stats().count(Rule::FuseStoreStrong), 1);
    assert_eq!(audit(&mut module, true), clean(1));
    assert_eq!(audit(&mut module, false), clean(1));
}

#[test]
fn nested_pairs_cancel() {
    let mut module = compile(&function(
        "v2 = call fn0(v1)
        v3 = call fn0(v2)
        call fn1(v3)
        call fn1(v1)",
    ));
    assert_eq!(audit(&mut module, false), clean(0));
}

#[test]
fn a_pair_stays_while_the_only_owner_is_overwritten() {
    let mut module = compile(&function(
        "v2 = call fn0(v1)
        v3 = iconst.i64 0
        call fn3(v0, v3)
        call fn3(v0, v1)
        call fn1(v1)",
    ));
    assert_eq!(audit(&mut module, false), clean(4));
}

#[test]
fn a_getter_is_one_call() {
    let mut module = compile(&function("v2 = call fn0(v1)\n v3 = call fn2(v2)"));
    assert_eq!(audit(&mut module, false), clean(1));
}
