//! Memory optimizations for Cranelift IR, run before Cranelift's own passes.
//!
//! They split stack slots into SSA values, forward and remove loads and stores, shorten copies
//! and, if asked, inline. Wherever the input's behaviour is defined, the output has the same
//! results, traps, calls and visible memory.
//!
//! With a `cranelift_module::Module`, wrap it in an `OptimizingModule`. Otherwise run an
//! [`Optimizer`] on each function before compiling it:
//!
//! ```
//! use clif_memopt::{Config, Optimizer};
//! # use cranelift_codegen::settings;
//! # let isa = cranelift_native::builder()?.finish(settings::Flags::new(settings::builder()))?;
//!
//! let text = "
//!     function %identity(i64) -> i64 {
//!         ss0 = explicit_slot 8
//!     block0(v0: i64):
//!         v1 = stack_addr.i64 ss0
//!         store v0, v1
//!         v2 = load.i64 v1
//!         return v2
//!     }";
//! let mut func = cranelift_reader::parse_functions(text)?.remove(0);
//!
//! let mut optimizer = Optimizer::new(Config::default());
//! optimizer.run(&mut func, &*isa)?;
//! assert_eq!(func.fixed_stack_size(), 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Config`] has the settings, and [`facts`] lets you say what the IR cannot.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod analysis;
mod batch;
mod config;
#[cfg(feature = "std")]
mod dump;
pub mod facts;
mod gate;
#[doc(hidden)]
pub mod internal;
mod limits;
mod model;
#[cfg(feature = "module")]
mod module;
mod named;
mod optimizer;
mod pass;
mod passes;
mod pipeline;
mod remark;
mod rewrite;
mod rule;
mod simplify;
mod stats;
mod unit;
mod writer;

pub use batch::{BatchError, Definition, Emit};
pub use config::{Config, Level};
pub use cranelift_codegen;
pub use facts::{Facts, Symbol};
pub use model::volatile::volatile;
#[cfg(feature = "module")]
pub use module::{DeferredModule, OptimizingModule};
pub use optimizer::Optimizer;
pub use pass::{Pass, UnknownPass};
pub use remark::{Obstacle, Remark, RemarkKind, Skip};
pub use rule::Rule;
pub use stats::Stats;
pub use writer::ReadableWriter;

/// A hash map without a random seed, so that runs repeat exactly.
type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
type Set<T> = hashbrown::HashSet<T, rustc_hash::FxBuildHasher>;

/// Runs the manual's snippets as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/adopting.md")]
#[doc = include_str!("../../../docs/modules.md")]
struct Manual;
