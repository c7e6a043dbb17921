//! `readonly` on an object says nothing about the next one in its space.

use crate::support::*;
use clif_memopt::{Config, Rule};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I64;

#[test]
fn slots_that_share_space_keep_their_own_values() {
    let func = function(|b, [p, q, x]| {
        let [first, second] = [p, q].map(|from| {
            let (array, mask) = (slot(b, 16), b.ins().band_imm_u(x, 8));
            for offset in [0, 8] {
                let word = b.ins().load(I64, flags("notrap"), from, offset);
                b.ins().store(flags("notrap"), word, array, offset);
            }
            let cell = b.ins().iadd(array, mask);
            b.ins().load(I64, flags("notrap readonly"), cell, 0)
        });
        b.ins().isub(second, first)
    });
    let (func, stats) = optimize([func], Config::default().passes([clif_memopt::Pass::Frame]));
    assert_eq!(stats.count(Rule::ShareSlot), 1, "{func}");
    assert_eq!(run(func, &mut [1, 2], &mut [10, 20], 8), 18);
}
