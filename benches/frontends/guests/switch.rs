//! The library's configuration, as the environment chooses it. One build thus serves every arm.

use clif_memopt::{Config, Level};
use std::env;

/// The configuration that `CLIF_MEMOPT` names, or none for `off`.
///
/// # Panics
///
/// If it names no arm.
pub fn config() -> Option<Config> {
    let config = Config::default();
    let config = match &*env::var_os("CLIF_MEMOPT").unwrap_or("default".into()).to_string_lossy() {
        "off" => return None,
        "fast" => config.level(Level::Fast),
        "default" => config,
        "inlining" => config.inlining(true),
        other => panic!("CLIF_MEMOPT is `{other}`; it may be off, fast, default, inlining"),
    };
    Some(config)
}
