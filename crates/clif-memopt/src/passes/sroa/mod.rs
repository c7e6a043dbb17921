//! Scalar replacement: cuts stack slots into pieces and keeps the pieces in SSA values.
//!
//! ```text
//! store v1, ss0      store v2, ss0+8
//! call memcpy(ss1, ss0, 16)              =>      v3 is v2
//! v3 = load.i64 ss1+8
//! ```
//!
//! Slots have no types, so the pieces come from the accesses. Bytes that a callee, a variable
//! index or a choice of addresses may reach stay in memory, as do long stretches that are only
//! copied.
//!
//! # Soundness
//!
//! A slot whose address does not escape is reached only by the ops that the scan lists, and
//! nobody sees it after a trap or a return. Its accesses are all in range, so none can fault. A
//! byte that only plain accesses, copies and fills touch therefore behaves as a variable. Where a
//! copy or a `notrap` access to other memory is cut up, no trap or call lies between the pieces,
//! and all its loads come before its stores. Bytes never written are arbitrary: loads get zeros
//! or a neighbour's bytes, and copies skip them.

mod choices;
mod crowding;
mod marks;
mod partial;
mod pieces;
mod plan;
mod promote;
mod rare_uses;
mod variables;
mod windows;

pub(crate) use rare_uses::run as promote_between_calls;

use super::Changed;
use crate::limits;
use crate::simplify::Simplifier;
use crate::unit::Unit;

#[derive(Default)]
pub(crate) struct Scratch {
    plan: plan::Plan,
    promoter: variables::Scratch,
}

pub(crate) fn run(unit: &mut Unit, scratch: &mut Scratch, simplifier: &mut Simplifier) -> Changed {
    let (mut changed, mut has_walked) = (Changed::USES.and(Changed::CONSTANTS), false);
    for round in 0..limits::PROMOTION_ROUNDS {
        if round > 0 {
            // Only now may a slot turn out to be private.
            unit.pin_roots();
        }
        unit.need_scan();
        if unit.scan.census.slot_addresses == 0 {
            break;
        } else if choices::run(unit) {
            unit.commit();
            continue;
        }
        let Scratch { plan, promoter } = scratch;
        if !plan.compute(unit) || !variables::declare_all(unit, plan, promoter, simplifier) {
            break;
        }
        let promoted = promote::run(unit, plan, promoter, simplifier);
        (changed, has_walked) = (Changed::by_walk(promoted.is_unfinished), true);
        if !promoted.held_address {
            break;
        }
    }
    changed.and_if(has_walked, Changed::CALLS)
}
