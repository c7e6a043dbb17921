//! The library as an embedder uses it.

mod backtraces;
mod batch;
mod counting;
mod deferred;
mod limits;
mod metadata;
mod module;
mod optimizer;
mod reachability;
mod runtime_facts;
mod support;
