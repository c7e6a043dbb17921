//! One program in one arm, and how to run it once.

use crate::tools::{self, Need};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;
use std::time::Instant;

/// The metric for a whole run's duration, which every sample has.
pub const WALL_SECONDS: &str = "wall_seconds";
/// The metric for valgrind's count, which a command's sample has under `--count`.
pub const INSTRUCTIONS: &str = "instructions";

/// What one run gave.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub(crate) output: Vec<u8>,
    pub(crate) metrics: BTreeMap<String, f64>,
}

impl Sample {
    /// A sample whose output must equal that of the program's other runs.
    pub fn with_output(output: impl Into<Vec<u8>>) -> Self {
        Self { output: output.into(), ..Self::default() }
    }

    /// Adds a measured figure, of which less is better.
    #[must_use]
    pub fn metric(mut self, name: &str, value: f64) -> Self {
        self.metrics.insert(name.into(), value);
        self
    }
}

enum Job<'a> {
    Command(Box<Command>),
    Call(Box<dyn FnMut() -> Result<Sample> + 'a>),
}

/// One program in one arm.
pub struct Trial<'a> {
    pub(crate) program: String,
    pub(crate) arm: String,
    job: Job<'a>,
    counted_function: Option<String>,
}

impl<'a> Trial<'a> {
    /// Runs a process, which must succeed. Its stdout is the output, and each word of its stderr
    /// that has the form `name=number` is a metric.
    pub fn command(program: &str, arm: &str, command: Command) -> Self {
        Self::new(program, arm, Job::Command(command.into()))
    }

    /// Calls a closure in this process, where valgrind cannot count it.
    pub fn call(program: &str, arm: &str, run: impl FnMut() -> Result<Sample> + 'a) -> Self {
        Self::new(program, arm, Job::Call(Box::new(run)))
    }

    fn new(program: &str, arm: &str, job: Job<'a>) -> Self {
        Self { program: program.into(), arm: arm.into(), job, counted_function: None }
    }

    /// Counts only the instructions inside calls to this function, rather than the whole
    /// process's. The name may contain `*`; the function must be `#[inline(never)]`.
    #[must_use]
    pub fn counting_only(mut self, function: &str) -> Self {
        self.counted_function = Some(function.into());
        self
    }

    pub(crate) fn run(&mut self, count: bool) -> Result<Sample> {
        let start = Instant::now();
        let sample = match &mut self.job {
            Job::Call(run) => run(),
            Job::Command(command) if count => {
                run_counted(command, self.counted_function.as_deref())
            }
            Job::Command(command) => run_command(command),
        };
        Ok(sample?.metric(WALL_SECONDS, start.elapsed().as_secs_f64()))
    }
}

fn run_command(command: &mut Command) -> Result<Sample> {
    let output = tools::run(command)?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let pairs = stderr.split_whitespace().filter_map(|word| word.split_once('='));
    let metrics = pairs.filter_map(|(name, value)| Some((name.into(), value.parse().ok()?)));
    Ok(Sample { output: output.stdout, metrics: metrics.collect() })
}

fn run_counted(command: &Command, function: Option<&str>) -> Result<Sample> {
    tools::require(&[Need::new("valgrind", "valgrind")])?;
    let profile = tempfile::NamedTempFile::new()?;
    // Cachegrind is the faster tool, but only callgrind follows calls.
    let tool = if function.is_some() { "callgrind" } else { "cachegrind" };
    let mut profile_option = OsString::from(format!("--{tool}-out-file="));
    profile_option.push(profile.path());

    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", &format!("--tool={tool}"), "--cache-sim=no"]).arg(profile_option);
    valgrind.args(function.map(|name| format!("--toggle-collect={name}")));
    valgrind.arg(command.get_program()).args(command.get_args());
    valgrind.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(directory) = command.get_current_dir() {
        valgrind.current_dir(directory);
    }
    let sample = run_command(&mut valgrind)?;

    let profile = std::fs::read_to_string(profile.path())?;
    let total = profile.lines().find_map(|line| line.strip_prefix("summary:")?.trim().parse().ok());
    let total = total.filter(|&total| total > 0.0).context("valgrind counted no instructions")?;
    Ok(sample.metric(INSTRUCTIONS, total))
}
