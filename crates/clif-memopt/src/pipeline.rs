//! The order of the passes, and when each has anything to do.

use crate::analysis::scan::Census;
use crate::pass::Pass;
use crate::passes::{
    branches, calls, copies, dce, dse, expand, forward, frame, guard, inline, merge, motion, sroa,
};
use crate::unit::Unit;
use alloc::format;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CodegenResult, verify_function};

/// A pass, or one part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Inline,
    Sroa,
    Fold,
    Dce,
    Thread,
    Rotate,
    Shape,
    Copies,
    Calls,
    Forward,
    Dse,
    Motion,
    Guard,
    Merge,
    Expand,
    ReuseResults,
    Frame,
    ExtendLoads,
}

use Step::*;

/// Inlining and promotion, each with the clean-up that it calls for. A step that has run is
/// skipped until another wakes it.
const PROMOTE: &[Step] = &[
    Inline, Sroa, Fold, Dce, Thread, Sroa, Fold, Dce, Thread, Calls, Inline, Sroa, Fold, Dce,
    Thread,
];

/// Without a promotion these can wait until after `Forward`, which spares a scan.
const CLEAN_UP: Steps = Steps::of(&[Fold, Dce, Thread]);

/// The steps that leave a function in the best form for summarizing and inlining.
const SIMPLIFY: &[Step] =
    &[Copies, Sroa, Rotate, Forward, Fold, Thread, Sroa, Fold, Thread, Dse, Calls, Motion, Sroa];

#[derive(Clone, Copy)]
struct Steps(u32);

impl Steps {
    const fn of(mut steps: &[Step]) -> Self {
        let mut bits = 0;
        while let [step, rest @ ..] = steps {
            (bits, steps) = (bits | 1 << *step as u32, rest);
        }
        Self(bits)
    }

    fn contains(self, step: Step) -> bool {
        self.0 & 1 << step as u32 != 0
    }
}

/// These come last, since wide accesses hide what is in them.
pub(crate) const LOWER: &[Step] = &[Guard, Sroa, Merge, Expand, Dce, ReuseResults];

/// These follow the workarounds for Cranelift, since they change no access and no order of two.
pub(crate) const FINISH: &[Step] = &[Frame, ExtendLoads, Shape];

struct Row {
    /// What the embedder calls it; inlining has a switch of its own.
    pass: Option<Pass>,
    /// Whether the fast level has it.
    is_cheap: bool,
    /// This is asked first of the latest scan, which may be out of date, so it counts copies as
    /// the accesses that they can become.
    has_work: fn(&Census, &Unit) -> bool,
    /// The steps for which its rewrites may make new work.
    wakes: &'static [Step],
    run: fn(&mut Unit, &mut Scratch),
}

fn uses_memory(census: &Census, unit: &Unit) -> bool {
    census.loads + census.stores + census.transfers + census.slot_addresses > 0
        || unit.gate.rewrites > 0
}

fn has_branches(census: &Census, unit: &Unit) -> bool {
    uses_memory(census, unit) && unit.cfg.len() > 1
}

impl Step {
    #[rustfmt::skip]
    fn row(self) -> Row {
        let row = |pass, is_cheap, has_work, wakes, run| Row { pass, is_cheap, has_work, wakes, run };
        match self {
            Inline => row(None, true, |it, _| it.calls > 0,
                &[Inline, Sroa, Fold, Thread, Dce], |unit, it| inline::run(unit, &mut it.inline)),
            Sroa => row(Some(Pass::Sroa), true, |it, _| it.slot_addresses > 0,
                &[Fold, Thread, Dce, Calls], |unit, it| sroa::run(unit, &mut it.sroa)),
            Fold => row(Some(Pass::Branches), false, has_branches,
                &[Sroa, Dce], |unit, it| branches::simplify(unit, &mut it.branches)),
            Thread => row(Some(Pass::Branches), false, has_branches,
                &[Sroa, Dce], |unit, it| branches::thread(unit, &mut it.branches)),
            Rotate => row(Some(Pass::Branches), false, |it, unit| uses_memory(it, unit) && unit.cfg.has_cycles,
                &[Dce], |unit, it| branches::rotate_loops(unit, &mut it.branches)),
            Shape => row(Some(Pass::Branches), false, has_branches,
                &[], |unit, _| branches::shape(unit)),
            Dce => row(Some(Pass::Dce), true, uses_memory,
                &[Sroa], |unit, it| dce::run(unit, &mut it.dce)),
            Copies => row(Some(Pass::Copies), false, |it, _| it.transfers > 0 || it.slot_addresses.min(it.loads).min(it.stores) > 0,
                &[Sroa, Dce], |unit, it| copies::run(unit, &mut it.copies)),
            Calls => row(Some(Pass::Calls), false, |it, _| it.calls > 0,
                &[Inline, Dce], |unit, _| calls::run(unit)),
            Forward => row(Some(Pass::Forward), true, |it, _| it.loads + it.transfers > 0,
                &[Sroa, Fold, Thread, Dce, Calls], |unit, it| forward::run(unit, &mut it.forward)),
            Dse => row(Some(Pass::Dse), true, |it, _| it.stores + it.transfers > 0,
                &[Dce, Calls], |unit, it| dse::run(unit, &mut it.dse)),
            Motion => row(Some(Pass::Motion), false, |it, unit| it.loads + it.stores > 0 && unit.cfg.len() > 1,
                &[Sroa, Dce], |unit, it| motion::run(unit, &mut it.motion)),
            Guard => row(Some(Pass::Guard), false, |it, unit| it.loads > 1 && it.stores > 0 && unit.cfg.has_cycles && unit.target.licm,
                &[Sroa, Dce], |unit, it| guard::run(unit, &mut it.guard)),
            Merge => row(Some(Pass::Merge), false, |it, _| it.loads > 1 || it.stores + it.transfers > 0,
                &[Dce], |unit, _| merge::run(unit)),
            Expand => row(Some(Pass::Expand), true, |it, _| it.transfers > 0,
                &[Dce], |unit, _| expand::run(unit)),
            ReuseResults => row(Some(Pass::Calls), false, |it, _| it.calls + it.transfers > 0,
                &[], |unit, _| calls::reuse_results(unit)),
            ExtendLoads => row(Some(Pass::Merge), false, |_, unit| !unit.scan.extensions.is_empty(),
                &[], |unit, _| merge::extend_loads(unit)),
            Frame => row(Some(Pass::Frame), true, |_, unit| !unit.func.sized_stack_slots.is_empty(),
                &[], |unit, it| frame::run(unit, &mut it.frame)),
        }
    }
}

/// The passes' own tables, which are kept from one function to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    pub(crate) inline: inline::Scratch,
    sroa: sroa::Scratch,
    branches: branches::Scratch,
    dce: dce::Scratch,
    copies: copies::Scratch,
    forward: forward::Scratch,
    dse: dse::Scratch,
    motion: motion::Scratch,
    guard: guard::Scratch,
    frame: frame::Scratch,
}

pub(crate) struct Pipeline<'a> {
    pub(crate) scratch: &'a mut Scratch,
    isa: &'a dyn TargetIsa,
    /// The steps that have run and not been woken since.
    resting: Steps,
    has_run: Steps,
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(scratch: &'a mut Scratch, isa: &'a dyn TargetIsa) -> Self {
        Self { scratch, isa, resting: CLEAN_UP, has_run: Steps(0) }
    }

    /// Runs [`PROMOTE`] and [`SIMPLIFY`].
    pub(crate) fn simplify(&mut self, unit: &mut Unit) -> CodegenResult<()> {
        // An unused load would count as a reader until the end.
        if unit.scan.has_unused_load() {
            self.resting.0 &= !Steps::of(&[Dce]).0;
        }
        self.run(unit, PROMOTE)?;
        self.resting.0 &= self.has_run.0;
        self.run(unit, SIMPLIFY)
    }

    pub(crate) fn run(&mut self, unit: &mut Unit, steps: &[Step]) -> CodegenResult<()> {
        for &step in steps {
            if self.resting.contains(step) {
                continue;
            }
            let row = step.row();
            let is_on = row.pass.map_or(unit.config.inlining, |it| {
                unit.config.runs(it) && (row.is_cheap || !unit.is_fast())
            });
            if !is_on || !(row.has_work)(&unit.scan.census, unit) {
                continue;
            }
            let clock = unit.config.clock.filter(|_| unit.config.time_passes);
            let (started, rewrites) = (clock.map(|now| now()), unit.gate.rewrites);
            if !matches!(step, Fold | Thread | Dce | Shape | ReuseResults | Frame | ExtendLoads) {
                unit.need_scan();
            }
            unit.is_routine = false;
            if (row.has_work)(&unit.scan.census, unit) {
                (row.run)(unit, self.scratch);
            }
            self.resting.0 |= 1 << step as u32;
            self.has_run.0 |= 1 << step as u32;
            if let (Some(now), Some(started), Some(pass)) = (clock, started, row.pass) {
                unit.gate.stats.pass_times[pass as usize] += now().saturating_sub(started);
            }
            if unit.gate.rewrites != rewrites {
                let woken = row.wakes.iter().filter(|&&it| !unit.is_routine || it == Dce);
                woken.for_each(|&it| self.resting.0 &= !(1 << it as u32));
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
