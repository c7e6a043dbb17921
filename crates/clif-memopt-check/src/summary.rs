//! Checks generated programs, and counts what happened.

use crate::counterexample::{Case, Counterexample};
use crate::generate::Program;
use crate::trial::{Outcome, Trial};
use clif_memopt::{Rule, Stats};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, Range};
use std::sync::atomic::{AtomicUsize, Ordering};

/// What checking some programs has shown. Add two with `+`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// How many programs were checked.
    pub programs: u64,
    /// How many of them have a function for which no input was defined.
    pub discarded: u64,
    /// How many inputs were defined, and compared.
    pub compared: u64,
    /// How many inputs were undefined, for each reason.
    pub undefined: BTreeMap<String, u64>,
    /// The rewrites that were made.
    pub stats: Stats,
    /// For each program that failed, its description and the counterexample.
    pub failures: Vec<(String, Counterexample)>,
}

impl Summary {
    /// Checks one program.
    pub fn of(program: &Program) -> Self {
        let mut summary = Self { programs: 1, ..Self::default() };
        if let Err(counterexample) = summary.examine(program) {
            summary.failures.push((program.description().into(), *counterexample));
        }
        summary
    }

    /// Checks the programs with these seeds in parallel, and stops early after `max_failures`.
    pub fn of_seeds(seeds: Range<u64>, max_failures: usize) -> Self {
        Self::of_each(seeds, max_failures, Program::from_seed)
    }

    /// The same for the programs that `make` gives for these seeds.
    pub fn of_each(
        seeds: Range<u64>,
        max_failures: usize,
        make: impl Fn(u64) -> Program + Sync,
    ) -> Self {
        let failures = AtomicUsize::new(0);
        let seeds =
            seeds.into_par_iter().filter(|_| failures.load(Ordering::Relaxed) < max_failures);
        let each = seeds.map(|seed| Self::of(&make(seed)));
        let each = each.inspect(|it| _ = failures.fetch_add(it.failures.len(), Ordering::Relaxed));
        each.reduce(Self::default, Self::add)
    }

    /// The rules that never fired, which are holes in the generator.
    pub fn unfired(&self) -> Vec<Rule> {
        Rule::ALL.iter().copied().filter(|&rule| self.stats.count(rule) == 0).collect()
    }

    fn examine(&mut self, program: &Program) -> Result<(), Box<Counterexample>> {
        let (checker, functions) = (program.checker(), program.functions());
        let explain = |entry, input, fault| {
            for func in functions {
                let verified = cranelift_codegen::verify_function(func, &*checker.isa);
                verified.unwrap_or_else(|errors| panic!("{program}\nis invalid: {errors}"));
            }
            Box::new(Case { functions: functions.to_vec(), entry, input }.explain(checker, fault))
        };
        let output = checker.optimize(functions, &checker.config).and_then(|(output, stats)| {
            stats.iter().for_each(|it| self.stats += it);
            checker.finish(functions, output)
        });
        let output = output.map_err(|fault| explain(fault.function, None, fault))?;
        let trial = Trial::new(checker, functions, &output);
        for entry in 0..functions.len() {
            let compared_before = self.compared;
            for input in program.inputs(entry) {
                match trial.run(entry, &input) {
                    Outcome::Agrees => self.compared += 1,
                    Outcome::Discarded(why) => {
                        *self.undefined.entry(kind_of(&why)).or_default() += 1
                    }
                    Outcome::Differs(fault) => return Err(explain(entry, Some(input), fault)),
                }
            }
            self.discarded |= u64::from(self.compared == compared_before);
        }
        Ok(())
    }
}

/// A reason without the place where it arose.
fn kind_of(reason: &str) -> String {
    reason.split(", at ").next().unwrap_or_default().into()
}

impl Add for Summary {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.programs += other.programs;
        self.discarded += other.discarded;
        self.compared += other.compared;
        other
            .undefined
            .into_iter()
            .for_each(|(why, count)| *self.undefined.entry(why).or_default() += count);
        self.stats += &other.stats;
        self.failures.extend(other.failures);
        self
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (program, counterexample) in &self.failures {
            writeln!(f, "FAILED: {program}\n{counterexample}")?;
        }
        for &rule in Rule::ALL {
            writeln!(f, "{:>10}  {rule}", self.stats.count(rule))?;
        }
        writeln!(f, "{:>10}  inputs compared", self.compared)?;
        for (why, count) in &self.undefined {
            writeln!(f, "{count:>10}  inputs undefined: {why}")?;
        }
        write!(
            f,
            "{} programs, {} discarded, {} failed",
            self.programs,
            self.discarded,
            self.failures.len()
        )
    }
}
