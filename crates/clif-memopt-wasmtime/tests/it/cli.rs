//! `memopt-wasm`, as a user runs it.

use std::process::Command;

const ADD: &str = r#"(module (memory 1)
    (func (export "add") (param i32 i64) (result i64)
        (memory.fill (i32.const 0) (i32.const 0) (i32.const 8))
        (i64.add (i64.extend_i32_s (local.get 0)) (local.get 1)))
    (func (export "boom") (drop (i32.load (i32.const -1))))
    (func (export "spin") (loop (br 0))))"#;

/// Prints its arguments, each with its NUL, and exits with their number.
const ECHO: &str = r#"(module
    (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (memory (export "memory") 1) (data (i32.const 0) "\00\01")
    (func (export "_start")
        (drop (call $sizes (i32.const 8) (i32.const 4)))
        (drop (call $args (i32.const 16) (i32.const 256)))
        (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 12)))
        (call $exit (i32.load (i32.const 8)))))"#;

const RANDOM: &str = r#"(module
    (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
    (memory (export "memory") 1)
    (func (export "f") (result i64)
        (drop (call $random (i32.const 0) (i32.const 8))) (i64.load (i32.const 0))))"#;

/// Runs commands in a folder of sample files.
struct Shell(tempfile::TempDir);

impl Shell {
    fn new() -> Self {
        let script = |sum| {
            format!(
                r#"{ADD} (assert_return (invoke "add" (i32.const 1) (i64.const 2)) (i64.const {sum}))"#
            )
        };
        let files = [
            ("add.wat", ADD.into()),
            ("marked.wat", format!("\u{feff}{}", ADD.replace('\n', "\r\n"))),
            ("echo.wat", ECHO.into()),
            ("random.wat", RANDOM.into()),
            ("empty.wasm", "\0asm\x01\0\0\0".into()),
            ("cut.wasm", "\0asm\x01\0\0\0\x01\x05".into()),
            ("invalid.wat", "(module (func (result i32)))".into()),
            ("needy.wat", r#"(module (import "env" "missing" (func)))"#.into()),
            ("component.wat", "(component)".into()),
            ("right.wast", script(3)),
            ("wrong.wast", script(4)),
        ];
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Self(folder)
    }

    /// Returns stdout and stderr.
    #[track_caller]
    fn run(&self, line: &str, status: i32) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_memopt-wasm"));
        let output = command.args(line.split(' ')).current_dir(&self.0).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(status), "{line}\n{stdout}{stderr}");
        (stdout, stderr)
    }
}

#[test]
fn run_invokes_an_export() {
    let shell = Shell::new();
    assert_eq!(shell.run("run --invoke add add.wat -5 47", 0).0, "42\n");
    assert_eq!(shell.run("run marked.wat --passes none --invoke add 4294967295 0x10", 0).0, "15\n");
    assert_eq!(shell.run("run empty.wasm", 0), (String::new(), String::new()));
}

#[test]
fn run_passes_on_arguments_and_the_exit_status() {
    assert_eq!(Shell::new().run("run echo.wat a --time", 3).0, "echo.wat\0a\0--time\0");
}

#[test]
fn time_and_stats_go_to_stderr() {
    let (stdout, stderr) = Shell::new().run("run --time --stats --invoke add add.wat 1 2", 0);
    assert_eq!(stdout, "3\n");
    let figure = |name: &str| -> f64 {
        stderr.lines().find_map(|line| line.strip_prefix(name)).expect(name).trim().parse().unwrap()
    };
    assert!(
        0.0 < figure("memopt_seconds=") && figure("memopt_seconds=") < figure("compile_seconds=")
    );
    assert!(figure("run_seconds=") > 0.0);
    assert_eq!(figure("inline-bulk-operation"), 1.0);
}

#[test]
fn compile_writes_an_artifact_that_stock_settings_run() {
    let shell = Shell::new();
    shell.run("compile add.wat", 0);
    let line = "run --passes none --allow-precompiled --invoke add add.cwasm 1 2";
    assert_eq!(shell.run(line, 0).0, "3\n");
    assert!(shell.run("run add.cwasm", 1).1.contains("--allow-precompiled"));
    shell.run("compile component.wat -o c.cwasm", 0);
    let kind = wasmtime::Engine::detect_precompiled_file(shell.0.path().join("c.cwasm")).unwrap();
    assert_eq!(kind, Some(wasmtime::Precompiled::Component));
}

#[test]
fn compile_keeps_its_input_under_any_name() {
    let shell = Shell::new();
    let [input, link] = ["add.wat", "link"].map(|name| shell.0.path().join(name));
    std::fs::hard_link(&input, link).unwrap();
    shell.run("compile add.wat -o link", if cfg!(unix) { 1 } else { 0 });
    assert_eq!(std::fs::read_to_string(input).unwrap(), ADD);
}

#[test]
fn wast_counts_files() {
    let shell = Shell::new();
    let line = "wast -O memory-reservation=0 -O memory-guard-size=0 right.wast";
    assert_eq!(shell.run(line, 0).0, "1 passed, 0 failed, 0 skipped\n");
    let (stdout, stderr) = shell.run("wast wrong.wast right.wast absent.wast", 1);
    assert_eq!(stdout, "1 passed, 2 failed, 0 skipped\n");
    assert!(
        stderr.contains("wrong.wast:6") && stderr.contains("cannot read absent.wast"),
        "{stderr}"
    );
}

#[test]
fn compare_prints_a_table_or_the_difference() {
    let shell = Shell::new();
    let (table, _) = shell.run("compare --runs 2 echo.wat a", 0);
    for part in ["wrote 11 bytes and exited with 2", "run time", "compile time", "code size", "±"]
    {
        assert!(table.contains(part), "{table}");
    }
    assert!(shell.run("compare --invoke f random.wat", 1).1.contains("the outputs differ"));
}

#[test]
fn failures_name_their_cause() {
    let cases = [
        ("run absent.wasm", 1, "cannot read absent.wasm"),
        ("run cut.wasm", 1, "unexpected end-of-file"),
        ("compile invalid.wat", 1, "type mismatch"),
        ("compile add.wat -o ./add.wat", 1, "is the input"),
        ("run needy.wat", 1, "unknown import: `env::missing`"),
        ("run --invoke boom add.wat", 1, "out of bounds memory access"),
        ("run --invoke nothing add.wat", 1, "no func export named `nothing`"),
        ("run --invoke add add.wat 1", 1, "takes 2 arguments"),
        ("run --invoke add add.wat 4294967296 1", 1, "more than 32 bits"),
        ("run -W fuel=100 --invoke spin add.wat", 1, "all fuel consumed"),
        ("run -W timeout=20ms --invoke spin add.wat", 1, "interrupt"),
        ("run -W max-memory-size=100 add.wat", 1, "exceeds memory limits"),
        ("run -S http add.wat", 1, "only WASI preview 1"),
        ("run --passes magic add.wat", 2, "unknown pass `magic`"),
        ("run -O magic add.wat", 2, "magic"),
    ];
    let shell = Shell::new();
    for (line, status, cause) in cases {
        let (_, stderr) = shell.run(line, status);
        assert!(stderr.contains(cause) && !stderr.contains("panicked"), "{line}\n{stderr}");
    }
}
