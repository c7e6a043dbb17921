//! Frontends seldom name their functions, so `Function::display` prints them all as `u0:0`.

use super::Program;
use crate::backend::link;
use clif_memopt::{Facts, Symbol};
use cranelift_codegen::ir::{ExternalName, UserFuncName};
use std::collections::HashMap;

pub(crate) const DUMP_ADVICE: &str =
    "`dump_to` on an `OptimizingModule` or `Optimizer` writes a file with all the names";

impl Program {
    /// What is lost because several functions have one name, if anything is.
    pub(crate) fn cost_of_repeated_names(&self, facts: &Facts) -> Option<String> {
        if self.dump.is_some() {
            return None;
        }
        let mut counts = HashMap::<_, usize>::new();
        for parsed in &self.functions {
            *counts.entry(link::defined_symbol(&parsed.func)).or_default() += 1;
        }
        let count_of = |func| counts[&link::defined_symbol(func)];
        let mut repeated = self.functions.iter().map(|it| &it.func).filter(|it| count_of(it) > 1);
        let first = repeated.clone().next()?;

        // A call by number may be meant for any function that has lost its own.
        let has_lost_numbers = repeated.clone().any(|it| matches!(it.name, UserFuncName::User(_)));
        let imports = self.functions.iter().flat_map(|parsed| {
            parsed.func.dfg.ext_funcs.values().map(|it| (&parsed.func.params, &it.name))
        });
        let mut misses = imports.filter(|&(params, name)| {
            match link::used_symbol(params, name).and_then(|symbol| counts.get(&symbol)) {
                Some(&count) => count > 1,
                None => has_lost_numbers && matches!(name, ExternalName::User(_)),
            }
        });
        let cost = if repeated.any(|it| facts.of(&Symbol::from(&it.name)).is_some()) {
            "the facts about a repeated name apply to all who have it"
        } else if misses.next().is_some() {
            "calls cannot find them, and get no summaries or inlining"
        } else if has_lost_numbers && *facts != Facts::default() {
            "facts cannot find them"
        } else {
            return None;
        };
        let (file, count, name) = (&self.source.name, count_of(first), &first.name);
        Some(format!("{file}: {count} functions are called {name}, so {cost}; {DUMP_ADVICE}"))
    }
}
