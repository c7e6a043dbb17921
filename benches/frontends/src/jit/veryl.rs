//! The simulator of Veryl, a hardware description language. It compiles one function at a time.

use super::Frontend;
use crate::tree::Edit::{self, Replace, ReplaceAll};

/// It loads no plug-ins when it is built for a browser. Doing the same saves building Wasmtime.
const NO_PLUGINS: Edit = ReplaceAll(r#"target_family = "wasm""#, "all()");

pub(super) const VERYL: Frontend = Frontend {
    name: "veryl",
    package: "veryl-simulator",
    version: "0.23.0",
    cranelift: "0.138",
    edits: &[
        (
            "src/backend/cranelift/runtime.rs",
            Replace("ctx.compile(", "crate::memopt::compile(&mut ctx, "),
        ),
        // Rust 1.95 lacks this method.
        (
            "src/ir/hier_cells.rs",
            Replace("pending.isolate_lowest_one()", "pending & pending.wrapping_neg()"),
        ),
        ("src/component.rs", NO_PLUGINS),
        ("src/component/host.rs", NO_PLUGINS),
        ("src/component/loader.rs", NO_PLUGINS),
        // These need `veryl-component` 0.2, which could not be had from the registry.
        ("src/tests.rs", Replace("mod component;\nmod component_sim;", "")),
    ],
    unused: &["criterion", "mimalloc", "pprof", "veryl-component", "wasmtime"],
    opt_level: 1,
    hot_crates: &[],
    tests: &["--lib"],
    // Without a C compiler, the tests leave out the back end that does not use Cranelift.
    test_env: &[("VERYL_AOT_CC", "false")],
};
