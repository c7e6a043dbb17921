//! Traces each byte of an integer to a constant, or to a byte of some other value.

use crate::limits;
use crate::model::access::{Access, Extension};
use crate::model::bytes::{Bytes, WIDEST};
use crate::model::constant::{definition, literal};
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Value, ValueDef};
use smallvec::SmallVec;

/// `source & keep ^ flip`. A constant keeps nothing and has no source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Byte {
    pub(super) source: Option<(Value, u8)>,
    pub(super) keep: u8,
    pub(super) flip: u8,
}

pub(super) type Word = SmallVec<[Byte; WIDEST as usize]>;

impl Byte {
    pub(super) const ZERO: Self = Self::constant(0);

    const fn constant(bits: u8) -> Self {
        Self { source: None, keep: 0, flip: bits }
    }

    pub(super) fn is_unmasked(self) -> bool {
        (self.keep, self.flip) == (u8::MAX, 0)
    }

    fn masked(self, keep: u8, flip: u8) -> Self {
        let keep_both = self.keep & keep;
        Self {
            source: self.source.filter(|_| keep_both != 0),
            keep: keep_both,
            flip: self.flip & keep ^ flip,
        }
    }

    /// The byte that an operation makes of two, if either is a constant.
    fn combine(self, opcode: Opcode, other: Self) -> Option<Self> {
        let (byte, bits) = match (self.source, other.source) {
            (_, None) => (self, other.flip),
            (None, _) => (other, self.flip),
            _ => return None,
        };
        match opcode {
            Opcode::Band => Some(byte.masked(bits, 0)),
            Opcode::Bor => Some(byte.masked(!bits, bits)),
            Opcode::Bxor => Some(byte.masked(u8::MAX, bits)),
            // Nothing carries into the next byte if one of the two is zero.
            _ => (self == Self::ZERO || other == Self::ZERO).then(|| byte.masked(u8::MAX, bits)),
        }
    }
}

pub(super) fn trace(dfg: &DataFlowGraph, value: Value) -> Word {
    Tracer { dfg, steps: limits::TRACE_STEPS, root: None }.word(value)
}

/// Traces a value no further than its [`root`].
pub(super) fn trace_piece(dfg: &DataFlowGraph, value: Value) -> Word {
    let root = root(dfg, value)
        .filter(|&it| !matches!(definition(dfg, it), Some(InstructionData::Load { .. })));
    Tracer { dfg, steps: limits::TRACE_STEPS, root }.word(value)
}

/// The value from which this one is cut, shifted and masked, unless it is a constant.
pub(super) fn root(dfg: &DataFlowGraph, mut value: Value) -> Option<Value> {
    use Opcode::*;
    for _ in 0..8 {
        value = match dfg.value_def(value).inst().map(|it| dfg.insts[it]) {
            Some(
                InstructionData::Unary { opcode: Uextend | Ireduce | Isplit, arg }
                | InstructionData::BinaryImm8 { opcode: Extractlane, arg, .. },
            ) => arg,
            Some(InstructionData::Binary {
                opcode: Ushr | Sshr | Ishl | Band | Bor | Bxor,
                args: [x, y],
            }) if literal(dfg, y).is_some() => x,
            _ => break,
        };
    }
    (!matches!(Bytes::of(dfg, value), Bytes::Constant(_))).then(|| dfg.resolve_aliases(value))
}

struct Tracer<'a> {
    dfg: &'a DataFlowGraph,
    steps: u32,
    /// A value that is not taken apart.
    root: Option<Value>,
}

impl Tracer<'_> {
    fn word(&mut self, value: Value) -> Word {
        let value = self.dfg.resolve_aliases(value);
        let size = self.dfg.value_type(value).bytes().min(WIDEST) as usize;
        if let Bytes::Constant(bytes) = Bytes::of(self.dfg, value) {
            return bytes[..size].iter().map(|&it| Byte::constant(it)).collect();
        }
        self.steps = self.steps.saturating_sub(1);
        let mut word = self.taken_apart(value, size).unwrap_or_else(|| own_bytes(value, size));
        word.resize(size, Byte::ZERO);
        word
    }

    /// The lowest bytes of a value; any others are zero.
    fn taken_apart(&mut self, value: Value, size: usize) -> Option<Word> {
        let dfg = self.dfg;
        let ValueDef::Result(inst, index) = dfg.value_def(value) else { return None };
        let is_int = dfg.value_type(value).is_int();
        match dfg.insts[inst] {
            _ if self.steps == 0 || self.root == Some(value) => None,
            InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg, imm }
                if dfg.value_type(arg).bytes() <= WIDEST =>
            {
                Some(self.word(arg)[usize::from(imm) * size..].into())
            }
            _ if !is_int => None,
            InstructionData::Load { .. } => {
                let load =
                    Access::decode(dfg, inst).filter(|it| it.extension == Extension::Zero)?;
                Some(own_bytes(value, load.ty.bytes() as usize))
            }
            InstructionData::Unary { opcode: Opcode::Uextend | Opcode::Ireduce, arg } => {
                Some(self.word(arg))
            }
            InstructionData::Unary { opcode: Opcode::Isplit, arg } => {
                Some(self.word(arg)[index * size..].into())
            }
            InstructionData::Binary {
                opcode: opcode @ (Opcode::Ushr | Opcode::Sshr | Opcode::Ishl),
                args: [x, by],
            } => {
                let bits =
                    literal(dfg, by).map(|it| it as usize % (8 * size)).filter(|it| it % 8 == 0)?;
                let (mut word, by) = (self.word(x), bits / 8);
                if opcode == Opcode::Ishl {
                    word.insert_many(0, core::iter::repeat_n(Byte::ZERO, by));
                } else {
                    word.drain(..by);
                }
                if opcode == Opcode::Sshr {
                    word.extend_from_slice(&own_bytes(value, size)[size - by..]);
                }
                Some(word)
            }
            InstructionData::Binary {
                opcode: opcode @ (Opcode::Band | Opcode::Bor | Opcode::Bxor | Opcode::Iadd),
                args,
            } => {
                let [x, y] = args.map(|it| self.word(it));
                x.into_iter().zip(y).map(|(x, y)| x.combine(opcode, y)).collect()
            }
            _ => None,
        }
    }
}

fn own_bytes(value: Value, size: usize) -> Word {
    (0..size as u8)
        .map(|index| Byte { source: Some((value, index)), keep: u8::MAX, flip: 0 })
        .collect()
}
