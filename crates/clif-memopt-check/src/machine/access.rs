//! Loads, stores and atomic operations.

use super::execute::{is_big_endian, reverse_lanes};
use super::memory::Fault;
use super::trace::Moment;
use super::value::{Byte, Val, ones, signed};
use super::volatile::is_mark;
use super::{Machine, Stop};
use crate::release;
use cranelift_codegen::ir::{AtomicRmwOp, InstructionData, MemFlagsData, Opcode, Type, types};
use std::ops::Range;

/// The type that an access has in memory, and whether a load extends its sign.
fn in_memory(opcode: Opcode, ty: Type) -> (Type, bool) {
    use Opcode::*;
    let stored = match opcode {
        Uload8 | Sload8 | Istore8 => types::I8,
        Uload16 | Sload16 | Istore16 => types::I16,
        Uload32 | Sload32 | Istore32 => types::I32,
        Uload8x8 | Sload8x8 => types::I8X8,
        Uload16x4 | Sload16x4 => types::I16X4,
        Uload32x2 | Sload32x2 => types::I32X2,
        _ => ty,
    };
    (stored, matches!(opcode, Sload8 | Sload16 | Sload32 | Sload8x8 | Sload16x4 | Sload32x2))
}

pub(super) fn extend_lanes(value: &Val, from: Type, to: Type, is_signed: bool) -> Val {
    (0..to.lane_count() as usize).fold(Val::default(), |result, i| {
        let lane = value.lane(i, from.lane_type().bytes() as usize);
        let lane =
            if is_signed { lane.sign_extend(from.lane_bits(), to.lane_bits()) } else { lane };
        result.with_lane(i, to.lane_type().bytes() as usize, &lane)
    })
}

impl Machine<'_> {
    fn instruction(&self) -> (InstructionData, MemFlagsData) {
        let frame = self.frame();
        let dfg = &frame.body.func.dfg;
        let data = dfg.insts[frame.inst];
        (data, dfg.mem_flags[data.memflags().expect("accesses have flags")])
    }

    /// Converts between a value and its bytes, in the current instruction's byte order.
    fn ordered(&self, value: Val, ty: Type) -> Val {
        let frame = self.frame();
        if is_big_endian(frame.body.func, frame.inst) { reverse_lanes(&value, ty) } else { value }
    }

    pub(super) fn load(&mut self, pointer: &Val, ty: Type) -> Result<Val, Stop> {
        let (data, flags) = self.instruction();
        let (stored, is_signed) = in_memory(data.opcode(), ty);
        let len = stored.bytes() as usize;
        self.watch_for_poll(pointer, len)?;
        let address = self.admit(pointer, len, false)?;
        let is_constant = flags.notrap() && flags.can_move();
        let is_promised =
            flags.readonly() && (is_constant || release::READONLY_FORBIDS_LATER_WRITES);
        // Cranelift hoists such a load onto paths where the reference never tested the promise.
        if data.opcode() == Opcode::Load && is_promised && !self.is_after_cranelift() {
            let (entry, bytes) = (self.frame().entry, address..address + len as u64);
            let frozen = self.frozen.freeze(entry, bytes, is_constant);
            frozen
                .map_err(|()| Stop::undefined("a readonly load reads memory that was written"))?;
        }
        let bytes = &mut [Byte::default(); 16][..len];
        self.memory.read(address, bytes);
        let value = Val::from_bytes(bytes);
        self.note_if_volatile(flags, (address, len), false, &value);
        let value = self.ordered(value, stored);
        Ok(if stored == ty { value } else { extend_lanes(&value, stored, ty, is_signed) })
    }

    pub(super) fn store(&mut self, pointer: &Val, value: &Val, ty: Type) -> Result<(), Stop> {
        let (data, flags) = self.instruction();
        let (stored, _) = in_memory(data.opcode(), ty);
        let len = stored.bytes() as usize;
        let address = self.admit(pointer, len, true)?;
        let value = self.ordered(value.lane(0, len), stored);
        self.note_if_volatile(flags, (address, len), true, &value);
        let bytes = &value.bytes()[..len];
        self.write(address, bytes)?;
        self.note_if_wipe(address, bytes);
        Ok(())
    }

    /// Writes located bytes on the program's behalf.
    pub(super) fn write(&mut self, address: u64, bytes: &[Byte]) -> Result<(), Stop> {
        let range = address..address + bytes.len() as u64;
        if self.frozen.covers(&range) {
            return Err(Stop::undefined("a store changes what a readonly load read"));
        }
        self.secrets.overwrite(&range);
        self.frozen.note_write(range);
        for start in 0..bytes.len() {
            if let Some((object, _)) = super::value::pointer_in(&bytes[start..]) {
                self.memory.objects[object].address_stored = true;
            }
        }
        // In the output, slots that share their space may change on every round of a poll.
        let is_progress = self.memory.write(address, bytes, true) && self.replay.is_none();
        if is_progress || self.memory.object_at(address).is_none() {
            self.idle_load = None;
        }
        Ok(())
    }

    /// Checks an access against the memory map and against its own flags.
    fn admit(&mut self, pointer: &Val, len: usize, is_store: bool) -> Result<u64, Stop> {
        let (data, flags) = self.instruction();
        let address = match (self.memory.locate(pointer, len as u64, is_store), flags.trap_code()) {
            (Ok(address), _) => address,
            (Err(Fault::Protection), Some(code)) => {
                let is_torn = |at| self.memory.locate(&pointer.offset(at), 1, true).is_ok();
                self.may_tear = is_store && (is_torn(0) || is_torn(len as i64 - 1));
                if self.may_tear && self.world.native && self.replay.is_none() {
                    return Err(Stop::undefined(
                        "hardware may complete part of a store that faults",
                    ));
                }
                return Err(self.trap(code));
            }
            (Err(_), None) if !is_store && self.trusts_can_move() => {
                let frame = self.frame();
                let load = frame.body.func.dfg.display_inst(frame.inst);
                return Err(Stop::Hoisted(format!("a notrap access faults, at `{load}`")));
            }
            (Err(Fault::Protection), None) => {
                return Err(Stop::undefined("a notrap access faults"));
            }
            (Err(Fault::Undefined(why)), _) => {
                return Err(Stop::Undefined(format!("an access {why}")));
            }
        };
        let is_plain = matches!(data, InstructionData::Load { .. } | InstructionData::Store { .. });
        if (flags.aligned() || !is_plain) && address % len as u64 != 0 {
            return Err(Stop::undefined("an aligned or atomic access is misaligned"));
        }
        self.note_region(flags, address..address + len as u64)?;
        Ok(address)
    }

    fn note_region(&mut self, flags: MemFlagsData, bytes: Range<u64>) -> Result<(), Stop> {
        let frame = self.frame();
        let (regions, number, scope) =
            (&frame.body.func.dfg.alias_regions, frame.number, frame.scope);
        let region = flags.alias_region().map(|region| &regions[region]);
        if region.is_some_and(is_mark) {
            return Ok(());
        }
        // The output may mix the two where Cranelift's passes do no harm.
        if release::UNTAGGED_IS_A_REGION && self.replay.is_none() && regions.iter().next().is_some()
        {
            let noted = self.tagged.access(number, bytes.clone(), region.is_some().into());
            noted.map_err(|()| Stop::undefined("a byte is accessed with a region and without"))?;
        }
        let noted = region.map_or(Ok(()), |it| self.regions.access(scope, bytes, it.user_id));
        noted.map_err(|()| Stop::undefined("a byte is accessed under two regions"))
    }

    /// Checks a range that a callee or libcall uses, which must not fault.
    pub(super) fn range(&self, pointer: &Val, len: u64, write: bool) -> Result<u64, Stop> {
        self.memory.locate(pointer, len, write).map_err(|fault| match fault {
            Fault::Protection => Stop::undefined("a callee's access faults"),
            Fault::Undefined(why) => Stop::Undefined(format!("a callee {why}")),
        })
    }

    pub(super) fn read_range(&mut self, pointer: &Val, len: u64) -> Result<Vec<Byte>, Stop> {
        if len == 0 {
            return Ok(Vec::new());
        }
        let address = self.range(pointer, len, false)?;
        let mut bytes = vec![Byte::default(); len as usize];
        self.memory.read(address, &mut bytes);
        Ok(bytes)
    }

    pub(super) fn write_range(&mut self, pointer: &Val, bytes: &[Byte]) -> Result<(), Stop> {
        if bytes.is_empty() {
            return Ok(());
        }
        let address = self.range(pointer, bytes.len() as u64, true)?;
        self.write(address, bytes)
    }

    /// Runs an atomic operation on a value of type `ty`, and gives the old value.
    pub(super) fn atomic(&mut self, args: &[Val], ty: Type) -> Result<Val, Stop> {
        let (data, _) = self.instruction();
        self.barrier(Moment::Barrier(data.opcode()))?;
        match data.opcode() {
            Opcode::AtomicLoad => return self.load(&args[0], ty),
            Opcode::AtomicStore => return self.store(&args[1], &args[0], ty).map(|()| args[0]),
            _ => self.admit(&args[0], ty.bytes() as usize, true)?,
        };
        let (old, operand) = (self.load(&args[0], ty)?, args[1]);
        let new = match data {
            InstructionData::AtomicRmw { op: AtomicRmwOp::Xchg, .. } => operand,
            _ if old.arbitrary | operand.arbitrary != 0 => Val::new(0, ones(ty.bits())),
            InstructionData::AtomicRmw { op, .. } => {
                Val::known(combine(op, old.bits, operand.bits, ty.bits()) & ones(ty.bits()))
            }
            _ if old.bits == operand.bits => args[2],
            _ => old,
        };
        self.store(&args[0], &new, ty)?;
        Ok(old)
    }
}

fn combine(op: AtomicRmwOp, a: u128, b: u128, width: u32) -> u128 {
    match op {
        AtomicRmwOp::Add => a.wrapping_add(b),
        AtomicRmwOp::Sub => a.wrapping_sub(b),
        AtomicRmwOp::And => a & b,
        AtomicRmwOp::Nand => !(a & b),
        AtomicRmwOp::Or => a | b,
        AtomicRmwOp::Xor => a ^ b,
        AtomicRmwOp::Xchg => b,
        AtomicRmwOp::Umin => a.min(b),
        AtomicRmwOp::Umax => a.max(b),
        AtomicRmwOp::Smin => signed(a, width).min(signed(b, width)) as u128,
        AtomicRmwOp::Smax => signed(a, width).max(signed(b, width)) as u128,
    }
}
