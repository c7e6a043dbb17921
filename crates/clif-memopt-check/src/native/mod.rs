//! Runs generated programs as machine code.
//!
//! The interpreter says which inputs are defined, which bits are arbitrary, and what each callee
//! does. The input at `opt_level=none` and the output at `opt_level=speed` must then both follow
//! that trace, so the interpreter is put to the test as well.

mod object;
mod script;

use self::object::{Object, Traps};
use crate::generate::Program;
use crate::machine::{self, Event, Moment, Replayed, Trace};
use crate::output::Output;
use crate::summary::Summary;
use crate::target::{Target, with_setting};
use crate::trial::Trial;
use crate::world::{HEAP, PAGE, READ_ONLY, TRANSIENT};
use anyhow::{Context, Result, anyhow, bail, ensure};
use cranelift_codegen::ir::{Function, TrapCode};
use script::Script;
use std::fs::{self, File};
use std::ops::Range;
use std::process::Command;
use tempfile::TempDir;

/// Compiles, links and runs programs for one target, on Linux. Another architecture's programs
/// need its `gcc` and qemu-user.
pub struct NativeRunner {
    target: Target,
    directory: TempDir,
}

/// One line of the script, and how it must end.
struct Run {
    line: String,
    trap: Option<TrapCode>,
    program: usize,
    description: String,
}

impl NativeRunner {
    /// Builds the runtime.
    ///
    /// # Errors
    ///
    /// If the C compiler is missing or fails.
    pub fn new(target: Target) -> Result<Self> {
        let runner = Self { target, directory: tempfile::tempdir()? };
        fs::write(runner.directory.path().join("runtime.c"), include_str!("runtime.c"))?;
        let constants = [
            ("PAGE", PAGE),
            ("HEAP_START", HEAP.start),
            ("HEAP_END", HEAP.end),
            ("TRANSIENT_START", TRANSIENT.start),
            ("READ_ONLY_START", READ_ONLY.start),
            ("READ_ONLY_END", READ_ONLY.end),
            ("ABSOLUTE", script::ABSOLUTE),
            ("VALUES", script::VALUES),
        ];
        let defines = constants.map(|(name, value)| format!("-D{name}={value:#x}ul"));
        runner.compile(runner.compiler().args(["-O1", "-c", "runtime.c"]).args(defines))?;
        Ok(runner)
    }

    /// Checks the programs with these seeds, and says how many runs that took.
    ///
    /// # Errors
    ///
    /// The first difference, with its program; or the failure of a tool.
    pub fn check_seeds(&self, seeds: Range<u64>) -> Result<usize> {
        self.check(
            &seeds.map(|seed| Program::for_native(self.target, &[], seed)).collect::<Vec<_>>(),
        )
    }

    /// The same for the program that a fuzzer's bytes describe.
    ///
    /// # Errors
    ///
    /// As for [`check_seeds`](Self::check_seeds).
    pub fn check_bytes(&self, bytes: &[u8]) -> Result<usize> {
        self.check(&[Program::for_native(self.target, bytes, 0)])
    }

    fn check(&self, programs: &[Program]) -> Result<usize> {
        let optimize = |program: &Program| {
            // What the interpreter can find, it can also shrink.
            if let Some((description, counterexample)) = Summary::of(program).failures.first() {
                bail!("{description}: {counterexample}");
            }
            let checker = program.checker();
            let optimized = checker.optimize(program.functions(), &checker.config);
            optimized.map(|it| it.0).map_err(|fault| anyhow!("{}\n{program}", fault.message))
        };
        self.compare(programs, &programs.iter().map(optimize).collect::<Result<Vec<_>>>()?)
    }

    fn compare(&self, programs: &[Program], outputs: &[Vec<Function>]) -> Result<usize> {
        let mut object = Object::new(self.target);
        let mut runs = Vec::new();
        for (index, (program, output)) in programs.iter().zip(outputs).enumerate() {
            runs.extend(
                prepare(&mut object, index, program, output)
                    .with_context(|| program.to_string())?,
            );
        }
        let (bytes, traps) = object.finish()?;
        let report = self.link_and_run(&bytes, runs.iter().map(|run| &*run.line).collect())?;
        let mut lines = report.lines();
        for run in &runs {
            if let Err(how) = judge(lines.next(), run.trap, &traps) {
                bail!("{}: {how}\n{}", run.description, programs[run.program]);
            }
        }
        Ok(runs.len())
    }

    /// The target's architecture, unless it is the host's.
    fn foreign_architecture(&self) -> Option<&'static str> {
        Some(self.target.architecture()).filter(|&name| name != std::env::consts::ARCH)
    }

    fn compiler(&self) -> Command {
        Command::new(
            self.foreign_architecture().map_or("cc".into(), |it| format!("{it}-linux-gnu-gcc")),
        )
    }

    fn compile(&self, command: &mut Command) -> Result<()> {
        let name = command.get_program().display().to_string();
        let output =
            command.current_dir(&self.directory).output().context(format!("cannot run {name}"))?;
        ensure!(
            output.status.success(),
            "{name} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }

    fn link_and_run(&self, object: &[u8], script: String) -> Result<String> {
        let path = |name| self.directory.path().join(name);
        fs::write(path("programs.o"), object)?;
        fs::write(path("script"), script)?;
        let mut link = self.compiler();
        link.args(["runtime.o", "programs.o", "-o", "programs"]);
        let mut run = Command::new(path("programs"));
        if let Some(architecture) = self.foreign_architecture() {
            link.arg("-static");
            run = Command::new(format!("qemu-{architecture}"));
            run.arg(path("programs"));
        }
        self.compile(&mut link)?;
        let output = run.stdin(File::open(path("script"))?).output();
        let output =
            output.with_context(|| format!("cannot run {}", run.get_program().display()))?;
        ensure!(
            output.status.code() != Some(1),
            "the runtime failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}

/// Compiles both versions of a program, and scripts each defined input for each.
fn prepare(
    object: &mut Object,
    index: usize,
    program: &Program,
    output: &[Function],
) -> Result<Vec<Run>> {
    let (checker, input) = (program.checker(), program.functions());
    let (plain, fast) = (with_setting(&*checker.isa, "opt_level", "none"), &*checker.isa);
    let before: Vec<_> = input.iter().map(|func| (func, &*plain)).collect();
    // What Cranelift's own passes do to a function that we left alone is not ours to answer for.
    let after =
        input.iter().zip(output).map(|(old, new)| (new, if old == new { &*plain } else { fast }));
    let versions = [
        ("input", object.add(program, &before)?),
        ("output", object.add(program, &after.collect::<Vec<_>>())?),
    ];
    let unchanged = Output::unchanged(input);
    let trial = Trial::new(checker, input, &unchanged);
    let mut runs = Vec::new();
    for (entry, func) in input.iter().enumerate() {
        for input in program.inputs(entry) {
            let Some(mut trace) = trial.record(entry, &input, 1).ok().filter(|it| !it.unfinished)
            else {
                continue;
            };
            // What Cranelift alone gets wrong, it may get wrong after us.
            match trial.stock(entry, &input, &trace) {
                Replayed::Hoisted(_) => continue,
                Replayed::Agrees { dirty, .. } => trace.clean.retain(|it| !dirty.contains(it)),
                _ => trace.clean.clear(),
            }
            let script = Script::new(program, &input.args, &trace);
            runs.extend(versions.iter().map(|(version, entries)| Run {
                line: script.line(entries[entry]),
                trap: final_trap(&trace),
                program: index,
                description: format!("the {version} of {} on {:x?}", func.name, input.args),
            }));
        }
    }
    Ok(runs)
}

fn final_trap(trace: &Trace) -> Option<TrapCode> {
    match trace.events.last()? {
        Event::Observation(machine::Observation { moment: Moment::Trap(code), .. }) => Some(*code),
        _ => None,
    }
}

/// Reads the runtime's line about one run.
fn judge(line: Option<&str>, expected: Option<TrapCode>, traps: &Traps) -> Result<()> {
    let line = line.context("it kills the process")?;
    let trap = match line.split(' ').collect::<Vec<_>>()[..] {
        ["returned"] => None,
        ["trapped", function, offset] => {
            let code = offset
                .parse()
                .ok()
                .zip(function.parse().ok())
                .and_then(|(at, it)| traps.code_at(it, at));
            Some(code.context("it faults where it has no trap code")?)
        }
        _ => bail!("{line}"),
    };
    ensure!(trap == expected, "its trap is {trap:?}, not {expected:?}");
    Ok(())
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use super::*;
    use cranelift_codegen::ir::InstructionData;

    #[test]
    fn an_output_without_its_stores_differs() -> Result<()> {
        let programs: Vec<_> =
            (0..5).map(|seed| Program::for_native(Target::X64, &[], seed)).collect();
        let mut outputs: Vec<_> = programs.iter().map(|it| it.functions().to_vec()).collect();
        let runner = NativeRunner::new(Target::X64)?;
        assert!(runner.compare(&programs, &outputs)? > 0);
        for func in outputs.iter_mut().flatten() {
            for inst in crate::insts(func).collect::<Vec<_>>() {
                if matches!(func.dfg.insts[inst], InstructionData::Store { .. }) {
                    func.layout.remove_inst(inst);
                }
            }
        }
        let error = runner.compare(&programs, &outputs).unwrap_err().to_string();
        assert!(error.starts_with("the output of"), "{error}");
        Ok(())
    }
}
