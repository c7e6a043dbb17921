//! Makes values and conditions, and folds loaded values into the result.

use super::body::Body;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Value};

/// The types of fields, in proportion.
const TYPES: [Type; 24] = [
    I8, I8, I8, I16, I16, I32, I32, I32, I32, I32, I64, I64, I64, I64, I64, I64, I128, F32, F64,
    I8X16, I32X4, I64X2, F32X4, F64X2,
];

pub(super) fn int_of(bytes: u32) -> Type {
    Type::int_with_byte_size(bytes as u16).expect("it is the size of an integer")
}

impl Body<'_, '_> {
    pub(super) fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    pub(super) fn type_within(&mut self, size: u32) -> Type {
        let fitting: Vec<_> = TYPES.into_iter().filter(|ty| ty.bytes() <= size).collect();
        self.dice.pick(&fitting)
    }

    pub(super) fn int(&mut self, ty: Type, number: i64) -> Value {
        if ty == I128 {
            let low = self.int(I64, number);
            return self.ins().sextend(I128, low);
        }
        self.ins().iconst(ty, number & (u64::MAX >> (64 - ty.bits())) as i64)
    }

    pub(super) fn constant(&mut self, ty: Type) -> Value {
        let bits = match self.dice.below(8) {
            0 | 1 => 0,
            2 | 3 => self.dice.below(4).into(),
            4 => self.dice.pick(&[0x0101_0101_0101_0101, u64::MAX, 0x8080_8080_8080_8080]),
            // As a float of either width, this is a signalling NaN.
            5 if !ty.is_int() => 0x7ff0_0001_7f80_0001,
            _ => self.dice.noise(),
        };
        self.constant_of(ty, bits)
    }

    pub(super) fn constant_of(&mut self, ty: Type, bits: u64) -> Value {
        match ty {
            F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            F64 => self.ins().f64const(Ieee64::with_bits(bits)),
            _ if ty.is_vector() => {
                let bytes = [bits.to_le_bytes(), bits.to_be_bytes()].concat();
                let handle = self.builder.func.dfg.constants.insert(bytes.into());
                self.ins().vconst(ty, handle)
            }
            _ => self.int(ty, bits as i64),
        }
    }

    /// A constant, something loaded earlier, or something that only the caller knows.
    pub(super) fn value(&mut self, ty: Type) -> Value {
        let variable = self.variables.iter().find(|it| it.0 == ty).map(|it| it.1);
        match (self.dice.below(10), variable) {
            (0..3, _) => self.constant(ty),
            (3..7, Some(variable)) => self.builder.use_var(variable),
            (7, _) => {
                let checksum = self.builder.use_var(self.checksum);
                self.convert_word(checksum, ty)
            }
            _ => {
                let (word, salt) = (self.word, self.dice.noise() as i64);
                let salted = self.ins().bxor_imm_s(word, salt);
                self.convert_word(salted, ty)
            }
        }
    }

    fn cast(&mut self, ty: Type, value: Value) -> Value {
        if self.type_of(value) == ty {
            return value;
        }
        self.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn convert_word(&mut self, word: Value, ty: Type) -> Value {
        let bits = match ty.bytes() {
            8 => word,
            16 => {
                let high = self.ins().bswap(word);
                if ty == I128 {
                    return self.ins().iconcat(word, high);
                }
                let both = self.ins().splat(I64X2, word);
                self.ins().insertlane(both, high, 1)
            }
            size => self.ins().ireduce(int_of(size), word),
        };
        self.cast(ty, bits)
    }

    /// An `i64` that depends on all the bits of `value`.
    fn digest(&mut self, value: Value) -> Value {
        let ty = self.type_of(value);
        let (low, high) = match ty.bytes() {
            8 => return self.cast(I64, value),
            16 if ty == I128 => self.ins().isplit(value),
            16 => {
                let halves = self.cast(I64X2, value);
                (self.ins().extractlane(halves, 0), self.ins().extractlane(halves, 1))
            }
            size => {
                let bits = self.cast(int_of(size), value);
                return self.ins().uextend(I64, bits);
            }
        };
        self.ins().isub(low, high)
    }

    /// Keeps a value for later use, and nearly always adds it to the checksum.
    pub(super) fn consume(&mut self, value: Value) {
        let ty = self.type_of(value);
        let known = self.variables.iter().find(|it| it.0 == ty).map(|it| it.1);
        let variable = known.unwrap_or_else(|| self.builder.declare_var(ty));
        self.variables.extend(known.is_none().then_some((ty, variable)));
        self.builder.def_var(variable, value);
        if self.dice.percent(90) {
            let (word, checksum) = (self.digest(value), self.builder.use_var(self.checksum));
            let checksum = if self.dice.percent(50) {
                self.ins().iadd(checksum, word)
            } else {
                self.ins().isub(word, checksum)
            };
            self.builder.def_var(self.checksum, checksum);
        }
    }

    /// An `i32` with no bits outside `mask`, which often changes from one iteration to the next.
    pub(super) fn selector(&mut self, mask: u32) -> Value {
        let (control, shift) = (self.control, self.dice.below(4) * 3);
        let mut bits =
            if shift == 0 { control } else { self.ins().ushr_imm_u(control, i64::from(shift)) };
        if let Some(&counter) = self.counters.last().filter(|_| self.dice.percent(70)) {
            let counter = self.builder.use_var(counter);
            bits = self.ins().iadd(bits, counter);
        }
        self.ins().band_imm_u(bits, i64::from(mask))
    }

    /// The same as an `i64`.
    pub(super) fn wide_selector(&mut self, mask: u32) -> Value {
        let narrow = self.selector(mask);
        self.ins().uextend(I64, narrow)
    }

    /// True about half the time.
    pub(super) fn condition(&mut self) -> Value {
        if self.dice.percent(80) {
            let mask = self.dice.pick(&[1, 2, 4]);
            return self.selector(mask);
        }
        let ty = self.dice.pick(&[I8, I32, I64]);
        let (value, limit) = (self.value(ty), self.dice.below(3));
        let comparison =
            self.dice.pick(&[IntCC::NotEqual, IntCC::SignedLessThan, IntCC::UnsignedGreaterThan]);
        let mut condition = self.ins().icmp_imm_u(comparison, value, i64::from(limit));
        for _ in 0..self.dice.below(4) {
            condition = self.restate(condition);
        }
        condition
    }

    /// Something that constants make of a truth value, and that may or may not still tell it.
    fn restate(&mut self, flag: Value) -> Value {
        let (ty, numbers) = (self.type_of(flag), [0, 0, 1, 1, 2, 256, -1]);
        let [a, b] = [(); 2].map(|()| self.dice.pick(&numbers));
        let number = self.int(ty, a);
        match self.dice.below(6) {
            0 if ty == I8 => self.ins().uextend(I64, flag),
            0 => self.ins().ireduce(I8, flag),
            1 => self.ins().band(flag, number),
            2 => self.ins().bxor(flag, number),
            3 => {
                let comparison = self.dice.pick(IntCC::all());
                self.ins().icmp(comparison, flag, number)
            }
            _ => {
                let [yes, no] = [a, b].map(|it| self.int(I64, it));
                self.ins().select(flag, yes, no)
            }
        }
    }

    /// True about one time in four.
    pub(super) fn unlikely(&mut self) -> Value {
        let bits = self.selector(3);
        self.ins().icmp_imm_u(IntCC::Equal, bits, 3)
    }
}
