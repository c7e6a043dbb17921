//! One walk over the function that lists its effects on memory and follows its pointers.
//!
//! Each [`Op`] is one effect on one range, so an instruction may have several in a row: a copy
//! is a read and a write, and a described call is its reads, its writes and the call itself.
//! Passes search this list and never decode instructions to learn what they touch.

mod calls;
mod objects;
mod pointers;
mod roots;
mod update;
mod volatile;
mod walk;

pub(crate) use objects::{Hull, Object, ObjectData, ObjectKind, Origin};
pub(crate) use update::Edits;
pub(crate) use walk::{Marker, Surroundings};

use super::accessible::Mappings;
use super::address::Addresses;
use super::alias::{AfterTrap, Place};
use super::cfg::Cfg;
use super::writes::Summaries;
use crate::Map;
use crate::analysis::index::{Node, OpIndex, Span, Table};
use alloc::vec::Vec;
use cranelift_codegen::ir::{AliasRegion, Block, DataFlowGraph, Inst, StackSlot, TrapCode, Value};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};

/// The size of `errno`. A write of this size without an address is one to `errno`.
pub(crate) const ERRNO_SIZE: u32 = 4;

/// The size of a range that may lie anywhere around its address.
pub(crate) const UNKNOWN_SIZE: u32 = u32::MAX;

/// Stands for the regions of a callee's that this function does not declare.
pub(crate) fn foreign_region() -> AliasRegion {
    AliasRegion::from_u32(u32::MAX - 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A plain load that may be rewritten.
    Load,
    /// A plain store that may be rewritten.
    Store,
    /// The source of a `memcpy` or `memmove`. The next op is its destination.
    CopyFrom,
    CopyTo,
    /// A `memset`.
    Fill,
    /// Something that may read the range and must stay as it is.
    Read,
    /// Something that may write the range and must stay as it is.
    Write,
    /// A callee has written all of the range by the time that it returns.
    Init,
    /// The whole object holds arbitrary bytes from here on: a life begins or ends.
    Reset,
    /// The whole object is new and holds zeros.
    Zero,
    /// The block that starts at the address is freed.
    Free,
    /// A call whose reads and writes are the ops around it. It `leaves` if it may trap, unwind
    /// or never return.
    Call {
        leaves: bool,
    },
    /// An unknown call, atomic operation or fence: it reads and writes all that it can reach,
    /// may leave, and may unmap memory.
    Opaque,
    /// An instruction that may trap and touches no memory.
    Trap,
    /// A return or tail call.
    Return,
    /// An op that the running pass has removed.
    Gone,
}

/// One effect of an instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    pub(crate) kind: Kind,
    pub(crate) inst: Inst,
    pub(super) node: Node,
    pub(crate) is_volatile: bool,
    /// The width of the widest `aligned` access that it, or its callee, makes; zero if none is.
    pub(crate) alignment: u8,
    /// Whether its variable offset may take it from its origin's object into another.
    pub(crate) may_stray: bool,
    /// For a callee's write to any memory, whether the callee is known to unmap none.
    pub(crate) keeps_mappings: bool,
    /// Whether its instruction is a plain copy or fill.
    pub(crate) is_transfer: bool,
    /// For a copy's destination, whether the source may overlap it.
    pub(crate) is_move: bool,
    /// Whether the running pass has pointed it elsewhere, so that it may not be what it says.
    pub(crate) is_redirected: bool,
    /// The code with which an access reports a fault.
    pub(crate) trap: Option<TrapCode>,
    /// Whether there has been a search for a proof that it cannot fault. Success clears `trap`.
    pub(super) has_sought_proof: bool,
    /// Without this or an origin, the range is all memory that can be reached, or all of `region`.
    pub(crate) address: PackedOption<Value>,
    pub(crate) offset: i32,
    /// Which of the instruction's arguments `address` is.
    pub(crate) operand: u16,
    pub(crate) size: u32,
    pub(crate) region: PackedOption<AliasRegion>,
    /// Where `address + offset` points.
    pub(crate) origin: Origin,
    /// The value of a load or store, or the byte of a fill.
    pub(crate) value: PackedOption<Value>,
}

impl Op {
    pub(crate) fn node(&self) -> Node {
        self.node
    }

    pub(crate) fn address(&self) -> Value {
        self.address.expect("an op with an address")
    }

    pub(crate) fn value(&self) -> Value {
        self.value.expect("a load, store or fill")
    }

    /// Whether a load's value starts with the bytes in memory. A widening vector load spreads them out.
    pub(crate) fn holds_bytes(&self, dfg: &DataFlowGraph) -> bool {
        let ty = dfg.value_type(self.value());
        !ty.is_vector() || ty.bytes() == self.size
    }

    /// Marks it as removed.
    pub(crate) fn erase(&mut self) {
        (self.kind, self.trap, self.origin) = (Kind::Gone, None, Origin::default());
        (self.address, self.value) = (None.into(), None.into());
    }

    pub(crate) fn is_reader(&self) -> bool {
        matches!(self.kind, Kind::Load | Kind::CopyFrom | Kind::Read)
    }

    pub(crate) fn is_writer(&self) -> bool {
        use Kind::*;
        matches!(self.kind, Store | CopyTo | Fill | Write | Init | Reset | Zero | Free)
    }
}

/// What the walk learns about each value.
#[derive(Clone, Copy, Default)]
struct ValueData {
    origin: Origin,
    uses: u8,
    is_extended_load: bool,
    /// For a block parameter, what its edges have brought so far.
    arrivals: Arrivals,
    /// The position of the load that defines it.
    load: PackedOption<OpIndex>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Arrivals {
    #[default]
    None,
    Alike,
    Different,
}

/// Which kinds of work a function offers, so that passes with none are skipped. It may still count
/// accesses that have been removed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Census {
    pub(crate) instructions: u32,
    pub(crate) blocks: u32,
    pub(crate) has_cycles: bool,
    pub(crate) loads: u32,
    pub(crate) stores: u32,
    pub(crate) trapping_stores: u32,
    /// Copies and fills.
    pub(crate) transfers: u32,
    /// Calls other than copies and fills.
    pub(crate) calls: u32,
    pub(crate) has_indirect_call: bool,
    pub(crate) has_cold_call: bool,
    /// Whether a copy or fill is a libcall, which shows that those link.
    pub(crate) has_libcall: bool,
    /// Calls to allocators and `free`.
    pub(crate) allocations: u32,
    pub(crate) barriers: u32,
    pub(crate) slots: u32,
    pub(crate) slot_addresses: u32,
    pub(crate) has_pinned_slot: bool,
    pub(crate) has_tagged_store: bool,
    /// Whether a tagged store goes through a pointer that is not known to be a slot's.
    pub(crate) has_tagged_heap_store: bool,
    pub(crate) has_untagged_access: bool,
    pub(crate) has_volatile: bool,
    /// Whether a load is marked `can_move`.
    pub(crate) has_movable_load: bool,
    pub(crate) has_extended_load: bool,
    pub(crate) has_spectre_guard: bool,
    pub(crate) inspects_frame: bool,
    /// Whether control may arrive somewhere other than by the graph's edges.
    pub(crate) has_hidden_edges: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Scan {
    /// In reverse postorder of their blocks, then in program order.
    pub(crate) ops: Table<OpIndex, Op>,
    /// The range of each op, once [`locate`](Self::locate) has run.
    pub(crate) places: Table<OpIndex, Place>,
    pub(crate) is_located: bool,
    /// Whether `bounds` has been filled.
    pub(crate) is_bounded: bool,
    pub(crate) objects: PrimaryMap<Object, ObjectData>,
    pub(crate) census: Census,
    pub(crate) addresses: Addresses,
    /// The instructions that extend a loaded integer, or another one's result.
    pub(crate) extensions: Vec<Inst>,
    /// For each node, whether an edge from a waiting loop leads to it. Empty if none does.
    pub(crate) follows_wait: Table<Node, bool>,
    /// The offsets in its slot between which an op at a variable offset lies, by its position.
    pub(crate) bounds: Map<OpIndex, (u32, u32)>,
    /// Each slot whose address escapes, with each node in which it does.
    pub(crate) escapes: Vec<(StackSlot, Node)>,
    pub(super) mappings: Mappings,
    pub(super) summaries: Summaries,
    pub(super) after_trap: AfterTrap,
    /// For each node, its block and the position of its first op.
    blocks: Table<Node, Block>,
    starts: Table<Node, OpIndex>,
    previous: update::Previous,
    values: Vec<ValueData>,
    /// The pointers that meet in each choice.
    choice_inputs: Vec<Origin>,
}

impl Scan {
    /// The positions of a node's ops.
    pub(crate) fn ops_in(&self, node: Node) -> Span<OpIndex> {
        self.starts[node].until(self.starts[node + 1])
    }

    fn value(&self, value: Value) -> Option<&ValueData> {
        self.values.get(value.index())
    }

    /// Where a value, which must not be an alias, points.
    pub(crate) fn origin(&self, value: Value) -> Origin {
        self.value(value).map(|it| it.origin).unwrap_or_default()
    }

    /// How many operands named a value, which must not be an alias, at the time of the scan.
    /// The count stops at 255.
    pub(crate) fn uses(&self, value: Value) -> u8 {
        self.value(value).map_or(u8::MAX, |it| it.uses)
    }

    /// The position of the [`Kind::Load`] that defines a value.
    pub(crate) fn load_of(&self, value: Value) -> Option<OpIndex> {
        let at = self.value(value)?.load.expand()?;
        self.ops
            .get(at)
            .is_some_and(|op| op.kind == Kind::Load && op.value() == value)
            .then_some(at)
    }

    /// Whether a load is there only to trap.
    pub(crate) fn is_probe(&self, load: &Op) -> bool {
        load.trap.is_some() && self.uses(load.value()) == 0
    }

    /// Whether a load is there only to trap, on each round of a cycle. It must not be given a user, which
    /// would hide that.
    pub(crate) fn is_probing_poll(&self, cfg: &Cfg, load: &Op) -> bool {
        self.is_probe(load) && !cfg.cycle_span(load.node()).is_empty()
    }

    pub(crate) fn has_unused_load(&self) -> bool {
        self.ops.iter().any(|op| op.kind == Kind::Load && self.uses(op.value()) == 0)
    }

    /// Slots are the first objects, in their own order.
    pub(crate) fn slot_object(slot: StackSlot) -> Object {
        Object::new(slot.index())
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = (StackSlot, &ObjectData)> {
        self.objects.values().map_while(|data| Some((data.slot()?, data)))
    }

    /// The slot that an op's address surely points into.
    pub(crate) fn slot_of(&self, op: &Op) -> Option<StackSlot> {
        let data = &self.objects[op.origin.object()?];
        data.slot().filter(|_| !op.may_stray && (data.is_traced || op.origin.offset().is_some()))
    }

    /// The pointers among which a choice is made, in the order of its operands or edges.
    pub(crate) fn inputs_of(&self, choice: Object) -> &[Origin] {
        match self.objects[choice].kind {
            ObjectKind::Choice { inputs: (start, end), .. } => {
                &self.choice_inputs[start as usize..end as usize]
            }
            _ => &[],
        }
    }

    /// Counts new uses of a value, so that [`uses`](Self::uses) never says too few.
    pub(crate) fn add_uses(&mut self, value: Value, count: u8) {
        if let Some(data) = self.values.get_mut(value.index()) {
            data.uses = data.uses.saturating_add(count);
        }
    }

    /// Whether a value points into a slot, or may.
    pub(crate) fn is_slot_address(&self, value: Value) -> bool {
        let kind = self.origin(value).object().map(|it| self.objects[it].kind);
        matches!(kind, Some(ObjectKind::Slot(_) | ObjectKind::Choice { .. }))
    }

    /// The positions of all the ops of the instruction that has the op at `at`.
    pub(crate) fn ops_of(&self, at: OpIndex) -> Span<OpIndex> {
        let is_same = |op: &&Op| op.inst == self.ops[at].inst;
        let before = self.ops[..at].iter().rev().take_while(is_same).count();
        (at - before).until(at + self.ops[at..].iter().take_while(is_same).count())
    }
}
