//! Carries out a plan: one walk over the ops, in which each piece is a variable.

use super::pieces::Piece;
use super::plan::{Plan, PlannedOp};
use super::variables::{Scratch, bytes_of, choose_slots, find_assignments};
use crate::analysis::cfg::{Cfg, Node};
use crate::analysis::dominators::Dominators;
use crate::analysis::reset;
use crate::analysis::scan::{Kind, Op, Scan};
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part};
use crate::model::value::bytes_in;
use crate::rewrite::assemble::{assemble, loaded};
use crate::rewrite::ssa::{Join, Reaching, Variable};
use crate::rewrite::values::{before, remove, replace};
use crate::unit::Unit;
use cranelift_codegen::ir::{Function, Type, Value};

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

pub(super) struct Promoter<'a> {
    pub(super) func: &'a mut Function,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    pub(super) scan: &'a Scan,
    pub(super) plan: &'a Plan,
    scratch: &'a mut Scratch,
    node: Node,
    pub(super) held_address: bool,
}

impl Promoter<'_> {
    fn rewrite(&mut self, it: &PlannedOp) {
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
    fn rewrite_whole(&mut self, op: &Op, it: &PlannedOp, piece: usize) -> bool {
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
    pub(super) fn send(&mut self, at: u32, parts: &[Part]) {
        let Scratch { in_flight, arriving, .. } = self.scratch;
        let first = in_flight.len() as u32;
        parts.iter().for_each(|&it| in_flight.push(it));
        arriving[at as usize] = Some(first..in_flight.len() as u32);
    }

    /// The parts that were sent to the store at `at`. They leave no gap.
    #[inline]
    pub(super) fn arriving(&self, at: u32) -> Option<&[Part]> {
        let sent = self.scratch.arriving[at as usize].as_ref()?;
        Some(&self.scratch.in_flight[sent.start as usize..sent.end as usize])
    }

    #[inline]
    pub(super) fn assign(&mut self, piece: usize, bytes: Bytes) {
        let state = &mut self.scratch.states[piece];
        state.latest = Some((self.node as u32, bytes));
        if let Some(variable) = &state.variable {
            self.scratch.ssa.assign(self.dominators, variable, self.node, bytes);
        }
    }

    /// A piece's bytes. A constant may still be spelled as the value that was stored.
    #[inline(always)]
    pub(super) fn current(&mut self, piece: usize) -> Bytes {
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
