//! Turns upstream's unpacked crate into one with the hook.

use crate::read_toml;
use anyhow::{Result, ensure};
use clif_memopt_patch::{ANNOUNCEMENT, LINKS, apply};
use std::fs;
use std::path::Path;

const HOOK: [(&str, &str); 3] = [
    ("mod.rs", include_str!("../../../../wasmtime-hook/src/hook/mod.rs")),
    ("origin.rs", include_str!("../../../../wasmtime-hook/src/hook/origin.rs")),
    ("region.rs", include_str!("../../../../wasmtime-hook/src/hook/region.rs")),
];

/// The first line of the copy's manifest.
const NOTICE: &str = "# Written by `memopt-patch`, which replaces this whole folder each time.\n";

pub(crate) fn is_ours(folder: &Path) -> bool {
    let manifest = fs::read_to_string(folder.join("Cargo.toml"));
    manifest.is_ok_and(|text| text.starts_with(NOTICE.trim_end()))
}

pub(crate) fn add_hook(folder: &Path) -> Result<()> {
    let source = folder.join("src");
    apply(&source)?;
    fs::create_dir(source.join("hook"))?;
    for (name, text) in HOOK {
        fs::write(source.join("hook").join(name), text)?;
    }
    let root = source.join("lib.rs");
    fs::write(&root, fs::read_to_string(&root)? + "\npub mod hook;\n")?;

    let (script, main) = (folder.join("build.rs"), "fn main() {");
    let text = fs::read_to_string(&script)?;
    ensure!(text.contains(main), "build.rs has no `{main}`");
    fs::write(script, text.replacen(main, &format!("{main} println!({ANNOUNCEMENT:?});"), 1))?;

    let manifest = folder.join("Cargo.toml");
    let mut document = read_toml(&manifest)?;
    document["package"]["links"] = LINKS.into();
    // Cargo silences the lints of a registry's packages, but not those of a path's.
    document["lints"]["rust"]["warnings"] = "allow".into();
    Ok(fs::write(manifest, format!("{NOTICE}{document}"))?)
}
