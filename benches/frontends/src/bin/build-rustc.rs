//! `cargo xtask rustc`: builds rustc's Cranelift back end with this checkout's library, and prints
//! the path of a program for `RUSTC=`.

use bench_frontends::rustc::Backend;

fn main() -> anyhow::Result<()> {
    println!("{}", Backend::build()?.wrapper.display());
    Ok(())
}
