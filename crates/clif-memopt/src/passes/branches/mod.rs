//! The clean-up that promotion makes possible: folds branches whose outcome is known, sends an
//! edge past a branch that it decides, and removes the blocks and parameters that are left over.
//!
//! ```text
//! block1: jump block3(1, v1)                 block1: jump block4
//! block2: jump block3(0, v2)           =>    block2: jump block5
//! block3(v3, v4): brif v3, block4, block5
//! ```
//!
//! # Soundness
//!
//! Every execution runs the same instructions with the same values as before, apart from
//! branches whose outcome follows from constants and from the branches taken on the way there.
//! `selects` has a reason of its own.

mod cold;
mod conditions;
mod copy;
mod fold;
mod knowledge;
mod params;
mod rotate;
mod selects;
mod shape;
mod straighten;
mod thread;

pub(crate) use cold::mark as mark_cold;
pub(crate) use shape::run as shape;

use crate::limits;
use crate::unit::Unit;
use fold::fold;
use knowledge::Knowledge;
use straighten::straighten;

#[derive(Default)]
pub(crate) struct Scratch {
    knowledge: Knowledge,
    copies: copy::Scratch,
}

/// Does what copies no code, so that there is less to copy once unused values are gone.
pub(crate) fn simplify(unit: &mut Unit, scratch: &mut Scratch) {
    let rewrites = unit.gate.rewrites;
    unit.need_dominators();
    params::remove_trivial(unit);
    conditions::unroll_orderings(unit);
    conditions::simplify(unit);
    fold_and_tidy(unit, &mut scratch.knowledge);
    if unit.gate.rewrites != rewrites {
        unit.instructions_changed();
    }
}

pub(crate) fn thread(unit: &mut Unit, scratch: &mut Scratch) {
    unit.need_dominators();
    scratch.knowledge.survey(unit);
    for round in 1..=limits::THREADING_ROUNDS {
        if !thread::run(unit, &mut scratch.knowledge, &mut scratch.copies) {
            break;
        }
        params::remove_trivial(unit);
        let rewrites = unit.gate.rewrites;
        conditions::simplify(unit);
        // After two rounds, only a new condition is likely to decide anything more.
        let is_last = round >= 2 && unit.gate.rewrites == rewrites;
        let has_folded = fold_and_tidy(unit, &mut scratch.knowledge);
        if is_last {
            break;
        } else if has_folded {
            scratch.knowledge.survey(unit);
        }
    }
    straighten(unit);
}

pub(crate) fn rotate_loops(unit: &mut Unit, scratch: &mut Scratch) {
    if rotate::run(unit, &mut scratch.copies) {
        params::remove_trivial(unit);
        fold(unit, &mut scratch.knowledge);
        straighten(unit);
    }
}

fn fold_and_tidy(unit: &mut Unit, knowledge: &mut Knowledge) -> bool {
    let has_folded = fold(unit, knowledge);
    if has_folded {
        unit.need_dominators();
        params::remove_trivial(unit);
    }
    has_folded
}
