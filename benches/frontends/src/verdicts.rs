//! The results of a frontend's own tests, and how they differ between arms.

use crate::cargo::Artifact;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

/// For each test that ran, `Ok` or what it printed as it failed.
#[derive(Default)]
pub struct Verdicts(BTreeMap<String, Result<(), String>>);

/// A line of libtest's JSON output.
#[derive(Deserialize)]
struct Event {
    event: String,
    /// Absent for the suite as a whole.
    name: Option<String>,
    #[serde(default)]
    stdout: String,
}

impl Verdicts {
    /// Notes the result of one test.
    pub(crate) fn add(&mut self, test: String, result: Result<(), String>) {
        self.0.insert(test, result);
    }

    /// Runs each program of tests among `built`, as `cargo test` would, once `prepare` has seen it.
    pub(crate) fn run(&mut self, built: &[Artifact], prepare: impl Fn(&mut Command)) -> Result<()> {
        for artifact in built.iter().filter(|artifact| artifact.profile.test) {
            let program = artifact.executable.as_ref().context("a test is not a program")?;
            let package = artifact.manifest_path.with_file_name("");
            let mut tests = Command::new(program);
            tests.current_dir(&package).env("CARGO_MANIFEST_DIR", &package);
            tests.args(["-Zunstable-options", "--format=json"]).env("RUSTC_BOOTSTRAP", "1");
            prepare(&mut tests);
            let output = tests.output().with_context(|| format!("cannot start {tests:?}"))?;
            self.read(&artifact.target.name, &String::from_utf8_lossy(&output.stdout))
                .with_context(|| {
                    let stderr = String::from_utf8_lossy(&output.stderr);
                    format!("{tests:?} ended with {}\n{stderr}", output.status)
                })?;
        }
        Ok(())
    }

    fn read(&mut self, suite: &str, output: &str) -> Result<()> {
        let (mut running, mut has_ended) = (BTreeSet::new(), false);
        // A test's child processes may write in front of an event.
        let lines = output.lines().filter_map(|line| Some(&line[line.find("{ \"type\":")?..]));
        for Event { event, name, stdout } in lines.filter_map(|it| serde_json::from_str(it).ok()) {
            match (name, event.as_str()) {
                (None, event) => has_ended = event != "started",
                (Some(name), "started") => drop(running.insert(name)),
                (Some(name), "ignored") => drop(running.remove(&name)),
                (Some(name), "ok" | "failed") => {
                    running.remove(&name);
                    let result = if event == "ok" { Ok(()) } else { Err(stdout) };
                    self.add(format!("{suite}::{name}"), result);
                }
                _ => {}
            }
        }
        ensure!(has_ended, "the tests stopped early, while running {running:?}");
        Ok(())
    }

    /// How many passed.
    pub fn passed(&self) -> usize {
        self.0.values().filter(|result| result.is_ok()).count()
    }

    /// The names of those that failed.
    pub fn failed(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, result)| result.is_err()).map(|(test, _)| test.as_str())
    }

    /// A description of each test that fares otherwise than in `baseline`.
    pub fn differences(&self, baseline: &Self) -> Vec<String> {
        let tests: BTreeSet<&String> = self.0.keys().chain(baseline.0.keys()).collect();
        let describe = |test: &String| match (baseline.0.get(test), self.0.get(test)) {
            (Some(Ok(())), Some(Ok(()))) | (Some(Err(_)), Some(Err(_))) => None,
            (_, Some(Err(output))) => Some(format!("{test} fails:\n{output}")),
            (_, Some(Ok(()))) => Some(format!("{test} passes only with the library")),
            (_, None) => Some(format!("{test} did not run")),
        };
        tests.into_iter().filter_map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(tests: &[(&str, &str)], end: &str) -> Result<Verdicts> {
        let mut output = String::from("{ \"type\": \"suite\", \"event\": \"started\" }\n");
        for (name, event) in tests {
            let fields = format!(r#""name": "{name}", "event": "{event}", "stdout": "why""#);
            output += &format!("noise{{ \"type\": \"test\", {fields} }}\n");
        }
        let mut verdicts = Verdicts::default();
        verdicts.read("suite", &(output + end))?;
        Ok(verdicts)
    }

    #[test]
    fn only_changed_results_are_differences() -> Result<()> {
        let end = r#"{ "type": "suite", "event": "failed" }"#;
        let off = verdicts(&[("a", "ok"), ("b", "failed"), ("c", "ok"), ("d", "ok")], end)?;
        let on = verdicts(&[("a", "ok"), ("b", "failed"), ("c", "failed"), ("d", "ignored")], end)?;
        assert_eq!((off.passed(), off.failed().collect()), (3, vec!["suite::b"]));
        assert_eq!(on.differences(&off), ["suite::c fails:\nwhy", "suite::d did not run"]);
        Ok(())
    }

    #[test]
    fn a_crash_names_the_test_that_was_running() {
        let error = verdicts(&[("a", "started"), ("a", "ok"), ("b", "started")], "").err().unwrap();
        assert_eq!(error.to_string(), r#"the tests stopped early, while running {"b"}"#);
    }
}
