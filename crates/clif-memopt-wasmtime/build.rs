//! Stops the build if the workspace's Wasmtime lacks the hook, as it does after each update.

/// See `clif_memopt_patch::ANNOUNCEMENT`.
const REVISION: &str = "1";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let fault = match std::env::var("DEP_WASMTIME_IR_HOOK_REVISION") {
        Ok(revision) if revision == REVISION => return,
        Ok(_) => "the hook in your Wasmtime is for another revision of clif-memopt",
        Err(_) => "the release of Wasmtime in your Cargo.lock has no hook for clif-memopt",
    };
    let command =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("clif-memopt-patch");
    // Vendored sources leave the command out.
    let source = if command.exists() {
        format!("--path {command:?}")
    } else {
        "--git <clif-memopt's address> clif-memopt-patch".into()
    };
    println!("cargo::error={fault}. To mend that, run this in your workspace:");
    println!("cargo::error=cargo install --locked {source} && memopt-patch");
}
