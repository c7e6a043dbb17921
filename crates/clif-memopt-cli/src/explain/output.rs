//! `--explain`, as text and as JSON.

use super::trials::obstacle;
use super::{Explanation, Findings, Place, Summary, title};
use crate::args::Format;
use anyhow::Result;
use clif_memopt::{Obstacle, Remark};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};

/// Raised when a key of the JSON goes away or changes its meaning.
const JSON_VERSION: u32 = 1;
/// Without a filter, a file with more remarks than this gets a sample, with two of each cause.
const MOST_REMARKS: usize = 200;
const SAMPLE: usize = 10;

#[derive(Serialize)]
struct FileEntry<'a> {
    version: u32,
    file: &'a str,
    summary: &'a Summary,
    functions: Vec<FunctionEntry>,
}

#[derive(Serialize)]
struct FunctionEntry {
    name: String,
    line: usize,
    remarks: Vec<Explanation>,
}

/// Writes the findings on one file. JSON takes one line.
pub(crate) fn write(out: &mut dyn Write, format: Format, findings: &Findings) -> Result<()> {
    match format {
        Format::Text => write_text(out, findings)?,
        Format::Json => writeln!(out, "{}", serde_json::to_string(&file_entry(findings))?)?,
    }
    Ok(())
}

fn file_entry<'a>(findings: &'a Findings) -> FileEntry<'a> {
    let Findings { program, optimized, filter, summary, .. } = findings;
    let functions = filter.functions.iter().map(|&at| FunctionEntry {
        name: program.functions[at].func.name.to_string(),
        line: program.functions[at].line,
        remarks: filter.of(&optimized[at]).map(|it| findings.explain(at, it)).collect(),
    });
    FileEntry {
        version: JSON_VERSION,
        file: &program.source.name,
        summary,
        functions: functions.collect(),
    }
}

fn write_text(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    writeln!(out, "{}: {}", findings.program.source.name, findings.summary)?;
    let mut remarks: Vec<_> = findings.filter.all(findings.optimized).collect();
    let count = remarks.len();
    if count > MOST_REMARKS && !findings.filter.is_given {
        // What can be helped comes first, then slots that escape, since they hold up much else.
        let rank = |&(at, it): &(usize, &Remark)| {
            let escapes = matches!(obstacle(it), Some(Obstacle::KeptByCallee | Obstacle::Escapes));
            Reverse((findings.trials.remedy(at, it).is_some(), it.loop_depth, escapes))
        };
        remarks.retain(|it| obstacle(it.1).is_some());
        remarks.sort_by_cached_key(rank);
        let mut counts = HashMap::<_, usize>::new();
        remarks
            .retain(|it| *counts.entry(obstacle(it.1)).and_modify(|it| *it += 1).or_default() < 2);
        remarks.truncate(SAMPLE);
    }
    remarks.iter().try_for_each(|&(at, remark)| write_remark(out, findings, at, remark))?;
    if remarks.len() < count {
        writeln!(
            out,
            "\nThat was {} of {count} remarks. Choose others with `--explain-function NAME` or \
             `--explain-kind KIND`, where a kind is a word in brackets, `kept`, `applied` or `all`.",
            remarks.len()
        )?;
    }
    Ok(())
}

fn write_remark(
    out: &mut dyn Write,
    findings: &Findings,
    at: usize,
    remark: &Remark,
) -> io::Result<()> {
    let excerpt = |place: &Place| {
        format!("{:>6} | {}", place.line.map_or("new".into(), |it| it.to_string()), place.shown)
    };
    let (function, it) = (&findings.program.functions[at], findings.explain(at, remark));
    let (file, line) = (&findings.program.source.name, it.subject.line.unwrap_or(function.line));
    writeln!(out, "{file}:{line}: {}: {} [{}]", title(&function.func.name), it.message, it.name)?;
    writeln!(out, "{}", excerpt(&it.subject))?;
    if let Some(blocker) = &it.blocker {
        writeln!(out, "  blocked by:\n{}", excerpt(blocker))?;
    }
    if let Some(remedy) = &it.remedy {
        writeln!(out, "  help: {remedy}")?;
    }
    Ok(())
}
