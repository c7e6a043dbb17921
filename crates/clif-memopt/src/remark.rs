//! Explanations of what was done, and of what was left alone.

use crate::Symbol;
use crate::named::named_enum;
use crate::rule::Rule;
use core::fmt;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Inst, SourceLoc};

/// One explanation. Entities keep their numbers, so those of the input can be looked up there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The function that it is in, by its declared or bound name if it has one.
    pub function: Symbol,
    /// The instruction, stack slot or block that it is about, or the function.
    pub subject: AnyEntity,
    /// The subject's source location, if it is an instruction that has one.
    pub srcloc: SourceLoc,
    /// What happened.
    pub kind: RemarkKind,
    /// For what was kept: the function that the blocker calls, or else the subject.
    pub callee: Option<Symbol>,
    /// For what was kept: how many loops are round it or, for a slot, round its deepest access.
    pub loop_depth: u32,
}

impl Remark {
    /// Its function is filled in once that has been optimized.
    pub(crate) fn new(subject: AnyEntity, srcloc: SourceLoc, kind: RemarkKind) -> Self {
        Self { function: Symbol::Address(0), subject, srcloc, kind, callee: None, loop_depth: 0 }
    }
}

/// What happened to the subject of a [`Remark`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemarkKind {
    /// It was rewritten.
    Applied(Rule),
    /// It was left in place.
    Kept {
        /// Why.
        obstacle: Obstacle,
        /// The instruction that stood in the way, if one did.
        blocker: Option<Inst>,
    },
    /// The function was optimized less, or not at all.
    Skipped(Skip),
}

named_enum! {
    /// Why a slot, load, store, copy or call was left in place.
    Obstacle {
        Pinned "pinned" "a stack map, key or debug tag exposes the slot, or a collector may scan it",
        Volatile "volatile" "the memory is marked volatile or shared",
        KeptByCallee "kept-by-callee" "its address goes to a callee that may store it",
        UsedByCallee "used-by-callee" "a callee accesses it",
        Escapes "escapes" "its address is stored, returned or used in unknown arithmetic",
        VariableOffset "variable-offset" "its offset or length is not constant",
        OutOfRange "out-of-range" "an access lies outside the slot",
        TooLarge "too-large" "it is too large for registers or inline code",
        Call "call" "a call may touch the same memory",
        MayAlias "may-alias" "another access may touch the same bytes",
        TaggedSource "tagged-source" "a store with an alias region may write its source",
        MayTrap "may-trap" "a trap could tell the difference",
        Barrier "barrier" "an atomic operation or an unknown instruction orders it",
        Poll "poll" "the loop may be waiting for another thread to change it",
        Needed "needed" "another access reads or changes the same bytes",
        Unprofitable "unprofitable" "the change would cost more than it saves",
        TooFar "too-far" "the search reached its limit",
        NothingFound "nothing-found" "nothing was found that makes it redundant",
        OnlyAddress "only-address" "its contents are in registers or unused, but its address is still passed on",
        AsWritten "as-written" "at these settings Cranelift makes every access, and so do we",
        SwitchedOff "switched-off" "the pass is off, or the fuel ran out",
        InliningOff "inlining-off" "not inlined: inlining is off",
        MayShowFrame "may-show-frame" "not inlined: a stack trace or a debugger could show the callee's frame",
        NoBody "no-body" "not inlined: the callee's body is not here",
        IndirectCall "indirect-call" "not inlined: the callee is not known",
        DefinedLater "defined-later" "not inlined: the callee was not defined before its caller",
        Recursive "recursive" "not inlined: the call is recursive",
        Replaceable "replaceable" "not inlined: the callee may be replaced, or shares its name",
        InliningForbidden "inlining-forbidden" "not inlined: the facts forbid it",
        CalleeSkipped "callee-skipped" "not inlined: the callee was not optimized",
        CalleeTooLarge "callee-too-large" "not inlined: the callee is too large",
        NotWorthInlining "not-worth-inlining" "not inlined: the callee is too large for what this call would save",
        NoRoom "no-room" "not inlined: the caller or its module has grown enough",
        CannotInline "cannot-inline" "not inlined: a signature, frame, handler or debug tag would not carry over",
    }
}

impl Obstacle {
    /// What stands in the way.
    pub fn reason(self) -> &'static str {
        self.summary()
    }

    /// Whether it says why a call was not inlined.
    pub fn is_about_inlining(self) -> bool {
        self >= Self::InliningOff
    }

    /// The facts or changes that can remove an obstacle of this kind, though another may lie behind
    /// it. `memopt --explain` tries them, and names only those that work.
    pub fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::KeptByCallee => "describe the parameter as borrowed, or turn inlining on",
            Self::UsedByCallee => "give the borrowed parameter an extent, or turn inlining on",
            Self::Call => "state what the callee reads and writes, or define it in the same module",
            Self::MayAlias => "give the two different alias regions, or mark a parameter no-alias",
            Self::TaggedSource => "copy with loads and stores that carry their regions",
            Self::MayTrap => {
                "mark accesses `notrap`, describe the pointer as dereferenceable, \
                 or narrow what is visible after a trap"
            }
            Self::AsWritten => "mark the volatile accesses, and optimize visible memory",
            Self::DefinedLater => "define callees first, or defer the module",
            _ => return None,
        })
    }
}

/// Why a function was optimized less, or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skip {
    /// The target is neither x86-64 nor aarch64.
    UnsupportedIsa,
    /// It calls a function that returns twice, such as `setjmp`.
    ReturnsTwice,
    /// The facts ask for it to be left alone.
    OptedOut,
    /// It has used nearly all of Cranelift's 65,535 combinations of memory flags.
    FlagsTableFull,
    /// It computes on `f16`, `f128` or short vectors, on which Cranelift's optimizer can panic.
    RareTypes,
    /// The work budget ran out.
    OverBudget,
}

impl fmt::Display for RemarkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Applied(rule) => f.write_str(rule.summary()),
            Self::Kept { obstacle, .. } => write!(f, "kept: {}", obstacle.reason()),
            Self::Skipped(skip) => f.write_str(match skip {
                Skip::UnsupportedIsa => "not optimized: the target is neither x86-64 nor aarch64",
                Skip::ReturnsTwice => "not optimized: it calls a function that returns twice",
                Skip::OptedOut => "not optimized: the facts opt it out",
                Skip::FlagsTableFull => "not optimized: its table of memory flags is full",
                Skip::RareTypes => "not optimized: it computes on f16, f128 or short vectors",
                Skip::OverBudget => "optimized less: the work budget ran out",
            }),
        }
    }
}
