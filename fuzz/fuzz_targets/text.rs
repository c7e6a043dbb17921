//! Whatever its input, `memopt` must not panic. What it accepts, it must optimize to valid CLIF
//! that it can read back.

#![no_main]

use clif_memopt_cli::{Streams, execute};

const OPTIONS: [&str; 4] =
    ["", "--inline --facts libc", "--libcalls --facts libc --facts objc", "--level fast --explain"];

/// The command's output, or its error messages.
fn memopt(words: &str, mut stdin: &[u8]) -> Result<Vec<u8>, String> {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let streams = Streams { stdin: &mut stdin, stdout: &mut stdout, stderr: &mut stderr };
    let status = execute(["memopt"].into_iter().chain(words.split_whitespace()), streams);
    let messages = String::from_utf8_lossy(&stderr).into_owned();
    assert!(status == 0 || status == 1 && !messages.is_empty(), "status {status}: {messages}");
    if status == 0 { Ok(stdout) } else { Err(messages) }
}

// The command catches Cranelift's panics, at which libFuzzer's hook would abort.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |text: &[u8]| {
    // The length picks the options, so that any CLIF file is a seed.
    let options = format!("- --threads 1 --target x86_64 {}", OPTIONS[text.len() % OPTIONS.len()]);
    if memopt(&format!("opt {options} --fuel 0"), text).is_ok() {
        let output = memopt(&format!("opt {options} --verify-passes"), text).unwrap();
        memopt("opt - --threads 1 --target x86_64 --passes none", &output).unwrap();
        // Mutated flags are often false in ways that no run shows, so a failed check proves nothing.
        _ = memopt(&format!("check {options} --inputs 2"), text);
    }
});
