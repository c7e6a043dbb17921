//! The command line's grammar. The doc comments are the text of `--help`.

use crate::explain::Filter;
use crate::facts::MemorySpec;
use crate::input::target;
use clap::{Args, Parser, Subcommand, ValueEnum};
use clif_memopt::{Pass, UnknownPass};
use std::num::NonZeroUsize;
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
    /// JIT-compile each file and run its `; run:` lines
    Run {
        /// The CLIF files, or `-` for standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// Fail a line that runs for longer; 0 means no limit
        #[arg(long, value_name = "SECONDS", default_value = "60")]
        timeout: u32,
        #[command(flatten)]
        options: Options,
    },
    /// Compare each function with its optimized form, on generated inputs
    Check {
        /// The CLIF files, or `-` for standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        sampling: Sampling,
        #[command(flatten)]
        options: Options,
    },
    /// Write an HTML page that shows each function before and after, with reasons
    Report {
        /// The CLIF file, or `-` for standard input
        input: PathBuf,
        /// The page to write
        #[arg(short, long, value_name = "OUT.html")]
        output: PathBuf,
        #[command(flatten)]
        options: Options,
    },
}

/// Which inputs `check` tries.
#[derive(Args)]
pub(crate) struct Sampling {
    /// How many inputs with defined behaviour to try on each function
    #[arg(long, value_name = "N", default_value = "64")]
    pub inputs: NonZeroUsize,
    /// Each seed gives other inputs
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,
}

/// What a dump can say too. Whatever is not given keeps the dump's value, or the library's default.
#[derive(Args, Clone)]
pub(crate) struct Settings {
    /// The passes to run, separated by commas, or `all` or `none` [default: all]
    #[arg(long, value_name = "LIST", value_parser = pass_list)]
    #[arg(long_help = passes_help(), help_heading = "Optimizer")]
    pub passes: Option<PassList>,
    /// How much compile time to spend [default: full]
    #[arg(long, value_enum, help_heading = "Optimizer")]
    pub level: Option<Level>,
    /// Inline calls to functions of the same file wherever that pays
    #[arg(long, overrides_with_all = ["inline", "no_inline"], help_heading = "Optimizer")]
    pub inline: bool,
    /// Inline no call at all
    #[arg(long, overrides_with_all = ["inline", "no_inline"], help_heading = "Optimizer")]
    pub no_inline: bool,
    /// Infer nothing about the file's functions for their callers
    #[arg(long, help_heading = "Optimizer")]
    pub no_summaries: bool,

    /// Facts about callees and memory: a preset or a file; repeatable
    #[arg(long, value_name = "libc|objc|FILE.toml", help_heading = "Promises")]
    pub facts: Vec<PathBuf>,
    /// An alias region's id means the same memory in every function
    #[arg(long, help_heading = "Promises")]
    pub module_wide_regions: bool,
    /// A source location means the same in every function, so inlined code keeps its own
    #[arg(long, help_heading = "Promises")]
    pub module_wide_source_locations: bool,
    /// Plain accesses may be optimized even where Cranelift would make them all, as at `opt_level=none`
    #[arg(long, help_heading = "Promises")]
    pub optimize_visible_memory: bool,
    /// The code will be linked with `memcpy`, `memmove` and `memset`
    #[arg(long, help_heading = "Promises")]
    pub libcalls: bool,
    /// The memory that is looked at after a trap: `anything`, `nothing` or region ids [default: anything]
    #[arg(long, value_name = "MEMORY", help_heading = "Promises")]
    pub visible_after_trap: Option<MemorySpec>,

    /// Stop after this many rewrites in each file
    #[arg(long, value_name = "N", help_heading = "Diagnostics")]
    pub fuel: Option<u64>,
    /// Run Cranelift's verifier after each pass
    #[arg(long, help_heading = "Diagnostics")]
    pub verify_passes: bool,
}

/// What all commands accept.
#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    pub settings: Settings,
    /// The functions that must exist; the others become local, and are dropped unless reached
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = "Optimizer")]
    pub export: Option<Vec<String>>,
    /// How many threads to use [default: one per CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    #[arg(help_heading = "Optimizer")]
    pub threads: Option<u16>,

    /// The target, in place of the file's `target` lines [default: this host]
    #[arg(long, value_name = "TRIPLE", value_parser = target::parse, help_heading = "Cranelift")]
    pub target: Option<Triple>,
    /// A Cranelift setting, such as `has_avx=false`; repeatable
    #[arg(long = "set", value_name = "NAME=VALUE", help_heading = "Cranelift")]
    pub cranelift_settings: Vec<String>,

    /// Count loads, stores, calls, frame bytes and code bytes, before and after
    #[arg(long, help_heading = "Diagnostics")]
    pub stats: bool,
    /// Say what was done, why the rest was left alone, and what would help
    #[arg(long, value_enum, value_name = "FORMAT", help_heading = "Diagnostics")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "text")]
    pub explain: Option<Format>,
    /// Explain only the function with this name, or else those that have it in theirs; repeatable
    #[arg(long, value_name = "NAME", help_heading = "Diagnostics")]
    pub explain_function: Vec<String>,
    /// Explain only these: `applied`, `kept`, `skipped`, `all`, or the names of rules or obstacles
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', help_heading = "Diagnostics")]
    #[arg(value_parser = Filter::parse_kind)]
    pub explain_kind: Vec<String>,
    /// Write the explanations here, or to standard output for `-`, instead of to standard error
    #[arg(long, value_name = "FILE", requires = "explain", help_heading = "Diagnostics")]
    pub explain_output: Option<PathBuf>,
    /// Print the seconds that were spent
    #[arg(long, help_heading = "Diagnostics")]
    pub time: bool,
}

impl Options {
    /// How to explain. A filter alone asks for text.
    pub(crate) fn explain_format(&self) -> Option<Format> {
        let has_filter = !self.explain_function.is_empty() || !self.explain_kind.is_empty();
        self.explain.or(has_filter.then_some(Format::Text))
    }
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
    format!("The passes to run, separated by commas, or `all` or `none` [default: all]\n{rows}")
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Level {
    /// Slots, small copies and work within single blocks
    Fast,
    /// Everything
    Full,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    /// With excerpts from the input
    Text,
    /// One line for each file
    Json,
}
