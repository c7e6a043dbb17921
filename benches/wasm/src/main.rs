//! `cargo xtask bench wasm`: run time and compile time in Wasmtime, with and without us.

mod libraries;
mod programs;

use anyhow::Result;
use bench_harness::{Options, Report, Table, Trial, measure, progress, tools};
use clap::{Parser, ValueEnum};
use programs::{Group, Program};
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench wasm")]
struct Arguments {
    #[command(flatten)]
    options: Options,

    /// Run only these groups of programs
    #[arg(long, value_delimiter = ',')]
    group: Vec<Group>,

    /// Measure only this
    #[arg(long)]
    measure: Option<Phase>,

    /// The passes of our arm
    #[arg(long, value_name = "LIST", default_value = "all")]
    passes: String,

    /// The seed of the generated programs
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Phase {
    /// The guest's speed
    Run,
    /// The time to compile it
    Compile,
}

struct Suite {
    arguments: Arguments,
    memopt_wasm: PathBuf,
    work: PathBuf,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let programs = arguments.options.select(Program::all(), |program| &program.name)?;
    let memopt_wasm = tools::build_binary("clif-memopt-wasmtime", "memopt-wasm")?;
    let suite = Suite { arguments, memopt_wasm, work: tools::work_dir("wasm")? };

    let (mut report, chosen) = (Report::default(), &suite.arguments.group);
    for &group in Group::value_variants() {
        let programs: Vec<_> = programs.iter().filter(|program| program.is_in(group)).collect();
        if !programs.is_empty() && (chosen.is_empty() || chosen.contains(&group)) {
            suite.tables(group, &programs)?.into_iter().for_each(|table| report.add(table));
        }
    }
    report.finish(&suite.arguments.options)
}

impl Suite {
    fn tables(&self, group: Group, programs: &[&Program]) -> Result<Vec<Table>> {
        let Arguments { options, measure: only, passes, seed, .. } = &self.arguments;
        let (mut runs, mut compiles) = (Vec::new(), Vec::new());
        let bar = progress("building", programs.len());
        for program in bar.wrap_iter(programs.iter()) {
            let module = program.build(group, *seed, &self.work)?;
            for (arm, passes) in [("stock", "none"), ("ours", passes)] {
                let artifact = module.with_extension(format!("{arm}.cwasm"));
                let compile = || self.compile(group, passes, &module, &artifact);
                // Counting takes the whole process, which for a compilation does little else.
                compiles.push(Trial::command(&program.name, arm, compile()));
                if *only != Some(Phase::Compile) {
                    tools::run(&mut compile())?;
                    let mut run = self.command("run", group);
                    run.arg("--allow-precompiled")
                        .arg(&artifact)
                        .args(program.arguments(options.count));
                    runs.push(
                        Trial::command(&program.name, arm, run).counting_only("*enter_guest*"),
                    );
                }
            }
        }

        let (title, mut tables) = (group.title(), Vec::new());
        if *only != Some(Phase::Compile) {
            let metric = options.speed_metric("run_seconds");
            tables.push(measure(options, runs)?.speedups(
                &format!("{title}: speed"),
                metric,
                "stock",
            )?);
        }
        if *only != Some(Phase::Run) {
            let (title, metric) =
                (format!("{title}: compile time"), options.speed_metric("compile_seconds"));
            tables.push(measure(options, compiles)?.costs(&title, metric, "stock")?);
        }
        Ok(tables)
    }

    fn compile(&self, group: Group, passes: &str, module: &Path, artifact: &Path) -> Command {
        let mut command = self.command("compile", group);
        command.args(["--passes", passes, "-Cparallel-compilation=n"]);
        if self.arguments.options.count && cfg!(all(target_arch = "x86_64", target_os = "linux")) {
            // Valgrind's processor lacks AVX-512, which the host's may have.
            command.args(["--target=x86_64-unknown-linux-gnu", "-Ccranelift-haswell"]);
        }
        command.arg(module).arg("-o").arg(artifact);
        command
    }

    fn command(&self, subcommand: &str, group: Group) -> Command {
        let mut command = Command::new(&self.memopt_wasm);
        command.args([subcommand, "--time"]).args(group.wasmtime_options());
        command
    }
}
