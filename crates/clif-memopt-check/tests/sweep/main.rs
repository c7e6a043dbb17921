//! What Cranelift compiles alone, it must compile after us. Removing memory from between two
//! instructions shows its rules a shape that they may not be ready for, so this tries them all.

mod emit;
mod pattern;
mod shape;

use clif_memopt::{Config, Optimizer};
use clif_memopt_check::Target;
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Opcode};
use emit::{Emitter, Filling, Home};
use fastrand::Rng;
use pattern::Pattern;
use shape::{Shape, TYPES};
use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// Whether a panic is expected, and then where it happened.
    static PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// Cranelift panics on thousands of the inputs, which is not worth a message each.
fn quietly(job: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| match PANIC.take() {
            Some(_) => PANIC.set(info.location().map(|it| format!("a panic at {it}"))),
            None => report(info),
        }));
    });
    PANIC.set(Some(String::new()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(job));
    let place = PANIC.take();
    outcome.unwrap_or_else(|_| Err(place.unwrap_or_default()))
}

struct Sweep {
    optimizer: Optimizer,
    context: Context,
    compiled: usize,
    /// The shapes that fail, by target and cause.
    failures: BTreeMap<String, Vec<String>>,
}

impl Sweep {
    fn new() -> Self {
        let optimizer = Optimizer::new(Config::default());
        Self { optimizer, context: Context::new(), compiled: 0, failures: BTreeMap::new() }
    }

    fn compile(&mut self, func: &Function, target: Target, optimize: bool) -> Result<(), String> {
        let isa = target.isa();
        self.context.clear();
        self.context.func.clone_from(func);
        let outcome = quietly(|| {
            if optimize {
                self.optimizer.run(&mut self.context.func, &*isa).map_err(|it| it.to_string())?;
            }
            self.context.verify(&*isa).map_err(|errors| errors.to_string())?;
            let compiled = self.context.compile(&*isa, &mut Default::default());
            compiled.map(drop).map_err(|error| error.inner.to_string())
        });
        if outcome.is_err() {
            self.context = Context::new();
        }
        outcome
    }

    fn check(&mut self, func: &Function, target: Target, describe: impl Fn() -> String) {
        if cranelift_codegen::verify_function(func, &*target.isa()).is_err() {
            return;
        }
        match self.compile(func, target, true) {
            Ok(()) => self.compiled += 1,
            Err(cause) if self.compile(func, target, false).is_ok() => {
                // Messages differ in the numbers of their values.
                let is_value = |word: &&str| word.trim_start_matches('`').starts_with('v');
                let cause: Vec<_> = cause.split(' ').filter(|word| !is_value(word)).collect();
                let kind = format!("{target:?}: {}", cause.join(" "));
                self.failures.entry(kind).or_default().push(describe());
            }
            Err(_) => {}
        }
    }

    /// Tries each pattern at each type, `rounds` times, alone or as a condition.
    fn patterns(mut self, patterns: &[Pattern], rounds: usize) -> Self {
        let (mut rng, mut seen) = (Rng::with_seed(0), HashSet::new());
        for (pattern, ty) in patterns.iter().flat_map(|it| TYPES.map(|ty| (it, ty))) {
            for _ in 0..rounds {
                let Some(shape) = Shape::of(pattern, ty, &mut rng) else { continue };
                let tested = shape.clone().tested(&mut rng).filter(|_| rng.u8(..3) == 0);
                let shape = tested.unwrap_or(shape);
                if seen.insert(shape.clone()) {
                    let home = if rng.bool() { Home::Slots } else { Home::Heap };
                    let func = Emitter::new(home).computing(&shape);
                    let x64 = if rng.bool() { Target::X64 } else { Target::X64Avx };
                    for target in [x64, Target::Aarch64] {
                        self.check(&func, target, || format!("{shape} in {home:?}"));
                    }
                }
            }
        }
        self
    }

    fn finish(self, at_least: usize) {
        for (kind, mut shapes) in self.failures.clone() {
            shapes.sort_by_key(String::len);
            println!("{kind}");
            shapes.iter().for_each(|shape| println!("    {shape}"));
        }
        println!("{} functions compile", self.compiled);
        assert!(self.failures.is_empty(), "the shapes above compile only without us");
        assert!(self.compiled >= at_least);
    }
}

#[test]
fn each_opcode_at_each_type() {
    Sweep::new().patterns(&pattern::singles(), 2).finish(5_000);
}

#[test]
fn each_shape_that_a_rule_matches() {
    Sweep::new().patterns(&pattern::rules(), 1).finish(10_000);
}

/// The lowering of a condition looks through several instructions.
#[test]
fn each_bit_test() {
    let (variable, one) =
        (|name: &str| Pattern::Variable(name.into()), Pattern::Constant("1".into(), Some(1)));
    let bit = Pattern::Instruction(Opcode::Ishl, None, vec![one, variable("count")]);
    let test = Pattern::Instruction(Opcode::Band, None, vec![variable("bits"), bit]);
    let branch = Pattern::Instruction(Opcode::Brif, None, vec![test.clone()]);
    Sweep::new().patterns(&[test, branch], 100).finish(100);
}

#[test]
fn each_type_loaded_from_each_other() {
    let mut sweep = Sweep::new();
    let stored = TYPES
        .into_iter()
        .flat_map(|ty| [Filling::Parameters(ty), Filling::Constants(-1, ty), Filling::Either(ty)]);
    for filling in stored.chain([Filling::Nothing]) {
        for (loaded, at) in TYPES.into_iter().flat_map(|ty| [(ty, 0), (ty, 16 - ty.bytes())]) {
            for home in [Home::Slots, Home::Heap] {
                let func = Emitter::new(home).reinterpreting(filling, loaded, at);
                for target in [Target::X64, Target::Aarch64] {
                    let describe = || format!("{loaded} at {at} of {filling:?} in {home:?}");
                    sweep.check(&func, target, describe);
                }
            }
        }
    }
    sweep.finish(5_000);
}

#[test]
#[ignore = "takes minutes"]
fn many_instances_of_each_rule_and_each_pair() {
    let sweep = Sweep::new().patterns(&pattern::singles(), 16).patterns(&pattern::rules(), 12);
    sweep.patterns(&pattern::pairs(), 2).finish(100_000);
}
