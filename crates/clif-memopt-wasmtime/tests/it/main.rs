//! The tests are one binary, because linking Wasmtime takes a while.

#![cfg(feature = "cli")]

mod cli;
mod engines;
mod interrupts;
mod rewrites;
mod spec;
mod support;
