//! How the library's time and memory grow when an input of one shape grows tenfold.

use crate::shapes::Shape;
use crate::worker::{self, Job};
use anyhow::Result;
use bench_harness::{Cell, Options, Report, Table, Unit, measure, tools};

const SMALL: usize = 2_000;
const LARGE: usize = 20_000;

/// Each arm's name and options.
fn arms(shape: &Shape) -> &'static [(&'static str, &'static [&'static str])] {
    let all: &[(_, &[_])] =
        &[("full", &[]), ("fast", &["--level", "fast"]), ("inlining", &["--inline"])];
    if shape.has_several_functions() { all } else { &all[..2] }
}

pub(crate) fn run(options: &Options, shapes: &[Shape], report: &mut Report) -> Result<()> {
    let sized = |shape: &Shape, steps| format!("{}-{steps}", shape.name);
    let mut trials = Vec::new();
    for (shape, steps) in shapes.iter().flat_map(|shape| [(shape, SMALL), (shape, LARGE)]) {
        let name = sized(shape, steps);
        let file = tools::work_dir("compile")?.join(format!("{name}.clif"));
        std::fs::write(&file, shape.expand(steps))?;
        for (arm, arguments) in arms(shape) {
            trials.push(worker::trial(&name, arm, Job::Library, &file, arguments)?);
        }
    }
    let measured = measure(options, trials)?;

    let (speed, unit, metric) = match options.count {
        true => ("instructions", Unit::Count, bench_harness::INSTRUCTIONS),
        false => ("time", Unit::Seconds, "memopt_seconds"),
    };
    let mut growth =
        Table::new(&format!("Growth from {SMALL} to {LARGE} of each shape"), Unit::Ratio);
    let mut cost = Table::new(&format!("The library's {speed} for each of {LARGE} steps"), unit);
    for shape in shapes {
        for (arm, _) in arms(shape) {
            let best = |steps, metric| measured.best(&sized(shape, steps), arm, metric);
            for (what, metric) in [(speed, metric), ("memory", "library_bytes")] {
                growth.set(
                    &shape.name,
                    &format!("{what}, {arm}"),
                    best(LARGE, metric)? / best(SMALL, metric)?,
                );
            }
            let over_budget =
                measured.best(&sized(shape, LARGE), "full", "over_budget")?.value > 0.0;
            let row = shape.name.clone() + if over_budget { " (past the budget)" } else { "" };
            cost.set(&row, arm, best(LARGE, metric)? / Cell::exact(LARGE as f64));
        }
    }
    report.add(growth);
    report.add(cost);
    Ok(())
}
