//! Text files, and messages that point into them.

use anyhow::{Context, Result, anyhow};
use std::fmt::Display;
use std::io::Read;
use std::path::Path;
use std::{fs, iter};

/// The most characters of one line that a message shows.
const EXCERPT_CHARS: usize = 200;

/// The text of an input file. Lines count from 1.
pub(crate) struct Source {
    /// What messages call it.
    pub name: String,
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    /// Reads `path`, or `stdin` if that is `-`.
    pub(crate) fn read(path: &Path, stdin: &mut dyn Read) -> Result<Self> {
        let (name, bytes) = if path == "-" {
            let mut bytes = Vec::new();
            ("<stdin>".into(), stdin.read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (path.display().to_string(), fs::read(path))
        };
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        // A byte-order mark selects UTF-16 instead.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Ok(Self::new(name, text.replace("\r\n", "\n").replace('\r', "\n")))
    }

    pub(crate) fn new(name: String, text: String) -> Self {
        let after_newlines = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = iter::once(0).chain(after_newlines).collect();
        Self { name, text, line_starts }
    }

    /// The number of the line that holds this byte.
    pub(crate) fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// A line without the space around it; empty if there is no such line.
    pub(crate) fn line(&self, number: usize) -> &str {
        let Some(&start) = self.line_starts.get(number.wrapping_sub(1)) else { return "" };
        let end = self.line_starts.get(number).copied().unwrap_or(self.text.len());
        self.text[start..end].trim()
    }

    /// A line, cut short and made harmless to a terminal.
    pub(crate) fn shown(&self, number: usize) -> String {
        let mut chars = self.line(number).chars().map(|c| if c.is_control() { ' ' } else { c });
        let start: String = chars.by_ref().take(EXCERPT_CHARS).collect();
        start + if chars.next().is_some() { "..." } else { "" }
    }

    /// A line with its number.
    pub(crate) fn excerpt(&self, number: usize) -> String {
        format!("{number:>6} | {}", self.shown(number))
    }

    /// An error that names a line and shows it.
    pub(crate) fn error(&self, line: usize, message: impl Display) -> anyhow::Error {
        anyhow!("{}:{line}: {message}\n{}", self.name, self.excerpt(line))
    }
}
