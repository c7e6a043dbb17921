//! Runs generated Wasm modules with and without clif-memopt, and compares what they do.
//!
//! A [`Case`] is a module and an engine's settings, drawn from bytes. The fuzz target takes those
//! bytes from libFuzzer, and the `memopt-wasm-check` command makes them from seeds.

mod dice;
mod generate;
mod observe;
mod settings;

pub use clif_memopt_wasmtime::Switch;
pub use observe::{Observation, observe};
pub use settings::{Checks, Settings};

use dice::Dice;
use wasmtime::error::{Context, Result, bail};

/// A module, and the settings to run it under.
pub struct Case {
    /// The module, in binary.
    pub wasm: Vec<u8>,
    /// Its text, if it is one of our own and not wasm-smith's.
    pub text: Option<String>,
    /// The settings.
    pub settings: Settings,
}

/// How a case that showed no difference went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Both sides did the same.
    Passed,
    /// A side ran out of stack, and may do so at another depth than the other.
    Skipped,
}

impl Case {
    /// Draws a case. Any bytes will do, though wasm-smith refuses a few.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut dice = Dice::new(bytes);
        let settings = Settings::draw(&mut dice);
        if dice.one_in(3) {
            return Some(Self { wasm: generate::with_wasm_smith(dice)?, text: None, settings });
        }
        let text = generate::memory_heavy(&mut dice, &settings);
        let wasm = wat::parse_str(&text).expect("the generator writes well-formed text");
        Some(Self { wasm, text: Some(text), settings })
    }

    /// The case with this number.
    pub fn from_seed(seed: u64) -> Option<Self> {
        let mut bytes = vec![0; 8192];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        Self::from_bytes(&bytes)
    }

    /// Runs the case on both sides. The error names the first difference.
    pub fn check(&self, switch: &Switch) -> Result<Verdict> {
        let mut config = self.settings.config();
        let stock = observe(&config, &self.wasm).context("stock Wasmtime failed")?;

        // The verifier also turns on the audit of Spectre guards.
        switch.apply(config.cranelift_debug_verifier(true));
        let ours = observe(&config, &self.wasm).context("Wasmtime with clif-memopt failed")?;

        let (Some(stock), Some(ours)) = (stock, ours) else { return Ok(Verdict::Skipped) };
        match stock.difference(&ours) {
            Some(difference) => bail!("{difference}"),
            None => Ok(Verdict::Passed),
        }
    }
}
