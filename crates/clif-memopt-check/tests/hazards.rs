//! Shapes on which these optimizations have gone wrong in other compilers. Each must keep its
//! behaviour on both targets, under all the passes and under each alone.

use clif_memopt::facts::{Access, Extent, FunctionFacts};
use clif_memopt::{Config, Facts, Pass};
use clif_memopt_check::{Checker, Target, Verdict};
use cranelift_codegen::ir::{Function, StackSlot};
use std::fs;

fn read(name: &str) -> Vec<Function> {
    let path = format!("{}/tests/hazards/{name}.clif", env!("CARGO_MANIFEST_DIR"));
    cranelift_reader::parse_functions(&fs::read_to_string(&path).expect(&path)).expect(&path)
}

fn facts() -> Facts {
    let fills = |facts: FunctionFacts| facts.borrows(0, Access::Initialize, Extent::Bytes(16));
    Facts::default()
        .libc()
        .objc()
        .volatile_region(99)
        .function("make", fills(FunctionFacts::pure()))
        .function("make_or_fail", fills(FunctionFacts::default()))
        .function("volatile_slot", FunctionFacts::default().volatile_slot(StackSlot::from_u32(0)))
}

fn check(name: &str) {
    let functions = read(name);
    let everything = Config::default().verify_passes(true).libcalls(true);
    let alone = Pass::ALL.iter().map(|&pass| everything.clone().passes([pass]));
    for config in [everything.clone(), everything.clone().inlining(true)].into_iter().chain(alone) {
        for target in [Target::X64, Target::Aarch64] {
            let checker = Checker::new(target.isa(), config.clone()).facts(facts()).inputs(100);
            for (func, verdict) in functions.iter().zip(checker.check(&functions).unwrap()) {
                match verdict {
                    Verdict::Passed => {}
                    Verdict::Skipped(why) => panic!("{} is never defined: {why}", func.name),
                    Verdict::Failed(it) => panic!("{} on {target:?}: {it}", func.name),
                }
            }
        }
    }
}

#[test]
fn dead_stores() {
    check("dead_stores");
}

#[test]
fn forwarding() {
    check("forwarding");
}

#[test]
fn motion() {
    check("motion");
}

#[test]
fn merging() {
    check("merging");
}

#[test]
fn copies() {
    check("copies");
}

#[test]
fn slots() {
    check("slots");
}

#[test]
fn runtimes() {
    check("runtimes");
}

#[test]
fn inlining() {
    check("inlining");
}
