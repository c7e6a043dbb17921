//! The checker itself: for each clause of the contract, an output that keeps it must pass, and
//! one that breaks it must fail for the right reason.
//!
//! A case is one text for both versions. A line that begins with `-` is only in the input, and
//! one that begins with `+` only in the output.

use clif_memopt::facts::{Access, Extent, FunctionFacts, Memory};
use clif_memopt::{Config, Facts};
use clif_memopt_check::{Checker, Target, Verdict};
use cranelift_codegen::{isa, settings};
use std::fs;

fn version(case: &str, own: char, other: char) -> Vec<cranelift_codegen::ir::Function> {
    let lines = case.lines().filter(|line| !line.starts_with(other));
    let text: Vec<_> = lines.map(|line| line.trim_start_matches(own)).collect();
    cranelift_reader::parse_functions(&text.join("\n")).expect(case)
}

fn checker(case: &str) -> Checker {
    let borrows = |access| FunctionFacts::pure().borrows(0, access, Extent::Bytes(8));
    let facts = Facts::default()
        .libc()
        .objc()
        .volatile_region(7)
        .function("peek", borrows(Access::Read))
        .function("fill", borrows(Access::Initialize))
        .function(
            "fill_or_trap",
            FunctionFacts::default().borrows(0, Access::Initialize, Extent::Bytes(8)),
        )
        .function("blind", FunctionFacts::default().reads(Memory::Nothing));
    let visible =
        if case.contains("nothing is visible") { Memory::Nothing } else { Memory::Anything };
    let mut isa = Target::X64.isa();
    if case.contains("opt_level=none") {
        let flags = settings::Flags::new(settings::builder());
        isa = isa::Builder::from_target_isa(&*isa).finish(flags).unwrap();
    }
    Checker::new(isa, Config::default()).facts(facts).visible_after_trap(visible).inputs(500)
}

#[test]
fn each_case_gets_its_verdict() {
    let mut cases = 0;
    let mut wrong = Vec::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/contract")).unwrap() {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap();
        for case in text.split("\n; expect ").skip(1) {
            let (expected, code) = case.split_once('\n').unwrap();
            let verdicts =
                checker(code).compare(&version(code, '-', '+'), &version(code, '+', '-'));
            let found = match &verdicts[0] {
                Verdict::Passed => "pass".into(),
                Verdict::Skipped(why) => format!("skip: {why}"),
                Verdict::Failed(it) => format!("fail: {}", it.difference),
            };
            let (kind, phrase) = expected.split_once(' ').unwrap_or((expected, ""));
            if !found.starts_with(kind) || !found.contains(phrase) {
                wrong.push(format!("got {found}\nbut expected {case}"));
            }
            cases += 1;
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(cases > 0);
}

#[test]
fn an_output_of_any_size_is_not_accepted() {
    let sums: String = (1..400).map(|number| format!("+v{number} = iadd v0, v0\n")).collect();
    let case = format!("function %f(i32) {{\nblock0(v0: i32):\n{sums} return\n}}");
    let verdicts = checker("").compare(&version(&case, '-', '+'), &version(&case, '+', '-'));
    assert!(matches!(&verdicts[0], Verdict::Failed(it) if it.difference.contains("grows")));
}

#[test]
fn an_invalid_input_is_an_error() {
    let functions = version("function %f() -> i32 {\nblock0:\n return\n}", '-', '+');
    assert_eq!(checker("").check(&functions).unwrap_err().index, 0);
}
