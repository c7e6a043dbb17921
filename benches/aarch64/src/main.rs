//! `cargo xtask bench aarch64`: the worked JIT's programs, compiled for aarch64 and counted.

mod qemu;

use anyhow::Result;
use bench_harness::tools::{self, Need};
use bench_harness::{INSTRUCTIONS, Options, Report, Trial, measure};
use bench_jit::{Optimization, Program};
use clap::Parser;
use cranelift_codegen::isa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_module::{Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::path::PathBuf;
use std::process::Command;

const LINKER: &str = "aarch64-linux-gnu-gcc";

const ARMS: [(&str, Optimization); 3] = [
    ("stock", Optimization::Stock),
    ("ours", Optimization::Facts),
    ("ours, inlining", Optimization::Inlining),
];

fn main() -> Result<()> {
    // An emulator's times would say nothing.
    let options = Options { count: true, ..Options::parse() };
    tools::require(&[
        Need::new(LINKER, "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"),
        Need::new(qemu::PROGRAM, "qemu-user"),
    ])?;
    let mut trials = Vec::new();
    for (name, path) in options.select(bench_jit::benchmark_programs()?, |(name, _)| name)? {
        let program = Program::read(&path)?;
        for (arm, optimization) in ARMS {
            let executable = build(&name, &program, optimization)?;
            trials.push(Trial::call(&name, arm, move || qemu::count(&executable)));
        }
    }
    let title = "The worked JIT on aarch64: stock's instructions over ours";
    let mut report = Report::default();
    report.add(measure(&options, trials)?.speedups(title, INSTRUCTIONS, "stock")?);
    report.finish(&options)
}

fn build(name: &str, program: &Program, optimization: Optimization) -> Result<PathBuf> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    let isa = isa::lookup_by_name("aarch64-linux-gnu")?.finish(settings::Flags::new(flags))?;
    let module = ObjectModule::new(ObjectBuilder::new(isa, name, default_libcall_names())?);
    let (entry, mut module) = bench_jit::define(program, module, optimization)?;
    let signature = module.declarations().get_function_decl(entry).signature.clone();
    module.declare_function("run", Linkage::Export, &signature)?;

    let executable = tools::work_dir("aarch64")?.join(format!("{name}-{optimization:?}"));
    let object = executable.with_extension("o");
    std::fs::write(&object, module.finish().emit()?)?;
    let driver = concat!(env!("CARGO_MANIFEST_DIR"), "/src/driver.c");
    tools::run(
        Command::new(LINKER).args(["-O2", "-static", driver, "-o"]).args([&executable, &object]),
    )?;
    Ok(executable)
}
