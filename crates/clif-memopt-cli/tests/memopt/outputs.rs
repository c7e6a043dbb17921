//! No output is lost, and none destroys another file.

use crate::sandbox::{EXAMPLE, IDENTITY, Outcome, Sandbox};
use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::process::Command;

/// Runs a shell's command line, in which `memopt` is ours.
fn shell(sandbox: &Sandbox, line: &str) -> Outcome {
    let script = format!("memopt() {{ \"$0\" \"$@\"; }}; {line}");
    sandbox.run(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_memopt")]), "")
}

#[test]
fn an_open_descriptor_is_written_through() {
    for line in [
        "memopt opt in.clif -o /dev/stdout >> log",
        "memopt opt in.clif -o /dev/stderr 2>> log",
        "memopt opt in.clif -o /dev/fd/7 7>> log",
        "memopt opt in.clif -o log >> log",
        "ln -s /dev/fd/7 link && memopt opt in.clif -o link 7>> log",
    ] {
        let sandbox = Sandbox::with(IDENTITY).and("log", "old\n");
        shell(&sandbox, line).exits(0);
        assert_eq!(sandbox.read("log"), format!("old\n{IDENTITY}").as_bytes(), "{line}");
    }
    let sandbox = Sandbox::with(IDENTITY);
    shell(&sandbox, "{ echo a; memopt opt in.clif -o /dev/stdout; echo b; } > log").exits(0);
    assert_eq!(sandbox.read("log"), format!("a\n{IDENTITY}b\n").as_bytes());
}

#[test]
fn an_input_is_not_overwritten_under_any_name() {
    let sandbox = Sandbox::with(EXAMPLE).and("f.toml", "version = 1");
    symlink("in.clif", sandbox.path("soft")).unwrap();
    fs::hard_link(sandbox.path("in.clif"), sandbox.path("hard")).unwrap();
    for arguments in [
        "compile in.clif -o in.clif",
        "compile in.clif -o ./soft",
        "compile soft -o in.clif",
        "compile in.clif -o hard",
        "compile - -o in.clif < in.clif",
        "report in.clif -o in.clif",
        "opt in.clif --facts f.toml -o f.toml",
        "opt in.clif --explain --explain-output soft",
        "run in.clif --explain --explain-output hard",
        "check in.clif --facts f.toml --explain --explain-output f.toml",
    ] {
        shell(&sandbox, &format!("memopt {arguments}")).exits(1).says("it is the input");
        assert_eq!(sandbox.read("in.clif"), EXAMPLE.as_bytes());
        assert_eq!(sandbox.read("f.toml"), b"version = 1");
    }
}

#[test]
fn opt_works_in_place_unless_a_line_would_be_lost() {
    for input in [EXAMPLE, &format!("target x86_64\n{IDENTITY}"), &format!("{IDENTITY}; run\n")] {
        let sandbox = Sandbox::with(input);
        sandbox.memopt("opt in.clif -o in.clif").exits(1).says("this line would be lost");
        assert_eq!(sandbox.read("in.clif"), input.as_bytes());
    }
    let sandbox = Sandbox::with(EXAMPLE);
    sandbox.memopt("opt in.clif --passes none -o bare").exits(0);
    let expected = sandbox.memopt("opt bare").exits(0).stdout;
    sandbox.memopt("opt bare -o bare").exits(0);
    assert_eq!(sandbox.read("bare"), expected.as_bytes());
}

#[test]
fn two_outputs_may_share_a_stream_but_not_a_file() {
    let sandbox = Sandbox::with(IDENTITY);
    symlink("out", sandbox.path("link")).unwrap();
    sandbox.memopt("opt in.clif -o out --explain --explain-output link").exits(1).says("both");
    sandbox.memopt("opt in.clif -o /dev/null --explain --explain-output /dev/null").exits(0);
}

#[test]
fn links_and_permissions_stay() {
    let sandbox = Sandbox::with(IDENTITY).and("real", "old");
    fs::set_permissions(sandbox.path("real"), fs::Permissions::from_mode(0o640)).unwrap();
    for (target, link) in [("real", "link"), ("absent", "dangling"), ("circle", "circle")] {
        symlink(target, sandbox.path(link)).unwrap();
        let is_circle = target == link;
        sandbox.memopt(&format!("opt in.clif -o {link}")).exits(is_circle.into());
        assert!(sandbox.path(link).is_symlink());
        assert!(is_circle || sandbox.read(target) == IDENTITY.as_bytes());
    }
    assert_eq!(fs::metadata(sandbox.path("real")).unwrap().permissions().mode() & 0o777, 0o640);

    fs::set_permissions(sandbox.path("real"), fs::Permissions::from_mode(0o444)).unwrap();
    sandbox.memopt("compile in.clif -o link").exits(1).says("read-only");
    assert_eq!(sandbox.read("real"), IDENTITY.as_bytes());
}

#[test]
fn a_named_pipe_stays_one() {
    let sandbox = Sandbox::with(IDENTITY);
    let outcome = shell(&sandbox, "mkfifo pipe; memopt opt in.clif -o pipe & cat pipe; wait $!");
    assert_eq!(outcome.exits(0).stdout, IDENTITY);
    assert!(fs::metadata(sandbox.path("pipe")).unwrap().file_type().is_fifo());
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_device_is_an_error() {
    Sandbox::with(IDENTITY).memopt("opt in.clif -o /dev/full").exits(1).says("cannot write");
}
