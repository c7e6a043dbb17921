//! The passes. None imports another; `pipeline` puts them in order.

pub(crate) mod branches;
pub(crate) mod calls;
pub(crate) mod copies;
pub(crate) mod dce;
pub(crate) mod dse;
pub(crate) mod expand;
pub(crate) mod explain;
pub(crate) mod forward;
pub(crate) mod frame;

pub(crate) mod inline;
pub(crate) mod lives;
pub(crate) mod merge;
pub(crate) mod motion;
pub(crate) mod sroa;
pub(crate) mod stock;
pub(crate) mod upstream;
