//! Records what an optimizer or a module is given, for the `memopt` command to replay.
//!
//! A dump is a CLIF file. What CLIF cannot say is in comments that start with `;!`, each of which
//! is one line of TOML and stands for one call. They are described in `docs/command-line.md`.

#[cfg(feature = "module")]
mod module;
mod settings;
mod toml;

use crate::{Config, Definition, Emit, ReadableWriter, Symbol};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Display;
use cranelift_codegen::ir::{UserExternalName, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::Value;
use cranelift_codegen::{CodegenError, CodegenResult};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use toml::{Table, list, string};

/// Raised when an older `memopt` would misread a dump.
const VERSION: u32 = 1;

/// The call that takes the bodies above it.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "module"), expect(dead_code, reason = "some are a module's calls"))]
pub(crate) enum Run {
    Function,
    Batch,
    Reachable,
    Import,
}

pub(crate) struct Dump {
    file: File,
    path: PathBuf,
    /// Waits for a call that can report an error.
    pending: String,
    /// The `set` and `target` lines, once they are known.
    header: Option<String>,
    #[cfg(feature = "module")]
    declared: module::Declared,
}

impl Dump {
    pub(crate) fn create(path: &Path, is_module: bool, config: &Config) -> io::Result<Self> {
        let file = File::create(path)
            .map_err(|error| io::Error::new(error.kind(), failure(path, &error)))?;
        let mut dump = Self {
            file,
            path: path.into(),
            pending: String::new(),
            header: None,
            #[cfg(feature = "module")]
            declared: module::Declared::default(),
        };
        let of = string(if is_module { "module" } else { "optimizer" });
        dump.line("dump", Table::new().with("version", VERSION).with("of", of));
        dump.config(config);
        Ok(dump)
    }

    pub(crate) fn too_late() -> io::Error {
        io::Error::other("a dump must begin before anything that it would have to record")
    }

    pub(crate) fn config(&mut self, config: &Config) {
        self.line("options", list(settings::options(config).iter().map(|it| string(it))));
        for (key, value) in settings::facts(&config.facts) {
            self.line(&format!("facts.{key}"), value);
        }
    }

    pub(crate) fn refuel(&mut self) {
        self.line("refuel", true);
    }

    pub(crate) fn name(&mut self, user: &UserExternalName, name: &str) {
        self.line(
            "bind",
            Table::new().with("id", string(&user.to_string())).with("name", string(name)),
        );
    }

    pub(crate) fn body(&mut self, isa: &dyn TargetIsa, definition: &Definition) {
        self.target(isa);
        let &Definition { ref func, ref symbol, is_final, emit, facts } = definition;
        let emit = match emit {
            Emit::Always => None,
            Emit::IfReached => Some("if_reached"),
            Emit::Never => Some("never"),
        };
        // The text leaves out unused entities, which count in budgets and in the new ones' numbers.
        let counts = [func.dfg.num_insts(), func.dfg.num_values(), func.dfg.num_blocks()];
        let table = Table::new()
            .with("of", settings::symbol(symbol))
            .with("entities", list(counts))
            .with_some("replaceable", (!is_final).then_some(true))
            .with_some("emit", emit.map(string))
            .with_some("value_labels", func.dfg.values_labels.as_ref().map(|_| true))
            .with_some("facts", facts.map(settings::function));
        self.pending.push('\n');
        self.line("body", table);

        let mut func = (*func).clone();
        let is_word = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        func.name = match symbol {
            Symbol::User(user) => UserFuncName::User(user.clone()),
            Symbol::Name(name) if is_word(name) => UserFuncName::testcase(name),
            _ => UserFuncName::default(),
        };
        self.pending.push_str(&ReadableWriter::print(&func));
    }

    /// Records a call that cannot fail.
    pub(crate) fn note_run(&mut self, run: Run) {
        let name = match run {
            Run::Function => "function",
            Run::Batch => "batch",
            Run::Reachable => "reachable",
            Run::Import => "import",
        };
        self.line("run", string(name));
    }

    /// Records a call before it is made, so that the file can reproduce a crash.
    pub(crate) fn run(&mut self, run: Run) -> CodegenResult<()> {
        self.note_run(run);
        self.flush()
    }

    fn flush(&mut self) -> CodegenResult<()> {
        let written = self.file.write_all(core::mem::take(&mut self.pending).as_bytes());
        written.map_err(|error| CodegenError::Unsupported(failure(&self.path, &error)))
    }

    /// A CLIF file has one target, so a second can only be reported.
    fn target(&mut self, isa: &dyn TargetIsa) {
        let words = |values: Vec<Value>| values.iter().map(|it| format!(" {it}")).collect();
        let [shared, own]: [String; 2] = [isa.flags().iter().collect(), isa.isa_flags()].map(words);
        let header = format!("set{shared}\ntarget {}{own}\n", isa.triple());
        match &self.header {
            None => self.pending.push_str(self.header.insert(header)),
            Some(first) if *first != header => self.line("other_target", true),
            Some(_) => {}
        }
    }

    fn line(&mut self, key: &str, value: impl Display) {
        self.pending.push_str(&format!(";! {key} = {value}\n"));
    }
}

fn failure(path: &Path, error: &io::Error) -> String {
    format!("cannot write the dump {}: {error}", path.display())
}
