//! What Cranelift's releases mean differently. Every release runs these, so they parse no text.

mod faults;
mod inlining;
mod readonly;
mod regions;
mod support;
mod volatile;
