//! Seeded generators of Wasm programs that do real work and return a checksum.
//!
//! They emit what a simple compiler would; `emit.rs` gives its rules.

mod emit;
mod families;

pub use families::{FAMILIES, Family, Size};
