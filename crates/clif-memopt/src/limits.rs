//! Every limit on the work that is done and on the code that is made.
//!
//! A pass may start a search at each op, so each search has a limit, which keeps the whole linear.
//! One that reaches it answers "unknown". What a rewrite is worth is no limit, and stands beside it.

// The whole function

/// The work budget grows with the input. A step is about one look at an op, a block or a byte of a
/// slot.
pub(crate) const STEPS_PER_INSTRUCTION: usize = 400;
/// What every function gets besides, since a small one may have a large slot.
pub(crate) const STEPS_PER_FUNCTION: usize = 50_000;
/// Rewrites may make this many instructions, counting those that they remove again.
pub(crate) const GROWTH_PER_INSTRUCTION: usize = 16;
/// What every function gets besides, since one copy becomes many accesses.
pub(crate) const GROWTH_PER_FUNCTION: usize = 2_000;

// Analyses

/// The instructions that are evaluated for one condition. Shared operands would make that
/// exponential.
pub(crate) const EVALUATION_STEPS: u32 = 24;
/// How deep an address is taken apart, which bounds the recursion.
pub(crate) const ADDRESS_DEPTH: u32 = 10;
/// The values that are looked at to bound one index. A nested array needs about a dozen.
pub(crate) const RANGE_STEPS: u32 = 24;
/// The comparisons that are kept for one value, since each use of it goes through them all.
pub(crate) const TESTS_PER_VALUE: usize = 8;
/// The ops of one backward walk over all paths. A pass may start one at each op.
pub(crate) const WALK_OPS: usize = 160;
/// The blocks of such a walk, which it keeps in a list.
pub(crate) const WALK_NODES: usize = 24;
/// The ranges that a summary of writes tells apart. Pointers that differ mostly may alias anyway.
pub(crate) const SUMMARY_RANGES: usize = 6;
/// The blocks that all summaries walk, for each edge. Only deep nests of exits take more.
pub(crate) const SUMMARY_STEPS_PER_EDGE: usize = 16;
/// How often a tree is refined before Cranelift's algorithm, which is slower but never much, takes
/// over.
pub(crate) const DOMINATOR_ROUNDS: usize = 4;
/// The dominance frontiers, for each edge. Only deep nests of loops have more.
pub(crate) const FRONTIERS_PER_EDGE: usize = 16;
/// The values that are searched for a counter behind one branch or address. Beyond that, its loads are polls.
pub(crate) const POLL_STEPS: u32 = 64;
/// The ops and blocks that are searched for an access which shows that another cannot fault.
pub(crate) const PROOF_STEPS: u32 = 48;
/// The entries for one key among which one from a dominator is looked for. Those of other arms come between.
pub(crate) const SCOPED_ENTRIES: usize = 16;
/// The ops at the end of a value's life at which registers are counted.
pub(crate) const LIFE_OPS: usize = 256;
/// The instructions that are repeated to have one value somewhere else.
pub(crate) const REPEATED_INSTRUCTIONS: u32 = 16;

// Promotion

/// Each round follows pointers through one more level of slots, and costs a scan.
pub(crate) const PROMOTION_ROUNDS: usize = 12;
/// Parameters are numbered in 16 bits, and Cranelift's time grows with their square.
pub(crate) const PARAMS_PER_BLOCK: u16 = 1024;
/// The accesses into which one falls when a choice among choices is taken apart. Each level doubles
/// them.
pub(crate) const CHOICE_LEAVES: u32 = 8;
/// The edges onto which one load is copied.
pub(crate) const CHOICE_EDGES: usize = 8;
/// The pieces into which a copy is cut, each of which becomes a load and a store.
pub(crate) const PIECES_PER_COPY: usize = 24;

// Branches

/// The instructions between a comparison and the branch that it decides.
pub(crate) const CONDITION_STEPS: usize = 8;
/// The dominators that are asked which way their branch went. Asking all would be quadratic.
pub(crate) const DOMINATORS_ASKED: usize = 12;
/// How far into an expression a known outcome is followed, which bounds the recursion.
pub(crate) const OUTCOME_DEPTH: u32 = 5;
/// The instructions that are copied for one edge, other than constants.
pub(crate) const THREADED_INSTRUCTIONS: u32 = 14;
/// The blocks that are copied for one edge.
pub(crate) const THREADED_BLOCKS: usize = 8;
/// The values and assigned pieces of a run of copied blocks, which may all need a parameter at one join.
pub(crate) const THREADED_VALUES: u32 = 96;
/// The parameters of a block that is copied. Each may need a new one at every later join.
pub(crate) const THREADED_PARAMS: usize = 48;

// Forwarding and dead stores

/// The ops and blocks that are searched for one load. A whole `if` or loop that does not write its
/// bytes counts as one.
pub(crate) const FORWARD_STEPS: u32 = 600;
/// The part of those that may go into the arms above a join, where success is rarer.
pub(crate) const JOIN_STEPS: u32 = 320;
/// The blocks that end at that join and are searched.
pub(crate) const JOIN_ARMS: usize = 64;
/// The blocks above those. A value from farther away tends to be spilled on the way.
pub(crate) const JOIN_NODES: usize = 16;
/// The edges among them all, over which the search iterates.
pub(crate) const JOIN_EDGES: usize = 160;
/// The ops and blocks that are searched for a reader of one store.
pub(crate) const DEAD_STORE_STEPS: usize = 600;
/// What is left of that after a run of searches in vain, as in a long block that fills a table.
pub(crate) const LEAST_DEAD_STORE_STEPS: usize = 12;
/// Those that are searched for what a store overwrites. Few stores change nothing.
pub(crate) const OLD_CONTENTS_STEPS: u32 = 24;

// Copies, motion and merging

/// Each round takes one link out of a chain of copies, and costs a scan.
pub(crate) const COPY_ROUNDS: usize = 4;
/// The ops from the first use of a temporary to its copy, each of which is checked.
pub(crate) const TEMPORARY_OPS: usize = 96;
/// The later ops that are tried as readers of one copy. Each costs a backward walk.
pub(crate) const COPY_READERS: usize = 48;
/// The ops at the end or start of an arm, which are matched pairwise.
pub(crate) const ARM_OPS: usize = 8;
/// The instructions that leave one block. Each load among them costs a backward walk.
pub(crate) const SUNK_INSTRUCTIONS: usize = 128;
/// The ops of a loop whose stores move to its exits. Each store is checked against them all.
pub(crate) const LOOP_OPS: usize = 256;
/// The exits of such a loop, each of which gets a copy of the store.
pub(crate) const LOOP_EXITS: usize = 8;
/// How deep an expression is followed, which bounds the recursion.
pub(crate) const INVARIANT_DEPTH: u32 = 12;
/// The groups of stores that are open at once. Every op is checked against each.
pub(crate) const OPEN_GROUPS: usize = 4;
/// The stores of one group, for the same reason.
pub(crate) const STORES_PER_GROUP: usize = 128;
/// The instructions that are followed to the origin of one value's bytes. A byte swap of 64 bits
/// takes about half.
pub(crate) const TRACE_STEPS: u32 = 64;
/// The ops of a loop that are searched for a store that would stall a wide load.
pub(crate) const STALL_LOOP_OPS: usize = 96;
/// The ops between the first and the last of the loads that are merged, each of which is checked.
pub(crate) const MERGED_LOAD_SPAN: usize = 48;
/// The ops and edges that are followed to the end of an inlined slot's life.
pub(crate) const SLOT_LIFE_STEPS: usize = 2_000;
/// The blocks that are looked at one by one for the life of a slot.
pub(crate) const SLOT_LIFE_NODES: usize = 256;

// Calls and facts

/// The ops between a retain or a clone and its partner. Frontends put the two in one statement.
pub(crate) const CALL_DELAY_OPS: usize = 64;
/// The largest value that is copied in place of a clone, since the copy is written out.
pub(crate) const CLONED_BYTES: u32 = 128;
/// The additions and loads that lead from a symbol to a callee, which bounds the recursion.
pub(crate) const TABLE_STEPS: u32 = 6;
/// The lives of one slot among which each of its accesses is looked for.
pub(crate) const LIVES_PER_SLOT: usize = 8;
/// The largest read-only data that is kept. A larger table is seldom read at a constant offset.
#[cfg(feature = "module")]
pub(crate) const CONSTANT_DATA_BYTES: usize = 4096;

// Inlining

/// What inlining may add to a module, however small.
pub(crate) const MODULE_GROWTH: u64 = 20_000;
/// A function may grow by this many units of cost, plus one for each of its instructions.
pub(crate) const FUNCTION_GROWTH: u64 = 1200;
/// Its slots may grow by this many bytes, plus three times their size.
pub(crate) const FRAME_GROWTH: u64 = 2048;
/// The same where it may recurse, which multiplies its frame.
pub(crate) const RECURSIVE_FRAME_GROWTH: u64 = 192;
/// The largest body that is kept for inlining. Kept bodies stay in memory.
pub(crate) const BODY_COST: u32 = 600;
/// The largest that the embedder can force.
pub(crate) const FORCED_BODY_COST: u32 = 20_000;
/// The largest that is kept for its one caller. It is optimized once more there.
pub(crate) const ONE_CALLER_BODY_COST: u32 = 4_000;
/// How much of such a body may itself have been inlined, or a chain would take quadratic time.
pub(crate) const REINLINED_COST: u32 = 400;
/// The largest that is kept when frames must stay, as they do by default.
pub(crate) const FRAMELESS_BODY_COST: u32 = 150;

// What stock happens to do

/// The values and edges that are followed from one operand. Beyond that, it is taken to come from a
/// load.
pub(crate) const NARROW_VALUE_STEPS: usize = 64;
/// The instructions that are followed from a `can_move` load's address. Beyond that, it loses the
/// flag.
pub(crate) const ADDRESS_SOURCE_STEPS: usize = 32;
