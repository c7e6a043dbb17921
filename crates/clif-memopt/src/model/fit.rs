//! Checks facts against a function's signature.

use super::value::is_small_int;
use crate::facts::{Extent, FunctionFacts, Role, SymbolRef};
use alloc::format;
use alloc::string::String;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{ArgumentPurpose, Signature};

pub(crate) fn misfit(symbol: SymbolRef, signature: &Signature, cause: &str) -> String {
    format!("the facts for {symbol} do not fit its signature {signature}: {cause}")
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
