//! The edits that change an instruction and its ops together, so that searches later in the same
//! round stay right.

use super::Unit;
use crate::analysis::alias::Place;
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::Kind;
use crate::model::bytes::Part;
use crate::rewrite::edges::split_edge;
use crate::rewrite::imports::Helper;
use crate::rewrite::slots::redirect;
use crate::rewrite::transfer::Transfer;
use crate::rewrite::values::replace;
use cranelift_codegen::ir::{Inst, Value};

impl Unit<'_> {
    /// Removes the instruction that has the op at `at`. Only a copy or fill may have a used result.
    pub(crate) fn remove_op(&mut self, at: OpIndex) {
        let op = &self.scan.ops[at];
        match op.is_transfer {
            true => Transfer::of(self.func, op.inst).remove(self.func),
            false => self.func.remove(op.inst),
        }
        self.forget_ops(at);
    }

    /// Removes the instruction that has the op at `at`, and makes its result `value`.
    pub(crate) fn replace_op(&mut self, at: OpIndex, value: Value) {
        replace(self.func, self.scan.ops[at].inst, value);
        self.forget_ops(at);
    }

    /// Replaces a load by `value`, which is made of `parts`. For the rest of the round its op still
    /// tells later loads what is there.
    pub(crate) fn forward_load(&mut self, at: OpIndex, value: Value, parts: &[Part]) {
        let op = self.scan.ops[at];
        if self.may_reveal_poll(at, parts) {
            self.func.instructions_mut();
        }
        replace(self.func, op.inst, value);
        self.use_parts(parts);
        let scan = self.scan.get_mut();
        scan.addresses.note_replaced(op.value());
        scan.ops[at].trap = None;
    }

    /// Whether an address made from the load at `at` may stop varying in its loop, and so become that of
    /// a poll. What is loaded from one location counts as unchanging already.
    fn may_reveal_poll(&mut self, at: OpIndex, parts: &[Part]) -> bool {
        let (op, place) = (self.scan.ops[at], self.scan.places[at]);
        if self.scan.addresses.leaf(op.value()).is_none()
            || self.config.facts.is_never_polled
            || self.cfg.cycle_span(op.node()).is_empty()
        {
            return false;
        }
        self.need_loops();
        let Some(header) = self.loops.innermost(op.node()) else { return false };
        let scan = self.scan.get_mut();
        let varies = |value| scan.last_input(self.func, self.cfg, value) >= header;
        !parts.iter().filter_map(|it| it.bytes.value()).any(varies)
            && self.scan.def_node(&place) >= header
    }

    /// Counts a new use of each value in these parts.
    pub(crate) fn use_parts(&mut self, parts: &[Part]) {
        parts.iter().filter_map(|it| it.bytes.value()).for_each(|it| self.add_use(it));
    }

    /// Counts a new use of a value at once, not only when the round ends.
    pub(crate) fn add_use(&mut self, value: Value) {
        self.scan.get_mut().add_uses(value, 2);
    }

    /// Makes the op at `at` start at `address + offset`, which is `place` if that is known.
    pub(crate) fn redirect_op(
        &mut self,
        at: OpIndex,
        address: Value,
        offset: i64,
        place: Option<Place>,
    ) {
        redirect(self.func, &self.scan.ops[at], address, offset);
        let scan = self.scan.get_mut();
        scan.ops[at].is_redirected = true;
        scan.places[at] = place.unwrap_or(scan.places[at]);
    }

    /// Leaves only the bytes from `start` to `end` to the copy or fill that has the op at `at`.
    pub(crate) fn trim_transfer(&mut self, at: OpIndex, start: u32, end: u32) {
        let op = self.scan.ops[at];
        Transfer::of(self.func, op.inst).trim(self.func, op.kind == Kind::Fill, start, end);
        for at in self.scan.ops_of(at) {
            self.resize_op(at, self.scan.places[at].slice(start.into(), end - start));
        }
    }

    /// Makes the copy whose destination is the op at `at` a call to `memmove`.
    pub(crate) fn make_move(&mut self, at: OpIndex, memmove: Helper, args: [Value; 3]) {
        memmove.take_over(self.func, self.scan.ops[at].inst, &args);
        self.scan.get_mut().ops[at].is_move = true;
    }

    /// Notes that the op at `at` has been made to cover another range.
    pub(crate) fn resize_op(&mut self, at: OpIndex, place: Place) {
        debug_assert!(self.func.is_edited(self.scan.ops[at].inst));
        self.scan.get_mut().places[at] = place;
    }

    /// Notes that other code now reads or writes the place of the op at `at`. For the rest of the
    /// round the op stands for that code, and can be neither rewritten nor looked into.
    pub(crate) fn supersede_op(&mut self, at: OpIndex) {
        debug_assert!(self.func.is_edited(self.scan.ops[at].inst));
        let op = &mut self.scan.get_mut().ops[at];
        op.kind = if op.is_reader() { Kind::Read } else { Kind::Write };
    }

    /// Notes that the instruction of the op at `at` no longer has that effect.
    pub(crate) fn forget_op(&mut self, at: OpIndex) {
        debug_assert!(self.func.is_edited(self.scan.ops[at].inst));
        self.scan.get_mut().ops[at].erase();
    }

    fn forget_ops(&mut self, at: OpIndex) {
        self.scan.ops_of(at).for_each(|at| self.forget_op(at));
    }

    /// Notes that the store at `at` is to trap in place of the one at `earlier`, which proved it safe.
    pub(crate) fn inherit_trap(&mut self, at: OpIndex, earlier: OpIndex) {
        let ops = &mut self.scan.get_mut().ops;
        ops[at].trap = ops[earlier].trap;
    }

    /// An instruction before which code runs on edge `which` into `node` and nowhere else. If the edge
    /// has to be split, the new block counts as the end of its source for the rest of the round.
    pub(crate) fn point_on_edge(&mut self, node: Node, which: usize) -> Inst {
        let edge = self.cfg.predecessors(node)[which];
        if edge.is_jump(&self.func.dfg) {
            return edge.branch;
        }
        let (block, jump) = split_edge(self.func, edge);
        self.cfg.get_mut().note_split(node, which, block, jump);
        jump
    }
}
