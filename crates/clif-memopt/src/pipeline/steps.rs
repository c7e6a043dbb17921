//! One table of the steps: when each has anything to do, and which others it wakes.

use super::export::export;
use crate::analysis::scan::Census;
use crate::model::program::Defined;
use crate::pass::Pass;
use crate::passes::stock::{movable_loads, narrow_values, slots};
use crate::passes::{
    branches, calls, copies, dce, dse, expand, explain, forward, frame, inline, lives, merge,
    motion, sroa, upstream,
};
use crate::rewrite::edges::{remove_unreachable, unshare};
use crate::unit::{Unit, Wakes};
use Step::*;
use Switch::*;
use alloc::boxed::Box;

/// A pass, a part of one, or something that must be done around them.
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
    Prepare,
    NoteNarrow,
    WithdrawMovable,
    PinRoots,
    MarkLives,
    NoteUnusedLoads,
    KeepAlignment,
    ReleaseCopies,
    ExtendArguments,
    Export,
    Explain,
    CleanAtomics,
    Defuse,
    ExtendNarrow,
    RestoreMovable,
    WithdrawReadonly,
    HideWideShapes,
}

/// What turns a step on.
#[derive(Clone, Copy)]
pub(super) enum Switch {
    Always,
    Inlining,
    /// The pass, at any level.
    Cheap(Pass),
    /// The pass, except at the fast level.
    Full(Pass),
}

pub(super) struct Row {
    pub(super) switch: Switch,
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

fn always(_: &Census, _: &Unit) -> bool {
    true
}

fn has_branches(census: &Census, unit: &Unit) -> bool {
    uses_memory(census, unit) && unit.cfg.len() > 1
}

impl Step {
    pub(super) const COUNT: usize = HideWideShapes as usize + 1;

    /// The others do without a scan, or ask for one only once they know that they need it.
    pub(super) fn needs_scan(self) -> bool {
        matches!(
            self,
            Inline
                | Sroa
                | Rotate
                | Copies
                | Calls
                | Forward
                | Dse
                | Motion
                | Unpin
                | Cold
                | Merge
                | Expand
                | NoteUnusedLoads
        )
    }

    #[inline]
    #[rustfmt::skip]
    pub(super) fn row(self) -> Row {
        let row = |switch, has_work, wakes, run| Row { switch, has_work, wakes, run };
        match self {
            Inline => row(Inlining, |it, _| it.calls > 0,
                &[Inline, Sroa, Fold, Thread, Dce], |unit, it| inline::run(unit, &mut it.inline)),
            Sroa => row(Cheap(Pass::Sroa), |it, _| it.slot_addresses > 0,
                &[Fold, Thread, Dce, Calls], |unit, it| sroa::run(unit, &mut it.sroa)),
            Fold => row(Full(Pass::Branches), has_branches,
                &[Sroa, Dce], |unit, it| branches::simplify(unit, &mut it.branches)),
            Thread => row(Full(Pass::Branches), has_branches,
                &[Sroa, Dce], |unit, it| branches::thread(unit, &mut it.branches)),
            Rotate => row(Full(Pass::Branches), |it, unit| uses_memory(it, unit) && unit.cfg.has_cycles,
                &[Dce], |unit, it| branches::rotate_loops(unit, &mut it.branches)),
            Shape => row(Full(Pass::Branches), has_branches,
                &[], |unit, _| branches::shape(unit)),
            Dce => row(Cheap(Pass::Dce), uses_memory,
                &[Sroa], |unit, it| dce::run(unit, &mut it.dce)),
            Copies => row(Full(Pass::Copies), |it, _| it.transfers > 0 || it.slot_addresses.min(it.loads).min(it.stores) > 0,
                &[Sroa, Dce], |unit, it| copies::run(unit, &mut it.copies)),
            Calls => row(Full(Pass::Calls), |it, _| it.calls > 0,
                &[Inline, Sroa, Dce], |unit, _| calls::run(unit)),
            Forward => row(Cheap(Pass::Forward), |it, _| it.loads + it.transfers > 0,
                &[Sroa, Fold, Thread, Dce, Calls], |unit, it| forward::run(unit, &mut it.forward)),
            Dse => row(Cheap(Pass::Dse), |it, _| it.stores + it.transfers > 0,
                &[Dce, Calls], |unit, it| dse::run(unit, &mut it.dse)),
            Motion => row(Full(Pass::Motion), |it, unit| it.loads + it.stores > 0 && unit.cfg.len() > 1,
                &[Sroa, Dce], |unit, it| motion::run(unit, &mut it.motion)),
            Hoist => row(Cheap(Pass::Motion), |_, unit| unit.cfg.has_cycles && unit.target.egraph,
                &[], |unit, it| motion::hoist(unit, &mut it.motion)),
            Unpin => row(Full(Pass::Sroa), |it, unit| it.slot_addresses > 0 && it.calls > 0 && unit.cfg.len() > 1,
                &[Sroa, Dce], |unit, _| sroa::promote_between_calls(unit)),
            Cold => row(Full(Pass::Branches), |it, unit| it.has_cold_call && unit.cfg.len() > 1,
                &[], |unit, _| branches::mark_cold(unit)),
            Merge => row(Full(Pass::Merge), |it, _| it.loads > 1 || it.stores + it.transfers > 0,
                &[Dce], |unit, _| merge::run(unit)),
            Expand => row(Cheap(Pass::Expand), |it, _| it.transfers > 0,
                &[Dce], |unit, _| expand::run(unit)),
            ReuseResults => row(Full(Pass::Calls), |it, _| it.calls + it.transfers > 0,
                &[], |unit, _| calls::reuse_results(unit)),
            ExtendLoads => row(Full(Pass::Merge), |_, unit| !unit.scan.extensions.is_empty(),
                &[], |unit, _| merge::extend_loads(unit)),
            Frame => row(Cheap(Pass::Frame), |_, unit| !unit.func.sized_stack_slots.is_empty(),
                &[], |unit, it| frame::run(unit, &mut it.frame)),

            Prepare => row(Always, always, &[], prepare),
            MarkLives => row(Always, |it, _| it.slot_addresses > 0, &[], |unit, _| lives::mark(unit)),
            // An unused load would count as a reader until the end.
            NoteUnusedLoads => row(Always, |_, unit| unit.scan.has_unused_load(),
                &[Dce], |unit, _| unit.wakes = Wakes::Anyway),
            ReleaseCopies => row(Always, always, &[Sroa], |unit, _| release_copies(unit)),
            Export => row(Always, always,
                &[], |unit, it| it.notes.defined = it.notes.is_exported.then(|| export(unit, &mut it.inline).into())),
            Explain => row(Always, |_, unit| unit.gate.wants_remarks(), &[], |unit, _| explain::run(unit)),

            // What stock happens to do.
            PinRoots => row(Always, always, &[], |unit, _| unit.pin_roots()),
            KeepAlignment => row(Always, |it, _| it.slot_addresses > 0,
                &[], |unit, it| slots::keep_alignment(unit, it.notes.input.slots as usize)),
            NoteNarrow => row(Always, always, &[], |unit, _| narrow_values::find(unit)),
            ExtendArguments => row(Always, always, &[], |unit, _| narrow_values::extend(unit, false)),
            ExtendNarrow => row(Always, |_, unit| unit.gate.rewrites > 0,
                &[], |unit, _| narrow_values::extend(unit, true)),
            WithdrawMovable => row(Always, |it, _| it.has_movable_load,
                &[], |unit, it| it.notes.withdrawn = movable_loads::withdraw(unit)),
            RestoreMovable => row(Always, always, &[], |unit, it| it.notes.withdrawn.restore(unit.func)),

            // The workarounds for Cranelift's faults.
            CleanAtomics => row(Always, always, &[], |unit, _| upstream::clean_atomic_operands(unit)),
            Defuse => row(Always, always, &[], |unit, it| upstream::protect(unit, &it.notes.input)),
            WithdrawReadonly => row(Always, always, &[], |unit, _| upstream::withdraw_readonly(unit)),
            HideWideShapes => row(Always, |_, unit| unit.target.egraph && unit.gate.rewrites > 0,
                &[], |unit, _| upstream::hide_wide_shapes(unit.func)),
        }
    }
}

fn prepare(unit: &mut Unit, scratch: &mut Scratch) {
    unit.gate.grant(unit.scan.census.instructions as usize);
    remove_unreachable(unit.func, unit.cfg);
    unshare(unit.func, unit.cfg);
    upstream::fill_constant_gaps(unit.func);
    if unit.config.inlines() {
        scratch.inline.allowance = inline::Allowance::new(unit, scratch.notes.growth);
    }
    scratch.notes.input = unit.scan.census;
}

/// Lets promotion split the long copies that it has so far left whole.
fn release_copies(unit: &mut Unit) {
    if unit.deferred_copies.take() == Some(true) {
        unit.wakes = Wakes::Anyway;
    }
}

/// What steps tell one another about the present function.
#[derive(Default)]
pub(super) struct Notes {
    /// Whether later functions may call it.
    pub(super) is_exported: bool,
    /// What inlining may still add to the module.
    pub(super) growth: u64,
    /// What later functions may know about it.
    pub(super) defined: Option<Box<Defined>>,
    pub(super) input: Census,
    pub(super) withdrawn: movable_loads::Withdrawn,
}

/// The passes' own tables, which are kept from one function to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    pub(super) notes: Notes,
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
