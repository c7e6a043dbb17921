//! Runs C and Rust through Cranelift, by translating their unoptimized LLVM IR to CLIF.
#![cfg(feature = "llvm")]

mod cache;
pub mod csmith;
mod frontend;
mod llvm;
mod split;
pub mod suite;
mod toolchain;
mod translate;
