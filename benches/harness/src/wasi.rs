//! Compiling C to Wasm.

use crate::tools::{self, Need};
use anyhow::Result;
use std::process::Command;

const NEEDS: [Need; 4] = [
    Need::new("clang-22", "clang-22"),
    Need::new("wasm-ld-22", "lld-22"),
    Need::new("/usr/lib/wasm32-wasi/libc.a", "wasi-libc"),
    Need::new(
        "/usr/lib/llvm-22/lib/clang/22/lib/wasi/libclang_rt.builtins-wasm32.a",
        "libclang-rt-22-dev-wasm32",
    ),
];

/// A `clang` command that compiles and links for WASI, or an error that names the missing packages.
pub fn clang() -> Result<Command> {
    tools::require(&NEEDS)?;
    let mut clang = Command::new("clang-22");
    // Clang would otherwise run wasm-opt wherever it finds one.
    clang.args(["--target=wasm32-wasi", "--sysroot=/usr", "-w", "--no-wasm-opt"]);
    clang.arg("-Wl,--strip-debug,-z,stack-size=1048576");
    Ok(clang)
}
