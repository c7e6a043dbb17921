//! The order of the passes. A step that has run rests until another wakes it.

mod driver;
mod steps;

pub(crate) use driver::{Task, Workbench, optimize};
use steps::{Scratch, Step};

use crate::unit::Unit;
use alloc::format;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CodegenResult, verify_function};
use steps::Step::*;

/// Inlining and promotion, each with the clean-up that it calls for.
const PROMOTE: &[Step] = &[
    Cold, Inline, Sroa, Fold, Dce, Thread, Sroa, Fold, Dce, Thread, Calls, Inline, Sroa, Fold, Dce,
    Thread,
];

/// Without a promotion these can wait until after `Forward`, which spares a scan.
const CLEAN_UP: &[Step] = &[Fold, Dce, Thread];

/// The steps that leave a function in the best form for summarizing and inlining.
const SIMPLIFY: &[Step] = &[
    Copies, Sroa, Unpin, Sroa, Rotate, Forward, Fold, Thread, Sroa, Fold, Thread, Dse, Calls,
    Motion, Sroa,
];

/// These come last, since wide accesses hide what is in them.
pub(crate) const LOWER: &[Step] = &[Merge, Expand, Dce, ReuseResults];

/// These follow the workarounds for Cranelift, which go by what these leave alone: the order, the
/// offset fields and the widths of accesses.
pub(crate) const FINISH: &[Step] = &[Frame, ExtendLoads, Hoist, Shape];

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Awake,
    /// It has not run, and waits to be woken or for the end of [`PROMOTE`].
    Deferred,
    Resting,
}

pub(crate) struct Pipeline<'a> {
    pub(crate) scratch: &'a mut Scratch,
    isa: &'a dyn TargetIsa,
    states: [State; Step::COUNT],
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(scratch: &'a mut Scratch, isa: &'a dyn TargetIsa) -> Self {
        Self { scratch, isa, states: [State::Awake; Step::COUNT] }
    }

    fn promote(&mut self, unit: &mut Unit) -> CodegenResult<()> {
        CLEAN_UP.iter().for_each(|&it| self.states[it as usize] = State::Deferred);
        // An unused load would count as a reader until the end.
        if unit.scan.has_unused_load() {
            self.states[Dce as usize] = State::Awake;
        }
        self.run(unit, PROMOTE)
    }

    fn simplify(&mut self, unit: &mut Unit) -> CodegenResult<()> {
        self.states
            .iter_mut()
            .filter(|it| **it == State::Deferred)
            .for_each(|it| *it = State::Awake);
        if unit.deferred_copies.take() == Some(true) {
            self.states[Sroa as usize] = State::Awake;
        }
        self.run(unit, SIMPLIFY)
    }

    pub(crate) fn run(&mut self, unit: &mut Unit, steps: &[Step]) -> CodegenResult<()> {
        for &step in steps {
            if self.states[step as usize] != State::Awake {
                continue;
            }
            let row = step.row();
            let is_on = row.pass.map_or(unit.config.inlines(), |it| {
                unit.config.runs(it) && (row.is_cheap || !unit.is_fast())
            });
            if !is_on || !(row.has_work)(&unit.scan.census, unit) {
                continue;
            }
            let clock = unit.config.clock.filter(|_| unit.config.time_passes);
            let (started, rewrites) = (clock.map(|now| now()), unit.gate.rewrites);
            if step.needs_scan() {
                unit.need_scan();
            }
            unit.is_routine = false;
            if (row.has_work)(&unit.scan.census, unit) {
                (row.run)(unit, self.scratch);
            }
            self.states[step as usize] = State::Resting;
            if let (Some(now), Some(started), Some(pass)) = (clock, started, row.pass) {
                unit.gate.stats.pass_times[pass as usize] += now().saturating_sub(started);
            }
            if unit.gate.rewrites != rewrites {
                let woken = row.wakes.iter().filter(|&&it| !unit.is_routine || it == Dce);
                woken.for_each(|&it| self.states[it as usize] = State::Awake);
                self.verify(unit, step)?;
            }
        }
        Ok(())
    }

    fn verify(&self, unit: &Unit, after: Step) -> CodegenResult<()> {
        if !unit.config.verify_passes {
            return Ok(());
        }
        verify_function(unit.func, self.isa).map_err(|mut errors| {
            log::error!("invalid IR after {after:?}:\n{}", unit.func);
            for error in &mut errors.0 {
                error.message =
                    format!("{} (a fault in clif-memopt, after {after:?})", error.message);
            }
            CodegenError::Verifier(errors)
        })
    }
}
