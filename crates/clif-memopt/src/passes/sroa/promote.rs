//! Carries out a plan during the walk in `simplify`, in which each piece is a variable.

use super::plan::{Plan, PlannedOp};
use super::variables::{Scratch, bytes_of};
use crate::analysis::index::OpIndex;
use crate::analysis::scan::{Kind, Op, Scan};
use crate::model::access::Access;
use crate::model::bytes::{Bytes, Part};
use crate::model::value::{bytes_in, resolve};
use crate::rewrite::assemble::loaded;
use crate::rewrite::editor::Editor;
use crate::rewrite::transfer::Transfer;
use crate::rewrite::values::{Placeholders, before, replace};
use crate::simplify::{Simplifier, Ssa, Variable};
use crate::unit::Unit;
use cranelift_codegen::ir::{Function, Type, Value};
use cranelift_entity::EntityRef;

pub(super) struct Promoted {
    /// Whether a slot held the address of another, which may now be promotable.
    pub(super) held_address: bool,
    /// Whether another walk may find more to fold or thread.
    pub(super) is_unfinished: bool,
}

pub(super) fn run(
    unit: &mut Unit,
    plan: &Plan,
    scratch: &mut Scratch,
    simplifier: &mut Simplifier,
) -> Promoted {
    scratch.in_flight.clear();
    scratch.arriving.reset(unit.scan.ops.len(), None);
    // Too much changes to be worth a log.
    unit.func.instructions_mut();
    let (mut rest, mut held_address) = (&plan.uses[..], false);
    let is_unfinished = simplifier.run(unit, |unit, ssa, node, is_renamed| {
        let may_poll = !unit.config.facts.is_never_polled && !unit.cfg.cycle_span(node).is_empty();
        let Unit { func, scan, placeholders, .. } = unit;
        let ops = scan.ops_in(node);
        let before =
            |end: OpIndex, uses: &[PlannedOp]| uses.iter().take_while(|it| it.at < end).count();
        rest = &rest[before(ops.start, rest)..];
        let own;
        (own, rest) = rest.split_at(before(ops.end, rest));
        let held_address = &mut held_address;
        let mut promoter = Promoter {
            func,
            placeholders,
            scan,
            plan,
            scratch,
            ssa,
            is_renamed,
            may_poll,
            held_address,
        };
        own.iter().for_each(|it| promoter.rewrite(it));
    });
    Promoted { held_address, is_unfinished }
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
    pub(super) func: &'a mut Editor,
    placeholders: &'a mut Placeholders,
    pub(super) scan: &'a Scan,
    pub(super) plan: &'a Plan,
    scratch: &'a mut Scratch,
    ssa: &'a mut Ssa,
    /// Whether some operands in the block are no longer those that the scan saw.
    is_renamed: bool,
    /// Whether a load in the block may be a poll.
    pub(super) may_poll: bool,
    held_address: &'a mut bool,
}

impl Promoter<'_> {
    /// The op at `at`, with the operands that its instruction has now.
    #[inline(always)]
    fn op(&self, at: OpIndex) -> Op {
        let (mut op, dfg) = (self.scan.ops[at], &self.func.dfg);
        if self.is_renamed && op.kind != Kind::Reset {
            op.address = resolve(dfg, dfg.inst_args(op.inst)[usize::from(op.operand)]).into();
            match op.kind {
                Kind::Store => op.value = Access::of(dfg, op.inst).value.into(),
                Kind::Fill => op.value = Transfer::of(self.func, op.inst).from.into(),
                _ => {}
            }
        }
        op
    }

    fn rewrite(&mut self, it: &PlannedOp) {
        let (seen, op) = (&self.scan.ops[it.at], &self.op(it.at));
        if op.kind == Kind::Store && it.start.is_some() && self.scan.is_slot_address(seen.value()) {
            *self.held_address |=
                self.plan.pieces_in(bytes_of(self.plan, op, it.start)).next().is_some();
        }
        // Bytes on their way to another block would miss the renaming of a block in between.
        let partner = it.partner.filter(|&at| self.scan.ops[at].node() == op.node());
        if self
            .plan
            .whole_piece(it)
            .is_some_and(|piece| self.rewrite_whole(op, it.at, partner, piece))
        {
            return;
        }
        let partner = partner.map(|at| (at, self.op(at)));
        match (op.kind, &partner) {
            (Kind::Load, Some((at, store))) => self.load_for_store(op, store, *at),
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
    fn rewrite_whole(
        &mut self,
        op: &Op,
        at: OpIndex,
        partner: Option<OpIndex>,
        piece: usize,
    ) -> bool {
        match (op.kind, partner) {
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
                let bytes = match self.arriving(at) {
                    Some(&[Part { bytes, .. }]) => bytes,
                    Some(_) => return false,
                    None => Bytes::Of { value: resolve(&self.func.dfg, op.value()), from: 0 },
                };
                self.assign(piece, bytes);
            }
        }
        self.func.remove(op.inst);
        true
    }

    /// Keeps the bytes of a removed load for the store at `at`.
    #[inline]
    pub(super) fn send(&mut self, at: OpIndex, parts: &[Part]) {
        let Scratch { in_flight, arriving, .. } = self.scratch;
        let first = in_flight.len() as u32;
        parts.iter().for_each(|&it| in_flight.push(it));
        arriving[at] = Some(first..in_flight.len() as u32);
    }

    /// The parts that were sent to the store at `at`. They leave no gap.
    #[inline]
    pub(super) fn arriving(&self, at: OpIndex) -> Option<&[Part]> {
        let sent = self.scratch.arriving[at].as_ref()?;
        Some(&self.scratch.in_flight[sent.start as usize..sent.end as usize])
    }

    #[inline]
    pub(super) fn assign(&mut self, piece: usize, bytes: Bytes) {
        self.ssa.assign(Variable::new(piece), bytes);
    }

    /// A piece's bytes. A constant may still be spelled as the value that was stored.
    #[inline(always)]
    pub(super) fn current(&mut self, piece: usize) -> Bytes {
        self.ssa.current((self.func, self.placeholders), Variable::new(piece))
    }
}
