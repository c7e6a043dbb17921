//! Memory optimizations for Cranelift IR, run before Cranelift's own passes.

#![no_std]
#![forbid(unsafe_code)]
#![allow(dead_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod config;
pub mod facts;
mod optimizer;
mod pass;
mod remark;
mod rule;
mod stats;

pub use config::{Config, Level};
pub use cranelift_codegen;
pub use facts::{Facts, Symbol};
pub use optimizer::{BatchError, Definition, Optimizer};
pub use pass::{Pass, UnknownPass};
pub use remark::{Obstacle, Remark, RemarkKind, Skip};
pub use rule::Rule;
pub use stats::Stats;

/// A hash map without a random seed, so that runs repeat exactly.
type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
