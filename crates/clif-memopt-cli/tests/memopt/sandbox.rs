//! Runs `memopt` in a scratch folder.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(crate) const EXAMPLE: &str = include_str!("../../examples/particle.clif");

/// The smallest useful input.
pub(crate) const IDENTITY: &str = "\
function %identity(i64) -> i64 system_v {
block0(v0: i64):
    return v0
}
";

/// A path from the workspace's root, unless it is missing, as it is in a published package.
pub(crate) fn in_workspace(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path);
    if !path.exists() {
        eprintln!("nothing to test: there is no {}", path.display());
    }
    path.canonicalize().ok()
}

/// `count` functions with names of their own, each a copy of the example.
pub(crate) fn many_functions(count: usize) -> String {
    (0..count).map(|index| EXAMPLE.replace("%simulate", &format!("%simulate{index}"))).collect()
}

pub(crate) struct Sandbox(tempfile::TempDir);

impl Sandbox {
    /// A folder that holds `in.clif`.
    pub(crate) fn with(input: impl AsRef<[u8]>) -> Self {
        Self(tempfile::tempdir().unwrap()).and("in.clif", input)
    }

    pub(crate) fn and(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs `memopt` with arguments that spaces separate.
    pub(crate) fn memopt(&self, arguments: &str) -> Outcome {
        self.run(memopt().args(arguments.split_whitespace()), "")
    }

    pub(crate) fn run(&self, command: &mut Command, stdin: &str) -> Outcome {
        command.current_dir(self.0.path()).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Outcome { status: output.status.code(), stdout, stderr }
    }
}

pub(crate) fn memopt() -> Command {
    Command::new(env!("CARGO_BIN_EXE_memopt"))
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks a part of standard error.
    #[track_caller]
    pub(crate) fn says(self, part: &str) -> Self {
        assert!(self.stderr.contains(part), "no `{part}` in:\n{}", self.stderr);
        self
    }

    /// Checks the last line of `run` or `check`, and the status that goes with it.
    #[track_caller]
    pub(crate) fn counts(self, passed: usize, failed: usize, skipped: usize) -> Self {
        let expected = format!("{passed} passed, {failed} failed, {skipped} skipped");
        assert_eq!(self.stdout.lines().last(), Some(&*expected), "{}", self.stderr);
        self.exits((failed > 0).into())
    }
}
