//! The objects that pointers are followed into, and what becomes of their addresses.

use super::{Kind, Scan, UNKNOWN_SIZE};
use crate::analysis::index::{Node, OpIndex};
use crate::remark::Obstacle;
use cranelift_codegen::ir::{Inst, StackSlot, Value};
use cranelift_entity::entity_impl;
use cranelift_entity::packed_option::PackedOption;

/// A slot, a parameter's referent, an allocation, or a choice among pointers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Object(u32);
entity_impl!(Object, "object");

/// Where a value points, as far as is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    object: PackedOption<Object>,
    offset: i32,
}

impl Origin {
    const VARIABLE: i32 = i32::MIN;

    pub(super) fn start_of(object: Object) -> Self {
        Self { object: object.into(), offset: 0 }
    }

    /// The same object, at an unknown offset.
    pub(super) fn blurred(self) -> Self {
        if self.object.is_some() { Self { offset: Self::VARIABLE, ..self } } else { self }
    }

    pub(super) fn plus(self, bytes: i64) -> Self {
        let sum = self.offset().and_then(|it| i32::try_from(bytes.checked_add(it.into())?).ok());
        sum.map_or(self.blurred(), |offset| Self { offset, ..self })
    }

    pub(crate) fn object(self) -> Option<Object> {
        self.object.expand()
    }

    /// The constant offset from the object's start, if there is an object.
    pub(crate) fn offset(self) -> Option<i32> {
        (self.object.is_some() && self.offset != Self::VARIABLE).then_some(self.offset)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ObjectKind {
    Slot(StackSlot),
    /// Whatever a parameter points to. It is `no_alias` if nothing else does, and `by_value` if
    /// it is a copy that dies when the function returns.
    Param {
        index: usize,
        no_alias: bool,
        by_value: bool,
    },
    /// The block that an allocator returned most recently at one call.
    Block(Value),
    /// A `select` or block parameter among different pointers, some of them into slots.
    Choice {
        value: Value,
        inputs: (u32, u32),
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ObjectData {
    pub(crate) kind: ObjectKind,
    /// How many bytes from its start are known to be readable, and how many writable.
    pub(crate) readable: u32,
    pub(crate) writable: u32,
    /// The position of the first op that may reach it through a pointer that we do not follow.
    pub(crate) exposed_from: OpIndex,
    /// The first and last nodes in which its address escapes, other than through a choice.
    pub(crate) exposures: Option<(Node, Node)>,
    /// For a block, a node that is entered only if the allocator did not return null.
    pub(crate) non_null_in: Option<Node>,
    /// Why we cannot list every access to it, and the first instruction to blame.
    pub(crate) escape: Option<(Obstacle, Option<Inst>)>,
    /// Whether the program can tell its address from another object's.
    pub(crate) is_compared: bool,
    /// Whether a pointer with an unknown offset and this origin surely points into it.
    pub(crate) is_traced: bool,
    /// Whether an access has an offset or a size that is not constant.
    pub(crate) is_indexed: bool,
    /// Whether it is an input of a choice, whose escapes are then not all recorded in order.
    pub(crate) is_chosen: bool,
    /// How many `stack_addr`s name it.
    pub(super) names: u32,
    pub(crate) has_tagged_store: bool,
    /// Whether its accesses must all stay as they are.
    pub(crate) is_pinned: bool,
    /// The hull of its accesses at constant offsets.
    pub(crate) accessed: Hull,
    /// The hull of those among them that go through a choice, and so are not its own ops.
    pub(crate) chosen: Hull,
}

/// The smallest range of offsets that holds some others.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hull {
    pub(crate) start: i64,
    pub(crate) end: i64,
}

impl Hull {
    pub(crate) const EMPTY: Self = Self { start: i64::MAX, end: i64::MIN };

    pub(crate) fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub(crate) fn include(&mut self, start: i64, end: i64) {
        *self = Self { start: self.start.min(start), end: self.end.max(end) };
    }
}

impl ObjectData {
    pub(super) fn new(kind: ObjectKind, size: u32) -> Self {
        Self {
            kind,
            readable: size,
            writable: size,
            exposed_from: OpIndex::NEVER,
            exposures: None,
            non_null_in: None,
            escape: None,
            is_compared: false,
            is_traced: true,
            is_indexed: false,
            is_chosen: false,
            names: 0,
            has_tagged_store: false,
            is_pinned: false,
            accessed: Hull::EMPTY,
            chosen: Hull::EMPTY,
        }
    }

    pub(crate) fn slot(&self) -> Option<StackSlot> {
        match self.kind {
            ObjectKind::Slot(slot) => Some(slot),
            _ => None,
        }
    }

    pub(crate) fn is_named(&self) -> bool {
        self.names > 0
    }

    /// Whether every access to it is one of its own ops.
    pub(crate) fn is_private(&self) -> bool {
        self.exposed_from == OpIndex::NEVER
    }

    /// Whether it is apart from every other object, and from all else until it is exposed.
    pub(crate) fn is_distinct(&self) -> bool {
        match self.kind {
            ObjectKind::Slot(_) | ObjectKind::Block(_) => true,
            ObjectKind::Param { no_alias, .. } => no_alias,
            ObjectKind::Choice { .. } => false,
        }
    }

    pub(super) fn expose(&mut self, at: OpIndex) {
        self.exposed_from = self.exposed_from.min(at);
    }

    pub(super) fn let_escape(&mut self, at: OpIndex, why: Obstacle, blame: Option<Inst>) {
        self.expose(at);
        self.escape.get_or_insert((why, blame));
    }

    /// Takes on the uses of a choice that may point `offset` bytes into this object.
    fn inherit(&mut self, choice: &Self, offset: Option<i32>) {
        let at = choice.exposed_from;
        self.is_chosen = true;

        self.is_compared |= choice.is_compared;
        self.has_tagged_store |= choice.has_tagged_store;
        if let Some((why, blame)) = choice.escape {
            self.let_escape(at, why, blame);
        }
        if choice.accessed.is_empty() && !choice.is_indexed {
            return;
        }
        let Some(by) = offset.filter(|_| !choice.is_indexed).map(i64::from) else {
            return self.let_escape(at, Obstacle::VariableOffset, None);
        };
        let (start, end) = (choice.accessed.start + by, choice.accessed.end + by);
        self.accessed.include(start, end);
        self.chosen.include(start, end);
        match self.kind {
            ObjectKind::Slot(_) if start >= 0 && end <= self.readable.into() => self.expose(at),
            ObjectKind::Choice { .. } => {}
            _ => self.let_escape(at, Obstacle::Escapes, None),
        }
    }

    /// Records an access at a constant offset, and says whether it surely stays in the object.
    #[inline(always)]
    pub(super) fn note_access_inside(&mut self, offset: i32, size: u32) -> bool {
        let (start, end) = (i64::from(offset), i64::from(offset) + i64::from(size));
        if size != UNKNOWN_SIZE {
            self.accessed.include(start, end);
        }
        size != UNKNOWN_SIZE && start >= 0 && (end <= self.readable.into() || self.slot().is_none())
    }

    /// Records any other access, at position `at`.
    pub(super) fn note_stray_access(&mut self, at: OpIndex, origin: Origin, size: u32, inst: Inst) {
        let is_indexed = origin.offset().is_none() || size == UNKNOWN_SIZE;
        self.is_indexed |= is_indexed;
        // Only for a slot does the contract say that an indexed access stays inside.
        if self.slot().is_none() {
            self.expose(at);
        } else if !is_indexed {
            self.let_escape(OpIndex::FIRST, Obstacle::OutOfRange, Some(inst));
        }
    }
}

impl Scan {
    /// Once a slot has escaped, the program may know how far it is from another object, as with a
    /// self-relative pointer. A copy or fill of variable length only runs on within the slot.
    pub(super) fn find_stray_accesses(&mut self) {
        if !self.slots().any(|it| it.1.is_indexed && it.1.escape.is_some()) {
            return;
        }
        for (at, op) in self.ops.keys().zip(self.ops.iter_mut()) {
            let Some(data) = op.origin.object().map(|it| &self.objects[it]) else { continue };
            let is_lent = op.size == UNKNOWN_SIZE && matches!(op.kind, Kind::Read | Kind::Write);
            op.may_stray = (op.origin.offset().is_none() || is_lent)
                && data.escape.is_some()
                && data.exposed_from <= at;
        }
    }

    /// Passes what happened to each choice on to the objects that it chooses among.
    pub(super) fn settle_choices(&mut self) {
        for choice in self.objects.keys().rev() {
            let (start, end) = match self.objects[choice].kind {
                ObjectKind::Choice { inputs, .. } => inputs,
                ObjectKind::Block(_) => continue,
                ObjectKind::Slot(_) | ObjectKind::Param { .. } => break,
            };
            let chosen = self.objects[choice];
            for input in &self.choice_inputs[start as usize..end as usize] {
                if let Some(object) = input.object() {
                    self.objects[object].inherit(&chosen, input.offset());
                }
            }
        }
    }
}
