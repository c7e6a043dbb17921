//! Rewrites the accesses that are not exactly one piece: their bytes are cut up or joined.

use super::pieces::NO_PIECE;
use super::promote::Promoter;
use crate::analysis::index::OpIndex;
use crate::analysis::scan::Op;
use crate::model::access::{Access, Flags};
use crate::model::bytes::{Bytes, Part, Parts, clip};
use crate::rewrite::assemble::{assemble, loaded};
use crate::rewrite::transfer::{Memory, Transfer};
use crate::rewrite::values::{before, before_as, replace};
use core::ops::Range;
use cranelift_codegen::ir::Inst;

/// One end of a load, store, copy or fill: partly pieces, partly memory.
#[derive(Clone, Copy)]
struct End {
    /// The index of its first byte in the plan, if any of it is promoted.
    start: Option<u32>,
    memory: Memory,
}

impl Promoter<'_> {
    fn end(&self, op: &Op) -> End {
        let is_promoted = |&start: &u32| {
            self.plan.piece_at[start as usize..][..op.size as usize]
                .iter()
                .any(|&it| it != NO_PIECE)
        };
        let mut memory = Memory::of_transfer(op.address(), op.size);
        if let Some(flags) = self.func.dfg.insts[op.inst].memflags() {
            (memory.offset, memory.flags) =
                (op.offset.into(), Flags::of(&self.func.dfg, flags).plain());
        }
        End { start: self.plan.windows.start_of(op).filter(is_promoted), memory }
    }

    /// The piece at an offset in one end, if any, and the offset at which that changes.
    fn segment(&self, end: &End, offset: u32) -> (Option<usize>, u32) {
        let Some(start) = end.start else { return (None, end.memory.size) };
        let (piece, until) = self.plan.segment(start + offset, start + end.memory.size);
        (piece, until - start)
    }

    pub(super) fn load(&mut self, op: &Op) {
        let source = self.end(op);
        if source.start.is_some() {
            let access = Access::of(&self.func.dfg, op.inst);
            let parts = self.read(op.inst, &source, &End { start: None, ..source }, true);
            let value = loaded(&mut before(self.func, op.inst), &access, &parts);
            replace(self.func, op.inst, value);
        }
    }

    /// The bytes go to the store as they are, without being joined and cut again.
    pub(super) fn load_for_store(&mut self, op: &Op, store: &Op, position: OpIndex) {
        let (source, target) = (self.end(op), self.end(store));
        let (piece, until) = self.segment(&target, 0);
        let ty = piece.and_then(|it| self.plan.pieces[it].ty);
        let is_retyped = ty.is_some_and(|it| it != self.func.dfg.value_type(op.value()));
        // Cut up, a poll could see parts of two values.
        let may_tear = self.may_poll && op.size <= 8 && !self.scan.is_in_private_slot(op);
        if source.start.is_some()
            || (until < op.size && !may_tear)
            || (is_retyped && until >= op.size)
        {
            let parts = self.read(op.inst, &source, &target, true);
            self.send(position, &parts);
            self.func.remove(op.inst);
        }
    }

    pub(super) fn store(&mut self, op: &Op, at: OpIndex) {
        let target = self.end(op);
        let parts = match self.arriving(at) {
            Some(parts) => parts
                .iter()
                .map(|&it| Part { bytes: it.bytes.folded(&self.func.dfg), ..it })
                .collect(),
            None if target.start.is_none() => return,
            None => {
                Parts::from_slice(&[Part::whole(op.size, Bytes::of(&self.func.dfg, op.value()))])
            }
        };
        self.write(op.inst, op.inst, &target, &parts, 0..op.size);
        self.func.remove(op.inst);
    }

    /// What is in memory at both ends is left to the call, which may also pass over some pieces.
    pub(super) fn transfer(&mut self, op: &Op, source: Option<&Op>) {
        let target = self.end(op);
        let source = source.map(|it| self.end(it));
        if target.start.or(source.and_then(|it| it.start)).is_none() {
            return;
        }
        let call = Transfer::of(self.func, op.inst);
        let parts = match &source {
            Some(source) => self.read(op.inst, source, &target, false),
            None => Parts::from_slice(&[Part::whole(
                op.size,
                Bytes::filled_with(&self.func.dfg, call.from),
            )]),
        };
        let next = self.func.layout.next_inst(op.inst).expect("a terminator follows");
        let (mut offset, mut left) = (0, None::<Range<u32>>);
        while offset < op.size {
            let (to, mut until) = self.segment(&target, offset);
            let mut from = None;
            // Take in a whole run of the source's pieces, so that they can be stored together.
            if let (None, Some(source)) = (to, &source) {
                let limit = until;
                (from, until) = self.segment(source, offset);
                while from.is_some() && until < limit && self.segment(source, until).0.is_some() {
                    until = self.segment(source, until).1;
                }
                until = until.min(limit);
            }
            if to.or(from).is_some() {
                self.write(next, op.inst, &target, &parts, offset..until);
            } else {
                left = Some(left.map_or(offset, |it| it.start)..until);
            }
            offset = until;
        }
        match left {
            Some(left) => call.trim(self.func, source.is_none(), left.start, left.end),
            None => call.remove(self.func),
        }
    }

    /// The bytes of `source`. Those in memory are loaded in the target's pieces, and elsewhere
    /// only if `all`.
    fn read(&mut self, inst: Inst, source: &End, target: &End, all: bool) -> Parts {
        let (mut parts, mut at) = (Parts::new(), 0);
        while at < source.memory.size {
            let (piece, mut until) = self.segment(source, at);
            if let (Some(piece), Some(start)) = (piece, source.start) {
                let bytes = self.current(piece).folded(&self.func.dfg);
                let bytes = bytes.skip(start + at - self.plan.pieces[piece].start);
                parts.push(Part { at, len: until - at, bytes });
            } else {
                let (into, ends) = self.segment(target, at);
                until = until.min(ends);
                if all || into.is_some() {
                    let ty = into.and_then(|it| self.plan.pieces[it].ty);
                    source.memory.read(
                        &mut before(self.func, inst),
                        at,
                        until - at,
                        ty,
                        &mut parts,
                    );
                }
            }
            at = until;
        }
        parts
    }

    /// Inserts any stores before `next`, with the source location of `original`.
    fn write(
        &mut self,
        next: Inst,
        original: Inst,
        target: &End,
        parts: &[Part],
        offsets: Range<u32>,
    ) {
        let mut at = offsets.start;
        while at < offsets.end {
            let (piece, until) = self.segment(target, at);
            let until = until.min(offsets.end);
            if let (Some(piece), Some(start)) = (piece, target.start) {
                let inside = start + at - self.plan.pieces[piece].start;
                self.update(next, piece, inside..inside + until - at, clip(parts, at, until));
            } else {
                let cursor = &mut before_as(self.func, next, original);
                target.memory.write(cursor, parts, at, until);
            }
            at = until;
        }
    }

    /// Gives some bytes of a piece new contents.
    fn update(&mut self, next: Inst, index: usize, bytes: Range<u32>, mut parts: Parts) {
        let piece = self.plan.pieces[index];
        if bytes.len() < piece.len as usize {
            let old = self.current(index).folded(&self.func.dfg);
            parts.iter_mut().for_each(|it| it.at += bytes.start);
            parts.insert(0, Part::whole(bytes.start, old));
            parts.push(Part {
                at: bytes.end,
                len: piece.len - bytes.end,
                bytes: old.skip(bytes.end),
            });
            parts.retain(|it| it.len > 0);
            parts = clip(&parts, 0, piece.len);
        }
        let bytes = match parts[..] {
            [] => Bytes::Undefined,
            [Part { at: 0, len, bytes }] if len == piece.len => bytes,
            _ => {
                parts.iter_mut().for_each(|it| it.at += piece.shift);
                let value = assemble(&mut before(self.func, next), piece.shape().carrier(), &parts);
                Bytes::of(&self.func.dfg, value).skip(piece.shift)
            }
        };
        self.assign(index, bytes);
    }
}
