//! The checker's settings and entry points.

use crate::counterexample::{Case, Counterexample};
use crate::input::Input;
use crate::machine::Terms;
use crate::output::{Fault, Output};
use crate::target::with_setting;
use crate::trial::{Outcome, Trial};
use crate::world::mix;
use clif_memopt::facts::Memory;
use clif_memopt::{BatchError, Config, Definition, Facts, Optimizer};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::OptLevel;

/// How many inputs may be undefined for each one that is wanted.
const ATTEMPTS: usize = 8;

/// Compares functions with their optimized forms.
#[derive(Clone)]
pub struct Checker {
    pub(crate) isa: OwnedTargetIsa,
    pub(crate) config: Config,
    pub(crate) facts: Facts,
    pub(crate) terms: Terms,
    /// The number of blocks after which a run counts as endless.
    pub(crate) patience: u64,
    /// Whether the output must also get through Cranelift's back end.
    pub(crate) lowers: bool,
    pub(crate) has_module_wide_srclocs: bool,
    inputs: usize,
    seed: u64,
}

/// What was found about one function.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// The output agreed on every input that is defined, and some are.
    Passed,
    /// No input was defined; this is why the first was not.
    Skipped(String),
    /// The output is wrong.
    Failed(Box<Counterexample>),
}

/// Whether Cranelift leaves loads and stores as they are written.
fn makes_every_access(isa: &dyn TargetIsa) -> bool {
    isa.flags().opt_level() == OptLevel::None || !isa.flags().enable_alias_analysis()
}

impl Checker {
    /// A checker for the optimizer with this configuration.
    pub fn new(isa: OwnedTargetIsa, config: Config) -> Self {
        let heeds_extensions =
            isa.name() == "x64" || isa.default_call_conv() == CallConv::AppleAarch64;
        let keeps_visible_accesses = makes_every_access(&*isa);
        Self {
            isa,
            config,
            facts: Facts::default(),
            terms: Terms { heeds_extensions, keeps_visible_accesses, ..Terms::default() },
            patience: 2000,
            lowers: true,
            has_module_wide_srclocs: false,
            inputs: 64,
            seed: 0,
        }
    }

    /// Gives facts to the optimizer, and to the callees that must obey them.
    #[must_use]
    pub fn facts(mut self, facts: Facts) -> Self {
        self.terms.stays_mapped = facts.clone().memory_stays_mapped() == facts;
        self.terms.is_never_polled = facts.clone().memory_is_never_polled() == facts;
        Self { config: self.config.facts(facts.clone()), facts, ..self }
    }

    /// Sets [`Config::visible_after_trap`], and compares only that memory after a trap.
    #[must_use]
    pub fn visible_after_trap(mut self, memory: Memory) -> Self {
        self.terms.visible_after_trap = memory.clone();
        Self { config: self.config.visible_after_trap(memory), ..self }
    }

    /// Sets [`Config::module_wide_regions`], and holds the input to that promise.
    #[must_use]
    pub fn module_wide_regions(mut self, on: bool) -> Self {
        self.terms.module_wide_regions = on;
        Self { config: self.config.module_wide_regions(on), ..self }
    }

    /// Sets [`Config::optimize_visible_memory`]. Without it, accesses to visible memory must stay as
    /// written wherever Cranelift's settings keep them so.
    #[must_use]
    pub fn optimize_visible_memory(mut self, on: bool) -> Self {
        self.terms.keeps_visible_accesses = makes_every_access(&*self.isa) && !on;
        Self { config: self.config.optimize_visible_memory(on), ..self }
    }

    /// Sets [`Config::module_wide_source_locations`]. Without it, a function must have only its own.
    #[must_use]
    pub fn module_wide_source_locations(self, on: bool) -> Self {
        Self {
            config: self.config.module_wide_source_locations(on),
            has_module_wide_srclocs: on,
            ..self
        }
    }

    /// Sets how many defined inputs to try on each function. The default is 64.
    #[must_use]
    pub fn inputs(self, inputs: usize) -> Self {
        Self { inputs, ..self }
    }

    /// Chooses other inputs.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Optimizes copies of `functions` as one batch, and gives a verdict on each. Calls between
    /// them are followed; other callees are opaque.
    ///
    /// # Errors
    ///
    /// If one of `functions` fails Cranelift's verifier.
    pub fn check(&self, functions: &[Function]) -> Result<Vec<Verdict>, BatchError> {
        // With no pass to run, the optimizer only verifies.
        let mut copies = functions.to_vec();
        let mut batch: Vec<_> = copies.iter_mut().map(Definition::new).collect();
        let verifying = with_setting(&*self.isa, "enable_verifier", "true");
        Optimizer::new(Config::default().passes([])).run_batch(&mut batch, &*verifying)?;
        let output =
            self.optimize(functions, &self.config).and_then(|(it, _)| self.finish(functions, it));
        Ok(self.verdicts(functions, output, |case, fault| case.explain(self, fault)))
    }

    /// Gives a verdict on each function of `after`, as a replacement for that of `before` in the
    /// same position. Counterexamples are not shrunk.
    ///
    /// # Panics
    ///
    /// If the two differ in length. `before` must pass Cranelift's verifier.
    pub fn compare(&self, before: &[Function], after: &[Function]) -> Vec<Verdict> {
        assert_eq!(before.len(), after.len(), "each function needs one replacement");
        let output = self.finish(before, after.to_vec());
        self.verdicts(before, output, |case, fault| case.present(self, fault, after))
    }

    fn verdicts(
        &self,
        functions: &[Function],
        output: Result<Output, Fault>,
        explain: impl Fn(Case, Fault) -> Counterexample,
    ) -> Vec<Verdict> {
        let failed = |entry, input, fault| {
            Verdict::Failed(Box::new(explain(
                Case { functions: functions.to_vec(), entry, input },
                fault,
            )))
        };
        let entries = 0..functions.len();
        let output = match output {
            Ok(output) => output,
            Err(fault) => {
                let (culprit, verdict) = (fault.function, failed(fault.function, None, fault));
                let skipped =
                    Verdict::Skipped(format!("{} has no valid output", functions[culprit].name));
                return entries
                    .map(|i| if i == culprit { &verdict } else { &skipped }.clone())
                    .collect();
            }
        };
        let trial = Trial::new(self, functions, &output);
        let verdict = |entry: usize| {
            let (mut defined, mut excuse) = (0, None);
            for attempt in 0..self.inputs.saturating_mul(ATTEMPTS) as u64 {
                let input = Input::guess(&functions[entry], mix(self.seed, attempt));
                match trial.run(entry, &input) {
                    Outcome::Agrees if defined + 1 == self.inputs => return Verdict::Passed,
                    Outcome::Agrees => defined += 1,
                    Outcome::Discarded(why) => _ = excuse.get_or_insert(why),
                    Outcome::Differs(fault) => return failed(entry, Some(input), fault),
                }
            }
            if defined > 0 {
                Verdict::Passed
            } else {
                Verdict::Skipped(excuse.unwrap_or("no input was tried".into()))
            }
        };
        entries.map(verdict).collect()
    }
}
