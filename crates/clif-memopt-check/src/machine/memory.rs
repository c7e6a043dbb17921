//! The heap, and objects with addresses of their own: slots and allocated blocks.

use super::Stop;
use super::value::{Byte, MAX_OBJECTS, ObjectId, Val};
use crate::world::{OBJECTS, PAGE, READ_ONLY, World, mix};
use cranelift_codegen::ir::StackSlot;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The heap is kept in pieces of this many bytes, made when first used.
pub(crate) const CHUNK: usize = 32;
/// The largest object, copy or fill.
pub(super) const MAX_SIZE: u64 = 1 << 20;
/// Objects lie this far apart, so that a stray access lands in none.
const OBJECT_SPACING: u64 = 1 << 24;

/// A piece of the heap. The masks have a bit for each byte.
#[derive(Clone)]
pub(crate) struct Chunk {
    pub(crate) address: u64,
    pub(crate) bytes: [Byte; CHUNK],
    pub(super) changed: bool,
    pub(super) loaded: u32,
    pub(super) stored: u32,
    pub(super) freed: u32,
    /// The last write was of a constant zero.
    pub(super) wiped: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Slot,
    Block,
    /// The memory behind a no-alias parameter of the function under test.
    Exclusive,
    /// No memory, but what leads from an address in one object to one in another. `None` is the
    /// heap.
    Distance {
        from: ObjectId,
        to: Option<ObjectId>,
    },
}

pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) address: u64,
    pub(super) align: u64,
    pub(super) bytes: Vec<Byte>,
    pub(super) live: bool,
    /// Its address has been written to memory.
    pub(super) address_stored: bool,
    pub(super) volatile: bool,
    /// The index of its function, and its slot there.
    pub(super) slot: Option<(usize, StackSlot)>,
}

/// Why an address cannot be accessed.
pub(super) enum Fault {
    /// The hardware would refuse.
    Protection,
    /// The access has no meaning, for this reason.
    Undefined(&'static str),
}

pub(crate) struct Memory {
    world: World,
    /// Whether arbitrary bits are followed, or are merely filled with noise.
    tracking: bool,
    pub(crate) chunks: Vec<Chunk>,
    index: FxHashMap<u64, usize>,
    pub(super) objects: Vec<Object>,
    pub(super) unmapped_pages: Vec<u64>,
    constants: Vec<(u64, Vec<u8>)>,
}

/// Splits a range of the heap at chunk boundaries: the chunk, and the range within it.
fn pieces(address: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let end = address + len as u64;
    let starts = (address & !(CHUNK as u64 - 1)..end).step_by(CHUNK);
    starts.map(move |start| {
        (start, address.saturating_sub(start) as usize..CHUNK.min((end - start) as usize))
    })
}

fn mask(range: &Range<usize>) -> u32 {
    ((1u64 << range.end) - (1 << range.start)) as u32
}

impl Memory {
    pub(super) fn new(world: World, tracking: bool) -> Self {
        Self {
            world,
            tracking,
            chunks: Vec::new(),
            index: FxHashMap::default(),
            objects: Vec::new(),
            unmapped_pages: Vec::new(),
            constants: Vec::new(),
        }
    }

    /// Makes an object of arbitrary bytes, aligned no better than it must be.
    pub(super) fn allocate(&mut self, kind: Kind, size: u64, align: u64) -> Result<ObjectId, Stop> {
        let id = self.objects.len();
        if size > MAX_SIZE || id == if self.tracking { MAX_OBJECTS } else { 8 * MAX_OBJECTS } {
            return Err(Stop::Unsupported("its slots and blocks are too large or too many".into()));
        }
        let address = OBJECTS.start + id as u64 * OBJECT_SPACING + OBJECT_SPACING / 2 + align;
        let mut noise = fastrand::Rng::with_seed(mix(self.world.seed, address));
        let fresh = |_| if self.tracking { Byte::ARBITRARY } else { Byte::known(noise.u8(..)) };
        let bytes = (0..size).map(fresh).collect();
        let (live, address_stored, volatile, slot) = (true, false, false, None);
        self.objects.push(Object {
            kind,
            address,
            align,
            bytes,
            live,
            address_stored,
            volatile,
            slot,
        });
        Ok(id)
    }

    /// A difference of addresses, which is arbitrary but for where it leads.
    pub(super) fn distance(
        &mut self,
        from: ObjectId,
        to: Option<ObjectId>,
        bits: u64,
    ) -> Option<Val> {
        let kind = Kind::Distance { from, to };
        let known = self.objects.iter().position(|it| it.kind == kind);
        let id = known.or_else(|| self.allocate(kind, 0, 1).ok())?;
        self.release(id);
        to.into_iter().chain([from]).for_each(|end| self.objects[end].address_stored = true);
        Some(Val::pointer(id, bits))
    }

    pub(super) fn release(&mut self, id: ObjectId) {
        self.objects[id].live = false;
        self.objects[id].bytes = Vec::new();
    }

    pub(super) fn pointer_to(&self, id: ObjectId) -> Val {
        let address = self.objects[id].address;
        if self.tracking { Val::pointer(id, address) } else { Val::known(address) }
    }

    /// The object that lies at or near an address.
    pub(super) fn object_at(&self, address: u64) -> Option<ObjectId> {
        let id = (address.checked_sub(OBJECTS.start)? / OBJECT_SPACING) as usize;
        (id < self.objects.len()).then_some(id)
    }

    /// How many bytes of its live object follow a pointer, unless it is out of bounds.
    pub(super) fn room_after(&self, pointer: &Val) -> Option<u64> {
        self.room_in(pointer.object()?, pointer.low())
    }

    pub(super) fn room_in(&self, id: ObjectId, address: u64) -> Option<u64> {
        let object = &self.objects[id];
        let offset = address.checked_sub(object.address).filter(|_| object.live)?;
        (object.bytes.len() as u64).checked_sub(offset)
    }

    /// Checks that `len` bytes at `pointer` can be accessed, and gives their address.
    pub(super) fn locate(&self, pointer: &Val, len: u64, write: bool) -> Result<u64, Fault> {
        let address = pointer.low();
        let object = if self.tracking { pointer.object() } else { self.object_at(address) };
        if let Some(id) = object {
            return match self.room_in(id, address) {
                Some(room) if room >= len => Ok(address),
                _ if self.objects[id].live => {
                    Err(Fault::Undefined("reaches outside its slot or block"))
                }
                _ => Err(Fault::Undefined("uses a dead slot or a freed block")),
            };
        }
        let last = address.saturating_add(len.max(1) - 1);
        if pointer.arbitrary != 0 || address < OBJECTS.end && last >= OBJECTS.start {
            return Err(Fault::Undefined("uses an arbitrary address"));
        }
        let mut pages = (address / PAGE..=last / PAGE).map(|page| page * PAGE);
        if len > MAX_SIZE || !pages.all(|page| self.permits(page, write)) {
            return Err(Fault::Protection);
        }
        let is_freed =
            |(start, range)| self.chunk(start).is_some_and(|it| it.freed & mask(&range) != 0);
        if pieces(address, len as usize).any(is_freed) {
            return Err(Fault::Undefined("uses a freed block"));
        }
        Ok(address)
    }

    fn permits(&self, page: u64, write: bool) -> bool {
        self.world.is_mapped(page)
            && !self.unmapped_pages.contains(&page)
            && !(write && (READ_ONLY.contains(&page) || self.constant_at(page).is_some()))
    }

    /// Places constant data at a page's start, before its first use.
    pub(super) fn define_constant(&mut self, address: u64, bytes: &[u8]) {
        if self.constant_at(address).is_none() {
            self.constants.push((address, bytes.to_vec()));
        }
    }

    pub(super) fn constant_at(&self, address: u64) -> Option<u8> {
        let mut constants = self.constants.iter();
        constants
            .find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize).copied())
    }

    /// What the chunk at `address` held when the run began.
    pub(crate) fn initial(&self, address: u64) -> [Byte; CHUNK] {
        let words: [u64; CHUNK / 8] =
            std::array::from_fn(|i| self.world.word(address + 8 * i as u64));
        std::array::from_fn(|i| {
            let constant = self.constant_at(address + i as u64);
            Byte::known(constant.unwrap_or(words[i / 8].to_le_bytes()[i % 8]))
        })
    }

    pub(super) fn chunk(&self, address: u64) -> Option<&Chunk> {
        self.index.get(&address).map(|&index| &self.chunks[index])
    }

    pub(super) fn chunk_mut(&mut self, address: u64) -> &mut Chunk {
        let index = *self.index.entry(address).or_insert(self.chunks.len());
        if index == self.chunks.len() {
            let bytes = self.initial(address);
            self.chunks.push(Chunk {
                address,
                bytes,
                changed: false,
                loaded: 0,
                stored: 0,
                freed: 0,
                wiped: 0,
            });
        }
        &mut self.chunks[index]
    }

    /// Calls `visit` on each part of a located range, with the part's place in the range.
    fn each_part(
        &mut self,
        address: u64,
        len: usize,
        mark: impl Fn(&mut Chunk, u32),
        mut visit: impl FnMut(&mut [Byte], Range<usize>),
    ) {
        if let Some(id) = self.object_at(address) {
            let object = &mut self.objects[id];
            return visit(&mut object.bytes[(address - object.address) as usize..][..len], 0..len);
        }
        let mut done = 0;
        for (start, range) in pieces(address, len) {
            let chunk = self.chunk_mut(start);
            mark(chunk, mask(&range));
            let place = done..done + range.len();
            done = place.end;
            visit(&mut chunk.bytes[range], place);
        }
    }

    /// Reads located bytes on the program's behalf.
    pub(super) fn read(&mut self, address: u64, into: &mut [Byte]) {
        let mark = |chunk: &mut Chunk, mask| chunk.loaded |= mask;
        self.each_part(address, into.len(), mark, |part, place| into[place].copy_from_slice(part));
    }

    /// Reads located bytes on the world's behalf.
    pub(super) fn peek(&mut self, address: u64, len: usize) -> Vec<Byte> {
        let mut bytes = Vec::with_capacity(len);
        self.each_part(address, len, |_, _| {}, |part, _| bytes.extend_from_slice(part));
        bytes
    }

    /// Writes located bytes, and says whether that changed them.
    pub(super) fn write(&mut self, address: u64, bytes: &[Byte], by_program: bool) -> bool {
        let mark = |chunk: &mut Chunk, mask: u32| {
            chunk.changed = true;
            chunk.wiped &= !mask;
            chunk.stored |= if by_program { mask } else { 0 };
        };
        let mut changed = false;
        self.each_part(address, bytes.len(), mark, |part, place| {
            changed |= *part != bytes[place.clone()];
            part.copy_from_slice(&bytes[place]);
        });
        changed
    }

    pub(super) fn mark_wiped(&mut self, address: u64, len: usize) {
        self.each_part(address, len, |chunk: &mut Chunk, mask| chunk.wiped |= mask, |_, _| {});
    }

    /// Lets the program touch located bytes that the facts promise to be accessible.
    pub(super) fn grant(&mut self, address: u64, len: usize, write: bool) {
        let mark = |chunk: &mut Chunk, mask| {
            chunk.loaded |= mask;
            chunk.stored |= if write { mask } else { 0 };
        };
        self.each_part(address, len, mark, |_, _| {});
    }

    /// Frees a block of unknown size in the heap, taking it to end with its page.
    pub(super) fn free_foreign(&mut self, address: u64) {
        let mark = |chunk: &mut Chunk, mask| {
            chunk.changed = true;
            chunk.freed |= mask;
        };
        let tracking = self.tracking;
        self.each_part(address, (PAGE - address % PAGE) as usize, mark, |part, _| {
            if tracking {
                part.fill(Byte::ARBITRARY);
            }
        });
    }

    /// The first byte that this run touched and `reference` did not, and whether by a store.
    pub(super) fn touched_beyond(&self, reference: &Self, loads_too: bool) -> Option<(u64, bool)> {
        self.chunks.iter().find_map(|chunk| {
            let (loaded, stored) =
                reference.chunk(chunk.address).map_or((0, 0), |it| (it.loaded, it.stored));
            let loads_count = loads_too && self.constant_at(chunk.address).is_none();
            let new_loads = if loads_count { chunk.loaded & !(loaded | stored) } else { 0 };
            let new = [(chunk.stored & !stored, true), (new_loads, false)];
            let (mask, is_store) = new.into_iter().find(|&(mask, _)| mask != 0)?;
            Some((chunk.address + u64::from(mask.trailing_zeros()), is_store))
        })
    }
}
