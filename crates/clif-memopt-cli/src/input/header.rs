//! The `test`, `set` and `target` lines at the top of a file test.
//!
//! Cranelift's reader would turn them into finished ISAs, where a setting that was written
//! cannot be told from a default. We need the difference to put our own defaults underneath.

use super::Source;
use anyhow::Result;

/// A word such as `has_avx` or `opt_level=speed`.
pub(super) struct Setting<'a> {
    pub line: usize,
    pub text: &'a str,
}

pub(super) struct TargetLine<'a> {
    pub line: usize,
    pub triple: &'a str,
    pub settings: Vec<Setting<'a>>,
}

#[derive(Default)]
pub(super) struct Header<'a> {
    /// From the `set` lines. Each applies to the `target` lines below it.
    pub settings: Vec<Setting<'a>>,
    pub targets: Vec<TargetLine<'a>>,
    /// Whether it says `test run`, which makes the host's calling convention the default.
    pub is_run_test: bool,
}

/// Returns the header, and the text with its lines left empty.
pub(super) fn split(source: &Source) -> Result<(Header<'_>, String)> {
    let mut header = Header::default();
    let (mut rest, mut consumed) = (String::with_capacity(source.text.len()), 0);
    for (line, text) in (1..).zip(source.text.split_inclusive('\n')) {
        let code = text.split([';', '\n']).next().unwrap_or(text);
        let mut words = code.split_whitespace();
        let setting = |text| Setting { line, text };
        match words.next() {
            Some("set") => header.settings.extend(words.map(setting)),
            Some("target") => {
                let triple = words.next().ok_or_else(|| source.error(line, "expected a triple"))?;
                let settings = words.map(setting).collect();
                header.targets.push(TargetLine { line, triple, settings });
            }
            Some("test") => header.is_run_test |= words.next() == Some("run"),
            None | Some("feature") => rest.push_str(code),
            Some(_) => break,
        }
        rest.push_str(&text[code.len()..]);
        consumed += text.len();
    }
    rest.push_str(&source.text[consumed..]);

    if let (Some(setting), Some(target)) = (header.settings.last(), header.targets.last())
        && setting.line > target.line
    {
        return Err(source.error(setting.line, "`set` has no effect below the last `target` line"));
    }
    Ok((header, rest))
}
