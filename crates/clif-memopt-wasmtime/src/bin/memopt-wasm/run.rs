//! `memopt-wasm run`.

use crate::guest::{Ending, Guest};
use crate::setup::{Setup, Source};
use std::io::Write;
use std::process::ExitCode;
use wasmtime::error::{Context, Result, ensure};
use wasmtime::{Engine, Module};
use wasmtime_wasi::WasiCtxBuilder;

#[derive(clap::Args)]
pub(crate) struct Run {
    /// Accept a .cwasm file, which is native code that nothing can check
    #[arg(long)]
    allow_precompiled: bool,

    #[command(flatten)]
    guest: Guest,

    #[command(flatten)]
    setup: Setup,
}

impl Run {
    pub(crate) fn execute(mut self) -> Result<ExitCode> {
        let config = self.setup.config()?;
        let module = self.load(&self.setup.engine(&config)?)?;

        let path = self.guest.module.display();
        let context = || format!("cannot run {path}");
        let (ending, time) =
            self.guest.run(&self.setup, &module, self.streams()).with_context(context)?;
        self.setup.report(Some(time));
        match ending {
            Ending::Returned(results) => {
                results.iter().try_for_each(|result| writeln!(std::io::stdout(), "{result}"))?;
                Ok(ExitCode::SUCCESS)
            }
            // WASI allows only statuses that fit.
            Ending::Exited(status) => Ok(u8::try_from(status)?.into()),
            Ending::Failed(error) => Err(error.context(format!("{path} failed"))),
        }
    }

    fn load(&self, engine: &Engine) -> Result<Module> {
        let source = Source::read(&self.guest.module)?;
        if Engine::detect_precompiled(source.bytes()).is_none() {
            return source.module(engine);
        }
        let path = self.guest.module.display();
        ensure!(
            self.allow_precompiled,
            "{path} is native code; pass --allow-precompiled to run it"
        );
        // SAFETY: by that option, the user vouches for the file.
        unsafe { Module::deserialize(engine, source.bytes()) }
            .with_context(|| format!("cannot load {path}"))
    }

    fn streams(&self) -> WasiCtxBuilder {
        let (mut wasi, options) = (WasiCtxBuilder::new(), &self.setup.wasmtime.wasi);
        if options.inherit_stdin != Some(false) {
            wasi.inherit_stdin();
        }
        if options.inherit_stdout != Some(false) {
            wasi.inherit_stdout();
        }
        if options.inherit_stderr != Some(false) {
            wasi.inherit_stderr();
        }
        wasi
    }
}
