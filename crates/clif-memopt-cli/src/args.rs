//! The command line's grammar. The doc comments are the text of `--help`.

use crate::input::target;
use clap::{Args, Parser, Subcommand, ValueEnum};
use clif_memopt::{Pass, UnknownPass};
use std::path::PathBuf;
use target_lexicon::Triple;

/// Memory optimizations for Cranelift IR
#[derive(Parser)]
#[command(name = "memopt", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print optimized CLIF, before Cranelift's own passes
    Opt {
        /// The CLIF file, or `-` for standard input
        input: PathBuf,
        /// Write the CLIF here instead of to standard output
        #[arg(short, long, value_name = "OUT.clif", default_value = "-")]
        #[arg(hide_default_value = true)]
        output: PathBuf,
        #[command(flatten)]
        options: Options,
    },
    /// Write a position-independent object file
    Compile {
        /// The CLIF file, or `-` for standard input
        input: PathBuf,
        /// The object file to write
        #[arg(short, long, value_name = "OUT.o")]
        output: PathBuf,
        #[command(flatten)]
        options: Options,
    },
}

/// What all commands accept.
#[derive(Args)]
pub(crate) struct Options {
    /// The passes to run, separated by commas, or `all` or `none`
    #[arg(long, value_name = "LIST", default_value = "all", value_parser = pass_list)]
    #[arg(long_help = passes_help(), help_heading = "Optimizer")]
    pub passes: PassList,
    /// How much compile time to spend
    #[arg(long, value_enum, default_value = "full", help_heading = "Optimizer")]
    pub level: Level,
    /// Inline calls to functions of the same file
    #[arg(long, help_heading = "Optimizer")]
    pub inline: bool,
    /// Stop after this many rewrites in each file
    #[arg(long, value_name = "N", help_heading = "Optimizer")]
    pub fuel: Option<u64>,
    /// Run Cranelift's verifier after each pass
    #[arg(long, help_heading = "Optimizer")]
    pub verify_passes: bool,
    /// How many threads to use [default: one per CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    #[arg(help_heading = "Optimizer")]
    pub threads: Option<u16>,

    /// The target, in place of the file's `target` lines [default: this host]
    #[arg(long, value_name = "TRIPLE", value_parser = target::parse, help_heading = "Cranelift")]
    pub target: Option<Triple>,
    /// A Cranelift setting, such as `has_avx=false`; repeatable
    #[arg(long = "set", value_name = "NAME=VALUE", help_heading = "Cranelift")]
    pub settings: Vec<String>,

    /// Count loads, stores, calls, frame bytes and code bytes, before and after
    #[arg(long, help_heading = "Diagnostics")]
    pub stats: bool,
    /// Print the seconds that were spent
    #[arg(long, help_heading = "Diagnostics")]
    pub time: bool,
}

/// A list that is one argument, where clap would take a `Vec` for several.
#[derive(Clone)]
pub(crate) struct PassList(pub Vec<Pass>);

fn pass_list(list: &str) -> Result<PassList, UnknownPass> {
    Pass::parse_list(list).map(PassList)
}

fn passes_help() -> String {
    let rows: String =
        Pass::ALL.iter().map(|pass| format!("\n{pass:10}{}", pass.summary())).collect();
    format!("The passes to run, separated by commas, or `all` or `none`\n{rows}")
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Level {
    /// Slots, small copies and work within single blocks
    Fast,
    /// Everything
    Full,
}
