//! Two sources of modules: wasm-smith for breadth, and our own for code that is all about memory.

mod linear;
mod objects;
mod program;

pub(crate) use program::memory_heavy;

use crate::dice::Dice;

/// A module that ends, imports nothing, and behaves the same on every run.
pub(crate) fn with_wasm_smith(mut dice: Dice<'_>) -> Option<Vec<u8>> {
    let config = wasm_smith::Config {
        canonicalize_nans: true,
        relaxed_simd_enabled: false,
        // `memory.atomic.wait` could wait forever.
        threads_enabled: false,
        disallow_traps: dice.one_in(2),
        gc_enabled: dice.one_in(3),
        exceptions_enabled: dice.one_in(3),
        custom_page_sizes_enabled: dice.one_in(4),
        wide_arithmetic_enabled: true,
        limit_arrays_in_const_exprs: true,
        export_everything: true,
        max_imports: 0,
        min_types: 1,
        max_types: 8,
        min_funcs: 1,
        max_funcs: 5,
        max_instructions: 300,
        min_memories: 1,
        max_memories: 2,
        max_memory32_bytes: 1 << 18,
        max_memory64_bytes: 1 << 18,
        max_table_elements: 100,
        max_globals: 6,
        max_tags: 3,
        max_exports: 0,
        max_data_segments: 2,
        max_element_segments: 2,
        ..wasm_smith::Config::default()
    };
    let mut module = wasm_smith::Module::new(config, &mut dice.0).ok()?;
    module.ensure_termination(2000).ok()?;
    Some(module.to_bytes())
}
