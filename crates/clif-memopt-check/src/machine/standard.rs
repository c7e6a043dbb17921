//! Copies, fills, comparisons and the allocator. The world sees no such call, so they may come and go.

use super::memory::{Kind, MAX_SIZE};
use super::value::{Byte, Val};
use super::{Machine, Stop};
use crate::world::ERRNO;
use clif_memopt::facts::Role;

/// Larger allocations fail. Failure depends on nothing else, since allocations may be removed.
const MAX_ALLOCATION: u64 = 1 << 16;
const ENOMEM: u32 = 12;

pub(super) fn length(value: &Val) -> Result<u64, Stop> {
    value.exact().ok_or(Stop::undefined("a length is arbitrary"))
}

impl Machine<'_> {
    pub(super) fn standard(&mut self, role: Role, args: &[Val]) -> Result<Val, Stop> {
        match role {
            Role::Memcpy | Role::Memmove => {
                let len = length(&args[2])?;
                let bytes = self.read_range(&args[1], len)?;
                if role == Role::Memcpy && args[0].low().abs_diff(args[1].low()) < len {
                    return Err(Stop::undefined("a memcpy overlaps"));
                }
                self.write_range(&args[0], &bytes)?;
            }
            Role::Memset => {
                let len = length(&args[2])?.min(MAX_SIZE + 1) as usize;
                let bytes = vec![args[1].bytes()[0]; len];
                self.write_range(&args[0], &bytes)?;
                if len > 0 {
                    self.note_if_wipe(args[0].low(), &bytes);
                }
            }
            Role::Malloc => return self.malloc(length(&args[0])?, &[]),
            Role::Calloc => {
                let size = length(&args[0])?.saturating_mul(length(&args[1])?);
                return self.malloc(size, &vec![Byte::known(0); size.min(MAX_ALLOCATION) as usize]);
            }
            Role::Realloc => return self.realloc(&args[0], length(&args[1])?),
            Role::Free => self.free(&args[0])?,
            _ => return Err(Stop::Unsupported(format!("the interpreter lacks the role {role:?}"))),
        }
        Ok(args[0])
    }

    /// The difference of the first bytes that differ, as glibc gives it.
    pub(super) fn compare_ranges(&mut self, args: &[Val]) -> Result<Val, Stop> {
        let len = length(&args[2])?;
        let (left, right) = (self.read_range(&args[0], len)?, self.read_range(&args[1], len)?);
        let mut pairs = left.iter().zip(&right);
        Ok(match pairs.find(|(a, b)| a.bits != b.bits || a.arbitrary | b.arbitrary != 0) {
            Some((a, b)) if a.arbitrary | b.arbitrary != 0 => Val::new(0, u32::MAX.into()),
            Some((a, b)) => Val::known(u32::from(a.bits).wrapping_sub(b.bits.into())),
            None => Val::default(),
        })
    }

    fn malloc(&mut self, size: u64, contents: &[Byte]) -> Result<Val, Stop> {
        if size > MAX_ALLOCATION {
            self.failed_allocations.push(self.time());
            self.memory.write(ERRNO, &Val::known(ENOMEM).bytes()[..4], false);
            return Ok(Val::default());
        }
        let id = self.memory.allocate(Kind::Block, size, 16)?;
        self.memory.objects[id].bytes.iter_mut().zip(contents).for_each(|(to, from)| *to = *from);
        Ok(self.memory.pointer_to(id))
    }

    fn realloc(&mut self, block: &Val, size: u64) -> Result<Val, Stop> {
        let contents = match self.memory.object_at(block.low()) {
            Some(id) => self.memory.objects[id].bytes.clone(),
            None if block.truth() == Some(false) => Vec::new(),
            None => self.read_range(block, size.min(8))?,
        };
        if size <= MAX_ALLOCATION {
            self.free(block)?;
        }
        self.malloc(size, &contents)
    }

    fn free(&mut self, block: &Val) -> Result<(), Stop> {
        if block.truth() == Some(false) {
            return Ok(());
        }
        let address = self.range(block, 0, true)?;
        match self.memory.object_at(address).map(|id| (id, &self.memory.objects[id])) {
            None => self.memory.free_foreign(address),
            Some((id, it)) if it.kind != Kind::Slot && it.address == address => {
                self.memory.release(id)
            }
            Some(_) => return Err(Stop::undefined("what is freed is no block")),
        }
        Ok(())
    }
}
