//! `memopt-wasm wast`.

use crate::setup::{Setup, Source};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use wasmtime::error::Result;
use wasmtime::{Engine, MemoryType, SharedMemory};
use wasmtime_wast::{Async, SpectestConfig, WastContext};

#[derive(clap::Args)]
pub(crate) struct Wast {
    /// The .wast files; each counts as one test, and stops at its first failure
    #[arg(required = true)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    setup: Setup,
}

impl Wast {
    pub(crate) fn execute(mut self) -> Result<ExitCode> {
        let mut config = self.setup.config()?;
        config.shared_memory(self.setup.wasmtime.wasm.shared_memory.unwrap_or(true));
        let engine = self.setup.engine(&config)?;
        let mut failed = 0;
        for file in &self.files {
            if let Err(error) = self.run(&engine, file) {
                eprintln!("FAILED {}: {error:?}\n", file.display());
                failed += 1;
            }
        }
        self.setup.report(None);
        println!("{} passed, {failed} failed, 0 skipped", self.files.len() - failed);
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn run(&self, engine: &Engine, file: &Path) -> Result<()> {
        let budget = self.setup.budget();
        let mut context = WastContext::new(engine, Async::No, move |store| budget.grant(store));
        // The spec says which modules are refused, but not in what words.
        context.ignore_error_messages(true);
        // Several of Wasmtime's options rule shared memories out.
        let use_shared_memory = SharedMemory::new(engine, MemoryType::shared(1, 1)).is_ok();
        context.register_spectest(&SpectestConfig { use_shared_memory, suppress_prints: true })?;
        context.run_wast(&file.to_string_lossy(), Source::read(file)?.bytes())
    }
}
