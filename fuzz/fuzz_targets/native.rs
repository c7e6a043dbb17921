//! A generated program must behave the same as machine code before and after optimization.

#![no_main]

use clif_memopt_check::{NativeRunner, Target};
use std::sync::LazyLock;

/// The targets that this machine runs by itself.
static RUNNERS: LazyLock<Vec<NativeRunner>> = LazyLock::new(|| {
    let targets = Target::ALL.into_iter().filter(|target| target.is_host());
    targets.map(|target| NativeRunner::new(target).expect("the runtime builds")).collect()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((&choice, bytes)) = bytes.split_first()
        && let Err(error) = RUNNERS[usize::from(choice) % RUNNERS.len()].check_bytes(bytes)
    {
        panic!("{error:#}");
    }
});
