//! The kinds of rewrite. Each one is counted, and each use of one costs a unit of fuel.

use crate::named::named_enum;

named_enum! {
    /// One kind of rewrite.
    Rule {
        PromoteSlot "promote-slot" "kept a slot in SSA values",
        SplitSlot "split-slot" "kept part of a slot in SSA values",
        LoadOnEdges "load-on-edges" "moved loads through a block parameter onto its edges",
        AccessEachArm "access-each-arm" "turned accesses through a choice of slots into accesses to each",
        SimplifyCondition "simplify-condition" "made a branch test the comparison behind its condition",
        FoldBranch "fold-branch" "replaced a branch whose outcome is known by a jump",
        ThreadJump "thread-jump" "sent an edge past a branch that it decides",
        RotateLoop "rotate-loop" "moved a loop's test to its end",
        UnrollTable "unroll-table" "replaced a small jump table by comparisons",
        SelectForBranch "select-for-branch" "replaced a branch that only chooses values by selects",
        SwapArms "swap-arms" "swapped a branch's targets to keep a loop or a hot path together",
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
        InlineCall "inline-call" "replaced a call by its callee's body",
        RemoveIdleCopy "remove-idle-copy" "removed a copy of nothing, or onto itself",
        RemoveCopyOfUnwritten "remove-copy-of-unwritten" "removed a copy of bytes that were never written",
        FillForCopy "fill-for-copy" "replaced a copy of one repeated byte by a fill",
        CopyForMove "copy-for-move" "replaced a move between separate ranges by a copy",
        CopyFromOriginal "copy-from-original" "made a copy of a copy read the original",
        LoadFromOriginal "load-from-original" "made a load from a copy read the original",
        PassOriginal "pass-original" "passed a callee the original in place of a copy",
        FuseSlots "fuse-slots" "made the two slots at the ends of a copy one",
        BuildInPlace "build-in-place" "built a temporary where it was to be copied",
        GrowFill "grow-fill" "took a neighbouring write into a fill",
        FillOnlyTail "fill-only-tail" "cut a fill down to what a copy leaves",
        MakeCallDirect "make-call-direct" "made a call through a known address direct",
        RemoveIdleCall "remove-idle-call" "removed a call that has no effect",
        RemoveAllocation "remove-allocation" "removed a block that is only freed",
        AllocateZeroed "allocate-zeroed" "replaced an allocation and a fill by `calloc`",
        CancelRetainRelease "cancel-retain-release" "cancelled a retain against a release",
        FuseRetainAutorelease "fuse-retain-autorelease" "fused a retain with an autorelease",
        FuseStoreStrong "fuse-store-strong" "fused a retain, a store and a release",
        StoreNullForWeak "store-null-for-weak" "replaced a null weak reference's initialization by a store",
        ReuseResult "reuse-result" "used a call's result in place of the argument that it returns",
        SinkStores "sink-stores" "merged the stores of several arms at their join",
        HoistLoads "hoist-loads" "merged the loads of all arms before their branch",
        SinkLoad "sink-load" "moved a load into the branch that needs it",
        SinkStore "sink-store" "moved a store to a slot into the branch that reads it",
        StoreAtExits "store-at-exits" "moved a loop's stores to its exits",
        GuardFields "guard-fields" "kept a loop's fields in registers, and tested the stores that may alias them",
        MergeConstantStores "merge-constant-stores" "merged stores of constants",
        MergePieces "merge-pieces" "merged stores of the pieces of one value",
        MergeCopies "merge-copies" "merged loads and stores that copy neighbouring fields",
        MergeUpdates "merge-updates" "merged bitwise updates of neighbouring fields",
        FillForStores "fill-for-stores" "replaced a long run of stores by a fill",
        CombineLoads "combine-loads" "replaced an integer made of narrow loads by one load",
        ExtendInLoad "extend-in-load" "made a narrow load extend its own value",
        ExpandCopy "expand-copy" "turned a copy into loads and stores",
        ExpandFill "expand-fill" "turned a fill into stores",
        RemoveSlot "remove-slot" "took an unused slot out of the frame",
        ShrinkSlot "shrink-slot" "dropped the unused bytes of a slot",
        ShareSlot "share-slot" "put a slot in the space of one that is dead by then",
    }
}

impl Rule {
    /// Whether it is part of the clean-up that even a function which has grown too much gets.
    pub(crate) fn only_removes(self) -> bool {
        matches!(self, Self::RemoveUnused | Self::RemoveUnusedLoad | Self::RemoveSlot)
    }
}
