//! Links LLVM's shared library, or says which package is missing.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if !cfg!(feature = "llvm") {
        return;
    }
    match Command::new("llvm-config-22").arg("--libdir").output() {
        Ok(output) => {
            let folder = String::from_utf8_lossy(&output.stdout);
            println!("cargo::rustc-link-search=native={}", folder.trim());
            println!("cargo::rustc-link-lib=dylib=LLVM-22");
        }
        Err(_) => println!(
            "cargo::error=cannot find llvm-config-22; on Debian: apt-get install llvm-22-dev clang-22"
        ),
    }
}
