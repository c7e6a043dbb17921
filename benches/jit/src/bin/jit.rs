//! Runs one program of the language.

use anyhow::Result;
use bench_jit::{Jit, Optimization, Program, live_objects, lower};
use clap::Parser;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::default_libcall_names;
use std::path::PathBuf;
use std::time::Instant;

/// Compiles a program and prints what its `run` returns
#[derive(Parser)]
#[command(name = "jit")]
struct Arguments {
    /// The source file
    program: PathBuf,

    /// The argument of `run`
    #[arg(default_value_t = 1)]
    argument: usize,

    /// How much of clif-memopt to use
    #[arg(long, value_enum, default_value_t = Optimization::Facts)]
    optimize: Optimization,

    /// Cranelift's own level
    #[arg(long, default_value = "speed", value_parser = ["none", "speed"])]
    opt_level: String,

    /// Print the frontend's CLIF instead of running it
    #[arg(long)]
    clif: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let program = Program::read(&arguments.program)?;
    if arguments.clif {
        let mut module = JITModule::new(JITBuilder::new(default_libcall_names())?);
        lower(&program, &mut module)?.iter().for_each(|(_, context)| println!("{}", context.func));
        return Ok(());
    }

    let start = Instant::now();
    let jit = Jit::compile(&program, &arguments.opt_level, arguments.optimize)?;
    let compiled = Instant::now();
    let result = jit.run(arguments.argument);
    let [run, compile] = [compiled.elapsed(), compiled - start].map(|time| time.as_secs_f64());

    println!("{result}");
    if live_objects() > 0 {
        println!("{} objects were never freed", live_objects());
    }
    eprintln!("compile_seconds={compile:.6} run_seconds={run:.6}");
    Ok(())
}
