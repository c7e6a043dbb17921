//! Runs [`clif_memopt`] inside Wasmtime.
//!
//! Wasmtime has no hook for a pass, so run `memopt-patch` in your workspace to add one, and again
//! whenever you update Wasmtime.
//!
//! Then one call turns the optimizer on, for the engines made from that `Config`:
//!
//! ```
//! let mut config = wasmtime::Config::new();
//! clif_memopt_wasmtime::enable(&mut config);
//! let engine = wasmtime::Engine::new(&config)?;
//! # wasmtime::error::Ok(())
//! ```
//!
//! A [`Switch`] chooses the passes, and a [`Recorder`] tells what they did.

mod audit;
mod facts;
mod ir;
mod pipeline;
mod recorder;
mod rewrite;
mod switch;
mod triage;

pub use clif_memopt;
pub use recorder::{Recorder, Totals};
pub use switch::Switch;

/// Runs the manual's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/wasmtime.md")]
struct Manual;

/// Turns on every pass for the engines that are made from `config`.
///
/// # Panics
///
/// As Wasmtime's own compiler settings do, if `config` has its compiler disabled.
pub fn enable(config: &mut wasmtime::Config) -> &mut wasmtime::Config {
    Switch::default().apply(config)
}
