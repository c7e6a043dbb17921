//! Facts about one function.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use cranelift_codegen::ir::{Block, SigRef, StackSlot};

/// A part of memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// None of it.
    Nothing,
    /// The alias regions with these `user_id`s.
    Regions(Vec<u32>),
    /// All that can be reached.
    #[default]
    Anything,
}

/// What a callee does with the bytes behind a borrowed pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// It does not touch them.
    Unused,
    /// It may read them.
    Read,
    /// It may write them, and reads only those that it wrote.
    Write,
    /// It may read and write them.
    ReadWrite,
    /// As `Write`, and all of the extent has been written when it returns.
    Initialize,
}

/// Which bytes a callee may reach from a borrowed pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extent {
    /// Any, before or after the pointer.
    Unknown,
    /// This many, from the pointer on.
    Bytes(u32),
    /// As many, from the pointer on, as the parameter with this index says.
    Param(usize),
}

/// A pointer that the callee uses only to access memory while it runs. It does not store the
/// pointer, and nothing that it does depends on the address itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Borrow {
    /// What it does with the bytes.
    pub access: Access,
    /// Which bytes.
    pub extent: Extent,
}

/// Facts about one parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParamFacts {
    /// For callers. Without it the callee may keep the pointer, and its accesses through the
    /// pointer count among [`FunctionFacts::reads`] and [`FunctionFacts::writes`].
    pub borrow: Option<Borrow>,
    /// While the function runs, bytes that it accesses through this pointer are accessed only
    /// through values computed from it, unless all those accesses are reads.
    pub no_alias: bool,
    /// This many bytes from the pointer on can be read for as long as the function runs.
    pub readable: u32,
    /// This many can also be written.
    pub writable: u32,
}

/// A standard job that a function does, with the parameters of its namesake in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// `memcpy(to, from, length)`. A result, if there is one, is `to`.
    Memcpy,
    /// `memmove(to, from, length)`. A result, if there is one, is `to`.
    Memmove,
    /// `memset(to, byte, length)`. A result, if there is one, is `to`.
    Memset,
    /// `malloc(size)`: null, or a block of arbitrary bytes that nothing else points to.
    Malloc,
    /// `calloc(count, size)`: the same, filled with zeros.
    Calloc,
    /// `realloc(block, size)`.
    Realloc,
    /// `free(block)`: accepts null.
    Free,
    /// `setjmp`, under another name. Its callers are left alone.
    ReturnsTwice,
}

/// Whether calls to a function are inlined, when inlining is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inline {
    /// Where the cost model says that it pays.
    #[default]
    Auto,
    /// Never.
    Never,
    /// Wherever it is correct and the caller has room.
    Always,
}

/// What a helper does with values that own something, as strings and counted pointers do.
///
/// `kind` is your number for the type, and `bytes` the size of a value. You promise that a value
/// can be moved by copying its bytes, that it owns nothing in a stack slot, and that code which only
/// reads cannot tell a clone from its original. A clone and a drop of either may then become a
/// copy. The helper returns nothing, and may have further parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "both variants have the two fields that are described above")]
pub enum Ownership {
    /// `clone(to, from)` makes a second value at `to`, which does not overlap `from`.
    Clones { kind: u32, bytes: u32 },
    /// `drop(cell)` ends the value at `cell`, whose bytes are then arbitrary.
    Drops { kind: u32, bytes: u32 },
}

/// One life of a stack slot. Once a slot has any, nothing may access it outside them, and each
/// starts with arbitrary contents.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlotLife {
    /// The slot.
    pub slot: StackSlot,
    /// The life begins each time that this block is entered.
    pub begins: Block,
    /// Entering one of these ends whichever of the slot's lives is going on. So does leaving the function.
    pub ends: Vec<Block>,
}

/// Facts about one function. The default assumes the worst.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionFacts {
    /// What it may read, other than through borrowed parameters.
    pub reads: Memory,
    /// What it may write, other than through borrowed parameters. Only a function that may write
    /// [`Memory::Anything`] may free or unmap memory; one that collects garbage or uses atomics
    /// must be able to read anything too.
    pub writes: Memory,
    /// Whether it may trap or unwind.
    pub may_trap: bool,
    /// Whether it may run forever or end the process.
    pub may_diverge: bool,
    /// Facts about parameters, by index.
    pub params: BTreeMap<usize, ParamFacts>,
    /// The parameter that its first result equals. That parameter may still be borrowed.
    pub returns_param: Option<usize>,
    /// The standard job that it does.
    pub role: Option<Role>,
    /// Whether calls to it are inlined.
    pub inline: Inline,
    /// Whether it is seldom called, so that the blocks which call it are cold.
    pub is_cold: bool,
    /// Whether its body is optimized. If not, it is not summarized or inlined either.
    pub optimize: bool,
    /// Slots of its body whose accesses must all stay as they are.
    pub volatile_slots: Vec<StackSlot>,
    /// What it does with values that own something.
    pub ownership: Option<Ownership>,
    /// Facts about the callees of its body's calls, by the calls' signatures.
    pub calls: BTreeMap<SigRef, FunctionFacts>,
    /// The lives of its body's slots.
    pub slot_lives: Vec<SlotLife>,
    /// A preset cannot know that the program means the same function, so it yields to a
    /// definition or a signature that says otherwise.
    pub(crate) from_preset: bool,
    /// Whether it is the C library's `memcmp`.
    pub(crate) is_memcmp: bool,
    /// The widest `aligned` access that its body was seen to make through a borrowed parameter.
    pub(crate) assumed_alignment: u8,
}

impl Default for FunctionFacts {
    fn default() -> Self {
        Self {
            reads: Memory::Anything,
            writes: Memory::Anything,
            may_trap: true,
            may_diverge: true,
            params: BTreeMap::new(),
            returns_param: None,
            role: None,
            inline: Inline::Auto,
            is_cold: false,
            optimize: true,
            volatile_slots: Vec::new(),
            ownership: None,
            calls: BTreeMap::new(),
            slot_lives: Vec::new(),
            from_preset: false,
            is_memcmp: false,
            assumed_alignment: 0,
        }
    }
}

impl FunctionFacts {
    /// A function that always returns and touches memory only through borrowed parameters.
    /// A call to it is removed if it writes nothing and its results are unused.
    pub fn pure() -> Self {
        Self::default().reads(Memory::Nothing).writes(Memory::Nothing).always_returns()
    }

    /// A function that does a standard job, with all that follows from it.
    pub fn with_role(role: Role) -> Self {
        let sized =
            |access, index| move |facts: Self| facts.borrows(index, access, Extent::Param(2));
        let (fills, reads) = (sized(Access::Initialize, 0), sized(Access::Read, 1));
        let facts = match role {
            Role::Memcpy | Role::Memmove => reads(fills(Self::pure())),
            Role::Memset => fills(Self::pure()),
            Role::Malloc | Role::Calloc => Self::pure(),
            Role::Realloc | Role::Free => Self::default().always_returns(),
            Role::ReturnsTwice => Self::default(),
        };
        Self { role: Some(role), ..facts }
    }

    pub(crate) fn memcmp() -> Self {
        let reads = |facts: Self, index| facts.borrows(index, Access::Read, Extent::Param(2));
        Self { is_memcmp: true, ..(0..2).fold(Self::pure(), reads) }
    }

    /// The parameter that its first result equals, if it has a result.
    pub(crate) fn returned_param(&self) -> Option<usize> {
        let is_transfer = matches!(self.role, Some(Role::Memcpy | Role::Memmove | Role::Memset));
        self.returns_param.or(is_transfer.then_some(0))
    }

    /// Sets [`reads`](field@Self::reads).
    #[must_use]
    pub fn reads(self, reads: Memory) -> Self {
        Self { reads, ..self }
    }

    /// Sets [`writes`](field@Self::writes).
    #[must_use]
    pub fn writes(self, writes: Memory) -> Self {
        Self { writes, ..self }
    }

    /// Promises that it neither traps, unwinds, runs forever nor ends the process.
    #[must_use]
    pub fn always_returns(self) -> Self {
        Self { may_trap: false, may_diverge: false, ..self }
    }

    /// Describes parameter `index` as a [`Borrow`].
    #[must_use]
    pub fn borrows(mut self, index: usize, access: Access, extent: Extent) -> Self {
        self.params.entry(index).or_default().borrow = Some(Borrow { access, extent });
        self
    }

    /// Marks parameter `index` as [`no_alias`](ParamFacts::no_alias).
    #[must_use]
    pub fn no_alias(mut self, index: usize) -> Self {
        self.params.entry(index).or_default().no_alias = true;
        self
    }

    /// Promises that parameter `index` points to `bytes` readable bytes.
    #[must_use]
    pub fn readable(mut self, index: usize, bytes: u32) -> Self {
        let param = self.params.entry(index).or_default();
        param.readable = param.readable.max(bytes);
        self
    }

    /// Promises that parameter `index` points to `bytes` readable and writable bytes.
    #[must_use]
    pub fn writable(mut self, index: usize, bytes: u32) -> Self {
        self.params.entry(index).or_default().writable = bytes;
        self.readable(index, bytes)
    }

    /// Promises that its first result is parameter `index`.
    #[must_use]
    pub fn returns_param(self, index: usize) -> Self {
        Self { returns_param: Some(index), ..self }
    }

    /// Forbids or forces inlining.
    #[must_use]
    pub fn inline(self, inline: Inline) -> Self {
        Self { inline, ..self }
    }

    /// Says that it is seldom called, as one that reports an error is.
    #[must_use]
    pub fn cold(self) -> Self {
        Self { is_cold: true, ..self }
    }

    /// Says that it [clones](Ownership::Clones) a value, and so borrows its first two parameters.
    #[must_use]
    pub fn clones(self, kind: u32, bytes: u32) -> Self {
        Self { ownership: Some(Ownership::Clones { kind, bytes }), ..self }
            .borrows(0, Access::Initialize, Extent::Bytes(bytes))
            .borrows(1, Access::Read, Extent::Bytes(bytes))
    }

    /// Says that it [drops](Ownership::Drops) a value, and so borrows its first parameter.
    #[must_use]
    pub fn drops(self, kind: u32, bytes: u32) -> Self {
        Self { ownership: Some(Ownership::Drops { kind, bytes }), ..self }.borrows(
            0,
            Access::ReadWrite,
            Extent::Bytes(bytes),
        )
    }

    /// Describes the callee of each call in its body that has this signature, direct or not, in
    /// place of any other description. Import a signature of its own for a call that differs.
    #[must_use]
    pub fn call_site(mut self, signature: SigRef, callee: Self) -> Self {
        self.calls.insert(signature, callee);
        self
    }

    /// Gives one of its slots a [life](SlotLife).
    #[must_use]
    pub fn slot_life(
        mut self,
        slot: StackSlot,
        begins: Block,
        ends: impl Into<Vec<Block>>,
    ) -> Self {
        self.slot_lives.push(SlotLife { slot, begins, ends: ends.into() });
        self
    }

    /// Leaves its body exactly as it is.
    #[must_use]
    pub fn do_not_optimize(self) -> Self {
        Self { optimize: false, ..self }
    }

    /// Leaves every access to one of its slots as it is.
    #[must_use]
    pub fn volatile_slot(mut self, slot: StackSlot) -> Self {
        self.volatile_slots.push(slot);
        self
    }
}
