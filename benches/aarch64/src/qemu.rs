//! Counts executed instructions from qemu's log, which lists each block when it is translated and
//! names it each time that it runs.

use anyhow::{Context, Result, ensure};
use bench_harness::{INSTRUCTIONS, Sample};
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

pub(crate) const PROGRAM: &str = "qemu-aarch64";

pub(crate) fn count(executable: &Path) -> Result<Sample> {
    let mut qemu = Command::new(PROGRAM);
    qemu.args(["-d", "in_asm,exec,nochain"]).arg(executable);
    let mut qemu = qemu.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let instructions = tally(BufReader::new(qemu.stderr.take().context("qemu has no log")?));
    let output = qemu.wait_with_output()?;
    let instructions = instructions?;
    ensure!(output.status.success(), "{} ended with {}", executable.display(), output.status);
    Ok(Sample::with_output(output.stdout).metric(INSTRUCTIONS, instructions as f64))
}

/// A block runs straight after its listing, and its `Trace` line is the same every time.
fn tally(log: impl BufRead) -> Result<u64> {
    let (mut lengths, mut listed, mut total) = (HashMap::new(), 0, 0);
    for line in log.lines() {
        let line = line?;
        if line.starts_with("0x") {
            listed += 1;
        } else if line.starts_with("Trace") {
            if listed > 0 {
                lengths.insert(line.clone(), std::mem::take(&mut listed));
            }
            total += lengths.get(&line).with_context(|| format!("no listing for `{line}`"))?;
        }
        ensure!(!line.starts_with("OBJD"), "this qemu was built without a disassembler");
    }
    Ok(total)
}

#[test]
fn each_run_of_a_block_counts_its_length() -> Result<()> {
    let log = "IN: f\n0x10:  nop\n0x14:  b 0x20\n\nTrace 0: A [10] f\n\
               IN: g\n0x20:  b 0x10\n\nTrace 0: B [20] g\n\
               Trace 0: A [10] f\n";
    assert_eq!(tally(log.as_bytes())?, 5);
    assert!(tally(&b"Trace 0: A [10] f\n"[..]).is_err());
    Ok(())
}
