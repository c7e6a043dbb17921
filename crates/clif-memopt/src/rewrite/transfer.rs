//! Edits to copies and fills, and the loads and stores that stand in for them.

use super::assemble::assemble;
use super::editor::Editor;
use super::values::{addressing, before, offset_by, replace};
use crate::model::access::Flags;
use crate::model::bytes::{Bytes, Part, Parts, WIDEST, carrier, clip};
use crate::model::call::Call;
use crate::model::constant::mask;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Type, Value};

/// The operands of a call to `memcpy`, `memmove` or `memset`.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) inst: Inst,
    pub(crate) to: Value,
    /// The source, or a fill's byte.
    pub(crate) from: Value,
    pub(crate) length: Value,
}

impl Transfer {
    pub(crate) fn of(func: &Function, inst: Inst) -> Self {
        let args = Call::decode(func, inst).expect("a call").args;
        let [to, from, length] = [0, 1, 2].map(|index| func.dfg.resolve_aliases(args[index]));
        Self { inst, to, from, length }
    }

    pub(crate) fn remove(self, func: &mut Editor) {
        replace(func, self.inst, self.to);
    }

    /// Makes the call take these operands. Users of its result keep the old destination.
    pub(crate) fn write_back(self, func: &mut Editor) {
        let old = Self::of(func, self.inst);
        if let Some(&result) = func.dfg.inst_results(self.inst).first() {
            func.change(self.inst).replace_result(result, I64);
            super::values::alias(func, result, old.to);
        }
        let args = func.change(self.inst).inst_args_mut(self.inst);
        let first = args.len() - 3;
        args[first..].copy_from_slice(&[self.to, self.from, self.length]);
    }

    /// Leaves only the bytes from `start` to `end` to be written.
    pub(crate) fn trim(mut self, func: &mut Editor, is_fill: bool, start: u32, end: u32) {
        let ty = func.dfg.value_type(self.length);
        let at = &mut before(func, self.inst);
        self.length = at.ins().iconst(ty, (u64::from(end - start) & mask(ty)) as i64);
        self.to = offset_by(at, self.to, start.into());
        if !is_fill {
            self.from = offset_by(at, self.from, start.into());
        }
        self.write_back(func);
    }
}

/// A range of memory that may be accessed in any pieces, in any order, with these flags.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub(crate) address: Value,
    pub(crate) offset: i64,
    pub(crate) size: u32,
    pub(crate) flags: Flags,
}

/// Copies bytes between ranges that do not overlap and cannot fault, a word at a time.
pub(crate) fn copy_inline(at: &mut FuncCursor, to: Value, from: Value, size: u32) {
    let (source, target) = (Memory::of_transfer(from, size), Memory::of_transfer(to, size));
    let mut offset = 0;
    while offset < size {
        let width = 1 << (size - offset).min(WIDEST / 2).ilog2();
        let value = source.load(at, carrier(width), offset);
        target.store(at, value, offset);
        offset += width;
    }
}

impl Memory {
    /// One end of a copy or fill.
    pub(crate) fn of_transfer(address: Value, size: u32) -> Self {
        Self { address, offset: 0, size, flags: Flags::NO_TRAP }
    }

    pub(crate) fn load(&self, at: &mut FuncCursor, ty: Type, from: u32) -> Value {
        let (address, offset) = addressing(at, self.address, self.offset + i64::from(from));
        self.flags.load(at, ty, address, offset)
    }

    pub(crate) fn store(&self, at: &mut FuncCursor, value: Value, to: u32) -> Inst {
        let (address, offset) = addressing(at, self.address, self.offset + i64::from(to));
        self.flags.store(at, value, address, offset)
    }

    /// Loads the `len` bytes at `start`, as a `ty` if there is one of that size.
    pub(crate) fn read(
        &self,
        at: &mut FuncCursor,
        start: u32,
        len: u32,
        ty: Option<Type>,
        into: &mut Parts,
    ) {
        let end = start + len;
        let mut next = start;
        while next < end {
            // One load that takes in some neighbours beats several narrow ones.
            let wide = (end - next).min(WIDEST).next_power_of_two();
            let width = if wide <= self.size { wide } else { wide / 2 };
            let aligned = next / width * width;
            let from = if aligned + width >= end { aligned } else { next }.min(self.size - width);
            let ty = ty.filter(|it| it.bytes() == width).unwrap_or(carrier(width));
            let bytes = Bytes::Of { value: self.load(at, ty, from), from: next - from };
            let len = end.min(from + width) - next;
            into.push(Part { at: next, len, bytes });
            next += len;
        }
    }

    /// Stores the parts that lie from `start` to `end`, and touches nothing outside that.
    pub(crate) fn write(&self, at: &mut FuncCursor, parts: &[Part], start: u32, end: u32) {
        let parts = clip(parts, start, end);
        let mut next = 0;
        while let Some(first) = parts.iter().position(|it| it.end() > next) {
            next = next.max(parts[first].at);
            let width = store_width(&parts[first..], next, end - start);
            let stored = clip(&parts[first..], next, next + width);
            let ty = match stored[..] {
                [Part { bytes: Bytes::Of { value, from: 0 }, .. }] => at.func.dfg.value_type(value),
                _ => carrier(width),
            };
            let value =
                assemble(at, if ty.bytes() == width { ty } else { carrier(width) }, &stored);
            self.store(at, value, start + next);
            next += width;
        }
    }
}

/// How many bytes to store at `next`: a part by itself, unless that would leave an odd-sized
/// neighbour in the same word to be stored in pieces.
fn store_width(parts: &[Part], next: u32, end: u32) -> u32 {
    let own = parts[0].end() - next;
    let mut width = 1 << (end - next).min(8).ilog2();
    if own >= width {
        return 1 << own.min(WIDEST).ilog2();
    }
    while parts[1..].iter().any(|it| it.at < next + width && it.end() > next + width) {
        width /= 2;
    }
    let mut neighbours = parts[1..].iter().take_while(|it| it.at < next + width);
    if own.is_power_of_two() && neighbours.all(|it| it.len.is_power_of_two()) { own } else { width }
}
