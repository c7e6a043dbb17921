//! The ways in which a frontend is run.

use std::process::Command;

/// A value of `CLIF_MEMOPT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Arm {
    /// Without the library
    Off,
    /// At `Level::Fast`
    Fast,
    /// With the default configuration
    Default,
    /// With inlining too
    Inlining,
    /// rustc's LLVM back end in place of Cranelift
    Llvm,
}

impl Arm {
    /// Its name in the variable and in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Fast => "fast",
            Self::Default => "default",
            Self::Inlining => "inlining",
            Self::Llvm => "llvm",
        }
    }

    /// Makes every frontend that `command` starts use this arm.
    pub(crate) fn select(self, command: &mut Command) -> &mut Command {
        command.env("CLIF_MEMOPT", self.name())
    }
}
