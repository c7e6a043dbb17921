//! `--export`: which of a file's functions must exist.

use super::Program;
use crate::backend::link;
use anyhow::{Result, bail, ensure};
use cranelift_codegen::ir::LibCall;
use cranelift_module::{Linkage, default_libcall_names};
use std::collections::HashSet;

impl Program {
    /// Makes all other functions local. A name is `name`, `%name`, `u0:12` or `u0_12`.
    pub(super) fn export_only(&mut self, names: &[String]) -> Result<()> {
        let file = &self.source.name;
        ensure!(self.dump.is_none(), "--export: {file} is a dump, which has its own linkage");
        let symbol = |name: &str| name.trim().trim_start_matches('%').replace(':', "_");
        let defined: Vec<_> =
            self.functions.iter().map(|it| link::defined_symbol(&it.func)).collect();
        let known: HashSet<_> = defined.iter().collect();
        if let Some(name) = names.iter().find(|name| !known.contains(&symbol(name))) {
            bail!("--export: {file} defines no function `{}`", name.escape_debug());
        }

        let exported: HashSet<_> = names.iter().map(|name| symbol(name)).collect();
        // Cranelift may call these where the CLIF does not.
        let libcalls: HashSet<_> =
            LibCall::all_libcalls().iter().copied().map(default_libcall_names()).collect();
        for (parsed, symbol) in self.functions.iter_mut().zip(&defined) {
            if !exported.contains(symbol) {
                (parsed.linkage, parsed.is_needed) = (Linkage::Local, libcalls.contains(symbol));
            }
        }
        Ok(())
    }
}
