//! What this JIT knows and CLIF cannot say. None of it is required; each fact removes more work.

use crate::program::{Function, Program};
use crate::runtime::{ALLOCATE, RELEASE, RETAIN};
use clif_memopt::facts::{Facts, FunctionFacts, RefCounting, Role};

pub(crate) fn facts(program: &Program) -> Facts {
    let runtime = Facts::default()
        // A retain changes nothing that the program reads, and can cancel against a release.
        .ref_counting(RefCounting::new(RETAIN, RELEASE))
        // A new object overlaps nothing else.
        .function(ALLOCATE, FunctionFacts::with_role(Role::Malloc));
    program.functions.iter().fold(runtime, |facts, function| {
        facts.function(function.name.as_str(), calling_convention(function))
    })
}

/// Structs and arrays travel in buffers that the caller makes for one call, and that nothing else
/// points to. What the callee does with them needs no fact: the optimizer reads it from the body.
fn calling_convention(function: &Function) -> FunctionFacts {
    let mut facts = FunctionFacts::default();
    for (index, (_, ty)) in function.params.iter().enumerate() {
        if ty.is_aggregate() {
            // Promising `writable` too would oblige each caller to keep its copy of the argument.
            facts = facts.no_alias(index).readable(index, ty.size());
        }
    }
    if function.result.is_aggregate() {
        let last = function.params.len();
        facts = facts.no_alias(last).writable(last, function.result.size());
    }
    facts
}
