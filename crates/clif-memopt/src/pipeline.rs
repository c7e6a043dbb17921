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
    Branches,
    Dce,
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
}

use Step::*;

/// The steps that leave a function in the best form for summarizing and inlining. One that has
/// run is skipped until another wakes it.
pub(crate) const SIMPLIFY: &[Step] = &[
    Inline, Sroa, Branches, Dce, Sroa, Branches, Dce, Calls, Inline, Sroa, Branches, Dce, Copies,
    Sroa, Rotate, Forward, Branches, Sroa, Branches, Dse, Calls, Motion, Sroa,
];

/// These come last, since wide accesses hide what is in them.
pub(crate) const LOWER: &[Step] = &[Guard, Sroa, Merge, Expand, Dce, ReuseResults];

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

impl Step {
    #[rustfmt::skip]
    fn row(self) -> Row {
        let row = |pass, is_cheap, has_work, wakes, run| Row { pass, is_cheap, has_work, wakes, run };
        match self {
            Inline => row(None, true, |it, _| it.calls > 0,
                &[Inline, Sroa, Branches, Dce], |unit, it| inline::run(unit, &mut it.inline)),
            Sroa => row(Some(Pass::Sroa), true, |it, _| it.slot_addresses > 0,
                &[Branches, Dce, Calls], |unit, it| sroa::run(unit, &mut it.sroa)),
            Branches => row(Some(Pass::Branches), false, uses_memory,
                &[Sroa, Dce], |unit, it| branches::run(unit, &mut it.branches)),
            Rotate => row(Some(Pass::Branches), false, |it, unit| uses_memory(it, unit) && unit.cfg.has_cycles,
                &[Dce], |unit, it| branches::rotate_loops(unit, &mut it.branches)),
            Shape => row(Some(Pass::Branches), false, |it, unit| uses_memory(it, unit) && unit.cfg.len() > 1,
                &[], |unit, _| branches::shape(unit)),
            Dce => row(Some(Pass::Dce), true, uses_memory,
                &[Sroa], |unit, it| dce::run(unit, &mut it.dce)),
            Copies => row(Some(Pass::Copies), false, |it, _| it.transfers > 0 || it.slot_addresses.min(it.loads).min(it.stores) > 0,
                &[Sroa, Dce], |unit, it| copies::run(unit, &mut it.copies)),
            Calls => row(Some(Pass::Calls), false, |it, _| it.calls > 0,
                &[Inline, Dce], |unit, _| calls::run(unit)),
            Forward => row(Some(Pass::Forward), true, |it, _| it.loads + it.transfers > 0,
                &[Sroa, Branches, Dce, Calls], |unit, it| forward::run(unit, &mut it.forward)),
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
    resting: u32,
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(scratch: &'a mut Scratch, isa: &'a dyn TargetIsa) -> Self {
        Self { scratch, isa, resting: 0 }
    }

    pub(crate) fn run(&mut self, unit: &mut Unit, steps: &[Step]) -> CodegenResult<()> {
        for &step in steps {
            let row = step.row();
            let is_on = row.pass.map_or(unit.config.inlining, |it| {
                unit.config.runs(it) && (row.is_cheap || !unit.is_fast())
            });
            if self.resting & 1 << step as u32 != 0
                || !is_on
                || !(row.has_work)(&unit.scan.census, unit)
            {
                continue;
            }
            let (started, rewrites) = (unit.config.clock.map(|now| now()), unit.gate.rewrites);
            if !matches!(step, Branches | Dce | Shape) {
                unit.need_scan();
            }
            unit.is_routine = false;
            if (row.has_work)(&unit.scan.census, unit) {
                (row.run)(unit, self.scratch);
            }
            self.resting |= 1 << step as u32;
            if let (Some(now), Some(started), Some(pass)) = (unit.config.clock, started, row.pass) {
                unit.gate.stats.pass_times[pass as usize] += now().saturating_sub(started);
            }
            if unit.gate.rewrites != rewrites {
                let woken = row.wakes.iter().filter(|&&it| !unit.is_routine || it == Dce);
                woken.for_each(|&it| self.resting &= !(1 << it as u32));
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
