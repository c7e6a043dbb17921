//! The loads and stores that make up a whole copy or fill.

use super::assemble::assemble;
use super::transfer::Memory;
use crate::model::bytes::{Bytes, Part, WIDEST, carrier};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::Value;
use smallvec::SmallVec;

/// How many loads of a `memcpy` are in flight at once.
const BATCH: usize = 4;

/// The offsets and widths of the accesses that cover `size` bytes.
fn chunks(size: u32) -> SmallVec<[(u32, u32); 16]> {
    let (mut chunks, mut offset) = (SmallVec::new(), 0);
    while offset < size {
        let wide = (size - offset).next_power_of_two().min(WIDEST);
        let width = if wide <= size { wide } else { wide / 2 };
        chunks.push((offset.min(size - width), width));
        offset += width;
    }
    chunks
}

pub(crate) fn copy(at: &mut FuncCursor, target: Memory, source: Memory, may_overlap: bool) {
    for batch in chunks(target.size).chunks(if may_overlap { usize::MAX } else { BATCH }) {
        let loads =
            batch.iter().map(|&(offset, width)| (source.load(at, carrier(width), offset), offset));
        for (value, offset) in loads.collect::<SmallVec<[_; 16]>>() {
            target.store(at, value, offset);
        }
    }
}

pub(crate) fn fill(at: &mut FuncCursor, target: Memory, byte: Value) {
    let bytes = Bytes::filled_with(&at.func.dfg, byte);
    let mut last = None;
    for (offset, width) in chunks(target.size) {
        let value = match last {
            Some((known, value)) if known == width => value,
            _ => assemble(at, carrier(width), &[Part::whole(width, bytes)]),
        };
        last = Some((width, value));
        target.store(at, value, offset);
    }
}
