//! Values and bytes that know which of their bits are arbitrary.
//!
//! Only the reference run has arbitrary bits. The bits of an object's address are arbitrary too,
//! so every operation is safe on them by default, and a few know better.

use smallvec::SmallVec;

/// The arguments or results of an instruction.
pub(crate) type Vals = SmallVec<[Val; 4]>;

/// The index of a slot's instance or of an allocated block, in order of creation.
pub(crate) type ObjectId = usize;

/// An origin has 13 bits for its object, and zero stands for none.
pub(super) const MAX_OBJECTS: usize = (1 << 13) - 1;

/// One byte of memory or of a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Byte {
    pub(crate) bits: u8,
    pub(crate) arbitrary: u8,
    /// Which byte of which object's address this is, so that a pointer survives being copied.
    origin: u16,
}

impl Byte {
    pub(crate) const ARBITRARY: Self = Self { bits: 0, arbitrary: 0xff, origin: 0 };

    pub(crate) fn known(bits: u8) -> Self {
        Self { bits, ..Self::default() }
    }

    /// Whether `bits` is one of the values that this byte may have.
    pub(crate) fn allows(self, bits: u8) -> bool {
        (self.bits ^ bits) & !self.arbitrary == 0
    }
}

/// The object and address that `bytes` begin with, if they begin with a whole pointer.
pub(crate) fn pointer_in(bytes: &[Byte]) -> Option<(ObjectId, u64)> {
    if bytes.first()?.origin == 0 {
        return None;
    }
    let val = Val::from_bytes(bytes.get(..8)?);
    Some((val.object()?, val.low()))
}

/// A value of any type, in little-endian order. Bits beyond its width are zero and known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Val {
    pub(crate) bits: u128,
    pub(crate) arbitrary: u128,
    origins: [u16; 16],
    /// It is an `i8` or an `i16`, and the rest of its register is zero.
    pub(super) is_clean: bool,
}

/// A mask of the low `bits` bits.
pub(crate) fn ones(bits: u32) -> u128 {
    u128::MAX.unbounded_shr(128 - bits)
}

impl Val {
    pub(crate) fn new(bits: u128, arbitrary: u128) -> Self {
        Self { bits, arbitrary, origins: [0; 16], is_clean: false }
    }

    pub(crate) fn known(bits: impl Into<u128>) -> Self {
        Self::new(bits.into(), 0)
    }

    /// An address computed from that of `object`.
    pub(crate) fn pointer(object: ObjectId, address: u64) -> Self {
        let first = (object as u16 + 1) << 3;
        let origins = std::array::from_fn(|i| if i < 8 { first + i as u16 } else { 0 });
        Self { bits: address.into(), arbitrary: ones(64), origins, is_clean: false }
    }

    /// The object from whose address the low 64 bits were computed.
    pub(crate) fn object(&self) -> Option<ObjectId> {
        let first = self.origins[0];
        let whole = first != 0 && (0..8).all(|i| self.origins[i] == (first & !7) + i as u16);
        whole.then(|| usize::from(first >> 3) - 1)
    }

    pub(crate) fn low(&self) -> u64 {
        self.bits as u64
    }

    /// The low 64 bits, if no bit is arbitrary.
    pub(crate) fn exact(&self) -> Option<u64> {
        (self.arbitrary == 0).then_some(self.low())
    }

    /// Whether the value is not zero, if that is known.
    pub(crate) fn truth(&self) -> Option<bool> {
        if self.bits & !self.arbitrary != 0 || self.object().is_some() {
            return Some(true);
        }
        (self.arbitrary == 0).then_some(false)
    }

    /// The sum of a 64-bit value and a constant.
    pub(crate) fn offset(&self, by: i64) -> Self {
        let sum = self.low().wrapping_add_signed(by);
        match self.object() {
            Some(object) => Self::pointer(object, sum),
            None => Self::new(sum.into(), upwards(self.arbitrary) & ones(64)),
        }
    }

    /// Applies a function that only moves, copies or clears bits.
    pub(crate) fn move_bits(&self, f: impl Fn(u128) -> u128) -> Self {
        Self::new(f(self.bits), f(self.arbitrary))
    }

    pub(crate) fn bytes(&self) -> [Byte; 16] {
        let (bits, arbitrary) = (self.bits.to_le_bytes(), self.arbitrary.to_le_bytes());
        std::array::from_fn(|i| Byte {
            bits: bits[i],
            arbitrary: arbitrary[i],
            origin: self.origins[i],
        })
    }

    pub(crate) fn from_bytes(bytes: &[Byte]) -> Self {
        let (mut bits, mut arbitrary, mut origins) = ([0; 16], [0; 16], [0; 16]);
        for (i, byte) in bytes.iter().enumerate() {
            (bits[i], arbitrary[i], origins[i]) = (byte.bits, byte.arbitrary, byte.origin);
        }
        Self { origins, ..Self::new(u128::from_le_bytes(bits), u128::from_le_bytes(arbitrary)) }
    }

    /// Piece number `index`, where each has `size` bytes.
    pub(crate) fn lane(&self, index: usize, size: usize) -> Self {
        Self::from_bytes(&self.bytes()[index * size..][..size])
    }

    pub(crate) fn with_lane(&self, index: usize, size: usize, lane: &Self) -> Self {
        let mut bytes = self.bytes();
        bytes[index * size..][..size].copy_from_slice(&lane.bytes()[..size]);
        Self::from_bytes(&bytes)
    }

    pub(crate) fn sign_extend(&self, from: u32, to: u32) -> Self {
        self.move_bits(|bits| signed(bits, from) as u128 & ones(to))
    }
}

/// Reads the low `width` bits as a signed number.
pub(crate) fn signed(bits: u128, width: u32) -> i128 {
    ((bits << (128 - width)) as i128) >> (128 - width)
}

/// The bits that a carry out of any bit of `mask` can reach.
pub(crate) fn upwards(mask: u128) -> u128 {
    mask | mask.wrapping_neg()
}
