//! Turns a short copy or fill of constant length into loads and stores. Cranelift always calls
//! the C library, even for 5 or 40 bytes.
//!
//! ```text
//! call memcpy(v0, v1, 20)    =>    v2 = load.i8x16 v1     v3 = load.i32 v1+16
//!                                  store v2, v0           store v3, v0+16
//! ```
//!
//! # Soundness
//!
//! The accesses touch exactly the call's bytes, which the contract makes safe. A last access may
//! overlap the one before it, and writes the same bytes there. Where source and destination may
//! overlap, all loads come before all stores. The new accesses have no region, so a copy stays a
//! call if a store with a region may write its source.

use crate::analysis::scan::{Kind, UNKNOWN_SIZE};
use crate::passes::Changed;
use crate::remark::Obstacle;
use crate::rewrite::expand::{copy, fill};
use crate::rewrite::transfer::{Memory, Transfer};
use crate::rewrite::values::before;
use crate::rule::Rule;
use crate::unit::Unit;

pub(crate) fn run(unit: &mut Unit) -> Changed {
    for at in unit.scan.ops.keys() {
        let op = unit.scan.ops[at];
        let (limit, rule) = match op.kind {
            Kind::CopyTo => (unit.target.inline_copy_bytes, Rule::ExpandCopy),
            Kind::Fill => (unit.target.inline_fill_bytes, Rule::ExpandFill),
            _ => continue,
        };
        if op.size > limit {
            let is_constant = op.size != UNKNOWN_SIZE;
            unit.gate.blocked(
                op.inst,
                if is_constant { Obstacle::TooLarge } else { Obstacle::VariableOffset },
                None,
            );
        } else if op.kind == Kind::CopyTo && !unit.scan.can_load_untagged(&unit.scan.ops[at - 1]) {
            unit.gate.blocked(op.inst, Obstacle::TaggedSource, None);
        } else if unit.allow(rule, op.inst) {
            let call = Transfer::of(unit.func, op.inst);
            let at = &mut before(unit.func, call.inst);
            let target = Memory::of_transfer(call.to, op.size);
            if op.kind == Kind::Fill {
                fill(at, target, call.from)
            } else {
                copy(at, target, Memory::of_transfer(call.from, op.size), op.is_move)
            }
            call.remove(unit.func);
        }
    }
    Changed::USES
}
