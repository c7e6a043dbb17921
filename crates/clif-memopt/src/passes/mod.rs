//! The passes. None imports another; `pipeline` puts them in order.

pub(crate) mod branches;
pub(crate) mod calls;
pub(crate) mod copies;
pub(crate) mod dce;
pub(crate) mod dse;
pub(crate) mod expand;
pub(crate) mod explain;
pub(crate) mod forward;
pub(crate) mod frame;
pub(crate) mod inline;
pub(crate) mod lives;
pub(crate) mod merge;
pub(crate) mod motion;
pub(crate) mod sroa;
pub(crate) mod stock;
pub(crate) mod upstream;

/// What a pass has changed, as far as that makes work for others. It counts only if the pass has made
/// a rewrite.
#[derive(Clone, Copy, Default)]
pub(crate) struct Changed(u8);

impl Changed {
    pub(crate) const NOTHING: Self = Self(0);
    /// Values may have lost their last use.
    pub(crate) const USES: Self = Self(1);
    /// Slots may have lost what kept them in memory.
    pub(crate) const SLOTS: Self = Self(2);
    /// Values may have become constants.
    pub(crate) const CONSTANTS: Self = Self(4);
    /// More may be known about the targets, arguments or results of calls.
    pub(crate) const CALLS: Self = Self(8);
    /// There are new direct calls.
    pub(crate) const CALLEES: Self = Self(16);
    /// It counts although no rewrite was made.
    pub(crate) const ANYWAY: Self = Self(32);

    pub(crate) const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn and_if(self, condition: bool, other: Self) -> Self {
        if condition { self.and(other) } else { self }
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// After the walk in `simplify`, which has acted on its constants unless it says that it left some.
    fn by_walk(is_unfinished: bool) -> Self {
        Self::USES.and(Self::SLOTS).and_if(is_unfinished, Self::CONSTANTS)
    }
}
