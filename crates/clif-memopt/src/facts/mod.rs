//! What the embedder knows and the IR cannot say.
//!
//! An absent fact means the worst case. A false one makes the program's behaviour undefined.
//!
//! ```
//! use clif_memopt::facts::{Access, Extent, Facts, FunctionFacts};
//!
//! // `hash(key)` reads 16 bytes at `key` and does nothing else.
//! let hash = FunctionFacts::pure().borrows(0, Access::Read, Extent::Bytes(16));
//! let facts = Facts::default().libc().function("hash", hash);
//! # assert!(facts.of(&"hash".into()).is_some());
//! ```

mod function;
mod presets;
mod symbol;

pub use function::{
    Access, Borrow, Extent, FunctionFacts, Inline, Memory, Ownership, ParamFacts, Role, SlotLife,
};
pub use symbol::Symbol;
pub(crate) use symbol::SymbolRef;

use crate::Map;
use alloc::collections::BTreeSet;
use alloc::vec::Vec;

/// The helpers of one reference-counting runtime. Each accepts a null object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RefCounting {
    /// `retain(object)`: adds one to the count and does nothing else. If it returns a value,
    /// that is `object`.
    pub retain: Symbol,
    /// `release(object)`: takes one from the count. At zero it may run any code.
    pub release: Symbol,
    /// `store_strong(cell, new)`: retains `new`, stores it at `cell`, releases what was there.
    pub store_strong: Option<Symbol>,
    /// `autorelease(object)`: arranges a later release. If it returns a value, that is `object`.
    pub autorelease: Option<Symbol>,
    /// `retain_autorelease(object)`: a retain, then an autorelease, with the latter's signature.
    pub retain_autorelease: Option<Symbol>,
    /// `init_weak(cell, object)`: with a null object, only stores null at `cell` and returns null.
    pub init_weak: Option<Symbol>,
}

impl RefCounting {
    /// A runtime with only the two basic helpers.
    pub fn new(retain: impl Into<Symbol>, release: impl Into<Symbol>) -> Self {
        Self {
            retain: retain.into(),
            release: release.into(),
            store_strong: None,
            autorelease: None,
            retain_autorelease: None,
            init_weak: None,
        }
    }

    /// Names the store-strong helper, which we may then call.
    #[must_use]
    pub fn store_strong(mut self, helper: impl Into<Symbol>) -> Self {
        self.store_strong = Some(helper.into());
        self
    }

    /// Names the autorelease helper, and its fusion with a retain, which we may then call.
    #[must_use]
    pub fn autorelease(mut self, plain: impl Into<Symbol>, fused: impl Into<Symbol>) -> Self {
        self.autorelease = Some(plain.into());
        self.retain_autorelease = Some(fused.into());
        self
    }

    /// Names the helper that initializes a weak reference.
    #[must_use]
    pub fn init_weak(mut self, helper: impl Into<Symbol>) -> Self {
        self.init_weak = Some(helper.into());
        self
    }
}

/// A table of facts about functions, data and memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub(crate) functions: Map<Symbol, FunctionFacts>,
    pub(crate) constants: Map<Symbol, Vec<u8>>,
    pub(crate) runtimes: Vec<RefCounting>,
    pub(crate) volatile_regions: BTreeSet<u32>,
    pub(crate) all_volatile: bool,
    pub(crate) stays_mapped: bool,
    pub(crate) is_never_polled: bool,
    pub(crate) contiguous_regions: BTreeSet<u32>,
}

impl Facts {
    /// Describes a function, both as a callee and as a body to optimize. This replaces any
    /// earlier description.
    #[must_use]
    pub fn function(mut self, symbol: impl Into<Symbol>, facts: FunctionFacts) -> Self {
        self.functions.insert(symbol.into(), facts);
        self
    }

    /// Gives the bytes of data that never changes.
    #[must_use]
    pub fn constant(mut self, symbol: impl Into<Symbol>, bytes: impl Into<Vec<u8>>) -> Self {
        self.constants.insert(symbol.into(), bytes.into());
        self
    }

    /// Names the helpers of a reference-counting runtime.
    #[must_use]
    pub fn ref_counting(mut self, runtime: RefCounting) -> Self {
        self.runtimes.push(runtime);
        self
    }

    /// Marks the alias region with this `user_id` as volatile: device memory, memory that other
    /// threads use without atomics, or memory that is mapped twice. Its accesses are never
    /// removed, added, merged or reordered. In a function that declares the region, the same
    /// holds for untagged accesses, other than those to stack slots.
    #[must_use]
    pub fn volatile_region(mut self, user_id: u32) -> Self {
        self.volatile_regions.insert(user_id);
        self
    }

    /// Marks all memory as [volatile](Self::volatile_region), except for stack slots whose
    /// address never escapes.
    #[must_use]
    pub fn all_memory_volatile(mut self) -> Self {
        self.all_volatile = true;
        self
    }

    /// Promises that no call or atomic operation makes accessible memory inaccessible at an
    /// address that the program goes on to use.
    #[must_use]
    pub fn memory_stays_mapped(mut self) -> Self {
        self.stays_mapped = true;
        self
    }

    /// Promises that no loop waits, with plain loads, for another thread or a signal handler to
    /// change memory that is not [volatile](Self::volatile_region).
    #[must_use]
    pub fn memory_is_never_polled(mut self) -> Self {
        self.is_never_polled = true;
        self
    }

    /// Promises that the alias region with this `user_id` has no holes, and that the address
    /// operands of its accesses never point below it. An access at `address + offset` that
    /// completes then shows that the `offset` bytes before it are accessible too. This
    /// is used only if [memory stays mapped](Self::memory_stays_mapped).
    #[must_use]
    pub fn contiguous_region(mut self, user_id: u32) -> Self {
        self.contiguous_regions.insert(user_id);
        self
    }

    /// The description of a function, if there is one.
    pub fn of(&self, symbol: &Symbol) -> Option<&FunctionFacts> {
        self.functions.get(symbol)
    }

    /// The bytes of constant data, if they were given.
    pub fn constant_bytes(&self, symbol: &Symbol) -> Option<&[u8]> {
        self.constants.get(symbol).map(Vec::as_slice)
    }

    /// The reference-counting runtimes.
    pub fn runtimes(&self) -> &[RefCounting] {
        &self.runtimes
    }

    /// The names of all the functions to which passes may create calls.
    #[cfg(feature = "module")]
    pub(crate) fn helper_names(&self) -> impl Iterator<Item = &str> {
        let library = ["memcpy", "memmove", "memset", "calloc"]
            .into_iter()
            .filter(|_| !self.functions.is_empty());
        let fused = self.runtimes.iter().flat_map(|it| [&it.store_strong, &it.retain_autorelease]);
        library.chain(fused.filter_map(|it| match it {
            Some(Symbol::Name(name)) => Some(name.as_str()),
            _ => None,
        }))
    }

    /// Whether the region with this `user_id` is volatile.
    pub fn is_volatile_region(&self, user_id: u32) -> bool {
        self.all_volatile || self.volatile_regions.contains(&user_id)
    }
}
