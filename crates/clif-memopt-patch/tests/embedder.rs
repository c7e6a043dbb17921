//! An embedder's workspace, through an update of Wasmtime. Nothing here compiles Wasmtime.

use anyhow::Result;
use clif_memopt_patch::{NAME, cargo};
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use tempfile::TempDir;

fn workspace(dependencies: &str) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let package = "[package]\nname = 'embedder' # kept\nedition = '2024'\n[lib]\npath = 'lib.rs'";
    fs::write(
        folder.path().join("Cargo.toml"),
        format!("{package}\n[dependencies]\n{dependencies}"),
    )?;
    fs::write(folder.path().join("lib.rs"), "")?;
    Ok(folder)
}

fn embedder() -> Result<TempDir> {
    let switch = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("clif-memopt-wasmtime");
    workspace(&format!(
        "wasmtime = {{ version = '48', default-features = false }}\n\
         clif-memopt-wasmtime = {{ path = {switch:?}, default-features = false }}\n"
    ))
}

fn memopt_patch(root: &Path) -> Result<Output> {
    Ok(Command::new(env!("CARGO_BIN_EXE_memopt-patch")).current_dir(root).output()?)
}

fn patch(root: &Path) -> Result<()> {
    let output = memopt_patch(root)?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn refusal(root: &Path) -> Result<String> {
    let output = memopt_patch(root)?;
    assert!(!output.status.success());
    Ok(String::from_utf8(output.stderr)?)
}

/// The version of the compiler crate that a build would use, and whether it has the hook.
fn compiler(root: &Path) -> Result<(String, bool)> {
    let arguments = ["metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"];
    let metadata: Value = serde_json::from_str(&cargo(root, &arguments)?)?;
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|it| it["name"] == NAME).unwrap();
    Ok((package["version"].as_str().unwrap().into(), !package["links"].is_null()))
}

#[test]
#[ignore = "needs the registry"]
fn the_hook_never_holds_wasmtime_back() -> Result<()> {
    let folder = embedder()?;
    let root = folder.path();
    cargo(root, &["generate-lockfile"])?;
    let (newest, _) = compiler(root)?;
    for update in [&["update"][..], &["update", "wasmtime"]] {
        cargo(root, &["update", "wasmtime", "--precise", "48.0.11"])?;
        patch(root)?;
        assert_eq!(compiler(root)?, ("48.0.11".into(), true));
        cargo(root, update)?;
        assert_eq!(compiler(root)?, (newest.clone(), false));
        patch(root)?;
        assert_eq!(compiler(root)?, (newest.clone(), true));
    }
    assert!(fs::read_to_string(root.join("Cargo.toml"))?.contains("'embedder' # kept"));
    Ok(())
}

#[test]
#[ignore = "needs the registry"]
fn a_missing_copy_is_written_again() -> Result<()> {
    let folder = embedder()?;
    patch(folder.path())?;
    fs::remove_dir_all(folder.path().join("wasmtime-hook"))?;
    patch(folder.path())?;
    assert!(compiler(folder.path())?.1);
    Ok(())
}

#[test]
fn a_workspace_without_wasmtime_is_refused() -> Result<()> {
    assert!(refusal(workspace("")?.path())?.contains("does not depend on `wasmtime`"));
    Ok(())
}

#[test]
fn a_folder_of_the_users_own_is_kept() -> Result<()> {
    let folder = embedder()?;
    let own = folder.path().join("wasmtime-hook");
    fs::create_dir(&own)?;
    fs::write(own.join("notes"), "mine")?;
    assert!(refusal(folder.path())?.contains("move it away"));
    assert_eq!(fs::read_to_string(own.join("notes"))?, "mine");
    Ok(())
}
