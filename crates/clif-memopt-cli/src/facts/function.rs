//! A `[functions.NAME]` table.

use super::values::{Entity, MemorySpec};
use anyhow::{Result, anyhow, bail, ensure};
use clif_memopt::facts::{Access, Extent, FunctionFacts, Inline, Role};
use cranelift_codegen::ir::{Block, SigRef, StackSlot};
use serde::Deserialize;
use std::collections::{BTreeMap, HashSet};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FunctionSpec {
    role: Option<RoleSpec>,
    pure: bool,
    reads: Option<MemorySpec>,
    writes: Option<MemorySpec>,
    may_trap: Option<bool>,
    may_diverge: Option<bool>,
    returns_param: Option<usize>,
    params: Vec<ParamSpec>,
    inline: Option<InlineSpec>,
    cold: bool,
    optimize: Option<bool>,
    volatile_slots: Vec<Entity<StackSlot>>,
    clones: Option<ValueSpec>,
    drops: Option<ValueSpec>,
    calls: BTreeMap<Entity<SigRef>, FunctionSpec>,
    slot_lives: Vec<LifeSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ValueSpec {
    kind: u32,
    bytes: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LifeSpec {
    slot: Entity<StackSlot>,
    begins: Entity<Block>,
    #[serde(default)]
    ends: Vec<Entity<Block>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ParamSpec {
    index: usize,
    borrow: Option<AccessSpec>,
    bytes: Option<u32>,
    length_param: Option<usize>,
    #[serde(default)]
    no_alias: bool,
    readable: Option<u32>,
    writable: Option<u32>,
}

/// Declares the TOML spelling of one of the library's enums.
macro_rules! spelling {
    ($spec:ident for $library:ident: $($variant:ident)*) => {
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum $spec { $($variant),* }

        impl From<$spec> for $library {
            fn from(spec: $spec) -> Self {
                match spec { $($spec::$variant => Self::$variant),* }
            }
        }
    };
}

spelling!(RoleSpec for Role: Memcpy Memmove Memset Malloc Calloc Realloc Free ReturnsTwice);
spelling!(AccessSpec for Access: Unused Read Write ReadWrite Initialize);
spelling!(InlineSpec for Inline: Auto Never Always);

impl FunctionSpec {
    /// Starts from `role` or `pure`, and lets the other keys replace what those imply.
    pub(crate) fn build(self) -> Result<FunctionFacts> {
        let mut facts = match (self.role, self.pure) {
            (Some(_), true) => bail!("give `role` or `pure`, not both"),
            (Some(role), false) => FunctionFacts::with_role(role.into()),
            (None, true) => FunctionFacts::pure(),
            (None, false) => FunctionFacts::default(),
        };
        replace(&mut facts.reads, self.reads);
        replace(&mut facts.writes, self.writes);
        replace(&mut facts.may_trap, self.may_trap);
        replace(&mut facts.may_diverge, self.may_diverge);
        replace(&mut facts.returns_param, self.returns_param);
        replace(&mut facts.inline, self.inline);
        facts.is_cold = self.cold;
        replace(&mut facts.optimize, self.optimize);
        facts.volatile_slots.extend(self.volatile_slots.iter().map(|slot| slot.0));
        facts = match (self.clones, self.drops) {
            (Some(_), Some(_)) => bail!("give `clones` or `drops`, not both"),
            (Some(it), None) => facts.clones(it.kind, it.bytes),
            (None, Some(it)) => facts.drops(it.kind, it.bytes),
            (None, None) => facts,
        };
        for (Entity(signature), callee) in self.calls {
            let callee = callee.build().map_err(|error| anyhow!("{signature}: {error}"))?;
            facts = facts.call_site(signature, callee);
        }
        for LifeSpec { slot, begins, ends } in self.slot_lives {
            facts = facts.slot_life(slot.0, begins.0, Vec::from_iter(ends.iter().map(|it| it.0)));
        }

        let mut seen = HashSet::new();
        self.params.into_iter().try_fold(facts, |facts, param| {
            ensure!(seen.insert(param.index), "parameter {} is described twice", param.index);
            param.add_to(facts)
        })
    }
}

fn replace<T>(field: &mut T, given: Option<impl Into<T>>) {
    if let Some(value) = given {
        *field = value.into();
    }
}

impl ParamSpec {
    fn add_to(self, mut facts: FunctionFacts) -> Result<FunctionFacts> {
        let index = self.index;
        let extent = match (self.bytes, self.length_param) {
            (None, None) => Extent::Unknown,
            (Some(bytes), None) => Extent::Bytes(bytes),
            (None, Some(length)) => Extent::Param(length),
            _ => bail!("parameter {index}: give `bytes` or `length_param`, not both"),
        };
        match (self.borrow, extent) {
            (None, Extent::Unknown) => {}
            (None, _) => bail!("parameter {index}: `bytes` and `length_param` need `borrow`"),
            (Some(AccessSpec::Initialize), Extent::Unknown) => {
                bail!("parameter {index}: \"initialize\" needs `bytes` or `length_param`")
            }
            (Some(access), _) => facts = facts.borrows(index, access.into(), extent),
        }
        if self.no_alias {
            facts = facts.no_alias(index);
        }
        if let Some(bytes) = self.readable {
            facts = facts.readable(index, bytes);
        }
        if let Some(bytes) = self.writable {
            facts = facts.writable(index, bytes);
        }
        Ok(facts)
    }
}
