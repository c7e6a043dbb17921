//! Gets the source of Wasmtime's compiler crate, and edits a hook into it.
//!
//! This serves `memopt-patch`, and the build script of `crates/wasmtime-hook`.

mod edits;
mod upstream;

pub use edits::apply;
pub use upstream::{cargo, locate};

/// The crate that is patched.
pub const NAME: &str = "wasmtime-internal-cranelift";

/// The patched crate's `links` key, through which its dependents' build scripts can see it.
pub const LINKS: &str = "wasmtime-ir-hook";

/// What the patched crate's build script prints. Raise the number here and in
/// `clif-memopt-wasmtime/build.rs` with each change to the hook, so that old copies are refused.
pub const ANNOUNCEMENT: &str = "cargo::metadata=revision=1";
