//! What the optimizer is allowed and asked to do.

use crate::facts::{Facts, Memory};
use crate::pass::Pass;
use alloc::sync::Arc;
use core::time::Duration;

/// How much compile time to spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// For baseline tiers: slots, small copies and work within single blocks.
    Fast,
    /// Everything.
    #[default]
    Full,
}

/// The optimizer's settings. The default runs every pass, and preserves all defined behaviour
/// and every stack trace. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) passes: u32,
    pub(crate) level: Level,
    pub(crate) facts: Arc<Facts>,
    /// `None` inlines only what no stack trace could show.
    pub(crate) inlining: Option<bool>,
    pub(crate) summaries: bool,
    pub(crate) module_wide_regions: bool,
    pub(crate) module_wide_source_locations: bool,
    pub(crate) optimize_visible_memory: bool,
    pub(crate) libcalls: bool,
    pub(crate) visible_after_trap: Memory,
    pub(crate) fuel: Option<u64>,
    pub(crate) remarks: bool,
    pub(crate) verify_passes: bool,
    pub(crate) clock: Option<fn() -> Duration>,
    pub(crate) time_passes: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            passes: u32::MAX,
            level: Level::Full,
            facts: Arc::default(),
            inlining: None,
            summaries: true,
            module_wide_regions: false,
            module_wide_source_locations: false,
            optimize_visible_memory: false,
            libcalls: false,
            visible_after_trap: Memory::Anything,
            fuel: None,
            remarks: false,
            verify_passes: false,
            clock: None,
            time_passes: false,
        }
    }
}

impl Config {
    /// Runs only these passes, in the pipeline's order. With none, and without inlining,
    /// functions are left exactly as they are.
    #[must_use]
    pub fn passes(mut self, passes: impl IntoIterator<Item = Pass>) -> Self {
        self.passes = passes.into_iter().fold(0, |set, pass| set | 1 << pass as u32);
        self
    }

    /// Sets how much compile time to spend.
    #[must_use]
    pub fn level(mut self, level: Level) -> Self {
        self.level = level;
        self
    }

    /// Supplies what the IR cannot say about callees and memory.
    #[must_use]
    pub fn facts(mut self, facts: Facts) -> Self {
        self.facts = Arc::new(facts);
        self
    }

    /// Inlines any call to a function of the same batch or module where that pays, or none at all.
    ///
    /// An inlined call leaves no frame in a stack trace. So by default only code that cannot trap
    /// or call is inlined, and none at the fast level or in functions with debug information.
    #[must_use]
    pub fn inlining(mut self, on: bool) -> Self {
        self.inlining = Some(on);
        self
    }

    /// Infers facts about the functions of a batch or module for their callers. On by default,
    /// except at the fast level.
    #[must_use]
    pub fn summaries(mut self, on: bool) -> Self {
        self.summaries = on;
        self
    }

    /// Promises that an alias region's `user_id` means the same memory in every function.
    /// Without this, a function loses its regions when a call is inlined into it.
    #[must_use]
    pub fn module_wide_regions(mut self, on: bool) -> Self {
        self.module_wide_regions = on;
        self
    }

    /// Promises that a source location means the same in every function, so that inlined code
    /// keeps its own. Without this, it takes that of the call.
    #[must_use]
    pub fn module_wide_source_locations(mut self, on: bool) -> Self {
        self.module_wide_source_locations = on;
        self
    }

    /// Optimizes accesses to visible memory even where Cranelift does not: at `opt_level=none`,
    /// or with `enable_alias_analysis` off. Without this they stay as written there, because
    /// frontends rely on that for `volatile`. [Mark](crate::volatile) any such accesses first.
    #[must_use]
    pub fn optimize_visible_memory(mut self, on: bool) -> Self {
        self.optimize_visible_memory = on;
        self
    }

    /// Allows new calls to the `Memcpy`, `Memmove` and `Memset` libcalls in functions that had
    /// none. This is off by default because freestanding code may not link with them.
    #[must_use]
    pub fn libcalls(mut self, on: bool) -> Self {
        self.libcalls = on;
        self
    }

    /// Promises that only this memory is looked at after a trap; the rest may then hold older
    /// or newer contents. The default is [`Memory::Anything`].
    #[must_use]
    pub fn visible_after_trap(mut self, memory: Memory) -> Self {
        self.visible_after_trap = memory;
        self
    }

    /// Stops after this many rewrites, counted over the optimizer's life. Every prefix of the
    /// rewrites is correct, so a search over this number finds a faulty one.
    #[must_use]
    pub fn fuel(mut self, rewrites: u64) -> Self {
        self.fuel = Some(rewrites);
        self
    }

    /// Fills [`Stats::remarks`](crate::Stats::remarks) with what was done and what stood in the way.
    #[must_use]
    pub fn remarks(mut self, on: bool) -> Self {
        self.remarks = on;
        self
    }

    /// Runs Cranelift's verifier after each pass, to find a fault in the library.
    #[must_use]
    pub fn verify_passes(mut self, on: bool) -> Self {
        self.verify_passes = on;
        self
    }

    /// Times each function with `now`, a monotonic clock. The output never depends on it.
    #[must_use]
    pub fn clock(mut self, now: fn() -> Duration) -> Self {
        self.clock = Some(now);
        self
    }

    /// Also reads the [clock](Self::clock) around each pass, which slows small functions down.
    #[must_use]
    pub fn time_passes(mut self, on: bool) -> Self {
        self.time_passes = on;
        self
    }

    pub(crate) fn runs(&self, pass: Pass) -> bool {
        self.passes & 1 << pass as u32 != 0
    }

    pub(crate) fn makes_summaries(&self) -> bool {
        self.summaries && self.level != Level::Fast
    }

    /// Whether some calls may be inlined.
    pub(crate) fn inlines(&self) -> bool {
        self.inlining.unwrap_or(self.level != Level::Fast && self.passes != 0)
    }

    /// Whether every frame that a stack trace could show must stay.
    pub(crate) fn keeps_frames(&self) -> bool {
        self.inlining != Some(true)
    }

    pub(crate) fn learns_from_callees(&self) -> bool {
        self.inlines() || self.makes_summaries()
    }

    pub(crate) fn runs_nothing(&self) -> bool {
        self.passes == 0 && !self.inlines()
    }
}
