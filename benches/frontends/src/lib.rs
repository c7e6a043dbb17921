//! Real frontends with the library switched in: roto, veryl-simulator and rustc.
//!
//! Their source is fetched and edited in a cache outside the checkout. `guests/` holds what
//! we add to it. Each is built once, and reads its [`Arm`] from the environment when it runs.

mod arm;
mod cache;
mod cargo;
pub mod jit;
mod library;
pub mod rustc;
mod tree;
mod verdicts;

pub use arm::Arm;
pub use verdicts::Verdicts;
