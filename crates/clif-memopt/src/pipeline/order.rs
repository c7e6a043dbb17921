//! The order of the steps.

use super::steps::Step::{self, *};
use Turn::*;

/// One chance for a step to run.
#[derive(Clone, Copy, Debug)]
pub(super) enum Turn {
    /// It runs if it has not run yet, or has been woken since.
    Due(Step),
    /// It runs only if it has been woken.
    IfWoken(Step),
    /// It is due only in a function that may be kept for inlining.
    IfKept(Step),
}

#[rustfmt::skip]
pub(super) const ORDER: &[Turn] = &[
    // What must be known of the input.
    Due(Prepare), Due(NoteNarrow), Due(WithdrawMovable), Due(PinRoots), Due(MarkLives),
    Due(NoteUnusedLoads),
    // Inlining and promotion. Without either, `Branches` waits for `Rotate`, which spares a scan.
    Due(Cold), Due(Inline), Due(Sroa), IfWoken(Branches), IfWoken(Dce),
    Due(Sroa), IfWoken(Branches), IfWoken(Dce),
    Due(Calls), Due(Inline), Due(Sroa), IfWoken(Branches), IfWoken(Dce),
    Due(KeepAlignment), Due(ReleaseCopies),
    // The rest of what leaves a function in the best form for its callers.
    Due(Copies), Due(Sroa), Due(Unpin), Due(Sroa), Due(Rotate), Due(Branches),
    Due(Forward), Due(Sroa), Due(Branches), Due(Sroa),
    Due(Dse), Due(Calls), Due(Motion), Due(Sroa),
    IfKept(Dce), IfKept(ExtendArguments), Due(Export),
    // Lowering.
    Due(Merge), Due(Expand), Due(Dce), Due(ReuseResults), Due(Explain),
    // What Cranelift needs, and the steps that cannot undo it.
    Due(CleanAtomics), Due(Defuse), Due(ExtendLoads), Due(Frame), Due(Hoist), Due(Shape),
    Due(ExtendNarrow), Due(RestoreMovable), Due(WithdrawReadonly), Due(HideWideShapes),
];

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps that may add, remove or move an access or a call.
    const REWRITING: &[Step] = &[
        Inline, Sroa, Unpin, Branches, Rotate, Dce, Copies, Calls, Forward, Dse, Motion, Merge,
        Expand,
    ];

    /// Every turn of the first steps comes before every turn of the second, and why.
    const RULES: &[(&[Step], &[Step], &str)] = &[
        (&[NoteNarrow, WithdrawMovable, PinRoots], REWRITING, "they go by what the frontend wrote"),
        (&[PinRoots], &[MarkLives], "a root has no lives"),
        (&[MarkLives], REWRITING, "the facts name the input's blocks"),
        (&[KeepAlignment], &[Copies, Frame], "it goes by the slots' own sizes and positions"),
        (&[ReleaseCopies], &[Copies], "promotion may split the long copies that `Copies` leaves"),
        (
            &[ExtendArguments],
            &[Export],
            "a body's calls are not looked at again once it is inlined",
        ),
        (&[Export], &[Merge, Expand], "wide accesses would hide from callers what is in them"),
        (
            &[Export],
            &[Defuse, RestoreMovable],
            "callers would take a workaround for the frontend's own",
        ),
        (REWRITING, &[Explain], "it reports on what is left"),
        (REWRITING, &[CleanAtomics, Defuse], "they could make a shape that Cranelift miscompiles"),
        (&[Hoist, Shape], &[RestoreMovable], "no step may move a load on the frontend's word"),
        (REWRITING, &[ExtendNarrow], "they could put a dirty value in the place of a load"),
        (&[Copies, Frame], &[WithdrawReadonly], "they give memory a second use"),
        (&[Merge, Expand, ExtendLoads, ExtendNarrow], &[HideWideShapes], "they could make more"),
    ];

    fn turns(step: Step) -> impl Iterator<Item = usize> {
        (0..ORDER.len()).filter(
            move |&it| matches!(ORDER[it], Due(own) | IfWoken(own) | IfKept(own) if own == step),
        )
    }

    #[test]
    fn the_order_keeps_its_rules() {
        for &(earlier, later, why) in RULES {
            for (&first, &second) in earlier.iter().flat_map(|a| later.iter().map(move |b| (a, b)))
            {
                let (last, next) = (turns(first).last().unwrap(), turns(second).next().unwrap());
                assert!(last < next, "{first:?} must come before {second:?}: {why}");
            }
        }
    }

    #[test]
    fn every_step_has_a_turn() {
        let mut has_turn = [false; Step::COUNT];
        for &(Due(step) | IfWoken(step) | IfKept(step)) in ORDER {
            has_turn[step as usize] = true;
        }
        assert_eq!(has_turn, [true; Step::COUNT]);
    }
}
