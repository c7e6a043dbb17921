//! The generated programs are valid, do work, and give the same checksum with and without us.

use bench_harness::tools;
use bench_wasm::{FAMILIES, Size};
use std::process::Command;

#[test]
fn a_seed_decides_the_program() {
    for family in FAMILIES {
        let [first, again, other] = [1, 1, 2].map(|seed| family.generate(seed, Size::Small));
        assert!(first == again && first != other, "{}", family.name);
        assert!(family.generate(1, Size::Large).len() > 4 * first.len(), "{}", family.name);
    }
}

#[test]
#[ignore = "builds Wasmtime"]
fn checksums_depend_on_the_rounds_and_not_on_the_passes() -> anyhow::Result<()> {
    let memopt_wasm = tools::build_binary("clif-memopt-wasmtime", "memopt-wasm")?;
    let module = tools::work_dir("wasm")?.join("test.wat");
    let checksum = |passes, rounds| {
        let mut run = Command::new(&memopt_wasm);
        run.args([
            "run",
            "-Wgc,function-references",
            "-Ccranelift-debug-verifier",
            "--invoke=main",
        ]);
        tools::run(run.args(["--passes", passes]).arg(&module).arg(rounds)).map(|it| it.stdout)
    };
    for family in FAMILIES {
        for (seed, size) in [(1, Size::Small), (2, Size::Small), (3, Size::Large)] {
            std::fs::write(&module, family.generate(seed, size))?;
            let expected = checksum("none", "2")?;
            assert_eq!(checksum("all", "2")?, expected, "{}, seed {seed}", family.name);
            assert_ne!(checksum("all", "1")?, expected, "{}, seed {seed}", family.name);
        }
    }
    Ok(())
}
