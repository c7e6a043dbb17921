//! A generated program must behave the same in the interpreter before and after optimization.

#![no_main]

use clif_memopt_check::{Program, Summary};

// Without libFuzzer's hook, which aborts at once, a panic in the optimizer is shrunk too.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |bytes: &[u8]| {
    if let Some((program, counterexample)) = Summary::of(&Program::from_bytes(bytes)).failures.first() {
        panic!("{program}\n{counterexample}");
    }
});
