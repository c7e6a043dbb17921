//! What a test expects of the output.

use anyhow::{Context, Result, anyhow, ensure};
use clif_memopt::{Rule, Stats};
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_reader::{RunCommand, parse_run_command};
use filecheck::{CheckerBuilder, NO_VARIABLES};

#[derive(Default)]
pub(crate) struct Expectations {
    pub(crate) fires: Vec<Rule>,
    pub(crate) never: Vec<Rule>,
    pub(crate) runs: Vec<RunCommand>,
    left: Vec<(String, u64)>,
    remarks: Vec<String>,
    patterns: Vec<String>,
}

fn rules(names: &str) -> Result<Vec<Rule>> {
    let find = |name| Rule::ALL.iter().copied().find(|it| it.name() == name);
    names.split_whitespace().map(|it| find(it).with_context(|| format!("no rule {it}"))).collect()
}

impl Expectations {
    pub(crate) fn add(&mut self, func: &Function, word: &str, rest: &str) -> Result<()> {
        let line = format!("{word}: {rest}");
        match word {
            "fires" => self.fires.extend(rules(rest)?),
            "never" => self.never.extend(rules(rest)?),
            "remark" => self.remarks.push(rest.into()),
            "run" => self.runs.extend(parse_run_command(&line, &func.signature)?),
            "left" => {
                for pair in rest.split_whitespace() {
                    let (what, count) = pair.split_once('=').context("expected NAME=COUNT")?;
                    self.left.push((what.into(), count.parse()?));
                }
            }
            _ => {
                ensure!(CheckerBuilder::new().directive(&line)?, "unknown directive");
                self.patterns.push(line);
            }
        }
        Ok(())
    }

    pub(crate) fn check(&self, output: &Function, stats: &Stats) -> Result<()> {
        for &rule in &self.fires {
            ensure!(stats.count(rule) > 0, "{rule} did not fire");
        }
        for &rule in &self.never {
            ensure!(stats.count(rule) == 0, "{rule} fired");
        }
        for (what, expected) in &self.left {
            let found = count(output, what)?;
            ensure!(found == *expected, "expected {what}={expected}, found {found}");
        }
        let remarks: Vec<_> = stats.remarks().iter().map(|it| it.kind.to_string()).collect();
        for text in &self.remarks {
            ensure!(remarks.iter().any(|it| it.contains(text)), "no `{text}` in {remarks:#?}");
        }
        let checker = CheckerBuilder::new().text(&self.patterns.join("\n"))?.finish();
        let matches = checker.check(&output.to_string(), NO_VARIABLES)?;
        ensure!(matches, "the output does not match {:#?}", self.patterns);
        Ok(())
    }
}

fn count(func: &Function, what: &str) -> Result<u64> {
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    let opcodes = insts.map(|inst| func.dfg.insts[inst].opcode());
    let count = match what {
        "frame" => return Ok(func.sized_stack_slots.values().map(|it| u64::from(it.size)).sum()),
        "block" => func.layout.blocks().count(),
        "load" => opcodes.filter(|it| it.can_load()).count(),
        "store" => opcodes.filter(|it| it.can_store()).count(),
        "call" => opcodes.filter(|it| it.is_call()).count(),
        _ => {
            let wanted: Opcode = what.parse().map_err(|_| anyhow!("no opcode {what}"))?;
            opcodes.filter(|&it| it == wanted).count()
        }
    };
    Ok(count as u64)
}
