//! One table of the steps: when each has anything to do, and what wakes it again.

use super::export::export;
use crate::analysis::scan::Census;
use crate::model::program::Defined;
use crate::pass::Pass;
use crate::passes::stock::{movable_loads, narrow_values, slots};
use crate::passes::{
    Changed, branches, calls, copies, dce, dse, expand, explain, forward, frame, inline, lives,
    merge, motion, sroa, upstream,
};
use crate::rewrite::edges::{remove_unreachable, unshare};
use crate::simplify::Simplifier;
use crate::unit::Unit;
use Switch::*;
use alloc::boxed::Box;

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
    /// The others do without a scan, or ask for one only once they know that they need it.
    pub(super) needs_scan: bool,
    /// The changes that may give it new work.
    pub(super) woken_by: Changed,
    /// A step whose work it does too, if it rewrites anything.
    pub(super) includes: Option<Step>,
    pub(super) run: Run,
}

type Run = fn(&mut Unit, &mut Scratch) -> Changed;

const fn row(switch: Switch, has_work: fn(&Census, &Unit) -> bool, run: Run) -> Row {
    Row { switch, has_work, needs_scan: false, woken_by: Changed::NOTHING, includes: None, run }
}

impl Row {
    const fn scanned(self) -> Self {
        Self { needs_scan: true, ..self }
    }

    const fn woken_by(self, woken_by: Changed) -> Self {
        Self { woken_by, ..self }
    }

    const fn including(self, step: Step) -> Self {
        Self { includes: Some(step), ..self }
    }
}

/// Runs a step whose changes make no work for others.
macro_rules! quiet {
    ($run:expr) => {{
        let () = $run;
        Changed::NOTHING
    }};
}

fn uses_memory(census: &Census, unit: &Unit) -> bool {
    census.loads + census.stores + census.transfers + census.slot_addresses > 0
        || unit.gate.rewrites > 0
}

fn always(_: &Census, _: &Unit) -> bool {
    true
}

fn has_branches(census: &Census, unit: &Unit) -> bool {
    uses_memory(census, unit) && census.blocks > 1
}

macro_rules! steps {
    ($($step:ident => $row:expr,)*) => {
        /// A pass, a part of one, or something that must be done around them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Step { $($step),* }

        static ROWS: [Row; Step::COUNT] = [$($row),*];

        impl Step {
            pub(super) const COUNT: usize = [$(Self::$step),*].len();

            pub(super) fn row(self) -> &'static Row {
                &ROWS[self as usize]
            }
        }
    };
}

steps! {
    Inline => row(Inlining, |it, _| it.calls > 0, |unit, it| inline::run(unit, &mut it.inline))
        .scanned().woken_by(Changed::CALLEES),
    Sroa => row(Cheap(Pass::Sroa), |it, _| it.slot_addresses > 0,
        |unit, it| sroa::run(unit, &mut it.sroa, &mut it.simplifier))
        .scanned().woken_by(Changed::SLOTS).including(Step::Branches),
    Branches => row(Full(Pass::Branches), has_branches,
        |unit, it| branches::simplify(unit, &mut it.simplifier))
        .woken_by(Changed::CONSTANTS),
    Rotate => row(Full(Pass::Branches), |it, unit| uses_memory(it, unit) && it.has_cycles,
        |unit, it| branches::rotate_loops(unit, &mut it.simplifier))
        .scanned().including(Step::Branches),
    Cold => row(Full(Pass::Branches), |it, _| it.has_cold_call && it.blocks > 1,
        |unit, _| quiet!(branches::mark_cold(unit)))
        .scanned(),
    Shape => row(Full(Pass::Branches), has_branches, |unit, _| quiet!(branches::shape(unit))),
    Dce => row(Cheap(Pass::Dce), uses_memory, |unit, it| dce::run(unit, &mut it.dce))
        .woken_by(Changed::USES),
    Copies => row(Full(Pass::Copies),
        |it, _| it.transfers > 0 || it.slot_addresses.min(it.loads).min(it.stores) > 0,
        |unit, it| copies::run(unit, &mut it.copies))
        .scanned(),
    Calls => row(Full(Pass::Calls), |it, _| it.calls > 0, |unit, _| calls::run(unit))
        .scanned().woken_by(Changed::CALLS),
    Forward => row(Cheap(Pass::Forward), |it, _| it.loads + it.transfers > 0,
        |unit, it| forward::run(unit, &mut it.forward))
        .scanned(),
    Dse => row(Cheap(Pass::Dse), |it, _| it.stores + it.transfers > 0,
        |unit, it| dse::run(unit, &mut it.dse))
        .scanned(),
    Motion => row(Full(Pass::Motion), |it, _| it.loads + it.stores > 0 && it.blocks > 1,
        |unit, it| motion::run(unit, &mut it.motion))
        .scanned(),
    Hoist => row(Cheap(Pass::Motion), |it, unit| it.has_cycles && unit.target.egraph,
        |unit, it| quiet!(motion::hoist(unit, &mut it.motion))),
    Unpin => row(Full(Pass::Sroa), |it, _| it.slot_addresses > 0 && it.calls > 0 && it.blocks > 1,
        |unit, _| sroa::promote_between_calls(unit))
        .scanned(),
    Merge => row(Full(Pass::Merge), |it, _| it.loads > 1 || it.stores + it.transfers > 0,
        |unit, _| merge::run(unit))
        .scanned(),
    Expand => row(Cheap(Pass::Expand), |it, _| it.transfers > 0, |unit, _| expand::run(unit))
        .scanned(),
    ReuseResults => row(Full(Pass::Calls), |it, _| it.calls + it.transfers > 0,
        |unit, _| quiet!(calls::reuse_results(unit))),
    ExtendLoads => row(Full(Pass::Merge), |it, _| it.has_extended_load,
        |unit, _| quiet!(merge::extend_loads(unit)))
        .scanned(),
    Frame => row(Cheap(Pass::Frame), |_, unit| !unit.func.sized_stack_slots.is_empty(),
        |unit, it| quiet!(frame::run(unit, &mut it.frame))),

    Prepare => row(Always, always, |unit, it| quiet!(prepare(unit, it))),
    MarkLives => row(Always, |it, _| it.slot_addresses > 0, |unit, _| quiet!(lives::mark(unit))),
    NoteUnusedLoads => row(Always, always, |unit, _| note_unused_loads(unit)).scanned(),
    ReleaseCopies => row(Always, always, |unit, _| release_copies(unit)),
    Export => row(Always, always, |unit, it| quiet!(export(unit, it))),
    Explain => row(Always, |_, unit| unit.gate.wants_remarks(), |unit, _| quiet!(explain::run(unit))),

    // What stock happens to do.
    PinRoots => row(Always, |it, _| it.slot_addresses > 0, |unit, _| quiet!(unit.pin_roots())),
    KeepAlignment => row(Always, |it, _| it.slot_addresses > 0,
        |unit, it| quiet!(slots::keep_alignment(unit, it.notes.input.slots as usize)))
        .scanned(),
    NoteNarrow => row(Always, always, |unit, _| quiet!(narrow_values::find(unit))).scanned(),
    ExtendArguments => row(Always, always, |unit, _| quiet!(narrow_values::extend(unit, false))),
    ExtendNarrow => row(Always, |_, unit| unit.gate.rewrites > 0,
        |unit, _| quiet!(narrow_values::extend(unit, true))),
    WithdrawMovable => row(Always, |it, _| it.has_movable_load,
        |unit, it| quiet!(it.notes.withdrawn.fill(unit)))
        .scanned(),
    RestoreMovable => row(Always, always, |unit, it| quiet!(it.notes.withdrawn.restore(unit.func))),

    // The workarounds for Cranelift's faults.
    CleanAtomics => row(Always, |it, unit| it.barriers > 0 && unit.target.has_atomic_loops,
        |unit, _| quiet!(upstream::clean_atomic_operands(unit)))
        .scanned(),
    Defuse => row(Always, upstream::is_at_risk,
        |unit, it| quiet!(upstream::protect(unit, &it.notes.input)))
        .scanned(),
    WithdrawReadonly => row(Always, always, |unit, _| quiet!(upstream::withdraw_readonly(unit))),
    HideWideShapes => row(Always, |_, unit| unit.target.egraph && unit.gate.rewrites > 0,
        |unit, _| quiet!(upstream::hide_wide_shapes(unit.func))),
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

/// An unused load would count as a reader until the end.
fn note_unused_loads(unit: &mut Unit) -> Changed {
    Changed::USES.and_if(unit.scan.has_unused_load(), Changed::ANYWAY)
}

/// Lets promotion split the long copies that it has so far left whole.
fn release_copies(unit: &mut Unit) -> Changed {
    Changed::SLOTS.and_if(unit.deferred_copies.take() == Some(true), Changed::ANYWAY)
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
    simplifier: Simplifier,
    dce: dce::Scratch,
    copies: copies::Scratch,
    forward: forward::Scratch,
    dse: dse::Scratch,
    motion: motion::Scratch,

    frame: frame::Scratch,
}
