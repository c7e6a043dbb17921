//! Each mistake gets a message that names its place and its cause.

use crate::sandbox::{EXAMPLE, IDENTITY, Outcome, Sandbox};

fn refused(input: &str) -> Outcome {
    Sandbox::with(input).memopt("opt in.clif").exits(1)
}

/// A function with `line` as its third line.
fn around(line: &str) -> String {
    format!("function %f(i64) {{\nblock0(v0: i64):\n    {line}\n    return\n}}\n")
}

#[test]
fn missing_file() {
    let sandbox = Sandbox::with("");
    for command in ["opt", "compile -o out", "report -o out", "run"] {
        sandbox.memopt(&format!("{command} absent.clif")).exits(1).says("cannot read absent.clif");
    }
}

#[test]
fn empty_file() {
    Sandbox::with("").memopt("compile in.clif -o out").exits(0).says("in.clif has no functions");
}

#[test]
fn syntax_error() {
    refused(&around("v1 = iadd v0 v0")).says("in.clif:3: expected ','").says("| v1 = iadd v0 v0");
}

#[test]
fn invalid_ir() {
    refused(&around("v1 = uextend.i32 v0")).says("in.clif:3: function %f: ");
}

#[test]
fn input_that_makes_the_reader_panic() {
    refused("function %f() {\n dt0 = i32*gv0\n}").says("in.clif").says("expected vector type");
}

#[test]
fn wrong_calls() {
    let sandbox = Sandbox::with(IDENTITY);
    sandbox.memopt("opt in.clif --passes sroa,gvn").exits(2).says("unknown pass `gvn`").says("dse");
    sandbox.memopt("opt in.clif --target vax").exits(2).says("unknown target `vax`");
    sandbox.memopt("opt in.clif --target i686").exits(2).says("unknown target `i686`");
    sandbox.memopt("run in.clif --set has_wings").exits(2).says("unknown setting 'has_wings'");
    sandbox.memopt("opt in.clif --set opt_level=9").exits(2).says("speed_and_size");
    sandbox.memopt("compile in.clif").exits(2).says("--output");
}

#[test]
fn wrong_headers() {
    refused(&format!("test run\ntarget vax\n{IDENTITY}")).says("in.clif:2: unknown target `vax`");
    refused(&format!("set has_wings\n{IDENTITY}")).says("in.clif:1: unknown setting");
    refused(&format!("target x86_64\nset is_pic\n{IDENTITY}"))
        .says("in.clif:2: `set` has no effect");
}

#[test]
fn older_clif_gets_advice() {
    let cases = [
        ("v1 = stack_load.i64 ss0", "stack_addr"),
        ("stack_store v0, ss0", "store notrap"),
        ("v1 = iadd_imm v0, 1", "`v2 = iadd v0, v1`"),
        ("v1 = irsub_imm v0, 1", "`v2 = isub v1, v0`"),
        ("v1 = band_not v0, v0", "bnot"),
        ("v1 = global_value.i64 gv0", "symbol_value"),
        ("v1 = load.i64 notrap heap v0", "region0"),
        ("brz v0, block0", "brif"),
    ];
    for (line, advice) in cases {
        refused(&around(line)).says("in.clif:3: ").says("older Cranelift").says(advice);
    }
    refused(&format!("set enable_simd\n{IDENTITY}")).says("remove the setting");
}

#[test]
fn absurd_entity_numbers() {
    refused(&around("v4000000000 = iconst.i64 0")).says("in.clif:3: ").says("limit is v4000000");
    refused(&around("@00ffv4000000000 = iconst.i64 0")).says("limit is v4000000");
    refused(&around("jump block4000000000")).says("limit is block99999");
    for kind in ["ss", "dss", "gv", "dt", "fn", "sig"] {
        let input = format!("function %f() {{\n region0 = 0 \";\" {kind}4000000000 = \n}}");
        refused(&input).says(&format!("limit is {kind}1000000"));
    }
    refused(&around("v4000000 = iconst.i64 0").repeat(1000)).says("too sparse");
}

#[test]
fn large_numbers_in_names_and_comments_are_fine() {
    let input = "function %v4000000000() { ; v4000000000\n region0 = 0 \"ss4000000000\"\n\
                 block0:\n v70000 = iconst.i64 4000000000\n return\n}";
    Sandbox::with(input).memopt("opt in.clif").exits(0);
}

#[test]
fn files_as_editors_save_them() {
    let clean =
        format!("test run\nset enable_probestack=false\ntarget x86_64\ntarget aarch64\n{EXAMPLE}");
    let windows = clean.replace('\n', "\r\n");
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{windows}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>()
    };
    let variants = [
        windows.clone().into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace(' ', "\t").into_bytes(),
        format!("\u{feff}{clean}").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        [b"; caf\xe9\n", clean.trim_end().as_bytes()].concat(),
    ];
    let expected = Sandbox::with(&clean).memopt("opt in.clif").exits(0).stdout;
    for variant in variants {
        let sandbox = Sandbox::with(variant);
        assert_eq!(sandbox.memopt("opt in.clif").exits(0).stdout, expected);
        sandbox.memopt("run in.clif").counts(4, 0, 0);
    }
}

#[test]
fn a_failure_leaves_the_output_as_it_was() {
    let uncompilable = around("v1 = uextend.i128 v0\n v2 = udiv v1, v1");
    let sandbox = Sandbox::with("function").and("late.clif", uncompilable).and("out", "precious");
    for command in ["opt in.clif", "compile in.clif", "report in.clif", "compile late.clif"] {
        sandbox.memopt(&format!("{command} -o out")).exits(1).says(".clif:1: ");
        assert_eq!(sandbox.read("out"), b"precious");
    }
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 3);
}

#[test]
fn unwritable_output() {
    Sandbox::with(IDENTITY).memopt("opt in.clif -o no/out").exits(1).says("cannot write no/out");
}

#[test]
fn wrong_facts() {
    let sandbox = Sandbox::with(IDENTITY).and("f.toml", "[functions.f]\nraeds = \"nothing\"\n");
    sandbox.memopt("opt in.clif --facts f.toml").exits(1).says("f.toml:2: unknown field `raeds`");
    sandbox.memopt("opt in.clif --facts libz").exits(1).says("`libc`").says("cannot read libz");
}
