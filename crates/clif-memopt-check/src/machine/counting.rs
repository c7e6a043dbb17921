//! A reference-counting runtime that detects leaks and use after free.
//!
//! Any value but zero names an object, to which others hold a reference or two. The world sees
//! only the last release, and the counts at the end. One object keeps its count where the program
//! can load it.

use super::calls::Call;
use super::trace::Moment;
use super::value::Val;
use super::{Machine, Stop};
use crate::world::{COUNTED, mix};
use clif_memopt::facts::FunctionFacts;
use clif_memopt::{Facts, Symbol};
use cranelift_codegen::ir::Signature;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Helper {
    Retain,
    Release,
    StoreStrong,
    Autorelease,
    RetainAutorelease,
    InitWeak,
}

impl Helper {
    pub(super) fn find(facts: &Facts, symbol: &Symbol, signature: &Signature) -> Option<Self> {
        let mut helpers = facts.runtimes().iter().flat_map(|it| {
            [
                (Some(&it.retain), Self::Retain, 1),
                (Some(&it.release), Self::Release, 1),
                (it.store_strong.as_ref(), Self::StoreStrong, 2),
                (it.autorelease.as_ref(), Self::Autorelease, 1),
                (it.retain_autorelease.as_ref(), Self::RetainAutorelease, 1),
                (it.init_weak.as_ref(), Self::InitWeak, 2),
            ]
        });
        let fits = |arity| signature.params.len() == arity && signature.returns.len() <= 1;
        helpers.find(|&(name, _, arity)| name == Some(symbol) && fits(arity)).map(|it| it.1)
    }
}

struct Count {
    initial: u32,
    total: u32,
    /// The part of the total that others hold.
    foreign: u32,
    autoreleased: u32,
}

#[derive(Default)]
pub(super) struct Counts(BTreeMap<u64, Count>);

impl Counts {
    fn of(&mut self, seed: u64, object: u64) -> Result<&mut Count, Stop> {
        let initial = 1 + (mix(seed, object) % 3) as u32;
        let fresh = Count { initial, total: initial, foreign: initial, autoreleased: 0 };
        let count = self.0.entry(object).or_insert(fresh);
        if count.total == 0 {
            return Err(Stop::Undefined("a counted object is used after its last release".into()));
        }
        Ok(count)
    }

    /// For each object whose count has changed: by how much, and its pending releases.
    pub(super) fn balances(&self) -> Vec<(u64, i64, u32)> {
        let each = self.0.iter().map(|(&object, it)| {
            (object, i64::from(it.total) - i64::from(it.initial), it.autoreleased)
        });
        each.filter(|&(_, change, pending)| change != 0 || pending != 0).collect()
    }

    /// The references that others may give up without destroying an object.
    pub(super) fn spare(&self) -> impl Iterator<Item = (u64, u32)> {
        let shared = self.0.iter().filter(|(_, it)| 0 < it.foreign && it.foreign < it.total);
        shared.map(|(&object, it)| (object, it.foreign))
    }

    pub(super) fn give_up(&mut self, seed: u64, object: u64, references: u32) -> Result<(), Stop> {
        let count = self.of(seed, object)?;
        if count.total <= references {
            return Err(Stop::Differs(format!(
                "a callee destroys object {object:#x}, which the input keeps alive"
            )));
        }
        count.total -= references;
        count.foreign = 0;
        Ok(())
    }
}

impl Machine<'_> {
    pub(super) fn count(&mut self, helper: Helper, call: &Call) -> Result<Val, Stop> {
        let (first, last) = (call.args[0], call.args[call.args.len() - 1]);
        let size = call.signature.params[call.args.len() - 1].value_type.bytes() as usize;
        match helper {
            Helper::Retain => self.retain(&first)?,
            Helper::Release => self.release(&first, true)?,
            Helper::Autorelease => self.adjust(&first, |count| count.autoreleased += 1)?,
            Helper::RetainAutorelease => {
                self.count(Helper::Retain, call)?;
                self.count(Helper::Autorelease, call)?;
            }
            Helper::StoreStrong => {
                let old = Val::from_bytes(&self.read_range(&first, size as u64)?);
                self.retain(&last)?;
                self.write_range(&first, &last.bytes()[..size])?;
                self.release(&old, true)?;
            }
            Helper::InitWeak if last.truth() == Some(false) => {
                self.has_implicit_accesses = true;
                self.write_range(&first, &last.bytes()[..size])?;
            }
            Helper::InitWeak => {
                let results = self.opaque(&FunctionFacts::default(), call)?;
                return Ok(results.first().copied().unwrap_or_default());
            }
        }
        Ok(last)
    }

    fn adjust(&mut self, object: &Val, change: impl FnOnce(&mut Count)) -> Result<(), Stop> {
        match object.exact().ok_or(Stop::undefined("a counted object is arbitrary"))? {
            0 => {}
            object => {
                let count = self.counts.of(self.world.seed, object)?;
                let before = count.total;
                change(count);
                if object == COUNTED {
                    let shown = &mut self.memory.chunk_mut(COUNTED).bytes[0].bits;
                    *shown = shown.wrapping_add(count.total.wrapping_sub(before) as u8);
                }
            }
        }
        Ok(())
    }

    pub(super) fn retain(&mut self, object: &Val) -> Result<(), Stop> {
        self.adjust(object, |count| count.total += 1)
    }

    pub(super) fn release(&mut self, object: &Val, runs_any_code: bool) -> Result<(), Stop> {
        let mut was_last = false;
        self.adjust(object, |count| {
            count.total -= 1;
            count.foreign = count.foreign.min(count.total);
            was_last = count.total == 0;
        })?;
        if was_last && runs_any_code { self.barrier(Moment::Destroy(object.low())) } else { Ok(()) }
    }
}
