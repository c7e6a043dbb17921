//! `memopt-wasm compare`.

use crate::guest::{Ending, Guest};
use crate::setup::{Setup, Source};
use std::io::{IsTerminal, Read, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use wasmtime::error::{Context, Result, bail};
use wasmtime::{Engine, Module, Trap};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// How often to compile and run the module on each side
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,

    #[command(flatten)]
    guest: Guest,

    #[command(flatten)]
    setup: Setup,
}

/// All that a run shows.
#[derive(PartialEq)]
struct Output {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    ending: String,
}

/// One side's engine, and what was measured with it.
struct Side {
    name: &'static str,
    engine: Engine,
    run_seconds: Vec<f64>,
    compile_seconds: Vec<f64>,
    code_bytes: Vec<f64>,
}

impl Compare {
    pub(crate) fn execute(mut self) -> Result<ExitCode> {
        let configs = [self.setup.stock_config()?, self.setup.config()?];
        let side = |name, config| self.setup.engine(config).map(|engine| Side::new(name, engine));
        let mut sides = [side("stock", &configs[0])?, side("ours", &configs[1])?];
        let source = Source::read(&self.guest.module)?;
        let (mut stdin, mut expected) = (None, None);

        for round in 1..=self.runs {
            show_progress(&format!("round {round} of {}", self.runs));
            let mut time = Duration::ZERO;
            for side in &mut sides {
                let start = Instant::now();
                let module = source.module(&side.engine)?;
                side.compile_seconds.push(start.elapsed().as_secs_f64());
                // The text section as a whole is padded to a page.
                side.code_bytes.push(module.functions().map(|function| function.len as f64).sum());

                let stdin = match &stdin {
                    Some(stdin) => stdin,
                    None => stdin.insert(self.read_stdin(&module)?),
                };
                let output;
                (output, time) = self.run(&module, stdin)?;
                side.run_seconds.push(time.as_secs_f64());
                match &expected {
                    Some(expected) => output.must_equal(expected, side.name)?,
                    None => expected = Some(output),
                }
            }
            show_progress("");
            if round == 1 {
                self.setup.report(Some(time));
            }
        }
        print_table(&sides, &expected.context("nothing ran")?, self.runs)?;
        Ok(ExitCode::SUCCESS)
    }

    /// Reads the input that every run gets, unless that could wait forever for nothing.
    fn read_stdin(&self, module: &Module) -> Result<Vec<u8>> {
        let (mut stdin, mut bytes) = (std::io::stdin(), Vec::new());
        let may_read = module.imports().any(|import| import.name() == "fd_read");
        if may_read && !stdin.is_terminal() && self.setup.wasmtime.wasi.inherit_stdin != Some(false)
        {
            stdin.read_to_end(&mut bytes).context("cannot read standard input")?;
        }
        Ok(bytes)
    }

    fn run(&self, module: &Module, stdin: &[u8]) -> Result<(Output, Duration)> {
        let [stdout, stderr] = [(); 2].map(|()| MemoryOutputPipe::new(usize::MAX));
        let mut wasi = WasiCtxBuilder::new();
        wasi.stdin(MemoryInputPipe::new(stdin.to_vec()));
        wasi.stdout(stdout.clone()).stderr(stderr.clone());
        let (ending, time) = self.guest.run(&self.setup, module, wasi)?;
        let ending = match ending {
            Ending::Returned(results) => format!("returned [{}]", results.join(", ")),
            Ending::Exited(status) => format!("exited with {status}"),
            Ending::Failed(error) => match error.downcast_ref::<Trap>() {
                Some(trap) => format!("ended in a {trap}"),
                None => format!("failed with: {}", error.root_cause()),
            },
        };
        let (stdout, stderr) = (stdout.contents().into(), stderr.contents().into());
        Ok((Output { stdout, stderr, ending }, time))
    }
}

impl Side {
    fn new(name: &'static str, engine: Engine) -> Self {
        Self { name, engine, run_seconds: vec![], compile_seconds: vec![], code_bytes: vec![] }
    }
}

impl Output {
    fn must_equal(&self, expected: &Self, side: &str) -> Result<()> {
        let hint = "does the guest read a clock, random numbers or a file that it changes?";
        let streams = [
            ("stdout", &self.stdout, &expected.stdout),
            ("stderr", &self.stderr, &expected.stderr),
        ];
        for (name, got, expected) in streams {
            if got != expected {
                let at = got.iter().zip(expected).take_while(|(a, b)| a == b).count();
                bail!(
                    "the outputs differ: {name} of {side} leaves stock's first at byte {at}; {hint}"
                );
            }
        }
        if self.ending != expected.ending {
            let (got, expected) = (&self.ending, &expected.ending);
            bail!("the outputs differ: {side} {got}, but stock first {expected}; {hint}");
        }
        Ok(())
    }
}

fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        eprint!("{text:<24}\r");
    }
}

fn print_table([stock, ours]: &[Side; 2], output: &Output, runs: u32) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let (bytes, ending) = (output.stdout.len() + output.stderr.len(), &output.ending);
    writeln!(out, "The outputs match: each run wrote {bytes} bytes and {ending}.")?;
    writeln!(out, "Median of {runs} interleaved runs, ± half the range:\n")?;
    writeln!(out, "{:<18}{:>22}{:>22}{:>14}", "", "stock", "ours", "ours / stock")?;
    let rows = [
        ("run time (ms)", &stock.run_seconds, &ours.run_seconds, 1e3, 3),
        ("compile time (ms)", &stock.compile_seconds, &ours.compile_seconds, 1e3, 3),
        ("code size (bytes)", &stock.code_bytes, &ours.code_bytes, 1.0, 0),
    ];
    for (title, stock, ours, scale, decimals) in rows {
        let [(stock, stock_cell), (ours, our_cell)] = [stock, ours].map(|samples| {
            let (median, spread) = median_and_spread(samples);
            (median, format!("{:.decimals$} ± {:.decimals$}", median * scale, spread * scale))
        });
        let ratio = if stock == ours { 1.0 } else { ours / stock };
        writeln!(out, "{title:<18}{stock_cell:>22}{our_cell:>22}{ratio:>14.3}")?;
    }
    Ok(())
}

fn median_and_spread(samples: &[f64]) -> (f64, f64) {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    ((sorted[last / 2] + sorted[last.div_ceil(2)]) / 2.0, (sorted[last] - sorted[0]) / 2.0)
}
