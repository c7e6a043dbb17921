//! Interleaved runs, and the tables that their samples give.

use crate::{Cell, Options, Sample, Table, Trial, Unit};
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::collections::HashMap;

/// A progress bar on stderr, shown only on a terminal.
pub fn progress(activity: &'static str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {elapsed} {wide_msg}");
    ProgressBar::new(steps as u64)
        .with_style(style.expect("the template is valid"))
        .with_prefix(activity)
        .with_finish(ProgressFinish::AndClear)
}

/// Runs every trial once per round, so that a drift in the machine's speed affects all arms
/// alike. It is an error if two runs of a program differ in their output.
pub fn measure(options: &Options, mut trials: Vec<Trial<'_>>) -> Result<Measurements> {
    let rounds = if options.count { 1 } else { options.runs as usize };
    let bar = progress("measuring", rounds * trials.len());
    let mut series: Vec<Series> = trials.iter().map(Series::of).collect();
    let mut first_outputs = HashMap::new();
    for _ in 0..rounds {
        for (trial, series) in trials.iter_mut().zip(&mut series) {
            let label = format!("`{}` in the arm `{}`", trial.program, trial.arm);
            bar.set_message(label.clone());
            let mut sample = trial.run(options.count).with_context(|| format!("{label} failed"))?;
            let output = std::mem::take(&mut sample.output);
            let (first_arm, expected) = first_outputs
                .entry(trial.program.clone())
                .or_insert_with(|| (trial.arm.clone(), output.clone()));
            ensure!(
                output == *expected,
                "wrong output from {label}:\n{}\nThe arm `{first_arm}` gave:\n{}",
                String::from_utf8_lossy(&output),
                String::from_utf8_lossy(expected),
            );
            series.samples.push(sample);
            bar.inc(1);
        }
    }
    Ok(Measurements { series })
}

#[derive(Clone, Debug)]
struct Series {
    program: String,
    arm: String,
    samples: Vec<Sample>,
}

impl Series {
    fn of(trial: &Trial<'_>) -> Self {
        Self { program: trial.program.clone(), arm: trial.arm.clone(), samples: Vec::new() }
    }

    fn best(&self, metric: &str) -> Result<Cell> {
        let values = self.samples.iter().map(|sample| sample.metrics.get(metric).copied());
        let values = values.collect::<Option<_>>().with_context(|| {
            format!("`{}` in the arm `{}` reported no `{metric}`", self.program, self.arm)
        })?;
        Ok(Cell::least_of(values))
    }
}

/// Every sample of some trials. Its tables have a row per program and a column per arm, in the
/// order of the trials.
#[derive(Clone, Debug)]
pub struct Measurements {
    series: Vec<Series>,
}

impl Measurements {
    /// The part for which `keep(program, arm)` holds.
    #[must_use]
    pub fn filter(&self, keep: impl Fn(&str, &str) -> bool) -> Self {
        let kept = self.series.iter().filter(|series| keep(&series.program, &series.arm));
        Self { series: kept.cloned().collect() }
    }

    /// One trial's least value of a metric.
    pub fn best(&self, program: &str, arm: &str, metric: &str) -> Result<Cell> {
        let found = self.series.iter().find(|it| it.program == program && it.arm == arm);
        found.with_context(|| format!("`{program}` has no arm `{arm}`"))?.best(metric)
    }

    /// How many times as fast as `baseline` each other arm is.
    pub fn speedups(&self, title: &str, metric: &str, baseline: &str) -> Result<Table> {
        self.against(Table::new(title, Unit::Speedup), metric, baseline, |arm, base| base / arm)
    }

    /// How many times as much as `baseline` each other arm takes.
    pub fn costs(&self, title: &str, metric: &str, baseline: &str) -> Result<Table> {
        self.against(Table::new(title, Unit::Ratio), metric, baseline, |arm, base| arm / base)
    }

    /// The metric itself.
    pub fn values(&self, title: &str, metric: &str, unit: Unit) -> Result<Table> {
        let mut table = Table::new(title, unit);
        for series in &self.series {
            table.set(&series.program, &series.arm, series.best(metric)?);
        }
        Ok(table)
    }

    fn against(
        &self,
        mut table: Table,
        metric: &str,
        baseline: &str,
        ratio: fn(Cell, Cell) -> Cell,
    ) -> Result<Table> {
        for series in self.series.iter().filter(|series| series.arm != baseline) {
            let base = self.best(&series.program, baseline, metric)?;
            table.set(&series.program, &series.arm, ratio(series.best(metric)?, base));
        }
        Ok(table)
    }
}
