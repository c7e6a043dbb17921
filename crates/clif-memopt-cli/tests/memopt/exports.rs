//! `--export`, and the switches for inlining.

use crate::sandbox::Sandbox;
use object::{Object, ObjectSymbol};

const PROGRAM: &str = "
function %main(i64) -> i64 {
    fn0 = colocated %double(i64) -> i64
block0(v0: i64):
    v1 = call fn0(v0)
    return v1
}
function %double(i64) -> i64 {
block0(v0: i64):
    v1 = iadd v0, v0
    return v1
}
function u0:7(i64) -> i64 {
block0(v0: i64):
    return v0
}
; run: %main(2) == 4
; run: %double(3) == 6
";

/// The functions of the object file, each with whether it is global.
fn symbols(input: &str, options: &str) -> Vec<(String, bool)> {
    let sandbox = Sandbox::with(input);
    sandbox.memopt(&format!("compile in.clif -o out.o {options}")).exits(0);
    let bytes = sandbox.read("out.o");
    let file = object::File::parse(&*bytes).unwrap();
    let functions = file.symbols().filter(|it| it.is_undefined() || it.size() > 0);
    let mut symbols: Vec<_> =
        functions.map(|it| (it.name().unwrap().into(), it.is_global())).collect();
    symbols.sort();
    symbols
}

#[test]
fn only_what_the_exports_reach_is_compiled() {
    let (global, local) = (|name: &str| (name.into(), true), |name: &str| (name.into(), false));
    assert_eq!(symbols(PROGRAM, "--export main --no-inline"), [local("double"), global("main")]);
    assert_eq!(symbols(PROGRAM, "--export %main --inline"), [global("main")]);
    assert_eq!(symbols(PROGRAM, "--export u0:7,double"), [global("double"), global("u0_7")]);
    let with_libcall = PROGRAM.replace("u0:7", "%memcpy");
    assert_eq!(symbols(&with_libcall, "--export double"), [global("double"), local("memcpy")]);
}

#[test]
fn every_command_takes_exports() {
    let sandbox = Sandbox::with(PROGRAM);
    let outcome = sandbox.memopt("opt in.clif --export main --inline --stats").exits(0);
    assert_eq!(outcome.stdout.matches("function").count(), 1);
    outcome.says("functions dropped as unreachable: 2");
    sandbox.memopt("run in.clif --export main --inline").counts(2, 0, 0);
    sandbox.memopt("check in.clif --export main").counts(3, 0, 0);
    sandbox.memopt("report in.clif --export main -o out").exits(0);
    sandbox.memopt("opt in.clif --export main,mian").exits(1).says("defines no function `mian`");
}

#[test]
fn the_last_switch_for_inlining_wins() {
    let sandbox = Sandbox::with(PROGRAM);
    for (options, inlines) in
        [("--inline --no-inline", false), ("--no-inline --inline --inline", true)]
    {
        let printed = sandbox.memopt(&format!("opt in.clif {options}")).exits(0).stdout;
        assert_eq!(printed.contains("call"), !inlines, "{options}");
    }
}
