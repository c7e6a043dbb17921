//! Statistics that outlive a compilation.

use clif_memopt::Stats;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// What the optimizer did, summed over functions. A module that came from Wasmtime's cache adds
/// nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Totals {
    /// The Wasm functions that were compiled.
    pub functions: u64,
    /// Those among them that were large and looked optimized, so that the library was not run.
    pub skipped_functions: u64,
    /// The library's statistics.
    pub stats: Stats,
    /// Fills and copies that became loads and stores.
    pub inlined_bulk_operations: u64,
    /// Accesses that were proved in bounds, which frees the library to remove or merge them.
    pub accesses_in_bounds: u64,
    /// Accesses that now rely on an earlier access's bounds check.
    pub shared_checks: u64,
    /// The time that clif-memopt took, without the verifier's.
    pub memopt_time: Duration,
    /// The time that Cranelift took after it, trampolines included.
    pub cranelift_time: Duration,
}

impl Totals {
    fn add(&mut self, other: &Self) {
        self.functions += other.functions;
        self.skipped_functions += other.skipped_functions;
        self.stats += &other.stats;
        self.inlined_bulk_operations += other.inlined_bulk_operations;
        self.accesses_in_bounds += other.accesses_in_bounds;
        self.shared_checks += other.shared_checks;
        self.memopt_time += other.memopt_time;
        self.cranelift_time += other.cranelift_time;
    }
}

/// One line for each count; the library's rules appear only if they fired.
impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = [
            ("functions", self.functions),
            ("functions-already-optimized", self.skipped_functions),
            ("inline-bulk-operation", self.inlined_bulk_operations),
            ("prove-in-bounds", self.accesses_in_bounds),
            ("share-bounds-check", self.shared_checks),
        ];
        let rules = self.stats.fired().map(|(rule, count)| (rule.name(), count.into()));
        own.into_iter()
            .chain(rules)
            .try_for_each(|(name, count)| writeln!(f, "{name:<28} {count:>9}"))
    }
}

/// Collects [`Totals`] from the engines of a [`Switch`](crate::Switch). Its clones share them.
#[derive(Clone, Debug)]
pub struct Recorder(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    id: u64,
    totals: Mutex<Totals>,
}

/// A `Config` carries only text, so an engine finds its recorder here by number.
static LIVE: Mutex<BTreeMap<u64, Weak<Shared>>> = Mutex::new(BTreeMap::new());

impl Default for Recorder {
    fn default() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let shared = Arc::new(Shared { id, totals: Mutex::default() });
        LIVE.lock().unwrap().insert(id, Arc::downgrade(&shared));
        Self(shared)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        LIVE.lock().unwrap().remove(&self.id);
    }
}

impl Recorder {
    /// Returns the totals so far, and starts again from zero.
    pub fn take(&self) -> Totals {
        std::mem::take(&mut self.0.totals.lock().unwrap())
    }

    pub(crate) fn add(&self, totals: &Totals) {
        self.0.totals.lock().unwrap().add(totals);
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    /// The recorder with this number, unless nobody is left to read it.
    pub(crate) fn find(id: u64) -> Option<Self> {
        LIVE.lock().unwrap().get(&id)?.upgrade().map(Self)
    }
}
