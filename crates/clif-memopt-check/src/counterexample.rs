//! Turns a failure into something that a person can act on.

use crate::checker::Checker;
use crate::input::Input;
use crate::machine::symbol_of;
use crate::output::Fault;
use crate::shrink::shrink;
use crate::trial::{Outcome, Trial};
use clif_memopt::{Config, RemarkKind, Rule, Stats, Symbol};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, InstructionData};
use std::fmt;

/// More rewrites than any search needs to consider.
const MAX_FUEL: u64 = 1 << 32;

/// A module on which the optimizer is wrong.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Counterexample {
    /// What goes wrong.
    pub difference: String,
    /// The call that shows it, unless the output cannot run at all.
    pub call: Option<String>,
    /// The first rewrite after which it shows.
    pub rewrite: Option<Rewrite>,
    /// The input, shrunk.
    pub input: Vec<Function>,
    /// The output as of that rewrite; empty if the optimizer gave none.
    pub output: Vec<Function>,
    /// The facts about the functions that the input names.
    facts: Vec<String>,
}

/// One step of the optimizer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewrite {
    /// The least [fuel](Config::fuel) with which it happens.
    pub number: u64,
    /// Its kind, unless the optimizer did not survive it.
    pub rule: Option<Rule>,
    /// What it was applied to.
    pub subject: String,
}

/// A module with the input on which it fails, if it needs one.
#[derive(Clone)]
pub(crate) struct Case {
    pub(crate) functions: Vec<Function>,
    pub(crate) entry: usize,
    pub(crate) input: Option<Input>,
}

impl Case {
    fn reproduce(&self, checker: &Checker, config: &Config) -> Option<Fault> {
        let optimized = checker.optimize(&self.functions, config);
        let output = match optimized.and_then(|(it, _)| checker.finish(&self.functions, it)) {
            Ok(output) => output,
            Err(fault) => return Some(fault),
        };
        match Trial::new(checker, &self.functions, &output).run(self.entry, self.input.as_ref()?) {
            Outcome::Differs(fault) => Some(fault),
            _ => None,
        }
    }

    /// Shrinks the case, and finds the rewrite that is to blame.
    pub(crate) fn explain(self, checker: &Checker, fault: Fault) -> Counterexample {
        let fails = |case: &Self, config: &Config| {
            let is_alike = |it: &Fault| it.stage == fault.stage;
            case.reproduce(checker, config).filter(is_alike)
        };
        let case = shrink(self, &*checker.isa, |case| fails(case, &checker.config).is_some());
        let with_fuel = |fuel| checker.config.clone().fuel(fuel).remarks(true);
        let Some(number) = least(|fuel| fails(&case, &with_fuel(fuel)).is_some()) else {
            return case.present(checker, fault, &[]);
        };
        let fault = fails(&case, &with_fuel(number)).unwrap_or_else(|| fault.clone());
        let run = |fuel| checker.optimize(&case.functions, &with_fuel(fuel)).unwrap_or_default();
        let (output, stats) = run(number);
        let rewrite = number.checked_sub(1).map(|fuel| last_rewrite(number, run(fuel), &stats));
        Counterexample { rewrite, ..case.present(checker, fault, &output) }
    }

    pub(crate) fn present(
        self,
        checker: &Checker,
        fault: Fault,
        output: &[Function],
    ) -> Counterexample {
        let call = self.input.map(|Input { args, world }| {
            let args: Vec<_> = args.iter().map(|arg| format!("{arg:#x}")).collect();
            format!(
                "{}({}) in world {:#x}",
                self.functions[self.entry].name,
                args.join(", "),
                world.seed
            )
        });
        let mut facts: Vec<_> = self
            .functions
            .iter()
            .flat_map(symbols)
            .filter_map(|symbol| Some(format!("{symbol}: {:?}", checker.facts.of(&symbol)?)))
            .collect();
        facts.sort();
        facts.dedup();
        let (input, output) = (self.functions, output.to_vec());
        Counterexample { difference: fault.message, call, rewrite: None, input, output, facts }
    }
}

/// A function's own name, and those of the functions that it calls.
fn symbols(func: &Function) -> impl Iterator<Item = Symbol> {
    let insts = crate::insts(func);
    let named = insts.filter_map(|inst| match func.dfg.insts[inst] {
        InstructionData::Call { func_ref, .. }
        | InstructionData::TryCall { func_ref, .. }
        | InstructionData::FuncAddr { func_ref, .. } => {
            Some(symbol_of(func, &func.dfg.ext_funcs[func_ref].name))
        }
        InstructionData::UnaryImm { imm, .. } => Some(Symbol::Address(imm.bits() as u64)),
        _ => None,
    });
    named.chain([Symbol::from(&func.name)])
}

/// A number that passes the test while the one before it does not.
fn least(test: impl Fn(u64) -> bool) -> Option<u64> {
    let mut doubling = std::iter::successors(Some(0), |&n| (n < MAX_FUEL).then_some(2 * n + 1));
    let mut high = doubling.find(|&n| test(n))?;
    let mut low = high.div_ceil(2);
    while low < high {
        let middle = low.midpoint(high);
        if test(middle) { high = middle } else { low = middle + 1 }
    }
    Some(high)
}

/// The rewrite that `after` has made and the run before it has not.
fn last_rewrite(number: u64, before: (Vec<Function>, Vec<Stats>), after: &[Stats]) -> Rewrite {
    let mut functions = before.0.iter().zip(&before.1).zip(after);
    let found = functions.find(|((_, old), new)| new.rewrites() > old.rewrites()).and_then(
        |((func, _), new)| {
            new.remarks().iter().rev().find_map(|remark| match remark.kind {
                RemarkKind::Applied(rule) => Some((rule, describe(func, remark.subject))),
                _ => None,
            })
        },
    );
    let (rule, subject) = found.unzip();
    Rewrite { number, rule, subject: subject.unwrap_or_default() }
}

fn describe(func: &Function, subject: AnyEntity) -> String {
    match subject {
        AnyEntity::Inst(inst)
            if func.dfg.inst_is_valid(inst) && func.layout.inst_block(inst).is_some() =>
        {
            format!("`{}` in {}", func.dfg.display_inst(inst), func.name)
        }
        _ => format!("{subject} in {}", func.name),
    }
}

/// A function's text, without the declarations that shrinking has left unused.
fn listing(func: &Function) -> String {
    let text = func.to_string();
    let mut lines: Vec<_> = text.lines().collect();
    let preamble = lines.iter().position(|it| it.trim_start().starts_with("block")).unwrap_or(0);
    // A declaration refers only to earlier ones.
    for index in (1..preamble).rev() {
        let Some((name, rest)) = lines[index].trim().split_once(" = ") else { continue };
        let mut words =
            lines[index + 1..].iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric()));
        // These have an effect by merely being there.
        let matters = rest.contains("key =") || name.starts_with("region") || name == "stack_limit";
        if !matters && !words.any(|word| word == name) {
            lines.remove(index);
        }
    }
    lines.join("\n") + "\n"
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.difference.trim_end())?;
        if let Some(call) = &self.call {
            writeln!(f, "on the call {call}")?;
        }
        match &self.rewrite {
            Some(Rewrite { number, rule: Some(rule), subject }) => {
                writeln!(f, "first faulty rewrite: number {number}, {rule}, of {subject}")?;
            }
            Some(Rewrite { number, .. }) => writeln!(f, "first faulty rewrite: number {number}")?,
            None => {}
        }
        writeln!(f, "\n; input")?;
        self.facts.iter().try_for_each(|facts| writeln!(f, "; {facts}"))?;
        self.input.iter().try_for_each(|func| write!(f, "{}", listing(func)))?;
        let mut changed = self.output.iter().filter(|func| !self.input.contains(func));
        changed.try_for_each(|func| write!(f, "\n; output\n{}", listing(func)))
    }
}
