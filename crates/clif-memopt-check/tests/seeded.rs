//! A quick run of the generator against the interpreter.

use clif_memopt_check::{Program, Summary};

const PROGRAMS: u64 = 6000;

#[test]
fn generated_programs_keep_their_behaviour_and_fire_every_rule() {
    let summary = Summary::of_seeds(0..PROGRAMS, 1);
    assert!(summary.failures.is_empty(), "{summary}");
    assert_eq!(summary.unfired(), [], "the generator has holes:\n{summary}");
    assert!(summary.discarded < PROGRAMS / 5, "{summary}");
    assert!(summary.undefined.values().sum::<u64>() < summary.compared / 4, "{summary}");
}

#[test]
fn generated_programs_are_valid_and_repeatable() {
    for seed in 0..300 {
        let program = Program::from_seed(seed);
        let text = program.to_string();
        assert_eq!(text, Program::from_seed(seed).to_string());
        for func in program.functions() {
            cranelift_codegen::verify_function(func, &*clif_memopt_check::Target::X64.isa())
                .expect(&text);
        }
    }
}

#[test]
fn any_bytes_describe_a_program() {
    for bytes in [vec![], vec![0; 4096], vec![0xff; 4096], (0..=255).collect()] {
        let summary = Summary::of(&Program::from_bytes(&bytes));
        assert!(summary.failures.is_empty(), "{summary}");
    }
}
