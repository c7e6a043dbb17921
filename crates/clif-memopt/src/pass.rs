//! The names of the passes.

use crate::named::named_enum;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

named_enum! {
    /// A pass that can be switched on or off.
    Pass {
        Sroa "sroa" "Splits stack slots and keeps the pieces in SSA values.",
        Branches "branches" "Folds and threads branches whose outcome is known.",
        Dce "dce" "Removes unused values, block parameters and loads.",
        Copies "copies" "Shortens and removes copies and fills.",
        Forward "forward" "Replaces loads by values that are already known, and moves them out of loops.",

        Dse "dse" "Removes stores that nothing can observe.",
        Motion "motion" "Moves loads and stores into, or out of, branches and loops.",
        Calls "calls" "Fuses and removes calls to allocators and reference-counting helpers.",
        Expand "expand" "Turns small copies and fills into loads and stores.",
        Merge "merge" "Combines neighbouring loads or stores into wider ones.",
        Frame "frame" "Shrinks stack slots, and lets those with disjoint lives share space.",
    }
}

/// A name that no pass has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownPass(String);

impl fmt::Display for UnknownPass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown pass `{}`; the passes are:", self.0)?;
        Pass::ALL.iter().try_for_each(|pass| write!(f, " {pass}"))
    }
}

impl core::error::Error for UnknownPass {}

impl FromStr for Pass {
    type Err = UnknownPass;

    fn from_str(name: &str) -> Result<Self, UnknownPass> {
        let found = Self::ALL.iter().find(|pass| pass.name() == name);
        found.copied().ok_or_else(|| UnknownPass(name.into()))
    }
}

impl Pass {
    /// Parses `all`, `none`, or names separated by commas.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, UnknownPass> {
        match list {
            "all" => Ok(Self::ALL.into()),
            "none" => Ok([].into()),
            _ => list.split(',').map(|name| name.trim().parse()).collect(),
        }
    }
}
