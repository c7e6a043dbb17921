//! roto, NLnet Labs' scripting language. It defines its functions in a `JITModule`, callees first.

use super::Frontend;
use crate::tree::Edit::{After, Replace};

const CODEGEN: &str = "src/codegen/mod.rs";

pub(super) const ROTO: Frontend = Frontend {
    name: "roto",
    package: "roto",
    version: "0.13.0",
    cranelift: "0.136",
    edits: &[
        (CODEGEN, Replace("inner: JITModule,", "inner: clif_memopt::OptimizingModule<JITModule>,")),
        (CODEGEN, Replace("inner: jit,", "inner: crate::memopt::wrap(jit),")),
        (CODEGEN, After("SharedModuleData::new(\n                self.inner", ".into_inner()")),
        (
            CODEGEN,
            Replace("self.inner.define_function(", "crate::memopt::define(&mut self.inner, "),
        ),
    ],
    unused: &["criterion"],
    opt_level: 2,
    hot_crates: &["inetnum"],
    tests: &["--tests"],
    test_env: &[("INSTA_UPDATE", "no")],
};
