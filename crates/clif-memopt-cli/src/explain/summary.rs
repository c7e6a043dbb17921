//! What was kept in a whole file, ranked by cause, and what would help.

use super::trials::{Change, Trials, obstacle};
use super::{Filter, LOOP_TRIPS, title, weight};
use crate::session::Optimized;
use clif_memopt::{Obstacle, Remark, RemarkKind, Symbol};
use cranelift_codegen::ir::entities::AnyEntity;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::hash::Hash;

const MOST_CAUSES: usize = 8;
const MOST_NAMES: usize = 3;
const LONGEST_NAME: usize = 60;

#[derive(Serialize)]
pub(crate) struct Summary {
    rewrites: usize,
    kept: Counts,
    /// The functions that were optimized less, or not at all, by the reason.
    skipped: Vec<(String, u64)>,
    causes: Vec<Cause>,
    remedies: Vec<Remedy>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    slots: usize,
    accesses: usize,
    calls: usize,
    weight: u64,
}

#[derive(Serialize)]
struct Cause {
    name: &'static str,
    message: &'static str,
    #[serde(flatten)]
    counts: Counts,
    /// Those that have the most weight.
    functions: Vec<String>,
    callees: Vec<String>,
}

#[derive(Serialize)]
struct Remedy {
    change: String,
    /// What would no longer be kept.
    #[serde(flatten)]
    counts: Counts,
    /// The text of a facts file.
    facts: Option<String>,
}

impl Counts {
    fn of<'a>(remarks: impl IntoIterator<Item = &'a Remark>) -> Self {
        let mut counts = Self::default();
        for remark in remarks {
            *match remark.subject {
                AnyEntity::StackSlot(_) => &mut counts.slots,
                _ if obstacle(remark).is_some_and(Obstacle::is_about_inlining) => &mut counts.calls,
                _ => &mut counts.accesses,
            } += 1;
            counts.weight += weight(remark.loop_depth);
        }
        counts
    }
}

impl Summary {
    pub(super) fn new(optimized: &[Optimized], filter: &Filter, trials: &Trials) -> Self {
        let all = || filter.all(optimized);
        let kept: Vec<_> = all().filter(|it| obstacle(it.1).is_some()).collect();
        // These are what a program is made of, and no change would remove them.
        let is_inherent =
            |it| matches!(it, Obstacle::Needed | Obstacle::NothingFound | Obstacle::NoBody);
        let causes = Obstacle::ALL.iter().filter(|&&it| !is_inherent(it)).map(|&cause| {
            let remarks =
                || kept.iter().map(|it| it.1).filter(move |it| obstacle(it) == Some(cause));
            let names = |name: fn(&Remark) -> Option<&Symbol>| {
                let weights = remarks().filter_map(|it| Some((name(it)?, weight(it.loop_depth))));
                ranked(weights).into_iter().take(MOST_NAMES).map(|it| short_name(it.0)).collect()
            };
            Cause {
                name: cause.name(),
                message: cause.reason(),
                counts: Counts::of(remarks()),
                functions: names(|it| Some(&it.function)),
                callees: names(|it| it.callee.as_ref()),
            }
        });
        let mut causes: Vec<_> = causes.filter(|it| it.counts.weight > 0).collect();
        causes.sort_by_key(|it| Reverse(it.counts.weight));

        let remedies = trials.all.iter().filter_map(|trial| {
            let (change, facts) = match &trial.change {
                Change::Option(switch) => (format!("`{}`", switch.option), None),
                Change::Borrowing(imports) => {
                    let names: Vec<_> = imports.iter().map(|it| short_name(&it.0)).collect();
                    (format!("describing {}", names.join(", ")), Some(facts_file(imports)))
                }
                Change::QuietImports | Change::DistinctParams => return None,
            };
            let resolved =
                kept.iter().filter(|(at, it)| trial.resolved.contains(&(*at, it.subject)));
            Some(Remedy { change, counts: Counts::of(resolved.map(|it| it.1)), facts })
        });
        let mut remedies: Vec<_> = remedies.filter(|it| it.counts.weight > 0).collect();
        remedies.sort_by_key(|it| Reverse(it.counts.weight));

        let skips = all().filter(|it| matches!(it.1.kind, RemarkKind::Skipped(_)));
        Self {
            rewrites: all().filter(|it| matches!(it.1.kind, RemarkKind::Applied(_))).count(),
            kept: Counts::of(kept.iter().map(|it| it.1)),
            skipped: ranked(skips.map(|it| (it.1.kind.to_string(), 1))),
            causes,
            remedies,
        }
    }
}

/// A name without its middle, if it is as long as a generic function's can be.
fn short_name(symbol: &Symbol) -> String {
    let name = title(symbol);
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let (head, tail) = (LONGEST_NAME * 2 / 3, name.len() - LONGEST_NAME / 3);
    format!(
        "{}...{}",
        &name[..name.floor_char_boundary(head)],
        &name[name.ceil_char_boundary(tail)..]
    )
}

/// Each key with the sum of its weights, heaviest first.
fn ranked<K: Eq + Hash + ToString>(weights: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = HashMap::<K, u64>::new();
    weights.for_each(|(key, weight)| *sums.entry(key).or_default() += weight);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_cached_key(|it| (Reverse(it.1), it.0.to_string()));
    sums
}

fn facts_file(imports: &[(Symbol, BTreeSet<usize>)]) -> String {
    let table = |(name, params): &(Symbol, BTreeSet<usize>)| {
        // JSON's strings are TOML's too, and stay on one line.
        let key = serde_json::Value::from(name.to_string());
        let params = params.iter().map(|it| format!("{{ index = {it}, borrow = \"read_write\" }}"));
        format!("[functions.{key}]\nparams = [{}]\n", params.collect::<Vec<_>>().join(", "))
    };
    imports.iter().map(table).collect()
}

fn counted(count: usize, one: &str, several: &str) -> Option<String> {
    (count > 0).then(|| format!("{count} {}", if count == 1 { one } else { several }))
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            counted(self.slots, "slot", "slots"),
            counted(self.accesses, "access", "accesses"),
            counted(self.calls, "call", "calls"),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        f.write_str(&if parts.is_empty() { "nothing".into() } else { parts.join(", ") })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share =
            |it: &Counts| format!("{:5.1}%", 100.0 * it.weight as f64 / self.kept.weight as f64);
        writeln!(f, "rewrites: {}; kept: {}", self.rewrites, self.kept)?;
        for (reason, count) in &self.skipped {
            writeln!(
                f,
                "{} {reason}",
                counted(*count as usize, "function", "functions").unwrap_or_default()
            )?;
        }
        if !self.causes.is_empty() {
            writeln!(
                f,
                "\nWhy, as a share of all that was kept, with each loop counting {LOOP_TRIPS} times:"
            )?;
        }
        for it in self.causes.iter().take(MOST_CAUSES) {
            writeln!(f, "{}  {}: {} [{}]", share(&it.counts), it.counts, it.message, it.name)?;
            writeln!(f, "        most of all in {}", it.functions.join(", "))?;
            if !it.callees.is_empty() {
                writeln!(f, "        and at calls to {}", it.callees.join(", "))?;
            }
        }
        if !self.remedies.is_empty() {
            writeln!(f, "\nWhat would help, each as tried on this file:")?;
        }
        for it in &self.remedies {
            writeln!(f, "{}  {} would free {}", share(&it.counts), it.change, it.counts)?;
            if let Some(facts) = &it.facts {
                writeln!(
                    f,
                    "        # For `--facts`, only if they do not store, return or compare these pointers:"
                )?;
                facts.lines().try_for_each(|line| writeln!(f, "        {line}"))?;
            }
        }
        Ok(())
    }
}
