//! The HTML report: one page without scripts or links to other files.

mod comparison;
mod page;

pub(crate) use comparison::Comparison;
pub(crate) use page::page;
