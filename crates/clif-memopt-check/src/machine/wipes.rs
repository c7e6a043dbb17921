//! Zeros that erase a secret from memory which is about to die.
//!
//! A secret is what the world wrote into a slot or block. Where the input's last write over it is
//! a constant zero, the output must not leave it behind.

use super::Machine;
use super::memory::Memory;
use super::trace::Trace;
use super::value::{Byte, ObjectId};
use cranelift_codegen::ir::{Function, InstructionData, Value};
use std::ops::Range;

/// The same in both runs: the number of an event, and of one of its writes.
pub(super) type Name = (usize, usize);

/// Up to 64 bytes, with a bit for each in the masks.
struct Secret {
    name: Name,
    object: ObjectId,
    start: u64,
    /// They are not zero, and have not been written since.
    intact: u64,
    /// The last write to them was a wipe.
    wiped: u64,
}

impl Secret {
    fn mask(&self, bytes: &Range<u64>) -> u64 {
        let below = |at: u64| !u64::MAX.unbounded_shl(at.saturating_sub(self.start).min(64) as u32);
        below(bytes.end) & !below(bytes.start)
    }
}

#[derive(Default)]
pub(super) struct Secrets(Vec<Secret>);

impl Secrets {
    pub(super) fn overwrite(&mut self, bytes: &Range<u64>) {
        for secret in &mut self.0 {
            let kept = !secret.mask(bytes);
            secret.intact &= kept;
            secret.wiped &= kept;
        }
    }
}

fn is_constant_zero(func: &Function, value: Value) -> bool {
    func.dfg.value_def(value).inst().is_some_and(|inst| match func.dfg.insts[inst] {
        InstructionData::UnaryImm { imm, .. } => imm.bits() == 0,
        InstructionData::UnaryIeee32 { imm, .. } => imm.bits() == 0,
        InstructionData::UnaryIeee64 { imm, .. } => imm.bits() == 0,
        InstructionData::UnaryConst { constant_handle, .. } => {
            func.dfg.constants.get(constant_handle).iter().all(|&byte| byte == 0)
        }
        _ => false,
    })
}

impl Machine<'_> {
    /// After the world has written these bytes.
    pub(super) fn plant_secret(&mut self, name: Name, start: u64, bytes: &[Byte]) {
        let Some(object) = self.memory.object_at(start) else { return };
        self.secrets.overwrite(&(start..start + bytes.len() as u64));
        self.secrets.0.retain(|it| it.start != start);
        let each = bytes.iter().take(64).enumerate();
        let intact = each.fold(0, |mask, (i, byte)| mask | u64::from(byte.bits != 0) << i);
        self.secrets.0.push(Secret { name, object, start, intact, wiped: 0 });
    }

    /// After a store or a `memset`, both of which have their value as the last operand but one.
    pub(super) fn note_if_wipe(&mut self, address: u64, bytes: &[Byte]) {
        let Some(frame) = self.frames.last() else { return };
        let func = frame.body.func;
        if self.replay.is_none()
            && bytes.iter().all(|&byte| byte == Byte::known(0))
            && matches!(func.dfg.inst_args(frame.inst), [.., it, _] if is_constant_zero(func, *it))
        {
            let range = address..address + bytes.len() as u64;
            self.secrets.0.iter_mut().for_each(|secret| secret.wiped |= secret.mask(&range));
            self.memory.mark_wiped(address, bytes.len());
        }
    }

    /// Whether this replay, which has returned, leaves behind what the reference wiped.
    pub(super) fn leaves_a_secret(&self, trace: &Trace) -> bool {
        let is_left = |wiped: &Secret| {
            let object = &trace.memory.objects[wiped.object];
            // Other memory may stand in for a temporary, and is not the temporary's to wipe.
            let is_same = |it: &Secret| {
                self.memory.objects[it.object].slot == object.slot
                    || trace.escaped.contains(&wiped.object)
            };
            let mut left = self.secrets.0.iter().filter(|it| it.name == wiped.name);
            !object.live && left.any(|it| it.intact & wiped.wiped != 0 && is_same(it))
        };
        trace.secrets.0.iter().any(is_left) || leaves_freed_heap(&self.memory, &trace.memory)
    }
}

/// The same for a block that the caller allocated, all of whose bytes count as secret.
fn leaves_freed_heap(memory: &Memory, reference: &Memory) -> bool {
    reference.chunks.iter().filter(|it| it.wiped & it.freed != 0).any(|chunk| {
        let found = memory.chunk(chunk.address).map(|it| it.bytes);
        let mut bytes = found.unwrap_or_else(|| memory.initial(chunk.address)).into_iter().zip(0..);
        bytes.any(|(byte, i)| (chunk.wiped & chunk.freed) >> i & 1 != 0 && byte.bits != 0)
    })
}
