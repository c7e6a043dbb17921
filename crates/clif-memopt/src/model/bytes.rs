//! Runs of up to 16 bytes, described by where they came from. All targets are little-endian.

use super::constant::definition;
use super::value::resolve;
use cranelift_codegen::ir::types::{I8, I8X16, I16, I32, I64};
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Type, Value};
use smallvec::SmallVec;

/// The widest run, which is that of a vector register.
pub(crate) const WIDEST: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bytes {
    /// Never written, so any will do.
    Undefined,
    Constant([u8; WIDEST as usize]),
    /// Those of a value, from its byte `from` on.
    Of {
        value: Value,
        from: u32,
    },
    /// The lowest byte of an integer, over and over.
    Repeated(Value),
}

impl Bytes {
    pub(crate) const ZERO: Self = Self::Constant([0; WIDEST as usize]);

    /// The bytes of a value.
    pub(crate) fn of(dfg: &DataFlowGraph, value: Value) -> Self {
        let bits: u128 = match definition(dfg, value) {
            Some(&InstructionData::UnaryImm { imm, .. }) => (imm.bits() as u64).into(),
            Some(&InstructionData::UnaryIeee32 { imm, .. }) => imm.bits().into(),
            Some(&InstructionData::UnaryIeee64 { imm, .. }) => imm.bits().into(),
            Some(&InstructionData::UnaryConst { constant_handle, .. })
                if let Ok(bytes) = dfg.constants.get(constant_handle).as_slice().try_into() =>
            {
                return Self::Constant(bytes);
            }
            _ => return Self::Of { value: resolve(dfg, value), from: 0 },
        };
        Self::Constant(bits.to_le_bytes())
    }

    /// The same bytes, as a constant if their value is one.
    pub(crate) fn folded(self, dfg: &DataFlowGraph) -> Self {
        match self {
            Self::Of { value, from } => Self::of(dfg, value).skip(from),
            _ => self,
        }
    }

    /// The value that they come from.
    pub(crate) fn value(self) -> Option<Value> {
        match self {
            Self::Of { value, .. } | Self::Repeated(value) => Some(value),
            Self::Undefined | Self::Constant(_) => None,
        }
    }

    pub(crate) fn map_value(self, map: impl FnOnce(Value) -> Value) -> Self {
        match self {
            Self::Of { value, from } => Self::Of { value: map(value), from },
            Self::Repeated(value) => Self::Repeated(map(value)),
            Self::Undefined | Self::Constant(_) => self,
        }
    }

    /// The bytes that a fill with `byte` writes.
    pub(crate) fn filled_with(dfg: &DataFlowGraph, byte: Value) -> Self {
        match super::constant::constant(dfg, byte) {
            Some(byte) => Self::Constant([byte as u8; WIDEST as usize]),
            None => Self::Repeated(dfg.resolve_aliases(byte)),
        }
    }

    /// The rest of the run after `count` bytes.
    pub(crate) fn skip(self, count: u32) -> Self {
        match self {
            // Rotating leaves a fill as it is, however long that is.
            Self::Constant(bytes) => Self::Constant(
                u128::from_le_bytes(bytes).rotate_right(count % WIDEST * 8).to_le_bytes(),
            ),
            Self::Of { value, from } => Self::Of { value, from: from + count },
            Self::Undefined | Self::Repeated(_) => self,
        }
    }
}

/// `len` bytes, placed `at` some offset in a value or a range of memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub(crate) at: u32,
    pub(crate) len: u32,
    pub(crate) bytes: Bytes,
}

/// Parts that do not overlap, in order. Gaps between them are undefined.
pub(crate) type Parts = SmallVec<[Part; 4]>;

impl Part {
    pub(crate) fn whole(len: u32, bytes: Bytes) -> Self {
        Self { at: 0, len, bytes }
    }

    pub(crate) fn end(&self) -> u32 {
        self.at + self.len
    }

    /// Its bytes, if they are constant.
    pub(crate) fn bits(&self) -> Option<u128> {
        let Bytes::Constant(bytes) = self.bytes else { return None };
        Some(u128::from_le_bytes(bytes) & u128::MAX >> (128 - 8 * self.len.min(WIDEST)))
    }

    /// Extends this part by the next, if the two are one run.
    fn absorb(&mut self, next: &Self) -> bool {
        let gap = next.at - self.at;
        if next.end() - self.at > WIDEST {
            return false;
        }
        match (self.bits(), next.bits()) {
            (Some(low), Some(high)) if gap == self.len => {
                self.bytes = Bytes::Constant((low | high << (8 * gap)).to_le_bytes());
            }
            (None, None) if self.bytes.skip(gap) == next.bytes => {}
            _ => return false,
        }
        self.len = next.end() - self.at;
        true
    }
}

impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        let is_same_constant = self.bits().is_some() && self.bits() == other.bits();
        (self.at, self.len) == (other.at, other.len)
            && (is_same_constant || self.bytes == other.bytes)
    }
}

/// The defined bytes from `start` to `end`, counted from `start`, in as few parts as possible.
pub(crate) fn clip(parts: &[Part], start: u32, end: u32) -> Parts {
    let mut clipped = Parts::new();
    for part in parts.iter().skip_while(|it| it.end() <= start).take_while(|it| it.at < end) {
        let (from, to) = (part.at.max(start), part.end().min(end));
        let part =
            Part { at: from - start, len: to - from, bytes: part.bytes.skip(from - part.at) };
        if part.bytes != Bytes::Undefined && !clipped.last_mut().is_some_and(|it| it.absorb(&part))
        {
            clipped.push(part);
        }
    }
    clipped
}

/// The cheapest type in which to move `size` bytes, a power of two up to [`WIDEST`].
pub(crate) fn carrier(size: u32) -> Type {
    [I8, I16, I32, I64, I8X16][size.ilog2() as usize]
}
