//! Edited forms of functions that the generator did not write.

use clif_memopt_check::{Program, Summary};
use cranelift_reader::parse_functions;

#[test]
fn mutants_differ_from_their_source_and_keep_their_behaviour() {
    let module = parse_functions(include_str!("hazards/dead_stores.clif")).unwrap();
    let is_new = |seed: &u64| !module.contains(&Program::mutant(&module, *seed).functions()[0]);
    assert!((0..100).filter(is_new).count() > 50);
    let summary = Summary::of_each(0..500, 1, |seed| Program::mutant(&module, seed));
    assert!(summary.failures.is_empty(), "{summary}");
    assert!(summary.discarded < 250, "{summary}");
}

#[test]
fn what_is_printed_can_be_read() {
    for seed in 0..100 {
        let program = Program::from_seed(seed);
        let text = program.to_string();
        assert_eq!(parse_functions(&text).expect(&text).len(), program.functions().len());
    }
}
