//! Runs the output of a module against the input.

use crate::checker::Checker;
use crate::input::Input;
use crate::machine::{self, Code, Event, Passed, Replayed, Scrutiny, Trace};
use crate::output::{Fault, Output, Stage};
use cranelift_codegen::ir::Function;
use std::cell::OnceCell;

/// How much longer the input may run, when the output has ended and it has not.
const EXTRA_PATIENCE: u64 = 64;

pub(crate) enum Outcome {
    Agrees,
    Discarded(String),
    Differs(Fault),
}

/// A module and its output, ready to run.
pub(crate) struct Trial<'a> {
    checker: &'a Checker,
    functions: &'a [Function],
    input: Code<'a>,
    direct: Code<'a>,
    compiled: Option<Code<'a>>,
    stock: OnceCell<Vec<Function>>,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(checker: &'a Checker, functions: &'a [Function], output: &'a Output) -> Self {
        let input = Code::new(functions, &checker.facts);
        let direct = input.replaced_by(&output.direct);
        let compiled = output.compiled.as_deref().map(|it| input.replaced_by(it));
        Self { checker, functions, input, direct, compiled, stock: OnceCell::new() }
    }

    pub(crate) fn run(&self, entry: usize, input: &Input) -> Outcome {
        let trace = match self.record(entry, input, 1) {
            Ok(trace) => trace,
            Err(why) => return Outcome::Discarded(why),
        };
        let versions =
            [(Stage::Output, Some(&self.direct)), (Stage::AfterCranelift, self.compiled.as_ref())];
        for (stage, code) in versions.into_iter().filter_map(|(stage, code)| Some((stage, code?))) {
            let replayed = self.replay(code, entry, input, &trace, stage == Stage::Output);
            if let (Stage::Output, Replayed::Unknown(why)) = (stage, &replayed) {
                return Outcome::Discarded(why.clone());
            }
            if let Some(message) =
                self.judge(stage, replayed, &trace, || self.stock(entry, input, &trace))
            {
                return Outcome::Differs(Fault { stage, function: entry, message });
            }
        }
        Outcome::Agrees
    }

    /// What is wrong with a replay, given what Cranelift alone makes of the input.
    fn judge(
        &self,
        stage: Stage,
        replayed: Replayed,
        trace: &Trace,
        stock: impl Fn() -> Replayed,
    ) -> Option<String> {
        let (how, stock_is_wrong) = match replayed {
            Replayed::Differs(how) if stage == Stage::Output => (how, false),
            Replayed::Differs(how) if !trace.has_adjacent_atomic_stores() => {
                (how, matches!(stock(), Replayed::Differs(_)))
            }
            Replayed::Hoisted(how) if !matches!(stock(), Replayed::Hoisted(_)) => (how, false),
            Replayed::Agrees { dirty, .. } if !dirty.is_empty() => {
                let Replayed::Agrees { dirty: excused, .. } = stock() else { return None };
                (describe_dirty(trace, *dirty.iter().find(|it| !excused.contains(it))?), false)
            }
            _ => return None,
        };
        let passes = match (stage, stock_is_wrong) {
            (Stage::Output, _) => return Some(how),
            (_, true) if trace.has_poll() || self.input.has_function_left_alone() => return None,
            (_, true) => "which break the input too",
            (_, false) => "which keep the input right",
        };
        Some(format!("after Cranelift's own passes, {passes}: {how}"))
    }

    pub(crate) fn record(
        &self,
        entry: usize,
        input: &Input,
        patience: u64,
    ) -> Result<Trace, String> {
        machine::record(
            &self.input,
            &self.checker.terms,
            entry,
            input,
            patience * self.checker.patience,
        )
    }

    /// Makes a longer trace if need be, so the answer is never `Outran`.
    fn replay(
        &self,
        code: &Code,
        entry: usize,
        input: &Input,
        trace: &Trace,
        before_cranelift: bool,
    ) -> Replayed {
        let scrutiny = Scrutiny { before_cranelift, loads_may_move: self.input.has_movable_loads };
        let replay = |trace: &Trace| {
            machine::replay(code, &self.checker.terms, entry, input, trace, scrutiny)
        };
        match replay(trace) {
            Replayed::Outran(how) => match self.record(entry, input, EXTRA_PATIENCE) {
                Ok(longer) if longer.unfinished => {
                    Replayed::Differs(format!("while the input runs on, {how}"))
                }
                Ok(longer) => replay(&longer),
                Err(why) => Replayed::Unknown(why),
            },
            other => other,
        }
    }

    /// Replays the input as Cranelift's own passes leave it.
    pub(crate) fn stock(&self, entry: usize, input: &Input, trace: &Trace) -> Replayed {
        let compile =
            |func: &Function| self.checker.through_cranelift(func).unwrap_or_else(|_| func.clone());
        let stock = self.stock.get_or_init(|| self.functions.iter().map(compile).collect());
        self.replay(&Code::new(stock, &self.checker.facts), entry, input, trace, false)
    }
}

fn describe_dirty(trace: &Trace, (time, index): Passed) -> String {
    let Event::Observation(seen) = &trace.events[time] else { unreachable!("it was observed") };
    format!("at {}, value {index} has upper bits that a load cleared in the input", seen.moment)
}
