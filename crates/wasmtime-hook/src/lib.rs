//! Wasmtime's own `wasmtime-internal-cranelift`, plus a [`hook`] for passes over its IR.
//!
//! The build script fetches upstream's source and patches it; see `clif-memopt-patch`.

// Upstream's code answers to upstream's lints.
#![allow(warnings, clippy::all)]

#[warn(warnings, missing_docs, clippy::all)]
pub mod hook;

include!(concat!(env!("OUT_DIR"), "/upstream/lib.rs"));
