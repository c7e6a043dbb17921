//! `memopt opt`.

use crate::sandbox::{self, EXAMPLE, IDENTITY, Sandbox};
use cranelift_reader::parse_functions;

/// Everything that is easy to lose in printing.
const UNUSUAL: &str = r#"
function u0:12(i64 vmctx, i32) -> i8x16 system_v {
    ss0 = explicit_slot 8, align = 8, key = 7
    region0 = 3 "the heap"
    gv0 = symbol colocated u1:4+8
    gv1 = dyn_scale_target_const.i32x4
    dt0 = i32x4*gv1
    sig0 = (i64) system_v
    fn0 = colocated u0:13 sig0
    const0 = 0x000102030405060708090a0b0c0d0e0f

block0(v0: i64, v1: i32):
    v2 -> v1
    @0010 v3 = atomic_rmw.i32 notrap big region0 add v0, v2
    v4 = atomic_cas user3 little v0, v3, v2
    v5 = splat.dt0 v4
    <ss0, 5> call fn0(v0), stack_map=[i64 @ ss0+0]
    v6 = vconst.i8x16 const0
    return v6
}
"#;

#[test]
fn output_reads_back_as_the_same_function() {
    let printed = Sandbox::with(UNUSUAL).memopt("opt in.clif --passes none").exits(0).stdout;
    assert_eq!(parse_functions(&printed).unwrap(), parse_functions(UNUSUAL).unwrap());
}

#[test]
fn optimized_output_is_valid_input() {
    for input in [UNUSUAL, EXAMPLE] {
        let sandbox = Sandbox::with(input);
        sandbox.memopt("opt in.clif -o out.clif").exits(0);
        sandbox.memopt("opt out.clif --passes none").exits(0);
    }
}

#[test]
fn data_in_a_dump_is_not_taken_for_another_symbol() {
    let dump =
        "function u0:1() {\n gv0 = symbol userextname0\n fn0 = u0:2()\nblock0:\n return\n}\n";
    let printed = Sandbox::with(dump.repeat(2)).memopt("opt in.clif").exits(0).stdout;
    assert!(
        printed.contains("symbol %userextname0_0") && printed.contains("symbol %userextname0_1")
    );
    let split = dump.replace("symbol userextname0", "symbol\nuserextname9");
    Sandbox::with(split).memopt("opt in.clif").exits(1).says("in place of `userextname`");
}

#[test]
fn prints_only_functions() {
    let input =
        format!("test run\ntarget x86_64 ; why\n; note\n{IDENTITY}; run: %identity(1) == 1\n");
    let outcome = Sandbox::with("").run(sandbox::memopt().args(["opt", "-"]), &input).exits(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (IDENTITY, ""));
}

#[test]
fn accepts_repeated_names() {
    let printed = Sandbox::with(IDENTITY.repeat(2)).memopt("opt in.clif --inline").exits(0).stdout;
    assert_eq!(printed, [IDENTITY; 2].join("\n"));
}

#[test]
fn other_targets_and_no_fuel_change_nothing() {
    let sandbox = Sandbox::with(EXAMPLE);
    let input = sandbox.memopt("opt in.clif --passes none").exits(0).stdout;
    for options in ["--target riscv64", "--target s390x", "--target pulley64", "--fuel 0"] {
        assert_eq!(sandbox.memopt(&format!("opt in.clif {options}")).exits(0).stdout, input);
    }
}

#[test]
fn the_manuals_facts_are_accepted() {
    let Some(page) = sandbox::in_workspace("docs/facts.md") else { return };
    let page = std::fs::read_to_string(page).unwrap();
    let examples: Vec<_> = page.split("```toml").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let sandbox = Sandbox::with(IDENTITY).and("f.toml", example.split("```").next().unwrap());
        sandbox.memopt("opt in.clif --facts libc --facts f.toml --facts objc").exits(0);
    }
}

#[test]
fn visible_memory_is_optimized_at_no_opt_level_only_if_asked() {
    let loads_twice = "function %f(i64) -> i64, i64 {
        block0(v0: i64):
            v1 = load.i64 v0
            v2 = load.i64 v0
            return v1, v2
        }";
    for (option, loads) in [("", 2), ("--optimize-visible-memory", 1)] {
        let line = format!("opt in.clif --set opt_level=none {option}");
        let printed = Sandbox::with(loads_twice).memopt(&line).exits(0).stdout;
        assert_eq!(printed.matches("load").count(), loads);
    }
}

#[test]
fn inlined_code_keeps_its_source_locations_only_if_they_are_module_wide() {
    let input = "function %caller(i64) -> i64 {
            fn0 = %callee(i64) -> i64
        block0(v0: i64):
            @0010 v1 = call fn0(v0)
            @0011 return v1
        }
        function %callee(i64) -> i64 {
        block0(v0: i64):
            @0777 v1 = load.i64 v0
            @0778 return v1
        }";
    for (option, count) in [("", 1), ("--module-wide-source-locations", 2)] {
        let line = format!("opt in.clif --inline {option}");
        let printed = Sandbox::with(input).memopt(&line).exits(0).stdout;
        assert_eq!(printed.matches("@0777").count(), count, "{printed}");
    }
}

#[test]
fn a_stack_map_may_name_only_declared_slots() {
    let input =
        "function %f() {\n fn0 = %g()\nblock0:\n call fn0(), stack_map=[i64 @ ss4+0]\n return\n}\n";
    Sandbox::with(input).memopt("opt in.clif").exits(1).says("ss4 is used, but not declared");
}
