//! Memory optimizations for Cranelift IR, run before Cranelift's own passes.

#![no_std]
#![forbid(unsafe_code)]
#![allow(dead_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod analysis;
mod batch;
mod config;
pub mod facts;
mod gate;
mod model;
#[cfg(feature = "module")]
mod module;
mod optimizer;
mod pass;
mod passes;
mod pipeline;
mod remark;
mod rewrite;
mod rule;
mod stats;
mod unit;

pub use batch::{BatchError, Definition};
pub use config::{Config, Level};
pub use cranelift_codegen;
pub use facts::{Facts, Symbol};
#[cfg(feature = "module")]
pub use module::OptimizingModule;
pub use optimizer::Optimizer;
pub use pass::{Pass, UnknownPass};
pub use remark::{Obstacle, Remark, RemarkKind, Skip};
pub use rule::Rule;
pub use stats::Stats;

/// A hash map without a random seed, so that runs repeat exactly.
type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;

// TUNE
#[cfg(feature = "std")]
pub(crate) fn tune(name: &'static str, default: u32) -> u32 {
    static ON: std::sync::OnceLock<Map<alloc::string::String, u32>> = std::sync::OnceLock::new();
    let on = ON.get_or_init(|| {
        std::env::var("T")
            .unwrap_or_default()
            .split(',')
            .filter_map(|it| {
                let (k, v) = it.split_once(':').unwrap_or((it, "0"));
                Some((k.into(), v.parse().ok()?))
            })
            .filter(|it: &(alloc::string::String, u32)| !it.0.is_empty())
            .collect()
    });
    if on.is_empty() { default } else { on.get(name).copied().unwrap_or(default) }
}
