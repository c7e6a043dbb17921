//! The tests that the back end's maintainers run: its examples, and the standard library's tests.

use super::toolchain::find;
use super::{Backend, Profile};
use crate::{Arm, Verdicts, cache, cargo};
use anyhow::Result;
use bench_harness::tools::run;
use std::path::PathBuf;
use std::process::Command;

/// Libraries, which come first because some examples use them.
const LIBRARIES: [&str; 2] = ["mini_core", "example"];

/// The examples that run on x86-64 Linux, and the arguments that they expect.
const EXAMPLES: [(&str, &[&str]); 9] = [
    ("arbitrary_self_types_pointers_and_wrappers", &[]),
    ("dst-field-align", &[]),
    ("float-minmax-pass", &[]),
    ("gen_block_iterate", &[]),
    ("issue-72793", &[]),
    ("mini_core_hello_world", &["abc", "bcd"]),
    ("std_example", &["arg"]),
    ("subslice-patterns-const-eval", &[]),
    ("track-caller-attribute", &[]),
];

impl Backend {
    /// Builds the examples with debug information and Cranelift's verifier, and runs them.
    pub fn test_examples(&self, profile: Profile, arm: Arm) -> Result<Verdicts> {
        let (source, out) = (self.toolchain.backend_source()?, tempfile::tempdir()?);
        let compile = |name: &str, crate_type: &str| {
            let mut rustc = Command::new(&self.wrapper);
            arm.select(&mut rustc).env("CG_CLIF_ENABLE_VERIFIER", "1").current_dir(&source);
            rustc.arg(format!("example/{name}.rs")).args(["--crate-type", crate_type]);
            rustc.args(["--edition=2024", "--cap-lints=allow", "-g", "-Cpanic=abort"]);
            rustc.args((profile == Profile::Release).then_some("-O"));
            run(rustc.arg("-L").arg(out.path()).arg("--out-dir").arg(out.path()))
        };
        let mut verdicts = Verdicts::default();
        let mut note = |name: &str, result: Result<_>| {
            verdicts.add(name.to_owned(), result.map(drop).map_err(|error| format!("{error:#}")));
        };
        for name in LIBRARIES {
            note(name, compile(name, "lib"));
        }
        for (name, arguments) in EXAMPLES {
            let mut example = Command::new(out.path().join(name));
            note(name, compile(name, "bin").and_then(|_| run(example.args(arguments))));
        }
        Ok(verdicts)
    }

    /// Builds coretests and alloctests with unwinding and debug information, and runs them.
    pub fn test_standard_library(&self, profile: Profile, arm: Arm) -> Result<Verdicts> {
        let library = self.patched_library()?;
        self.clean()?;
        let mut build = self.cargo("test", &library.join("Cargo.toml"), profile, arm);
        build.args(["--no-run", "--tests", "--package=coretests", "--package=alloctests"]);
        build.arg("--config").arg(format!("profile.{}.debug=1", profile.name()));
        // The folder's own configuration points cargo to the crates that come with it.
        build.current_dir(&library).env("CARGO_INCREMENTAL", "0");
        let mut verdicts = Verdicts::default();
        verdicts.run(&cargo::artifacts(&mut build)?, |tests| {
            tests.env("RUST_BACKTRACE", "0");
        })?;
        Ok(verdicts)
    }

    /// The standard library's source, without the tests that the back end leaves out.
    fn patched_library(&self) -> Result<PathBuf> {
        let library = self.toolchain.source()?.join("library");
        let patches = self.toolchain.backend_source()?.join("patches");
        cache::once(&library, || {
            for prefix in ["0027-sysroot_tests", "0028-sysroot_tests"] {
                let mut patch = Command::new("patch");
                patch.current_dir(&library).args(["--strip=1", "--batch", "--input"]);
                run(patch.arg(find(&patches, prefix, ".patch")?))?;
            }
            Ok(())
        })?;
        Ok(library)
    }
}
