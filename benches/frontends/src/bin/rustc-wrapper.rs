//! Stands in for rustc, and chooses its back end by `CLIF_MEMOPT`. `cargo xtask rustc` puts it
//! beside the compiler and the back end, where it looks for them.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::UNIX_EPOCH;
use std::{env, fs};

const VARIABLE: &str = "CLIF_MEMOPT";
const ARMS: [&str; 5] = ["off", "fast", "default", "inlining", "llvm"];

fn main() -> ExitCode {
    compile().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn compile() -> io::Result<ExitCode> {
    let arm = env::var_os(VARIABLE).map(|arm| arm.to_string_lossy().into_owned());
    if let Some(unknown) = arm.as_deref().filter(|arm| !ARMS.contains(arm)) {
        let known = ARMS.join(", ");
        return Err(io::Error::other(format!("{VARIABLE} is `{unknown}`; it may be {known}")));
    }
    let wrapper = env::current_exe()?;
    let mut rustc = Command::new(wrapper.with_file_name("root/usr/bin/rustc"));
    if arm.as_deref() != Some("llvm") {
        let (library, mut option) =
            (wrapper.with_file_name("cranelift.so"), OsString::from("-Zcodegen-backend="));
        option.push(&library);
        // With this, cargo runs rustc again when the back end has changed.
        rustc.arg(option).arg("-Zbinary-dep-depinfo");
        // rustc's incremental cache heeds this option, which otherwise only reaches LLVM.
        let built = library.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        rustc.arg(format!("-Cpasses={}-{}", arm.as_deref().unwrap_or("default"), built.as_secs()));
    }
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let status = rustc.args(&arguments).env("RUSTC_BOOTSTRAP", "1").status()?;
    let code =
        status.code().ok_or_else(|| io::Error::other(format!("rustc ended with {status}")))?;

    // With this, cargo runs rustc again when the variable has changed.
    if let Some(path) = dependency_file(&arguments).filter(|path| code == 0 && path.exists()) {
        let value = arm.map(|arm| format!("={arm}")).unwrap_or_default();
        writeln!(fs::File::options().append(true).open(path)?, "# env-dep:{VARIABLE}{value}")?;
    }
    Ok(ExitCode::from(code as u8))
}

/// Where rustc lists what it read, given arguments in the form that cargo uses.
fn dependency_file(arguments: &[OsString]) -> Option<PathBuf> {
    let value = |option| arguments.iter().skip_while(|it| *it != option).nth(1);
    let suffix = arguments.iter().find_map(|it| it.to_str()?.strip_prefix("extra-filename="));
    let name = format!("{}{}.d", value("--crate-name")?.to_str()?, suffix.unwrap_or_default());
    Some(PathBuf::from(value("--out-dir")?).join(name))
}
