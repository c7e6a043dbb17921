//! The edits that passes are made of. Each keeps source locations and value labels.

pub(crate) mod assemble;
pub(crate) mod edges;
pub(crate) mod editor;
pub(crate) mod expand;
pub(crate) mod imports;
pub(crate) mod slots;
pub(crate) mod splice;

pub(crate) mod transfer;
pub(crate) mod values;
