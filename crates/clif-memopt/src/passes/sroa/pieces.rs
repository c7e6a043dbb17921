//! The pieces that lie between a plan's cuts, and their types.

use super::plan::{Link, Plan, PlannedOp};
use crate::analysis::scan::{Kind, Object};
use crate::model::bytes::WIDEST;
use crate::model::value::bytes_in;
use crate::simplify::Shape;
use crate::unit::Unit;
use core::ops::Range;
use cranelift_codegen::ir::Type;
use cranelift_entity::EntityRef;

pub(super) const NO_PIECE: u32 = u32::MAX;

/// A run of bytes that becomes one variable.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) object: Object,
    /// The index of its first byte.
    pub(super) start: u32,
    pub(super) len: u32,
    /// Where it lies in the value that carries it. An odd size keeps its place in its word.
    pub(super) shift: u32,
    /// The type that the program accesses it with.
    pub(super) ty: Option<Type>,
}

impl Piece {
    pub(super) fn end(&self) -> u32 {
        self.start + self.len
    }

    pub(super) fn shape(&self) -> Shape {
        Shape { len: self.len, shift: self.shift, ty: self.ty }
    }
}

impl Plan {
    pub(super) fn make_pieces(&mut self) {
        self.pieces.clear();
        for (index, window) in self.windows.0.iter().enumerate().filter(|it| !it.1.is_fixed) {
            let Range { mut start, end } = window.bytes;
            while start < end {
                if self.marks.is_fixed(start) {
                    start += 1;
                    continue;
                }
                let run = self.marks.run_end(start, end.min(start + WIDEST)) - start;
                let len = if run == WIDEST { run } else { run.min(8) };
                let width = len.next_power_of_two();
                let shift = (start - window.bytes.start + window.offset as u32) & (width - 1);
                let shift = if shift + len <= width { shift } else { 0 };
                self.piece_at[start as usize..][..len as usize].fill(self.pieces.len() as u32);
                self.pieces.push(Piece { object: Object::new(index), start, len, shift, ty: None });
                start += len;
            }
        }
    }

    /// Finds the loads and stores of exactly one piece, which give it its type. Says whether
    /// some type is not an integer.
    pub(super) fn match_pieces(&mut self, unit: &Unit) -> bool {
        let mut has_other_type = false;
        for it in &mut self.uses {
            let (op, Some(start)) = (&unit.scan.ops[it.at], it.start) else { continue };
            let index = self.piece_at[start as usize];
            let Some(piece) = self.pieces.get_mut(index as usize) else { continue };
            if (piece.start, piece.len) != (start, op.size)
                || !matches!(op.kind, Kind::Load | Kind::Store)
            {
                continue;
            }
            it.piece = index;
            if piece.ty.is_none() {
                let ty = unit.func.dfg.value_type(op.value());
                // An integer that is only moved says nothing about the piece.
                let is_telling = it.partner.is_none() || !ty.is_int();
                piece.ty = (is_telling && bytes_in(ty) == piece.len).then_some(ty);
                has_other_type |= !ty.is_int();
            }
        }
        has_other_type
    }

    /// Gives a piece that is only copied the type of its copy, so that it is loaded straight into
    /// the right kind of register.
    pub(super) fn share_types(&mut self) {
        self.links.sort_unstable_by_key(|it| core::cmp::Reverse(it.at));
        for &Link { from, to, len, .. } in &self.links {
            let mut offset = 0;
            while offset < len {
                let (copy, end) = self.segment(to + offset, to + len);
                let source = self.pieces.get(self.piece_at[(from + offset) as usize] as usize);
                if let Some((copy, source)) = copy.map(|it| self.pieces[it]).zip(source)
                    && (source.start, source.len, source.ty) == (from + offset, copy.len, None)
                    && copy.start == to + offset
                {
                    let source = self.piece_at[source.start as usize] as usize;
                    self.pieces[source].ty = copy.ty.filter(|it| !it.is_int());
                }
                offset = end - to;
            }
        }
    }

    /// The piece that is exactly the bytes of a load or store, unless it was withdrawn.
    #[inline(always)]
    pub(super) fn whole_piece(&self, it: &PlannedOp) -> Option<usize> {
        let piece = self.piece_at[it.start? as usize];
        (piece == it.piece && piece != NO_PIECE).then_some(piece as usize)
    }

    /// Leaves a slot in memory after all.
    pub(super) fn withdraw(&mut self, object: Object) {
        let bytes = self.windows.bytes_of(object);
        self.piece_at[bytes.start as usize..bytes.end as usize].fill(NO_PIECE);
    }

    /// Leaves one piece in memory after all.
    pub(super) fn withdraw_piece(&mut self, piece: usize) {
        let Piece { start, len, .. } = self.pieces[piece];
        self.piece_at[start as usize..][..len as usize].fill(NO_PIECE);
    }

    pub(super) fn is_withdrawn(&self, piece: usize) -> bool {
        self.piece_at[self.pieces[piece].start as usize] == NO_PIECE
    }

    /// The piece at a byte, if any, and where it or the run of unpromoted bytes ends.
    #[inline]
    pub(super) fn segment(&self, byte: u32, limit: u32) -> (Option<usize>, u32) {
        match self.piece_at[byte as usize] {
            NO_PIECE => {
                let rest = &self.piece_at[byte as usize..limit as usize];
                (None, byte + rest.iter().take_while(|&&it| it == NO_PIECE).count() as u32)
            }
            piece => (Some(piece as usize), self.pieces[piece as usize].end().min(limit)),
        }
    }

    /// The pieces among some bytes.
    pub(super) fn pieces_in(&self, bytes: Range<u32>) -> impl Iterator<Item = usize> {
        let mut next = bytes.start;
        let segments = core::iter::from_fn(move || {
            let (piece, end) = (next < bytes.end).then(|| self.segment(next, bytes.end))?;
            next = end;
            Some(piece)
        });
        segments.flatten()
    }
}
