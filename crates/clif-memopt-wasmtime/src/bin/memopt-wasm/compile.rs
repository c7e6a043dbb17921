//! `memopt-wasm compile`.

use crate::output::{overwrites, write};
use crate::setup::{Setup, Source};
use std::path::PathBuf;
use std::process::ExitCode;
use wasmtime::CodeHint;
use wasmtime::error::{Context, Result, ensure, format_err};

#[derive(clap::Args)]
pub(crate) struct Compile {
    /// A .wasm or .wat file
    module: PathBuf,

    /// Where to write the result [default: the module's name with .cwasm, in this folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Write each function's CLIF to this folder, as it is after Cranelift's own passes
    #[arg(long, value_name = "FOLDER")]
    emit_clif: Option<PathBuf>,

    #[command(flatten)]
    setup: Setup,
}

impl Compile {
    pub(crate) fn execute(mut self) -> Result<ExitCode> {
        let source = Source::read(&self.module)?;
        let output = self.output.unwrap_or_else(|| {
            PathBuf::from(self.module.file_name().unwrap_or_default()).with_extension("cwasm")
        });
        let is_input = overwrites(&output, &self.module);
        ensure!(!is_input, "{} is the input; choose another output with -o", output.display());

        let mut config = self.setup.config()?;
        if let Some(folder) = &self.emit_clif {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
            config.emit_clif(folder);
        }
        let artifact =
            source.compile(&self.setup.engine(&config)?, |builder| match builder.hint() {
                Some(CodeHint::Component) => builder.compile_component_serialized(),
                _ => builder.compile_module_serialized(),
            })?;
        write(&output, &artifact, &mut std::io::stdout()).map_err(|it| format_err!("{it:#}"))?;
        self.setup.report(None);
        Ok(ExitCode::SUCCESS)
    }
}
