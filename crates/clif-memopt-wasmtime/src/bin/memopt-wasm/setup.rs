//! The options that every subcommand takes, and the engines and stores that they describe.

use clif_memopt_wasmtime::clif_memopt::{Pass, UnknownPass};
use clif_memopt_wasmtime::{Recorder, Switch};
use std::path::Path;
use std::time::{Duration, Instant};
use wasmtime::error::{Context, Result};
use wasmtime::{Config, Engine, Module, Store, UpdateDeadline};
use wasmtime_cli_flags::CommonOptions;

/// How often a guest under `-W timeout` looks at the clock.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
struct Passes(Vec<Pass>);

fn parse_passes(list: &str) -> Result<Passes, UnknownPass> {
    Pass::parse_list(list).map(Passes)
}

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// The passes to run, separated by commas; `none` is stock Wasmtime
    #[arg(long, value_name = "LIST", default_value = "all", value_parser = parse_passes)]
    passes: Passes,

    /// Print on stderr what the passes did
    #[arg(long)]
    stats: bool,

    /// Print on stderr how long the library, the compiler and the guest took
    #[arg(long)]
    time: bool,

    #[command(flatten)]
    pub wasmtime: CommonOptions,

    #[arg(skip)]
    recorder: Recorder,
}

impl Setup {
    /// Wasmtime's options, without clif-memopt.
    pub(crate) fn stock_config(&mut self) -> Result<Config> {
        // This also sorts the command line's options into their fields.
        self.wasmtime.init_logging()?;
        // A cached module would hide the compilation that this command is there to show.
        let codegen = &mut self.wasmtime.codegen;
        codegen.cache.get_or_insert(codegen.cache_config.is_some());

        let mut config = self.wasmtime.config(None)?;
        if self.wasmtime.wasm.timeout.is_some() {
            config.epoch_interruption(true);
        }
        Ok(config)
    }

    pub(crate) fn config(&mut self) -> Result<Config> {
        let mut switch = Switch::default().passes(self.passes.0.iter().copied());
        if self.stats || self.time {
            switch = switch.recorder(&self.recorder);
        }
        let mut config = self.stock_config()?;
        switch.apply(&mut config);
        Ok(config)
    }

    pub(crate) fn engine(&self, config: &Config) -> Result<Engine> {
        let engine = Engine::new(config)?;
        if self.wasmtime.wasm.timeout.is_some() {
            let engine = engine.weak();
            std::thread::spawn(move || {
                while engine.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                    std::thread::sleep(TICK);
                }
            });
        }
        Ok(engine)
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget { fuel: self.wasmtime.wasm.fuel, timeout: self.wasmtime.wasm.timeout }
    }

    /// Prints what `--stats` and `--time` ask for.
    pub(crate) fn report(&self, run_time: Option<Duration>) {
        let totals = self.recorder.take();
        if self.stats {
            eprint!("{totals}");
        }
        if self.time {
            let compile_time = totals.memopt_time + totals.cranelift_time;
            eprintln!("memopt_seconds={:.9}", totals.memopt_time.as_secs_f64());
            eprintln!("compile_seconds={:.9}", compile_time.as_secs_f64());
            if let Some(time) = run_time {
                eprintln!("run_seconds={:.9}", time.as_secs_f64());
            }
        }
    }
}

/// How long a guest may run: `-W fuel` and `-W timeout`.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    fuel: Option<u64>,
    timeout: Option<Duration>,
}

impl Budget {
    pub(crate) fn grant<T>(self, store: &mut Store<T>) {
        if let Some(fuel) = self.fuel {
            store.set_fuel(fuel).expect("`-W fuel` turns fuel on in the engine");
        }
        store.set_epoch_deadline(1);
        if let Some(timeout) = self.timeout {
            let start = Instant::now();
            store.epoch_deadline_callback(move |_| {
                let is_late = start.elapsed() >= timeout;
                Ok(if is_late { UpdateDeadline::Interrupt } else { UpdateDeadline::Continue(1) })
            });
        }
    }
}

/// A module or component, in binary or as text.
pub(crate) struct Source<'a> {
    path: &'a Path,
    bytes: Vec<u8>,
}

impl<'a> Source<'a> {
    pub(crate) fn read(path: &'a Path) -> Result<Self> {
        let mut bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        // Some editors start text with a byte order mark, which the text format does not allow.
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(.."\u{feff}".len());
        }
        Ok(Self { path, bytes })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Hands Wasmtime the code, and names the file in any error.
    pub(crate) fn compile<T>(
        &self,
        engine: &Engine,
        finish: impl FnOnce(&wasmtime::CodeBuilder<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut builder = wasmtime::CodeBuilder::new(engine);
        builder
            .wasm_binary_or_text(&self.bytes, Some(self.path))
            .and_then(|builder| finish(builder))
            .with_context(|| format!("cannot compile {}", self.path.display()))
    }

    pub(crate) fn module(&self, engine: &Engine) -> Result<Module> {
        self.compile(engine, |builder| builder.compile_module())
    }
}
