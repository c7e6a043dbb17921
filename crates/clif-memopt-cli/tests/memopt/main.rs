//! End-to-end tests of the `memopt` binary.

mod bad_input;
mod check;
mod compile;
mod diagnostics;
mod dumps;
mod explain;
mod exports;
mod filetests;
mod opt;
#[cfg(unix)]
mod outputs;
mod report;
mod run;
mod sandbox;
