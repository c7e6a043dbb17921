//! Makes the output of a module, and runs it against the input.

use crate::checker::Checker;
use crate::input::Input;
use crate::machine::{self, Code, Replayed, Scrutiny, Trace};
use clif_memopt::{Config, Definition, Optimizer, Stats};
use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use std::cell::{OnceCell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How much longer the input may run, when the output has ended and it has not.
const EXTRA_PATIENCE: u64 = 64;

/// Where something went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The optimizer panicked or gave up.
    Optimizer,
    /// Cranelift refused the output.
    Validity,
    Output,
    /// The output is right, but Cranelift's own passes break it.
    AfterCranelift,
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) stage: Stage,
    pub(crate) function: usize,
    pub(crate) message: String,
}

pub(crate) enum Outcome {
    Agrees,
    Discarded(String),
    Differs(Fault),
}

pub(crate) struct Output {
    direct: Vec<Function>,
    /// The same with Cranelift's passes run on each function that we changed, if there is one.
    compiled: Option<Vec<Function>>,
}

fn catch<T>(what: &str, job: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Err(format!(
            "{what} panics: {}",
            text.or(payload.downcast_ref().copied()).unwrap_or_default()
        ))
    })
}

thread_local! {
    /// Reused as an embedder would reuse it, so that stale scratch memory shows.
    static OPTIMIZER: RefCell<Option<Optimizer>> = const { RefCell::new(None) };
}

impl Checker {
    pub(crate) fn optimize(
        &self,
        functions: &[Function],
        config: &Config,
    ) -> Result<(Vec<Function>, Vec<Stats>), Fault> {
        let mut output = functions.to_vec();
        let mut function = 0;
        let stats = catch("the optimizer", || {
            let mut optimizer = OPTIMIZER.take().unwrap_or_else(|| Optimizer::new(config.clone()));
            optimizer.set_config(config.clone());
            optimizer.refuel();
            let mut batch: Vec<_> = output.iter_mut().map(Definition::new).collect();
            let stats = optimizer.run_batch(&mut batch, &*self.isa).map_err(|refusal| {
                function = refusal.index;
                format!("the optimizer fails: {:?}", refusal.error)
            });
            OPTIMIZER.set(Some(optimizer));
            stats
        });
        Ok((output, stats.map_err(|message| Fault { stage: Stage::Optimizer, function, message })?))
    }

    /// Verifies the output, and puts it through Cranelift's passes.
    pub(crate) fn finish(
        &self,
        input: &[Function],
        direct: Vec<Function>,
    ) -> Result<Output, Fault> {
        let mut compiled = None;
        for (function, (before, after)) in
            input.iter().zip(&direct).enumerate().filter(|(_, (a, b))| a != b)
        {
            let fault = |message| Fault { stage: Stage::Validity, function, message };
            if before.signature != after.signature {
                return Err(fault("the signature changes".into()));
            }
            let verify = || {
                let verified = cranelift_codegen::verify_function(after, &*self.isa);
                verified.map_err(|errors| format!("the output fails the verifier: {errors}"))
            };
            catch("the verifier", verify).map_err(fault)?;
            match self.through_cranelift(after) {
                Ok(func) => compiled.get_or_insert_with(|| direct.clone())[function] = func,
                // What it refuses may have been inlined from any function.
                Err(message) if input.iter().all(|it| self.through_cranelift(it).is_ok()) => {
                    return Err(fault(message));
                }
                Err(_) => {}
            }
        }
        Ok(Output { direct, compiled })
    }

    fn through_cranelift(&self, func: &Function) -> Result<Function, String> {
        catch("Cranelift", || {
            let mut context = Context::for_function(func.clone());
            let outcome = if self.lowers {
                context
                    .compile(&*self.isa, &mut Default::default())
                    .map(drop)
                    .map_err(|it| it.inner)
            } else {
                context.optimize(&*self.isa, &mut Default::default())
            };
            outcome.map_err(|error| format!("Cranelift refuses the output: {error}"))?;
            Ok(context.func)
        })
    }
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
        let code = |functions| Code::new(functions, &checker.facts);
        let (input, direct, compiled) =
            (code(functions), code(&output.direct), output.compiled.as_deref().map(code));
        Self { checker, functions, input, direct, compiled, stock: OnceCell::new() }
    }

    pub(crate) fn run(&self, entry: usize, input: &Input) -> Outcome {
        let trace = match self.record(entry, input, 1) {
            Ok(trace) => trace,
            Err(why) => return Outcome::Discarded(why),
        };
        let differs = |stage, message| Outcome::Differs(Fault { stage, function: entry, message });
        match self.replay(&self.direct, entry, input, &trace, true) {
            Replayed::Differs(how) => return differs(Stage::Output, how),
            Replayed::Unknown(why) => return Outcome::Discarded(why),
            _ => {}
        }
        if let Some(compiled) = &self.compiled
            && let Replayed::Differs(how) = self.replay(compiled, entry, input, &trace, false)
            && !trace.has_adjacent_atomic_stores()
        {
            let stock_is_wrong = self.stock_is_wrong(entry, input, &trace);
            if !(stock_is_wrong && trace.has_poll()) {
                let stock = if stock_is_wrong {
                    "which break the input too"
                } else {
                    "which keep the input right"
                };
                return differs(
                    Stage::AfterCranelift,
                    format!("after Cranelift's own passes, {stock}: {how}"),
                );
            }
        }
        Outcome::Agrees
    }

    fn record(&self, entry: usize, input: &Input, patience: u64) -> Result<Trace, String> {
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

    fn stock_is_wrong(&self, entry: usize, input: &Input, trace: &Trace) -> bool {
        let compile =
            |func: &Function| self.checker.through_cranelift(func).unwrap_or_else(|_| func.clone());
        let stock = self.stock.get_or_init(|| self.functions.iter().map(compile).collect());
        let code = Code::new(stock, &self.checker.facts);
        matches!(self.replay(&code, entry, input, trace, false), Replayed::Differs(_))
    }
}
