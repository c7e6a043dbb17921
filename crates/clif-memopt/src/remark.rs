//! Explanations of what was done, and of what was left alone.

use crate::rule::Rule;
use core::fmt;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Inst, SourceLoc};

/// One explanation. Entities keep their numbers, so those of the input can be looked up there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The instruction, stack slot or block that it is about, or the function.
    pub subject: AnyEntity,
    /// The subject's source location, if it is an instruction that has one.
    pub srcloc: SourceLoc,
    /// What happened.
    pub kind: RemarkKind,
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

/// Why a slot, load, store, copy or call was left in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// A stack map, key or debug tag exposes the slot, or it may be a root for a collector.
    Pinned,
    /// The facts mark the memory as volatile or shared.
    Volatile,
    /// The address is passed to a callee that may keep it.
    KeptByCallee,
    /// A callee accesses the slot.
    UsedByCallee,
    /// The address is stored, returned or used in a way that cannot be followed.
    Escapes,
    /// The slot is accessed at an offset or with a length that is not constant.
    VariableOffset,
    /// An access lies outside the slot.
    OutOfRange,
    /// The data is too large for registers or inline code.
    TooLarge,
    /// A call may read or write the memory.
    Call,
    /// Another access may touch the same bytes.
    MayAlias,
    /// A store with an alias region may write a copy's source, and a copy has no region.
    TaggedSource,
    /// A trap could tell the difference.
    MayTrap,
    /// An atomic operation or an unknown instruction orders it.
    Barrier,
    /// The loop may be waiting for another thread to change it.
    Poll,
    /// The program needs it: it reads bytes not yet known, or writes bytes used later.
    Needed,
    /// The change would cost more than it saves.
    Unprofitable,
    /// The search reached its limit.
    TooFar,
}

impl Obstacle {
    /// What stands in the way.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Pinned => {
                "a stack map, key or debug tag exposes the slot, or a collector may scan it"
            }
            Self::Volatile => "the memory is marked volatile or shared",
            Self::KeptByCallee => "its address goes to a callee that may keep it",
            Self::UsedByCallee => "a callee accesses it",
            Self::Escapes => "its address is stored, returned or used in unknown arithmetic",
            Self::VariableOffset => "its offset or length is not constant",
            Self::OutOfRange => "an access lies outside the slot",
            Self::TooLarge => "it is too large",
            Self::Call => "a call may touch the same memory",
            Self::MayAlias => "another access may touch the same bytes",
            Self::TaggedSource => "a store with an alias region may write its source",
            Self::MayTrap => "a trap could tell the difference",
            Self::Barrier => "an atomic operation or an unknown instruction orders it",
            Self::Poll => "the loop may be waiting for another thread to change it",
            Self::Needed => "the program needs it",
            Self::Unprofitable => "the change would cost more than it saves",
            Self::TooFar => "the search reached its limit",
        }
    }

    /// The fact or change that would remove the obstacle, if there is one.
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
