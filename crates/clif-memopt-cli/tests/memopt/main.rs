//! End-to-end tests of the `memopt` binary.

mod bad_input;
mod check;
mod compile;
mod diagnostics;
mod filetests;
mod opt;
mod report;
mod run;
mod sandbox;
