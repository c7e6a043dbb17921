//! The library's settings, as the environment chooses them. One build thus serves every arm.

use clif_memopt::{Config, Level};
use std::path::Path;
use std::sync::LazyLock;
use std::{env, io};

static ARM: LazyLock<String> = LazyLock::new(|| {
    env::var_os("CLIF_MEMOPT").map_or("default".into(), |arm| arm.to_string_lossy().into())
});

/// The configuration that `CLIF_MEMOPT` names, or none for `off`.
///
/// # Panics
///
/// If it names no arm.
pub fn config() -> Option<Config> {
    match ARM.as_str() {
        "off" => None,
        "fast" => Some(Config::default().level(Level::Fast)),
        "default" => Some(Config::default()),
        "inlining" => Some(Config::default().inlining(true)),
        other => panic!("CLIF_MEMOPT is `{other}`; it may be off, fast, default, inlining"),
    }
}

/// Whether the arm is `inlining`.
#[allow(dead_code, reason = "only a frontend with several units asks")]
pub fn is_inlining() -> bool {
    *ARM == "inlining"
}

/// If `CLIF_MEMOPT_DUMP` names a folder, has `start` begin a dump in the file `NAME.clif` there.
///
/// # Panics
///
/// If that fails.
pub fn dump(name: &str, start: impl FnOnce(&Path) -> io::Result<()>) {
    if let Some(folder) = env::var_os("CLIF_MEMOPT_DUMP") {
        let path = Path::new(&folder).join(format!("{name}.clif"));
        start(&path).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    }
}
