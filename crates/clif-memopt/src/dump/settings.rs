//! A configuration as `memopt`'s options, and facts as the keys of a facts file.
//!
//! The patterns name every field, so that a new one cannot be left out of the dump.

use super::toml::{Table, hex, list, string};
use crate::facts::{Extent, FunctionFacts, Memory, Ownership, ParamFacts, RefCounting, SlotLife};
use crate::{Config, Facts, Pass, Symbol};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::Debug;

pub(super) fn options(config: &Config) -> Vec<String> {
    let &Config {
        passes: _,
        level,
        ref facts,
        inlining,
        summaries,
        module_wide_regions,
        module_wide_source_locations,
        optimize_visible_memory,
        libcalls,
        ref visible_after_trap,
        fuel,
        verify_passes,
        // These change no code.
        remarks: _,
        clock: _,
        time_passes: _,
    } = config;
    let passes: Vec<_> =
        Pass::ALL.iter().filter(|&&it| config.runs(it)).map(|it| it.name()).collect();
    let passes = match passes.len() {
        0 => "none".into(),
        count if count == Pass::ALL.len() => "all".into(),
        _ => passes.join(","),
    };
    let visible = match visible_after_trap {
        Memory::Regions(ids) if ids.is_empty() => "nothing".into(),
        Memory::Regions(ids) => ids.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
        amount => variant(amount),
    };
    let mut options = vec![
        format!("--passes={passes}"),
        format!("--level={}", variant(level)),
        format!("--visible-after-trap={visible}"),
    ];
    options.extend(fuel.map(|it| format!("--fuel={it}")));
    let switches = [
        ("--inline", inlining == Some(true)),
        ("--no-inline", inlining == Some(false)),
        ("--no-summaries", !summaries),
        ("--module-wide-regions", module_wide_regions),
        ("--module-wide-source-locations", module_wide_source_locations),
        ("--optimize-visible-memory", optimize_visible_memory),
        ("--libcalls", libcalls),
        ("--verify-passes", verify_passes),
        ("--facts=libc", facts.functions.values().any(|it| it.from_preset)),
    ];
    options.extend(switches.iter().filter(|it| it.1).map(|it| it.0.into()));
    options
}

/// Each fact as a dotted key and a value.
pub(super) fn facts(facts: &Facts) -> Vec<(String, String)> {
    let Facts {
        functions,
        constants,
        runtimes,
        volatile_regions,
        all_volatile,
        stays_mapped,
        is_never_polled,
        contiguous_regions,
    } = facts;
    let libc = Facts::default().libc();
    let own = functions.iter().filter(|&(name, it)| libc.of(name) != Some(it));
    let mut entries: Vec<_> = own
        .map(|(name, it)| (format!("functions.{}", symbol(name)), function(it).to_string()))
        .collect();
    entries.extend(
        constants
            .iter()
            .map(|(name, bytes)| (format!("constants.{}.hex", symbol(name)), hex(bytes))),
    );
    entries.sort();
    entries.extend(runtimes.iter().map(|it| ("ref_counting".into(), list([runtime(it)]))));
    let regions =
        [("volatile_regions", volatile_regions), ("contiguous_regions", contiguous_regions)];
    entries
        .extend(regions.iter().filter(|it| !it.1.is_empty()).map(|it| (it.0.into(), list(it.1))));
    let promises = [
        ("all_memory_volatile", all_volatile),
        ("memory_stays_mapped", stays_mapped),
        ("memory_is_never_polled", is_never_polled),
    ];
    entries.extend(promises.iter().filter(|it| *it.1).map(|it| (it.0.into(), "true".into())));
    entries
}

pub(super) fn symbol(symbol: &Symbol) -> String {
    string(&symbol.to_string())
}

pub(super) fn function(facts: &FunctionFacts) -> Table {
    let FunctionFacts {
        reads,
        writes,
        may_trap,
        may_diverge,
        params,
        returns_param,
        role,
        inline,
        is_cold,
        optimize,
        volatile_slots,
        ownership,
        calls,
        slot_lives,
        // An embedder cannot set these.
        from_preset: _,
        is_memcmp: _,
        assumed_alignment: _,
    } = facts;
    let table = match *ownership {
        Some(Ownership::Clones { kind, bytes }) => Table::new().with("clones", value(kind, bytes)),
        Some(Ownership::Drops { kind, bytes }) => Table::new().with("drops", value(kind, bytes)),
        None => Table::new(),
    };
    let table = calls
        .iter()
        .fold(table, |table, (name, it)| table.with(&format!("calls.{name}"), function(it)));
    table
        .with_some(
            "slot_lives",
            (!slot_lives.is_empty()).then(|| list(slot_lives.iter().map(life))),
        )
        .with_some("role", role.map(|it| string(&variant(it))))
        .with("reads", memory(reads))
        .with("writes", memory(writes))
        .with("may_trap", may_trap)
        .with("may_diverge", may_diverge)
        .with("params", list(params.iter().map(|(&index, it)| param(index, it))))
        .with_some("returns_param", *returns_param)
        .with("inline", string(&variant(inline)))
        .with_some("cold", is_cold.then_some(true))
        .with("optimize", optimize)
        .with("volatile_slots", list(volatile_slots.iter().map(|it| string(&it.to_string()))))
}

fn value(kind: u32, bytes: u32) -> Table {
    Table::new().with("kind", kind).with("bytes", bytes)
}

fn life(SlotLife { slot, begins, ends }: &SlotLife) -> Table {
    Table::new()
        .with("slot", string(&slot.to_string()))
        .with("begins", string(&begins.to_string()))
        .with("ends", list(ends.iter().map(|it| string(&it.to_string()))))
}

fn param(index: usize, facts: &ParamFacts) -> Table {
    let &ParamFacts { borrow, no_alias, readable, writable } = facts;
    let table = Table::new().with("index", index);
    let table = table.with_some("borrow", borrow.map(|it| string(&variant(it.access))));
    let table = match borrow.map(|it| it.extent) {
        Some(Extent::Bytes(bytes)) => table.with("bytes", bytes),
        Some(Extent::Param(length)) => table.with("length_param", length),
        Some(Extent::Unknown) | None => table,
    };
    table
        .with_some("no_alias", no_alias.then_some(true))
        .with_some("readable", (readable > 0).then_some(readable))
        .with_some("writable", (writable > 0).then_some(writable))
}

fn runtime(runtime: &RefCounting) -> Table {
    let RefCounting { retain, release, store_strong, autorelease, retain_autorelease, init_weak } =
        runtime;
    Table::new()
        .with("retain", symbol(retain))
        .with("release", symbol(release))
        .with_some("store_strong", store_strong.as_ref().map(symbol))
        .with_some("autorelease", autorelease.as_ref().map(symbol))
        .with_some("retain_autorelease", retain_autorelease.as_ref().map(symbol))
        .with_some("init_weak", init_weak.as_ref().map(symbol))
}

fn memory(memory: &Memory) -> String {
    match memory {
        Memory::Regions(ids) => list(ids),
        amount => string(&variant(amount)),
    }
}

/// The name of a variant without fields, in snake case.
pub(super) fn variant(value: impl Debug) -> String {
    let mut name = String::new();
    for c in format!("{value:?}").chars() {
        name.extend((c.is_ascii_uppercase() && !name.is_empty()).then_some('_'));
        name.push(c.to_ascii_lowercase());
    }
    name
}
