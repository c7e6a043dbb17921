//! A small JIT, written the naive way, that shows how to adopt clif-memopt.
//!
//! Start with `jit.rs`, which has the switch, and `facts.rs`. The rest is an ordinary frontend
//! that knows nothing of the optimizer: every local gets a stack slot, and every struct is copied
//! whenever it is read, passed or returned.
//!
//! The language borrows Rust's syntax:
//!
//! - Types: `usize`, `f64`, `bool`, arrays and structs, all copied by value, and `Ref<S>`, a
//!   counted reference to a struct on the heap.
//! - Items: `struct`, `fn`, and `const` with an integer literal.
//! - Control: `if`, `while`, `for i in a..b`, `break` and `return`.
//! - Built-in functions: `new(value)`, `null()`, `is_null(reference)` and `sqrt(x)`.
//! - An index out of bounds or a null reference traps, which ends the process.
//!
//! A program starts at `fn run(usize) -> usize`.
//!
//! ```
//! use bench_jit::{Jit, Optimization, Program};
//!
//! let program = Program::parse(
//!     "struct Pair { a: usize, b: usize }
//!      fn run(n: usize) -> usize {
//!          let mut pair = Pair { a: 0, b: 1 };
//!          for _ in 0..n {
//!              pair = Pair { a: pair.b, b: pair.a + pair.b };
//!          }
//!          pair.a
//!      }",
//! )?;
//! let jit = Jit::compile(&program, "speed", Optimization::Facts)?;
//! assert_eq!(jit.run(10), 55);
//! # anyhow::Ok(())
//! ```

mod facts;
mod jit;
mod lower;
mod program;
mod runtime;
mod types;

pub use jit::{Jit, Optimization, define};
pub use lower::lower;
pub use program::Program;
pub use runtime::live_objects;

use anyhow::{Result, anyhow};
use std::path::{Path, PathBuf};
use syn::spanned::Spanned;

/// The benchmark programs' names and files, in the order of their names.
pub fn benchmark_programs() -> Result<Vec<(String, PathBuf)>> {
    let mut programs = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").read_dir()? {
        let path = entry?.path();
        programs.push((path.file_stem().unwrap_or_default().display().to_string(), path));
    }
    programs.sort();
    Ok(programs)
}

/// An error at a place in the source.
fn error(at: &impl Spanned, message: impl std::fmt::Display) -> anyhow::Error {
    let start = at.span().start();
    anyhow!("line {}, column {}: {message}", start.line, start.column + 1)
}
