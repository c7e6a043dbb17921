//! One table of the steps: when each has anything to do, and which others it wakes.

use crate::analysis::scan::Census;
use crate::pass::Pass;
use crate::passes::{
    branches, calls, copies, dce, dse, expand, forward, frame, inline, merge, motion, sroa,
};
use crate::unit::Unit;
use Step::*;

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
    Hoist,
    Unpin,
    Cold,
    Merge,
    Expand,
    ReuseResults,
    Frame,
    ExtendLoads,
}

pub(super) struct Row {
    /// What the embedder calls it; inlining has a switch of its own.
    pub(super) pass: Option<Pass>,
    /// Whether the fast level has it.
    pub(super) is_cheap: bool,
    /// This is asked first of the latest scan, which may be out of date, so it counts copies as
    /// the accesses that they can become.
    pub(super) has_work: fn(&Census, &Unit) -> bool,
    /// The steps for which its rewrites may make new work.
    pub(super) wakes: &'static [Step],
    pub(super) run: fn(&mut Unit, &mut Scratch),
}

fn uses_memory(census: &Census, unit: &Unit) -> bool {
    census.loads + census.stores + census.transfers + census.slot_addresses > 0
        || unit.gate.rewrites > 0
}

fn has_branches(census: &Census, unit: &Unit) -> bool {
    uses_memory(census, unit) && unit.cfg.len() > 1
}

impl Step {
    pub(super) const COUNT: usize = ExtendLoads as usize + 1;

    /// The others do without a scan, or ask for one only once they know that they need it.
    pub(super) fn needs_scan(self) -> bool {
        !matches!(self, Fold | Thread | Dce | Shape | ReuseResults | Frame | ExtendLoads | Hoist)
    }

    #[inline]
    #[rustfmt::skip]
    pub(super) fn row(self) -> Row {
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
                &[Inline, Sroa, Dce], |unit, _| calls::run(unit)),
            Forward => row(Some(Pass::Forward), true, |it, _| it.loads + it.transfers > 0,
                &[Sroa, Fold, Thread, Dce, Calls], |unit, it| forward::run(unit, &mut it.forward)),
            Dse => row(Some(Pass::Dse), true, |it, _| it.stores + it.transfers > 0,
                &[Dce, Calls], |unit, it| dse::run(unit, &mut it.dse)),
            Motion => row(Some(Pass::Motion), false, |it, unit| it.loads + it.stores > 0 && unit.cfg.len() > 1,
                &[Sroa, Dce], |unit, it| motion::run(unit, &mut it.motion)),
            Hoist => row(Some(Pass::Motion), true, |_, unit| unit.cfg.has_cycles && unit.target.egraph,
                &[], |unit, it| motion::hoist(unit, &mut it.motion)),
            Unpin => row(Some(Pass::Sroa), false, |it, unit| it.slot_addresses > 0 && it.calls > 0 && unit.cfg.len() > 1,
                &[Sroa, Dce], |unit, _| sroa::promote_between_calls(unit)),
            Cold => row(Some(Pass::Branches), false, |it, unit| it.has_cold_call && unit.cfg.len() > 1,
                &[], |unit, _| branches::mark_cold(unit)),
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

    frame: frame::Scratch,
}
