//! `memopt-patch`: gives a workspace a hooked copy of its own Wasmtime's compiler crate.
//!
//! The copy is an ordinary path package, so no build of it needs the network.

mod archive;
mod copy;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use clif_memopt_patch::{NAME, cargo};
use std::fs;
use std::io::Write;
use std::path::Path;
use tempfile::NamedTempFile;
use toml_edit::{DocumentMut, InlineTable, Item, Table};

/// How the releases begin whose meanings the hook knows.
const SERIES: &str = "48.";
const FOLDER: &str = "wasmtime-hook";

/// Adds clif-memopt's hook to the Wasmtime of the workspace that you run this in
///
/// It takes the release of Wasmtime from Cargo.lock, writes a patched copy of one of its crates to
/// `wasmtime-hook/`, and names that in the root Cargo.toml. Run it again after updating Wasmtime.
#[derive(Parser)]
#[command(name = "memopt-patch", version)]
struct Options {}

fn main() -> Result<()> {
    Options::parse();
    let manifest =
        cargo(".".as_ref(), &["locate-project", "--workspace", "--message-format=plain"])?;
    let manifest = Path::new(manifest.trim_end());
    let root = manifest.parent().context("the manifest is in no folder")?;
    let folder = root.join(FOLDER);
    ensure!(
        !folder.exists() || copy::is_ours(&folder),
        "{} is not a copy that memopt-patch wrote; move it away",
        folder.display()
    );
    // Without the copy Cargo cannot read a manifest that names it, so the lock must do as it is.
    if folder.exists() || !root.join("Cargo.lock").exists() || !names_copy(manifest)? {
        cargo(root, &["update", "--workspace"])?;
    }
    let version = wasmtime_version(&read_toml(&root.join("Cargo.lock"))?)?;

    // The old copy stays until the new one is whole.
    let staging = tempfile::tempdir_in(root)?;
    let unpacked = archive::unpack(&version, staging.path())
        .with_context(|| format!("cannot fetch {NAME} {version}"))?;
    copy::add_hook(&unpacked).with_context(|| {
        format!("the hook does not fit Wasmtime {version}; update clif-memopt and memopt-patch")
    })?;
    if folder.exists() {
        fs::rename(&folder, staging.path().join("old"))?;
    }
    fs::rename(unpacked, &folder)?;
    name_copy(manifest)?;
    cargo(root, &["update", "--workspace"])?;
    println!("Added the hook to Wasmtime {version}, in {}", folder.display());
    Ok(())
}

fn read_toml(path: &Path) -> Result<DocumentMut> {
    let read = || anyhow::Ok(fs::read_to_string(path)?.parse()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The entries of a lock file for one package's name.
fn locked<'a>(lock: &'a DocumentMut, name: &'a str) -> impl Iterator<Item = &'a Table> {
    let packages = lock.get("package").and_then(Item::as_array_of_tables).into_iter().flatten();
    packages.filter(move |package| text(package, "name") == Some(name))
}

fn text<'a>(table: &'a Table, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

fn wasmtime_version(lock: &DocumentMut) -> Result<String> {
    let versions: Vec<_> = locked(lock, "wasmtime").filter_map(|it| text(it, "version")).collect();
    match versions.iter().find(|version| version.starts_with(SERIES)) {
        Some(version) => Ok(version.to_string()),
        None if versions.is_empty() => bail!("this workspace does not depend on `wasmtime`"),
        None => bail!("the hook is for Wasmtime {SERIES}x, not {}", versions.join(" or ")),
    }
}

fn names_copy(manifest: &Path) -> Result<bool> {
    let document = read_toml(manifest)?;
    let keys = ["patch", "crates-io", NAME, "path"];
    let path = keys.iter().try_fold(document.as_item(), |item, key| item.get(key));
    Ok(path.and_then(Item::as_str) == Some(FOLDER))
}

/// Adds the `[patch]` line, and keeps the rest of the manifest as it is written.
fn name_copy(manifest: &Path) -> Result<()> {
    if names_copy(manifest)? {
        return Ok(());
    }
    let mut document = read_toml(manifest)?;
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let patches = document["patch"].or_insert(implicit.into());
    let patches = patches["crates-io"].or_insert(toml_edit::table());
    patches[NAME] = InlineTable::from_iter([("path", FOLDER)]).into();

    let manifest = manifest.canonicalize()?;
    let mut file = NamedTempFile::new_in(manifest.with_file_name(""))?;
    file.write_all(document.to_string().as_bytes())?;
    file.as_file().set_permissions(manifest.metadata()?.permissions())?;
    file.persist(&manifest)?;
    Ok(())
}
