//! `--explain-function` and `--explain-kind`.

use super::{label, title};
use crate::args::Options;
use crate::input::Program;
use crate::session::Optimized;
use anyhow::{Result, ensure};
use clif_memopt::{Obstacle, Remark, Rule};

pub(crate) struct Filter {
    /// The indices of the chosen functions, among those that are compiled.
    pub functions: Vec<usize>,
    kinds: Vec<String>,
    /// Whether the user has said what to show, and so gets all of it.
    pub is_given: bool,
}

impl Filter {
    pub(super) fn new(
        options: &Options,
        program: &Program,
        optimized: &[Optimized],
    ) -> Result<Self> {
        let names: Vec<_> = program.functions.iter().map(|it| it.func.name.to_string()).collect();
        let mut is_chosen = vec![options.explain_function.is_empty(); names.len()];
        for wanted in &options.explain_function {
            let is_exact =
                |name: &String| name.trim_start_matches('%') == wanted.trim_start_matches('%');
            let has_exact = names.iter().any(is_exact);
            let matches =
                |name| if has_exact { is_exact(name) } else { title(name).contains(wanted) };
            ensure!(
                names.iter().any(matches),
                "--explain-function: no function of {} has `{}` in its name",
                program.source.name,
                wanted.escape_debug()
            );
            is_chosen.iter_mut().zip(&names).for_each(|(is, name)| *is |= matches(name));
        }
        Ok(Self {
            functions: (0..names.len())
                .filter(|&it| is_chosen[it] && optimized[it].is_emitted)
                .collect(),
            kinds: options.explain_kind.clone(),
            is_given: !options.explain_function.is_empty() || !options.explain_kind.is_empty(),
        })
    }

    /// The chosen remarks on one function.
    pub(crate) fn of<'a>(&self, function: &'a Optimized) -> impl Iterator<Item = &'a Remark> {
        function.stats.remarks().iter().filter(|remark| {
            self.kinds.is_empty() || {
                let (kind, name) = label(&remark.kind);
                self.kinds.iter().any(|it| ["all", kind, &name].contains(&it.as_str()))
            }
        })
    }

    /// All the chosen remarks, each with its function's index.
    pub(crate) fn all<'a>(
        &self,
        optimized: &'a [Optimized],
    ) -> impl Iterator<Item = (usize, &'a Remark)> {
        self.functions.iter().flat_map(move |&at| self.of(&optimized[at]).map(move |it| (at, it)))
    }

    /// Checks a value of `--explain-kind`.
    pub(crate) fn parse_kind(kind: &str) -> Result<String, String> {
        let obstacles = Obstacle::ALL.iter().map(|it| it.name());
        let rules = Rule::ALL.iter().map(|it| it.name());
        let mut known =
            ["all", "applied", "kept", "skipped"].into_iter().chain(obstacles.clone()).chain(rules);
        if known.any(|it| it == kind) {
            return Ok(kind.into());
        }
        let obstacles = obstacles.collect::<Vec<_>>().join(", ");
        Err(format!("expected all, applied, kept, skipped, a rule's name, or one of: {obstacles}"))
    }
}
