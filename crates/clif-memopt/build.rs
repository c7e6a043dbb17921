//! Sets `cfg(cranelift_since = "0.N")` for each release up to the one that the manifest is for.

/// The oldest release that the source tree serves.
const OLDEST: u32 = 135;

fn main() {
    let minor: u32 = env!("CARGO_PKG_VERSION_MINOR").parse().expect("a version number");
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(cranelift_since, values(any()))");
    for release in OLDEST..=minor {
        println!("cargo::rustc-cfg=cranelift_since=\"0.{release}\"");
    }
}
