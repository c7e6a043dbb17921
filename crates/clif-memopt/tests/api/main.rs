//! The library as an embedder uses it.

mod batch;
mod counting;
mod limits;
mod metadata;
mod module;
mod optimizer;
mod support;
