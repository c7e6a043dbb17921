//! The kinds of rewrite. Each one is counted, and each use of one costs a unit of fuel.

use core::fmt;

macro_rules! rules {
    ($($variant:ident $name:literal $summary:literal,)*) => {
        /// One kind of rewrite.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc = $summary] $variant,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// A short name, for tables and JSON.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What one use of it did.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }
        }
    };
}

rules! {
    PromoteSlot "promote-slot" "kept a slot in SSA values",
    SplitSlot "split-slot" "kept part of a slot in SSA values",
    LoadOnEdges "load-on-edges" "moved loads through a block parameter onto its edges",
    AccessEachArm "access-each-arm" "turned accesses through a choice of slots into accesses to each",
    FoldBranch "fold-branch" "replaced a branch whose outcome is known by a jump",
    ThreadJump "thread-jump" "sent an edge past a branch that it decides",
    RemoveParam "remove-param" "removed block parameters that always receive one value",
    JoinBlocks "join-blocks" "joined blocks that always run together",
    RemoveUnused "remove-unused" "removed unused values",
    RemoveUnusedLoad "remove-unused-load" "removed unused loads, with other unused values",
    ForwardStore "forward-store" "replaced a load by what was written there",
    ReuseLoad "reuse-load" "replaced a load by an earlier one",
    ForwardConstant "forward-constant" "replaced a load of constant data by its value",
    ForwardAcrossJoin "forward-across-join" "replaced a load by what each path knows",
    ReloadOnRarePath "reload-on-rare-path" "moved a load onto the paths that lack its value",
    CarryRoundLoop "carry-round-loop" "kept a loaded value in a register round a loop",
    RemoveUnreadStore "remove-unread-store" "removed a write to an object that is never read",
    RemoveOverwritten "remove-overwritten" "removed a write that is overwritten before it is seen",
    RemoveStoreBeforeDeath "remove-store-before-death" "removed a write to an object that then dies",
    RemoveUnchangedStore "remove-unchanged-store" "removed a write of what was already there",
    RemoveStoreOfEqual "remove-store-of-equal" "removed a store that a test shows to change nothing",
    RemoveZeroingOfZeroed "remove-zeroing-of-zeroed" "removed a write of zeros to a zeroed block",
    TrimTransfer "trim-transfer" "cut the unobserved ends off a copy or fill",
    ExpandCopy "expand-copy" "turned a copy into loads and stores",
    ExpandFill "expand-fill" "turned a fill into stores",
    RemoveSlot "remove-slot" "took an unused slot out of the frame",
    ShrinkSlot "shrink-slot" "dropped the unused bytes of a slot",
    ShareSlot "share-slot" "put a slot in the space of one that is dead by then",
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
