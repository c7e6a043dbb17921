//! Checks facts against a function's signature.

use super::value::is_small_int;
use crate::facts::{Access, Borrow, Extent, FunctionFacts, Ownership, Role, SymbolRef};
use alloc::format;
use alloc::string::String;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{ArgumentPurpose, Function, Signature};

pub(crate) fn misfit(symbol: SymbolRef, signature: &Signature, cause: &str) -> String {
    format!("the facts for {symbol} do not fit its signature {signature}: {cause}")
}

/// Whether facts can be true of this body.
pub(crate) fn check_body(facts: &FunctionFacts, func: &Function) -> Result<(), String> {
    let mut slots = facts.volatile_slots.iter().chain(facts.slot_lives.iter().map(|it| &it.slot));
    if !slots.all(|&it| func.sized_stack_slots.is_valid(it)) {
        return Err("they name a stack slot that it lacks".into());
    }
    let mut blocks = facts.slot_lives.iter().flat_map(|it| it.ends.iter().chain([&it.begins]));
    if let Some(block) = blocks.find(|&&it| !func.dfg.block_is_valid(it)) {
        return Err(format!("they name {block}, which it lacks"));
    }
    for (&name, callee) in &facts.calls {
        let signature = func.dfg.signatures.get(name);
        let signature = signature.ok_or_else(|| format!("they name {name}, which it lacks"))?;
        check_fit(callee, signature).map_err(|cause| format!("for calls with {name}, {cause}"))?;
    }
    Ok(check_fit(facts, &func.signature)?)
}

/// Whether facts can be true of a function with this signature.
pub(crate) fn check_fit(facts: &FunctionFacts, signature: &Signature) -> Result<(), &'static str> {
    let require = |holds: bool, cause| if holds { Ok(()) } else { Err(cause) };
    let param = |index: usize| signature.params.get(index).map(|it| it.value_type);
    let is_length = |index| param(index).is_some_and(is_small_int);
    let result = signature.returns.first().map(|it| it.value_type);
    for (&index, described) in &facts.params {
        require(index < signature.params.len(), "they describe a parameter that it lacks")?;
        require(param(index) == Some(I64), "a parameter described as a pointer is not an i64")?;
        if let Some(Extent::Param(length)) = described.borrow.map(|it| it.extent) {
            require(is_length(length), "an extent names a parameter that is not an integer")?;
        }
    }
    if let Some(index) = facts.returns_param {
        let matches = result.is_some() && param(index) == result;
        require(matches, "its first result cannot be the parameter that it is said to return")?;
    }
    let borrows = |index, access, bytes| {
        let borrow = facts.params.get(&index).and_then(|it| it.borrow);
        borrow == Some(Borrow { access, extent: Extent::Bytes(bytes) })
            && !matches!(signature.params[index].purpose, ArgumentPurpose::StructArgument(_))
    };
    let fits_ownership = facts.ownership.is_none_or(|ownership| {
        result.is_none()
            && facts.role.is_none()
            && match ownership {
                Ownership::Clones { bytes, .. } => {
                    borrows(0, Access::Initialize, bytes) && borrows(1, Access::Read, bytes)
                }
                Ownership::Drops { bytes, .. } => borrows(0, Access::ReadWrite, bytes),
            }
    });
    require(fits_ownership, "a clone or drop borrows its cells, and has no result or role")?;
    let is_plain = signature.params.iter().all(|it| it.purpose == ArgumentPurpose::Normal);
    let takes = |count| is_plain && signature.params.len() == count && (0..count).all(is_length);
    let returns_pointer = signature.returns.len() == 1 && result == Some(I64);
    let fits_role = match facts.role {
        Some(Role::Memcpy | Role::Memmove | Role::Memset) => {
            let pointers = if facts.role == Some(Role::Memset) { 1 } else { 2 };
            takes(3)
                && (0..pointers).all(|index| param(index) == Some(I64))
                && (returns_pointer || result.is_none())
        }
        Some(Role::Malloc) => takes(1) && returns_pointer,
        Some(Role::Calloc | Role::Realloc) => takes(2) && returns_pointer,
        Some(Role::Free) => takes(1) && param(0) == Some(I64) && result.is_none(),
        Some(Role::ReturnsTwice) | None => true,
    };
    require(fits_role, "it lacks the parameters or result of its role")
}
