//! What every benchmark suite shares: options, interleaved runs, output checks, tables and charts.
//!
//! A suite runs each of its *programs* in several *arms*, such as stock Cranelift and ours.
//!
//! ```
//! use bench_harness::{Options, Report, Sample, Trial, measure};
//! use clap::Parser;
//!
//! let options = Options::parse_from(["bench", "--runs", "3"]);
//! let taking = |seconds| move || Ok(Sample::with_output("42").metric("run_seconds", seconds));
//! let trials =
//!     vec![Trial::call("answer", "stock", taking(3.0)), Trial::call("answer", "ours", taking(2.0))];
//! let measured = measure(&options, trials)?;
//!
//! let table = measured.speedups("Run time", "run_seconds", "stock")?;
//! assert_eq!(table.geomean("ours"), Some(1.5));
//!
//! let mut report = Report::default();
//! report.add(table);
//! report.finish(&options)?;
//! # anyhow::Ok(())
//! ```

mod chart;
mod measure;
mod options;
mod report;
mod table;
pub mod tools;
mod trial;
pub mod wasi;

pub use chart::draw_chart;
pub use measure::{Measurements, measure, progress};
pub use options::Options;
pub use report::Report;
pub use table::{Cell, Row, Table, Unit};
pub use trial::{INSTRUCTIONS, Sample, Trial, WALL_SECONDS};
