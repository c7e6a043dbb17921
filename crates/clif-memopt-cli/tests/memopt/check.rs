//! `memopt check`.

use crate::sandbox::{EXAMPLE, IDENTITY, Sandbox};

#[test]
fn counts_functions() {
    let sandbox = Sandbox::with(EXAMPLE).and("twice.clif", IDENTITY.repeat(2));
    sandbox.memopt("check in.clif twice.clif --inputs 8 --seed 3").counts(3, 0, 0);
    sandbox.memopt("check in.clif --target aarch64 --stats").counts(1, 0, 0).says("frame bytes");
}

#[test]
fn skips_a_function_that_is_never_defined() {
    let beyond_its_slot = "function %beyond() -> i64 {
            ss0 = explicit_slot 8
        block0:
            v0 = stack_addr.i64 ss0
            v1 = load.i64 notrap v0+4096
            return v1
        }";
    let outcome = Sandbox::with(beyond_its_slot).memopt("check in.clif");
    outcome.counts(0, 0, 1).says("skipped: in.clif:1: function %beyond: ");
}
