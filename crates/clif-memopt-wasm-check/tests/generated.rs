//! A short run of what `memopt-wasm-check` does at volume, and proof that it can fail.

use clif_memopt_wasm_check::{Case, Settings, Verdict, observe};
use clif_memopt_wasmtime::{Recorder, Switch};

#[test]
fn generated_modules_behave_the_same() {
    let recorder = Recorder::default();
    let switch = Switch::default().recorder(&recorder);
    let cases = (0..500).filter_map(|seed| Some((seed, Case::from_seed(seed)?)));
    let verdicts = cases.map(|(seed, case)| {
        case.check(&switch).unwrap_or_else(|error| panic!("seed {seed}: {error:?}"))
    });
    assert!(verdicts.filter(|&verdict| verdict == Verdict::Passed).count() > 450);

    let totals = recorder.take();
    let counts = [totals.inlined_bulk_operations, totals.accesses_in_bounds, totals.shared_checks];
    assert!(counts.iter().all(|&count| count > 100), "{totals}");
}

#[test]
fn generated_modules_pass_the_verifier_and_the_audit_on_both_targets() {
    let cases = (0..100).filter_map(|seed| Some((seed, Case::from_seed(seed)?)));
    for (seed, case) in cases {
        for target in ["aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"] {
            let mut config = case.settings.config();
            Switch::default().apply(config.cranelift_debug_verifier(true).target(target).unwrap());
            let compiled = wasmtime::Engine::new(&config).unwrap().precompile_module(&case.wasm);
            compiled.unwrap_or_else(|error| panic!("seed {seed} for {target}: {error:?}"));
        }
    }
}

#[test]
fn no_bytes_still_make_a_case() {
    let verdict = Case::from_bytes(&[]).unwrap().check(&Switch::default());
    assert_eq!(verdict.unwrap(), Verdict::Passed);
}

#[test]
fn each_kind_of_difference_is_noticed() {
    let observed = |body: &str| {
        let text = format!(
            r#"(module (memory (export "m") 1) (global (export "g") (mut i32) (i32.const 0))
                (func $stop unreachable) (func (export "f") (result i32) {body}))"#
        );
        let config = Settings { fuel: true, ..Settings::default() }.config();
        observe(&config, &wat::parse_str(text).unwrap()).unwrap().unwrap()
    };
    let cases = [
        ("i32.const 1", "i32.const 2", "returned"),
        ("i32.const 1", "i32.const 0 i32.eqz", "fuel"),
        ("unreachable", "(i32.load (i32.const -1))", "out of bounds"),
        ("unreachable", "call $stop unreachable", "functions [0, 1]"),
        ("unreachable", "(i32.store8 (i32.const 999) (i32.const 1)) unreachable", "\"m\" holds"),
        ("unreachable", "(global.set 0 (i32.const 1)) unreachable", "\"g\" holds"),
    ];
    for (stock, ours, what) in cases {
        assert_eq!(observed(stock).difference(&observed(stock)), None);
        let difference = observed(stock).difference(&observed(ours)).expect(what);
        assert!(difference.contains(what), "{difference}");
    }
}
