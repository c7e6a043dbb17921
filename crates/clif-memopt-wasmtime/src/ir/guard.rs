//! Spectre guards, and the bounds checks that decide them.

use super::access::Address;
use super::value::{Term, constant, definition, is_narrow, operands};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{DataFlowGraph, Opcode, Value};

/// A failed guard yields null, and Wasmtime relies on only this many bytes there being unmapped.
pub(crate) const NULL_PAGE: u64 = 4096;

/// Wasmtime takes a fault up to this address for a failed guard, and aborts the process for one
/// above it. This is the size of a `VMFuncRef`.
pub(crate) const MAX_FAULT_ADDRESS: u64 = 32;

/// `select_spectre_guard(fails, 0, value)`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard {
    pub fails: Value,
    pub value: Value,
}

impl Guard {
    pub(crate) fn of(dfg: &DataFlowGraph, guarded: Value) -> Option<Self> {
        let [fails, null, value] = operands(dfg, guarded, Opcode::SelectSpectreGuard)?;
        (constant(dfg, null) == Some(0)).then_some(Self { fails, value })
    }

    /// What `value` is unless a guard fails.
    pub(crate) fn strip(dfg: &DataFlowGraph, mut value: Value) -> Value {
        while let Some(guard) = Self::of(dfg, value) {
            value = guard.value;
        }
        value
    }

    /// The guarded address and its check, if the check is about that address.
    pub(crate) fn decode(self, dfg: &DataFlowGraph) -> Option<(Address, Check)> {
        let address = Address::of(dfg, self.value)?;
        Some((address, Check::of(dfg, self.fails, address.index)?))
    }
}

/// A bounds check, which passes if `index + margin <= bound`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Check {
    /// The memory's length. Without one the bound is zero, and a constant bound is in the margin.
    pub bound: Option<Value>,
    pub margin: i128,
    /// Whether the margin is added to the index, as for a copy or a fill, and not only taken
    /// from the bound.
    pub adds_to_index: bool,
}

impl Check {
    fn of(dfg: &DataFlowGraph, fails: Value, index: Option<Value>) -> Option<Self> {
        // A 64-bit copy or fill also fails if its end wraps.
        let wraps_too = operands(dfg, fails, Opcode::Bor).map(|[fails, _]| fails);
        let fails = wraps_too.unwrap_or(fails);
        let [end, limit] = operands(dfg, fails, Opcode::Icmp)?;
        let strictness = match definition(dfg, fails)?.cond_code()? {
            IntCC::UnsignedGreaterThan => 0,
            IntCC::UnsignedGreaterThanOrEqual => 1,
            _ => return None,
        };
        let added = distance(dfg, index, end)?;
        let (bound, taken) = operands(dfg, limit, Opcode::Isub)
            .and_then(|[bound, taken]| Some((bound, constant(dfg, taken)?)))
            .unwrap_or((limit, 0));
        let margin = added + i128::from(taken) + strictness;
        let adds_to_index = added != 0;
        Some(match constant(dfg, bound) {
            Some(bound) => Self { bound: None, margin: margin - i128::from(bound), adds_to_index },
            None => Self { bound: Some(bound), margin, adds_to_index },
        })
    }
}

/// `end - index`, if that is a constant and the sum cannot wrap.
fn distance(dfg: &DataFlowGraph, index: Option<Value>, end: Value) -> Option<i128> {
    let exact = |value| match (index, Term::of(dfg, value)) {
        (Some(index), term) => term.equals(Term::Variable(index), dfg).then_some(0),
        (None, Term::Constant(constant)) => Some(constant),
        (None, Term::Variable(_)) => None,
    };
    if let Some(distance) = exact(end) {
        return Some(distance.into());
    }
    let narrow_sum =
        operands(dfg, end, Opcode::Iadd).filter(|sum| sum.iter().all(|&it| is_narrow(dfg, it)));
    let [start, length] = narrow_sum.or_else(|| operands(dfg, end, Opcode::UaddOverflowTrap))?;
    Some(i128::from(exact(start)?) + i128::from(constant(dfg, length)?))
}
