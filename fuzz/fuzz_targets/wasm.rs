//! A generated Wasm module must behave the same in Wasmtime with and without us.

#![no_main]

use clif_memopt_wasm_check::{Case, Switch};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(case) = Case::from_bytes(bytes)
        && let Err(error) = case.check(&Switch::default())
    {
        let module = case.text.as_deref().unwrap_or("a module from wasm-smith");
        panic!("{module}\n{:?}\n{error:?}", case.settings);
    }
});
