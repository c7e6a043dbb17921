//! Carries out a plan: one walk over the ops, in which each piece is a variable.

use super::plan::{NO_PIECE, Piece, Plan, Use};
use super::variables::{Scratch, bytes_of, choose_slots, find_assignments};
use crate::analysis::cfg::{Cfg, Node};
use crate::analysis::dominators::Dominators;
use crate::analysis::reset;
use crate::analysis::scan::{Kind, Op, Scan};
use crate::model::access::{Access, Flags};
use crate::model::bytes::{Bytes, Part, Parts, clip};
use crate::model::value::bytes_in;
use crate::rewrite::assemble::{assemble, loaded};
use crate::rewrite::ssa::{Join, Reaching, Variable};
use crate::rewrite::transfer::{Memory, Transfer};
use crate::rewrite::values::{before, before_as, remove, replace};
use crate::unit::Unit;
use core::ops::Range;
use cranelift_codegen::ir::{Function, Inst, Type, Value};

/// Says whether a promoted slot held the address of another, which may now be promotable.
pub(super) fn run(unit: &mut Unit, plan: &mut Plan, scratch: &mut Scratch) -> bool {
    unit.need_dominators();
    find_assignments(unit, plan, scratch);
    if !choose_slots(unit, plan, scratch) {
        return false;
    }
    scratch.in_flight.clear();
    reset(&mut scratch.arriving, unit.scan.ops.len(), None);
    let Unit { func, cfg, dominators, scan, placeholders, .. } = unit;
    let mut promoter =
        Promoter { func, cfg, dominators, scan, plan, scratch, node: 0, held_address: false };
    plan.uses.iter().for_each(|it| promoter.rewrite(it));
    let held_address = promoter.held_address;

    let Scratch { states, ssa, .. } = scratch;
    ssa.fill(func, cfg, |ssa, func, param, from, branch| {
        let Piece { len, shift, .. } = plan.pieces[param.tag];
        let variable = states[param.tag].variable.as_ref().expect("a joined piece has a variable");
        let bytes = match ssa.reaching(dominators, variable, from) {
            Reaching::Assigned(Bytes::Undefined) | Reaching::Undefined => {
                return placeholders.of_type(func, param.ty);
            }
            Reaching::Assigned(bytes) => bytes,
            Reaching::Joined(join) => {
                Bytes::Of { value: ssa.param(func, cfg, join, param.ty, param.tag), from: shift }
            }
        };
        as_value(func, bytes, shift, param.ty).unwrap_or_else(|| {
            let bytes = bytes.folded(&func.dfg);
            assemble(&mut before(func, branch), param.ty, &[Part { at: shift, len, bytes }])
        })
    });
    unit.instructions_changed();
    held_address
}

/// The value of type `ty` that has these bytes from its byte `at` on, if there already is one.
#[inline(always)]
fn as_value(func: &Function, bytes: Bytes, at: u32, ty: Type) -> Option<Value> {
    match bytes {
        Bytes::Of { value, from } if from == at && func.dfg.value_type(value) == ty => Some(value),
        _ => None,
    }
}

/// One end of a load, store, copy or fill: partly pieces, partly memory.
#[derive(Clone, Copy)]
struct End {
    /// The index of its first byte in the plan, if any of it is promoted.
    start: Option<u32>,
    memory: Memory,
}

struct Promoter<'a> {
    func: &'a mut Function,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    scan: &'a Scan,
    plan: &'a Plan,
    scratch: &'a mut Scratch,
    node: Node,
    held_address: bool,
}

impl Promoter<'_> {
    fn rewrite(&mut self, it: &Use) {
        let op = &self.scan.ops[it.at as usize];
        self.node = op.node();
        if self.plan.whole_piece(it).is_some_and(|piece| self.rewrite_whole(op, it, piece)) {
            return;
        }
        let partner = it.partner.map(|at| (at, &self.scan.ops[at as usize]));
        match (op.kind, partner) {
            (Kind::Load, Some((at, store))) => self.load_for_store(op, store, at),
            (Kind::Load, None) => self.load(op),
            (Kind::Store, _) => self.store(op, it.at),
            (Kind::CopyTo, Some((_, source))) => self.transfer(op, Some(source)),
            (Kind::Fill, _) => self.transfer(op, None),
            (Kind::Reset, _) => {
                for piece in self.plan.pieces_in(bytes_of(self.plan, op, None)) {
                    self.assign(piece, Bytes::Undefined);
                }
            }
            _ => {}
        }
    }

    /// The usual case, which needs no cutting or joining. Says whether it applied.
    #[inline(always)]
    fn rewrite_whole(&mut self, op: &Op, it: &Use, piece: usize) -> bool {
        match (op.kind, it.partner) {
            (Kind::Load, Some(store)) => {
                let bytes = self.current(piece);
                self.send(store, &[Part::whole(op.size, bytes)]);
            }
            (Kind::Load, None) => {
                let (bytes, ty) = (self.current(piece), self.func.dfg.value_type(op.value()));
                let value = as_value(self.func, bytes, 0, ty).filter(|_| bytes_in(ty) == op.size);
                let value = value.unwrap_or_else(|| {
                    let parts = [Part::whole(op.size, bytes.folded(&self.func.dfg))];
                    let access = Access::of(&self.func.dfg, op.inst);
                    loaded(&mut before(self.func, op.inst), &access, &parts)
                });
                replace(self.func, op.inst, value);
                return true;
            }
            _ => {
                let bytes = match self.arriving(it.at) {
                    Some(&[Part { bytes, .. }]) => bytes,
                    Some(_) => return false,
                    None => {
                        self.held_address |= self.scan.is_slot_address(op.value());
                        Bytes::Of { value: op.value(), from: 0 }
                    }
                };
                self.assign(piece, bytes);
            }
        }
        remove(self.func, op.inst);
        true
    }

    /// Keeps the bytes of a removed load for the store at `at`.
    #[inline]
    fn send(&mut self, at: u32, parts: &[Part]) {
        let Scratch { in_flight, arriving, .. } = self.scratch;
        let first = in_flight.len() as u32;
        parts.iter().for_each(|&it| in_flight.push(it));
        arriving[at as usize] = Some(first..in_flight.len() as u32);
    }

    /// The parts that were sent to the store at `at`. They leave no gap.
    #[inline]
    fn arriving(&self, at: u32) -> Option<&[Part]> {
        let sent = self.scratch.arriving[at as usize].as_ref()?;
        Some(&self.scratch.in_flight[sent.start as usize..sent.end as usize])
    }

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

    fn load(&mut self, op: &Op) {
        let source = self.end(op);
        if source.start.is_some() {
            let access = Access::of(&self.func.dfg, op.inst);
            let parts = self.read(op.inst, &source, &End { start: None, ..source }, true);
            let value = loaded(&mut before(self.func, op.inst), &access, &parts);
            replace(self.func, op.inst, value);
        }
    }

    /// The bytes go to the store as they are, without being joined and cut again.
    fn load_for_store(&mut self, op: &Op, store: &Op, position: u32) {
        let (source, target) = (self.end(op), self.end(store));
        let (piece, until) = self.segment(&target, 0);
        let ty = piece.and_then(|it| self.plan.pieces[it].ty);
        let is_retyped = ty.is_some_and(|it| it != self.func.dfg.value_type(op.value()));
        if source.start.is_some() || until < op.size || is_retyped {
            let parts = self.read(op.inst, &source, &target, true);
            self.send(position, &parts);
            remove(self.func, op.inst);
        }
    }

    fn store(&mut self, op: &Op, at: u32) {
        let target = self.end(op);
        let parts = match self.arriving(at) {
            Some(parts) => parts
                .iter()
                .map(|&it| Part { bytes: it.bytes.folded(&self.func.dfg), ..it })
                .collect(),
            None if target.start.is_none() => return,
            None => {
                self.held_address |= self.scan.is_slot_address(op.value());
                Parts::from_slice(&[Part::whole(op.size, Bytes::of(&self.func.dfg, op.value()))])
            }
        };
        self.write(op.inst, op.inst, &target, &parts, 0..op.size);
        remove(self.func, op.inst);
    }

    /// What is in memory at both ends is left to the call, which may also pass over some pieces.
    fn transfer(&mut self, op: &Op, source: Option<&Op>) {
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
                let value = assemble(&mut before(self.func, next), piece.carrier(), &parts);
                Bytes::of(&self.func.dfg, value).skip(piece.shift)
            }
        };
        self.assign(index, bytes);
    }

    #[inline]
    fn assign(&mut self, piece: usize, bytes: Bytes) {
        let state = &mut self.scratch.states[piece];
        state.latest = Some((self.node as u32, bytes));
        if let Some(variable) = &state.variable {
            self.scratch.ssa.assign(self.dominators, variable, self.node, bytes);
        }
    }

    /// A piece's bytes. A constant may still be spelled as the value that was stored.
    #[inline(always)]
    fn current(&mut self, piece: usize) -> Bytes {
        let state = &self.scratch.states[piece];
        match state.latest {
            Some((node, bytes)) if node as Node == self.node || state.variable.is_none() => bytes,
            _ => self.reaching(piece),
        }
    }

    fn reaching(&mut self, piece: usize) -> Bytes {
        let variable = self.scratch.states[piece].variable.as_ref();
        let variable = variable.expect("a piece that is read first has a variable");
        match self.scratch.ssa.reaching(self.dominators, variable, self.node) {
            Reaching::Assigned(bytes) => bytes,
            Reaching::Undefined => Bytes::Undefined,
            Reaching::Joined(join) => {
                let ty = self.join_type(piece, variable, join);
                let value = self.scratch.ssa.param(self.func, self.cfg, join, ty, piece);
                Bytes::Of { value, from: self.plan.pieces[piece].shift }
            }
        }
    }

    /// A piece that is only ever copied takes the type of what first arrives.
    fn join_type(&self, index: usize, variable: &Variable, join: Join) -> Type {
        let (piece, ssa) = (&self.plan.pieces[index], &self.scratch.ssa);
        let arriving = || {
            let from = self.cfg.predecessors(ssa.node_of(join))[0].from();
            let value = match ssa.reaching(self.dominators, variable, from) {
                Reaching::Assigned(bytes) => match bytes.folded(&self.func.dfg) {
                    Bytes::Of { value, from: 0 } => value,
                    _ => return None,
                },
                Reaching::Joined(earlier) => ssa.existing_param(earlier)?,
                _ => return None,
            };
            Some(self.func.dfg.value_type(value)).filter(|it| it.bytes() == piece.len)
        };
        piece.ty.or_else(arriving).unwrap_or(piece.carrier())
    }
}
