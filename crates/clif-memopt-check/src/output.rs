//! Makes the output of a module, and checks what can be told without running it.

use crate::checker::Checker;
use clif_memopt::{Config, Definition, Optimizer, Stats};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, SourceLoc};
use rustc_hash::FxHashSet;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A function may grow to this many times the size of its module, and by `SLACK` more. Honest
/// expansions stay far below that, and exponential ones soon pass it.
const MAX_GROWTH: usize = 16;
const SLACK: usize = 256;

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

pub(crate) struct Output {
    pub(crate) direct: Vec<Function>,
    /// The same with Cranelift's passes run on each function that we changed, if there is one.
    pub(crate) compiled: Option<Vec<Function>>,
}

impl Output {
    pub(crate) fn unchanged(functions: &[Function]) -> Self {
        Self { direct: functions.to_vec(), compiled: None }
    }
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
            self.inspect(input, before, after).map_err(fault)?;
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

    fn inspect(
        &self,
        input: &[Function],
        before: &Function,
        after: &Function,
    ) -> Result<(), String> {
        if before.signature != after.signature {
            return Err("the signature changes".into());
        }
        let (was, is) = (input.iter().map(size).sum::<usize>(), size(after));
        if is > MAX_GROWTH * was + SLACK {
            return Err(format!("the output grows from {was} instructions and operands to {is}"));
        }
        let sources =
            if self.has_module_wide_srclocs { input } else { std::slice::from_ref(before) };
        let known: FxHashSet<_> = sources.iter().flat_map(srclocs).map(SourceLoc::bits).collect();
        match srclocs(after).find(|it| !known.contains(&it.bits())) {
            Some(it) => Err(format!("the source location {it} is not the function's own")),
            None => Ok(()),
        }
    }

    pub(crate) fn through_cranelift(&self, func: &Function) -> Result<Function, String> {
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

/// How many instructions and operands a function has.
fn size(func: &Function) -> usize {
    crate::insts(func).map(|inst| 1 + func.dfg.inst_values(inst).count()).sum()
}

fn srclocs(func: &Function) -> impl Iterator<Item = SourceLoc> {
    crate::insts(func).map(|inst| func.srcloc(inst)).filter(|it| !it.is_default())
}
