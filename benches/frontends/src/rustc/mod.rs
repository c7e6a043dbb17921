//! rustc's Cranelift back end, built from Debian's packages without building rustc.

mod backend;
mod edits;
mod link;
mod metadata;
mod programs;
mod suites;
mod toolchain;

pub use backend::Backend;

/// One of cargo's profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Profile {
    /// Cranelift at `opt_level=none`, on MIR that is not optimized
    Dev,
    /// Cranelift at `opt_level=speed_and_size`, after MIR inlining
    Release,
}

impl Profile {
    /// Its name for cargo and in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::Release => "release",
        }
    }
}
