//! Generates modules that are aimed at memory optimizations, and mostly defined.
//!
//! A function is a tree of *idioms*: shapes that frontends emit and that some pass looks for. The
//! idioms work on a few small *areas* of memory, so that they keep getting in each other's way.

mod accesses;
mod areas;
mod body;
mod calls;
mod control;
mod copies;
mod described;
mod dice;
mod habits;
mod hot_paths;
mod idioms;
mod interface;
mod maze;
mod mutate;
mod plan;
mod pointers;
mod runtimes;
mod values;

use crate::checker::Checker;
use crate::input::Input;
use crate::target::Target;
use crate::world::mix;
use clif_memopt::Symbol;
use cranelift_codegen::ir::Function;
use dice::Dice;
use plan::Plan;
use std::fmt;

/// How many inputs each function gets.
const INPUTS: u64 = 4;
/// The same for a function that was not generated, on which fewer are defined.
const GUESSES: u64 = 12;

/// A generated or mutated module, with its facts, target and configuration.
pub struct Program {
    description: String,
    functions: Vec<Function>,
    checker: Checker,
    plan: Plan,
    input_seed: u64,
}

impl Program {
    /// The program with this number. It is the same on every machine.
    pub fn from_seed(seed: u64) -> Self {
        Self::new(format!("seed {seed}"), Dice::new(&[], mix(seed, 1)), None)
    }

    /// The program that a fuzzer's bytes describe.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new("fuzzed".into(), Dice::new(bytes, 0), None)
    }

    /// A program that can also run as machine code on `target`. A fuzzer's bytes make the first
    /// choices, and `seed` the rest.
    pub(crate) fn for_native(target: Target, bytes: &[u8], seed: u64) -> Self {
        Self::new(format!("native seed {seed}"), Dice::new(bytes, mix(seed, 2)), Some(target))
    }

    /// One function of `module` and some of its callees, with a few random edits. `module` must
    /// pass Cranelift's verifier.
    ///
    /// # Panics
    ///
    /// If `module` is empty.
    pub fn mutant(module: &[Function], seed: u64) -> Self {
        let mut dice = Dice::new(&[], mix(seed, 3));
        let plan = Plan::foreign(&mut dice);
        let functions = mutate::mutant(module, &mut dice, &*plan.target.isa());
        Self::configure(format!("mutant {seed}"), dice, plan, functions)
    }

    fn new(name: String, mut dice: Dice, native: Option<Target>) -> Self {
        let mut plan = Plan::new(&mut dice, native);
        let functions =
            (0..plan.defined.len()).map(|index| body::generate(&mut dice, &mut plan, index));
        let functions = functions.collect();
        Self::configure(name, dice, plan, functions)
    }

    fn configure(name: String, mut dice: Dice, plan: Plan, functions: Vec<Function>) -> Self {
        let (checker, settings) = plan.checker(&mut dice);
        let description = format!("{name}, {:?}, {}", plan.target, settings.join(", "));
        Self { description, functions, checker, plan, input_seed: dice.noise() }
    }

    /// Its functions, which may call each other.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// A checker with its target, facts and configuration.
    pub fn checker(&self) -> &Checker {
        &self.checker
    }

    /// Its seed, target and settings, in one line.
    pub fn description(&self) -> &str {
        &self.description
    }

    pub(crate) fn can_be_lowered(&self) -> bool {
        self.plan.can_be_lowered()
    }

    /// The position of a function among the module's opaque imports.
    pub(crate) fn import_number(&self, symbol: &Symbol) -> Option<usize> {
        self.plan.imports.iter().position(|it| it.symbol == *symbol)
    }

    /// Inputs that keep the promises which function `entry` relies on.
    pub(crate) fn inputs(&self, entry: usize) -> impl Iterator<Item = Input> {
        let seed = mix(self.input_seed, entry as u64);
        let is_generated = entry < self.plan.defined.len();
        (0..if is_generated { INPUTS } else { GUESSES }).map(move |i| match is_generated {
            true => self.plan.input(entry, mix(seed, i)),
            false => Input::guess(&self.functions[entry], mix(seed, i)),
        })
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "; {}", self.description)?;
        self.functions.iter().try_for_each(|func| write!(f, "\n{func}"))
    }
}
