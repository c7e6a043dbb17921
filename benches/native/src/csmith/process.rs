//! Running compilers and programs that may go wrong or never end.

use anyhow::{Context, Result, ensure};
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

/// Seconds for a reference. Nearly every program that ends at all takes milliseconds.
pub(super) const SHORT: u32 = 1;
/// Seconds for a compiler, or for a program whose reference has ended.
pub(super) const LONG: u32 = 30;

/// Linux's signal for a process that has passed its soft limit.
const SIGXCPU: i32 = 24;

/// How a process ended.
#[derive(PartialEq)]
pub(super) enum Ending {
    Printed(String),
    TimedOut,
    Failed(String),
}

impl Ending {
    pub(super) fn is_checksum(&self) -> bool {
        matches!(self, Self::Printed(text) if text.starts_with("checksum = "))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Printed(text) => write!(f, "printed {:?}", text.trim_end()),
            Self::TimedOut => write!(f, "timed out"),
            Self::Failed(how) => write!(f, "failed with {how}"),
        }
    }
}

/// Runs a command's program with its arguments. The limit is on CPU time, so that a busy machine
/// changes no verdict.
pub(super) fn run_within(seconds: u32, command: &Command) -> Result<Ending> {
    let mut limited = Command::new("prlimit");
    limited.args(["--core=0", &format!("--cpu={seconds}:{}", seconds + 1), "--"]);
    limited.arg(command.get_program()).args(command.get_args());
    let output = limited.output().context("cannot start prlimit")?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(!stderr.starts_with("prlimit:"), "{stderr}");
    Ok(match output.status {
        status if status.success() => Ending::Printed(stdout.into()),
        status if status.signal() == Some(SIGXCPU) => Ending::TimedOut,
        status => Ending::Failed(format!("{status}\n{stderr}").trim_end().into()),
    })
}
