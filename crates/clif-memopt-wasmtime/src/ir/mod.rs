//! Reads the IR that Wasmtime emits. Nothing here changes a function.

mod access;
mod eras;
mod extents;
mod guard;
mod heaps;
mod value;

pub(crate) use access::{Address, Builtin, root_of};
pub(crate) use clif_memopt::internal::{Access, Position, Scoped};
pub(crate) use eras::{Era, Walk};
pub(crate) use extents::Extents;
pub(crate) use guard::{Check, Guard, MAX_FAULT_ADDRESS, NULL_PAGE};
pub(crate) use heaps::{Heap, Heaps};
pub(crate) use value::{constant, is_narrow};
