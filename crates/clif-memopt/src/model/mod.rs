//! What instructions mean for memory. Only this layer decodes memory opcodes and flags, which
//! Cranelift changes from release to release.

pub(crate) mod access;
pub(crate) mod bytes;
pub(crate) mod call;
pub(crate) mod callees;
pub(crate) mod constant;
pub(crate) mod data;
pub(crate) mod effect;
pub(crate) mod fit;
pub(crate) mod program;
pub(crate) mod release;
pub(crate) mod target;
pub(crate) mod value;
pub(crate) mod volatile;
