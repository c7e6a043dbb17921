//! Plain loads and stores, and their flags.

use super::release;
use super::value::{bytes_in, resolve};
use super::volatile::is_mark;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::{I8, I8X8, I16, I16X4, I32, I32X2};
use cranelift_codegen::ir::{
    AliasRegion, DataFlowGraph, Endianness, Inst, InstBuilder, InstructionData, MemFlags,
    MemFlagsData, Opcode, TrapCode, Type, Value,
};

/// How a load widens the bytes that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extension {
    None,
    Zero,
    Sign,
}

/// A load or store that is not atomic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub(crate) address: Value,
    pub(crate) offset: i32,
    /// The value loaded or stored. The bytes in memory are its lowest.
    pub(crate) value: Value,
    /// The type of the bytes in memory, which may be narrower than the value's.
    pub(crate) ty: Type,
    pub(crate) extension: Extension,
    pub(crate) is_store: bool,
    pub(crate) flags: Flags,
}

impl Access {
    #[inline(always)]
    pub(crate) fn decode(dfg: &DataFlowGraph, inst: Inst) -> Option<Self> {
        use Extension::{Sign, Zero};
        let (opcode, address, value, flags, offset, is_store) = match dfg.insts[inst] {
            InstructionData::Load { opcode, arg, flags, offset } => {
                (opcode, arg, dfg.first_result(inst), flags, offset, false)
            }
            InstructionData::Store { opcode, args: [value, address], flags, offset } => {
                (opcode, address, resolve(dfg, value), flags, offset, true)
            }
            _ => return None,
        };
        let (ty, extension) = match opcode {
            Opcode::Load | Opcode::Store => (dfg.value_type(value), Extension::None),
            Opcode::Istore8 => (I8, Extension::None),
            Opcode::Istore16 => (I16, Extension::None),
            Opcode::Istore32 => (I32, Extension::None),
            Opcode::Uload8 => (I8, Zero),
            Opcode::Sload8 => (I8, Sign),
            Opcode::Uload16 => (I16, Zero),
            Opcode::Sload16 => (I16, Sign),
            Opcode::Uload32 => (I32, Zero),
            Opcode::Sload32 => (I32, Sign),
            Opcode::Uload8x8 => (I8X8, Zero),
            Opcode::Sload8x8 => (I8X8, Sign),
            Opcode::Uload16x4 => (I16X4, Zero),
            Opcode::Sload16x4 => (I16X4, Sign),
            Opcode::Uload32x2 => (I32X2, Zero),
            Opcode::Sload32x2 => (I32X2, Sign),
            _ => return None,
        };
        let (address, flags) = (resolve(dfg, address), Flags(dfg.mem_flags[flags]));
        Some(Self { address, offset: offset.into(), value, ty, extension, is_store, flags })
    }

    /// The access of an instruction that is known to be one.
    pub(crate) fn of(dfg: &DataFlowGraph, inst: Inst) -> Self {
        Self::decode(dfg, inst).expect("a plain load or store")
    }

    /// Whether we can tell which bytes of the value lie where: they are in the target's byte
    /// order, and there is a fixed number of them that fits a register.
    #[inline(always)]
    pub(crate) fn is_transparent(&self) -> bool {
        self.flags.is_little() && (1..=16).contains(&bytes_in(self.ty))
    }

    /// Which of the instruction's arguments is the address.
    pub(crate) fn address_operand(&self) -> usize {
        usize::from(self.is_store)
    }

    /// Makes this load of a narrow integer, which is `inst`, extend it into the detached `result`.
    pub(crate) fn extend(
        &self,
        dfg: &mut DataFlowGraph,
        inst: Inst,
        how: Extension,
        result: Value,
    ) {
        let InstructionData::Load { opcode, .. } = &mut dfg.insts[inst] else {
            unreachable!("a plain load")
        };
        *opcode = match (self.ty, how) {
            (I8, Extension::Sign) => Opcode::Sload8,
            (I8, _) => Opcode::Uload8,
            (I16, Extension::Sign) => Opcode::Sload16,
            (I16, _) => Opcode::Uload16,
            (_, Extension::Sign) => Opcode::Sload32,
            _ => Opcode::Uload32,
        };
        // The 32-bit ones take their type from the address, which has 64 bits too.
        dfg.make_inst_results_reusing(inst, dfg.value_type(result), core::iter::once(Some(result)));
    }

    /// Points an existing load or store at another address.
    pub(crate) fn redirect(dfg: &mut DataFlowGraph, inst: Inst, address: Value, by: i32) {
        match &mut dfg.insts[inst] {
            InstructionData::Load { arg, offset, .. }
            | InstructionData::Store { args: [_, arg], offset, .. } => {
                (*arg, *offset) = (address, by.into());
            }
            _ => unreachable!("a plain load or store"),
        }
    }
}

/// The promises that an access carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flags(pub(crate) MemFlagsData);

impl Flags {
    /// For the bytes of a slot, a copy or a fill: they cannot fault, and nothing more is known.
    pub(crate) const NO_TRAP: Self = Self(MemFlagsData::new().with_notrap());

    /// Cranelift's table holds 65,535 combinations and its builder panics when it is full. Up to
    /// this many leave room for each variant of them that a pass can make.
    const TABLE_LIMIT: u32 = 16_000;

    pub(crate) fn table_has_room(dfg: &DataFlowGraph) -> bool {
        MemFlags::with_number(Self::TABLE_LIMIT).is_none_or(|last| !dfg.mem_flags.is_valid(last))
    }

    /// The flags of any instruction that has some.
    pub(crate) fn of(dfg: &DataFlowGraph, flags: MemFlags) -> Self {
        Self(dfg.mem_flags[flags])
    }

    pub(crate) fn intern(self, dfg: &mut DataFlowGraph) -> MemFlags {
        dfg.mem_flags.insert(self.0).expect("room in the table was checked")
    }

    /// Gives a load, store or atomic operation these flags.
    pub(crate) fn set_on(self, dfg: &mut DataFlowGraph, inst: Inst) {
        let interned = self.intern(dfg);
        if let Some(flags) = dfg.insts[inst].memflags_mut() {
            *flags = interned;
        }
    }

    pub(crate) fn trap_code(self) -> Option<TrapCode> {
        self.0.trap_code()
    }

    pub(crate) fn region(self) -> Option<AliasRegion> {
        self.0.alias_region()
    }

    pub(crate) fn with_region(self, region: Option<AliasRegion>) -> Self {
        Self(self.0.with_alias_region(region))
    }

    /// Whether the frontend has marked this one access as volatile.
    #[inline]
    pub(crate) fn is_volatile(self, dfg: &DataFlowGraph) -> bool {
        self.has_volatile_flag() || self.region().is_some_and(|it| is_mark(dfg, it))
    }

    /// Whether Cranelift too knows that the access is volatile.
    #[inline]
    pub(crate) fn has_volatile_flag(self) -> bool {
        release::is_volatile(self.0)
    }

    pub(crate) fn with_volatile_flag(self) -> Self {
        Self(release::with_volatile(self.0))
    }

    /// Gives it a trap code if it has none, which makes it an effect to Cranelift.
    pub(crate) fn trapping(self) -> Self {
        Self(self.0.with_trap_code(self.trap_code().or(Some(TrapCode::HEAP_OUT_OF_BOUNDS))))
    }

    /// Sets or clears the promise that the load is safe wherever its address is available.
    pub(crate) fn with_can_move(self, can_move: bool) -> Self {
        let mut flags = self.outside_its_call().0;
        if self.0.readonly() {
            flags = release::with_readonly(flags);
        }
        if can_move {
            flags = release::with_can_move(flags);
        }
        Self(flags)
    }

    /// Whether the bytes are in the order of our targets.
    pub(crate) fn is_little(self) -> bool {
        self.0.explicit_endianness() != Some(Endianness::Big)
    }

    pub(crate) fn is_readonly(self) -> bool {
        self.0.readonly()
    }

    pub(crate) fn is_aligned(self) -> bool {
        self.0.aligned()
    }

    /// Whether the load is safe wherever its address is available.
    pub(crate) fn can_move(self) -> bool {
        self.0.can_move() && self.0.notrap()
    }

    /// Whether Cranelift treats a `load` as a pure function of its address. `readonly` by itself
    /// is not trusted, since Wasmtime sets it on bytes that it has just stored.
    pub(crate) fn is_pure(self) -> bool {
        self.can_move() && self.0.readonly()
    }

    /// For an access that is moved, split or widened: keeps the trap code, region, byte order and
    /// `volatile`, and drops the promises that held only for the original.
    pub(crate) fn plain(self) -> Self {
        let plain = MemFlagsData::new().with_trap_code(self.trap_code());
        let plain = self.0.explicit_endianness().map_or(plain, |it| plain.with_endianness(it));
        let plain = Self(plain.with_alias_region(self.region()));
        if self.has_volatile_flag() { plain.with_volatile_flag() } else { plain }
    }

    /// Drops the promises that held for the length of one call.
    pub(crate) fn outside_its_call(self) -> Self {
        if self.is_aligned() { Self(release::with_aligned(self.plain().0)) } else { self.plain() }
    }

    pub(crate) fn load(self, at: &mut FuncCursor, ty: Type, address: Value, offset: i32) -> Value {
        at.ins().load(ty, self.0, address, offset)
    }

    pub(crate) fn store(self, at: &mut FuncCursor, value: Value, address: Value, by: i32) -> Inst {
        at.ins().store(self.0, value, address, by)
    }
}

/// Reinterprets a value as a store and a load would, on a little-endian target.
pub(crate) fn bitcast(at: &mut FuncCursor, ty: Type, value: Value) -> Value {
    let from = at.func.dfg.value_type(value);
    if from == ty {
        return value;
    }
    let mut flags = MemFlagsData::new();
    if from.lane_count() != ty.lane_count() {
        flags.set_endianness(Endianness::Little);
    }
    at.ins().bitcast(ty, flags, value)
}
