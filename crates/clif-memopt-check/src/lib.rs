//! Checks that [`clif_memopt`] preserves behaviour, while sharing none of its analyses.
//!
//! A [`Checker`] optimizes functions, interprets them before and after on generated inputs, and
//! shrinks any difference to a small [`Counterexample`]. A [`Program`] is a generated module with
//! facts and a configuration. [`Summary::of_seeds`] checks many of those, and a [`NativeRunner`] runs them
//! as machine code.
//!
//! ```
//! use clif_memopt::Config;
//! use clif_memopt_check::{Checker, Target, Verdict};
//!
//! let functions = cranelift_reader::parse_functions(
//!     "function %bump(i64) {
//!      block0(v0: i64):
//!          v1 = load.i32 v0
//!          v2 = iadd v1, v1
//!          store v2, v0
//!          return
//!      }",
//! )?;
//! let verdicts = Checker::new(Target::X64.isa(), Config::default()).check(&functions)?;
//! assert!(matches!(verdicts[..], [Verdict::Passed]));
//! # Ok::<(), anyhow::Error>(())
//! ```

#![forbid(unsafe_code)]

mod checker;
mod cost;
mod counterexample;
mod generate;
mod input;
mod machine;
mod native;
mod output;
mod release;
mod shrink;
mod summary;
mod target;
mod trial;
mod world;

pub use checker::{Checker, Verdict};
pub use cost::{Cost, Measure};
pub use counterexample::{Counterexample, Rewrite};
pub use generate::Program;
pub use native::NativeRunner;
pub use summary::Summary;
pub use target::Target;

use cranelift_codegen::ir::{Function, Inst};

/// A function's instructions, in layout order.
fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}
