//! `memopt run`.

use crate::sandbox::{EXAMPLE, IDENTITY, Outcome, Sandbox};

fn run(input: &str) -> Outcome {
    Sandbox::with(input).memopt("run in.clif")
}

fn constant(name: &str, value: i64) -> String {
    format!("function {name}() -> i64 {{\nblock0:\n v0 = iconst.i64 {value}\n return v0\n}}\n")
}

/// `%name(x)` returns `callee(x)`.
fn forwarder(name: &str, callee: &str, ty: &str) -> String {
    format!(
        "function %{name}({ty}) -> {ty} {{\n fn0 = colocated %{callee}({ty}) -> {ty}\n\
         block0(v0: {ty}):\n v1 = call fn0(v0)\n return v1\n}}\n"
    )
}

#[test]
fn the_example_passes_with_any_options() {
    let sandbox = Sandbox::with(EXAMPLE);
    let promises = "--facts libc --libcalls --module-wide-regions --visible-after-trap 1,2";
    for options in ["", "--passes none", "--level fast", "--inline --verify-passes", promises] {
        sandbox.memopt(&format!("run in.clif {options}")).counts(4, 0, 0);
    }
}

#[test]
fn wrong_results_and_unreadable_lines_fail() {
    let lines = "; run: %identity(1) == 2\n; run: %identity(1) != 2\n; run: %identity() == 1\n\
                 ; run: %identty(1) == 1\n; run this often\n; print: %identity(7)\n";
    let outcome = run(&format!("{IDENTITY}{lines}")).counts(1, 3, 0);
    assert!(outcome.stdout.starts_with("%identity(7) -> 7\n"));
    outcome
        .says("in.clif:5: returned 1")
        .says("in.clif:7: cannot read this as a call to %identity(i64)")
        .says("in.clif:8: the file has no such function");
}

#[test]
fn a_bare_line_expects_a_nonzero_result() {
    run(&format!("{}; run\n{}; run\n", constant("%a", 256), constant("%b", 0))).counts(1, 1, 0);
}

#[test]
fn lines_find_their_function() {
    let [one, two] = [1, 2].map(|value| constant("%f", value));
    run(&format!("{one}; run: %f() == 1\n{two}; run: %f() == 2\n")).counts(2, 0, 0);
    for header in ["", "test run\n"] {
        run(&format!("{header}{one}{IDENTITY}; run: %f() == 1\n")).counts(1, 0, 0);
    }
    run(&format!("{}; run: %any() == 3\n", constant("u0:12", 3))).counts(1, 0, 0);
    let copied = format!("{one}; run: %f() == 1\n{}; run: %f() == 2\n", constant("%g", 2));
    run(&format!("test run\n{copied}")).counts(2, 0, 0);
    run(&copied).counts(1, 1, 0);
}

#[test]
fn passes_values_of_every_kind() {
    let input = "function %f(i8, i128, f32, i32x4) -> i32x4, f32, i8 {
        block0(v0: i8, v1: i128, v2: f32, v3: i32x4):
            v4 = ireduce.i8 v1
            v5 = iadd v0, v4
            return v3, v2, v5
        }
        ; run: %f(-1, 3, 0x1.8, [1 2 3 4]) == [[1 2 3 4], 0x1.8, 2]";
    run(input).counts(1, 0, 0);
}

#[cfg(unix)]
#[test]
fn calls_the_c_library() {
    let (abs, ceil) = (forwarder("a", "labs", "i64"), forwarder("c", "CeilF32", "f32"));
    run(&format!("{abs}; run: %a(-4) == 4\n{ceil}; run: %c(0x1.8) == 0x2.0\n")).counts(2, 0, 0);
}

#[cfg(unix)]
#[test]
fn a_crash_fails_only_its_line() {
    let input = "function %f(i32) -> i32 {
            fn0 = %exit(i32)
            fn1 = %f(i32) -> i32
        block0(v0: i32):
            br_table v0, block6, [block1, block2, block3, block4, block5]
        block1:
            trap user7
        block2:
            v1 = iconst.i64 8
            v2 = load.i32 v1
            return v2
        block3:
            jump block3
        block4:
            v3 = iconst.i32 0
            call fn0(v3)
            return v0
        block5:
            v4 = call fn1(v0)
            return v4
        block6:
            return v0
        }\n";
    let lines: String = (0..6).map(|case| format!("; run: %f({case}) == {case}\n")).collect();
    Sandbox::with(format!("{input}{lines}"))
        .memopt("run in.clif --timeout 2")
        .counts(1, 5, 0)
        .says("in.clif:24: trapped with `user7` in %f")
        .says("in.clif:25: made a bad memory access")
        .says("in.clif:26: did not return within 2 s")
        .says("in.clif:27: ended the process")
        .says("in.clif:28: made a bad memory access or overflowed the stack");
}

#[test]
fn skips_only_what_cannot_run() {
    let (outer, inner) = (forwarder("outer", "inner", "i64"), forwarder("inner", "absent", "i64"));
    let lines = "; run: %outer(1) == 1\n; run: %identity(1) == 1\n";
    run(&format!("{outer}{inner}{IDENTITY}{lines}")).counts(1, 0, 1).says("defines `absent`");

    let sandbox = Sandbox::with(format!("target pulley64\n{EXAMPLE}"));
    sandbox.memopt("run in.clif").counts(0, 0, 4).says("the target is pulley64");
    sandbox.memopt(&format!("run in.clif --target {}", target_lexicon::HOST)).counts(4, 0, 0);
}

#[test]
fn a_bad_file_does_not_stop_the_others() {
    let sandbox = Sandbox::with(EXAMPLE).and("bad.clif", "function");
    sandbox.memopt("run bad.clif in.clif").counts(4, 1, 0).says("bad.clif:1: ");
}

#[test]
fn having_nothing_to_run_is_a_failure() {
    run(IDENTITY).exits(1).says("no file has a `; run:` or `; print:` line");
    run(&format!("{IDENTITY}; print: %identity(1)\n")).counts(0, 0, 0);
    Sandbox::with(IDENTITY).and("b.clif", EXAMPLE).memopt("run in.clif b.clif").counts(4, 0, 0);
    Sandbox::with("").memopt("check in.clif").exits(1).says("no file has a function");
}

#[cfg(target_os = "linux")]
#[test]
fn the_child_does_not_outlive_its_parent() {
    use std::io::Read;
    use std::process::Stdio;

    // It prints `a` and sleeps. Were it to wake, it would print `b`.
    let input = "function %f() {
            fn0 = %putchar(i32) system_v
            fn1 = %fflush(i64) system_v
            fn2 = %sleep(i32) system_v
        block0:
            v0 = iconst.i32 97
            v1 = iconst.i32 98
            v2 = iconst.i32 20
            v3 = iconst.i64 0
            call fn0(v0)
            call fn1(v3)
            call fn2(v2)
            call fn0(v1)
            call fn1(v3)
            return
        }
        ; print: %f()";
    let sandbox = Sandbox::with(input);
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let mut command = crate::sandbox::memopt();
        command.arg("run").arg(sandbox.path("in.clif")).stdout(Stdio::piped());
        let mut parent = command.spawn().unwrap();
        let (mut stdout, mut printed) = (parent.stdout.take().unwrap(), vec![0]);
        stdout.read_exact(&mut printed).unwrap();
        // SAFETY: the process is ours, and has not been waited for.
        assert_eq!(unsafe { libc::kill(parent.id() as libc::pid_t, signal) }, 0);
        parent.wait().unwrap();
        stdout.read_to_end(&mut printed).unwrap();
        assert_eq!(printed, b"a");
    }
}
