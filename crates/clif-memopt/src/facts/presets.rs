//! Facts about well-known runtimes.

use super::{Access, Extent, Facts, FunctionFacts, Memory, RefCounting, Role};

impl Facts {
    /// Adds the C library's memory and string functions, its allocator, and `abort`. We may then
    /// call any of them.
    #[must_use]
    pub fn libc(self) -> Self {
        use Access::{Initialize, Read, ReadWrite, Write};
        use Extent::{Param, Unknown};
        let pure = FunctionFacts::pure;
        let reads_two = |extent| pure().borrows(0, Read, extent).borrows(1, Read, extent);
        let copies = |to, to_extent, from_extent| {
            pure().borrows(0, to, to_extent).borrows(1, Read, from_extent).returns_param(0)
        };
        // The result points into the argument, which therefore counts as kept.
        let searches = || pure().reads(Memory::Anything);
        let aborts = FunctionFacts::default().writes(Memory::Nothing);
        self.preset([
            ("memcpy", FunctionFacts::with_role(Role::Memcpy)),
            ("memmove", FunctionFacts::with_role(Role::Memmove)),
            ("memset", FunctionFacts::with_role(Role::Memset)),
            ("memcmp", FunctionFacts::memcmp()),
            ("bcmp", FunctionFacts::memcmp()),
            ("memchr", searches()),
            ("strlen", pure().borrows(0, Read, Unknown)),
            ("strnlen", pure().borrows(0, Read, Param(1))),
            ("strcmp", reads_two(Unknown)),
            ("strncmp", reads_two(Param(2))),
            ("strspn", reads_two(Unknown)),
            ("strcspn", reads_two(Unknown)),
            ("strchr", searches()),
            ("strrchr", searches()),
            ("strstr", searches()),
            ("strpbrk", searches()),
            ("strcpy", copies(Write, Unknown, Unknown)),
            ("strncpy", copies(Initialize, Param(2), Param(2))),
            ("strcat", copies(ReadWrite, Unknown, Unknown)),
            ("strncat", copies(ReadWrite, Unknown, Param(2))),
            ("malloc", FunctionFacts::with_role(Role::Malloc)),
            ("calloc", FunctionFacts::with_role(Role::Calloc)),
            ("realloc", FunctionFacts::with_role(Role::Realloc)),
            ("free", FunctionFacts::with_role(Role::Free)),
            ("abort", aborts),
        ])
    }

    /// Adds the Objective-C runtime's reference counting. We may then call any of its helpers.
    #[must_use]
    pub fn objc(self) -> Self {
        let runtime = RefCounting::new("objc_retain", "objc_release")
            .store_strong("objc_storeStrong")
            .init_weak("objc_initWeak");
        let returning = runtime
            .clone()
            .autorelease("objc_autoreleaseReturnValue", "objc_retainAutoreleaseReturnValue");
        self.ref_counting(runtime.autorelease("objc_autorelease", "objc_retainAutorelease"))
            .ref_counting(returning)
    }

    /// The embedder's own description of a name wins, whichever came first.
    fn preset<const N: usize>(mut self, functions: [(&str, FunctionFacts); N]) -> Self {
        for (name, facts) in functions {
            let facts = FunctionFacts { from_preset: true, ..facts };
            self.functions.entry(name.into()).or_insert(facts);
        }
        self
    }
}
