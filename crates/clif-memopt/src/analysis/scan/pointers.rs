//! Follows pointers through arithmetic, `select` and block parameters. Any other use of one
//! lets its object escape.

use super::walk::Walk;
use super::{Arrivals, ObjectData, ObjectKind, Origin, Scan};
use crate::analysis::cfg::{NEAR_PARAMS, destinations};
use crate::analysis::index::OpIndex;
use crate::model::constant::{constant, definition, literal};
use crate::remark::Obstacle;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, StackSlot, Value};
use cranelift_entity::EntityRef;
use smallvec::SmallVec;

/// Whether adding `sign * by` to a pointer may subtract another that we have lost track of. That
/// would leave a distance, which can index something else altogether.
fn may_cancel(dfg: &DataFlowGraph, by: Value, sign: i64) -> bool {
    use Opcode::*;
    match definition(dfg, by) {
        Some(InstructionData::Unary { opcode: Uextend | Sextend, .. }) => false,
        Some(InstructionData::Unary { opcode: Ineg | Bnot, .. }) => true,
        Some(&InstructionData::Binary {
            opcode: opcode @ (Imul | Ishl | Ushr | Band),
            args: [_, y],
        }) => match literal(dfg, y).map(|it| it as i64) {
            Some(factor) if opcode == Imul => factor.wrapping_mul(sign) == -1,
            Some(number) => number <= 0 && sign < 0,
            None => sign < 0,
        },
        _ => sign < 0,
    }
}

impl Walk<'_> {
    #[inline(always)]
    pub(super) fn stack_addr(&mut self, slot: StackSlot, offset: i64) {
        let object = Scan::slot_object(slot);
        self.scan.objects[object].names += 1;
        self.scan.census.slot_addresses += 1;
        self.define(Origin::start_of(object).plus(offset));
    }

    /// Sets the origin of the current instruction's first result.
    #[inline(always)]
    pub(super) fn define(&mut self, origin: Origin) {
        let result = self.func.dfg.first_result(self.inst);
        if self.func.dfg.value_type(result) == I64 {
            self.scan.values[result.index()].origin = origin;
        } else {
            self.escape(origin, Obstacle::Escapes);
        }
    }

    /// Whether an origin says only that the value comes from a parameter, which may be a number.
    fn is_weak(&self, origin: Origin) -> bool {
        let kind = origin.object().map(|it| self.scan.objects[it].kind);
        matches!(kind, None | Some(ObjectKind::Param { .. }))
    }

    #[inline]
    pub(super) fn add(&mut self, [x, y]: [Value; 2]) {
        let (mut x, mut y) = (self.operand(x), self.operand(y));
        if x.1.object().is_none() || (self.is_weak(x.1) && !self.is_weak(y.1)) {
            (x, y) = (y, x);
        }
        if x.1.object().is_some() {
            self.displace(x.1, y, 1);
        }
    }

    pub(super) fn subtract(&mut self, [x, y]: [Value; 2]) {
        let (x, y) = (self.operand(x).1, self.operand(y));
        match x.object() {
            // A distance within one object says nothing about where the object is.
            object if object == y.1.object() => {}
            Some(_) => self.displace(x, y, -1),
            None => self.escape(y.1, Obstacle::Escapes),
        }
    }

    fn displace(&mut self, pointer: Origin, (by, its_origin): (Value, Origin), sign: i64) {
        self.escape(its_origin, Obstacle::Escapes);
        match constant(&self.func.dfg, by) {
            _ if !self.is_weak(its_origin) => self.escape(pointer, Obstacle::Escapes),
            Some(bytes) => self.define(pointer.plus((bytes as i64).wrapping_mul(sign))),
            None if may_cancel(&self.func.dfg, by, sign) => self.escape(pointer, Obstacle::Escapes),
            None => self.define(pointer.blurred()),
        }
    }

    #[inline]
    pub(super) fn compare(&mut self, [x, y]: [Value; 2]) {
        let (x, y) = (self.operand(x), self.operand(y));
        if x.1.object() == y.1.object() {
            return;
        }
        for (origin, other) in [(x.1, y.0), (y.1, x.0)] {
            // Wherever an object is put, its start is not null.
            if let Some(object) = origin.object()
                && (origin.offset() != Some(0) || literal(&self.func.dfg, other) != Some(0))
            {
                self.scan.objects[object].is_compared = true;
            }
        }
    }

    /// A test for null lets nothing escape, and shows that an allocation succeeded.
    pub(super) fn branch_on(&mut self, test: Value) {
        let (test, origin) = self.operand(test);
        if origin.offset() != Some(0) {
            self.escape(origin, Obstacle::Escapes);
        }
        if self.scan.census.allocations > 0 {
            let dfg = &self.func.dfg;
            let (pointer, index) = match definition(dfg, test) {
                Some(&InstructionData::IntCompare {
                    cond: cond @ (IntCC::Equal | IntCC::NotEqual),
                    args: [x, y],
                    ..
                }) if literal(dfg, y) == Some(0) => {
                    (self.scan.origin(dfg.resolve_aliases(x)), usize::from(cond == IntCC::Equal))
                }
                _ => (origin, 0),
            };
            let next = self.cfg.successor(self.node, index);
            if let (Some(object), Some(0), [_]) =
                (pointer.object(), pointer.offset(), self.cfg.predecessors(next))
            {
                self.scan.objects[object].non_null_in.get_or_insert(next);
            }
        }
        self.edges();
    }

    pub(super) fn select(&mut self, [test, yes, no]: [Value; 3]) {
        let test = self.number(test);
        let inputs = [self.operand(yes).1, self.operand(no).1];
        if inputs.iter().all(|it| it.object().is_none()) {
            return;
        }
        let origin = match constant(&self.func.dfg, test) {
            Some(test) => inputs[usize::from(test == 0)],
            None if inputs[0] == inputs[1] => inputs[0],
            None => self.meet(self.func.dfg.first_result(self.inst), inputs.into_iter()),
        };
        self.define(origin);
    }

    /// The origin of a value that is one of several different pointers.
    fn meet(&mut self, value: Value, inputs: impl Iterator<Item = Origin> + Clone) -> Origin {
        let first = inputs.clone().next().unwrap_or_default();
        let has_one_object = inputs.clone().all(|it| it.object() == first.object());
        let may_choose =
            !self.cfg.is_header(self.node) || self.func.dfg.value_def(value).inst().is_some();
        if may_choose && inputs.clone().any(|it| !self.is_weak(it) && it.offset().is_some()) {
            let start = self.scan.choice_inputs.len() as u32;
            self.scan.choice_inputs.extend(inputs);
            let inputs = (start, self.scan.choice_inputs.len() as u32);
            let mut choice = ObjectData::new(ObjectKind::Choice { value, inputs }, 0);
            choice.expose(self.earliest());
            Origin::start_of(self.scan.objects.push(choice))
        } else if has_one_object {
            first.blurred()
        } else {
            inputs.for_each(|it| self.escape(it, Obstacle::Escapes));
            Origin::default()
        }
    }

    /// Gives the current block's parameters their origins, from the forward edges.
    pub(super) fn settle_params(&mut self) {
        let (dfg, node) = (&self.func.dfg, self.node);
        let (params, mut arguments) = (dfg.block_params(self.cfg.block(node)), None);
        for (index, &param) in params.iter().enumerate() {
            let data = self.scan.values[param.index()];
            let mut origin = data.origin;
            if data.arrivals == Arrivals::Different {
                let edges = self.cfg.predecessors(node).iter().filter(|edge| edge.from() < node);
                let args = edges.enumerate().map(|(which, edge)| match index {
                    ..NEAR_PARAMS => edge.arg(dfg, index),
                    _ => arguments.get_or_insert_with(|| self.cfg.arguments(dfg, node))
                        [which * params.len() + index],
                });
                let inputs: SmallVec<[Origin; 4]> = args
                    .map(|arg| arg.map(|it| self.scan.origin(it)).unwrap_or_default())
                    .collect();
                self.inst = self.cfg.predecessors(node)[0].branch;
                origin = self.meet(param, inputs.iter().copied());
            }
            // Assume that a loop moves a pointer only within its object; `edges` checks that.
            let origin = if self.cfg.is_header(node) { origin.blurred() } else { origin };
            self.scan.values[param.index()].origin = origin;
        }
    }

    /// Passes the current terminator's arguments to their parameters.
    pub(super) fn edges(&mut self) {
        let dfg = &self.func.dfg;
        for (index, call) in destinations(dfg, self.inst).iter().enumerate() {
            if call.len(&dfg.value_lists) == 0 {
                continue;
            }
            let to = self.cfg.successor(self.node, index);
            let params = dfg.block_params(self.cfg.block(to));
            for (arg, param) in call.args(&dfg.value_lists).zip(params) {
                let origin = arg.as_value().map(|it| self.operand(it).1).unwrap_or_default();
                let data = &mut self.scan.values[param.index()];
                let assumed = data.origin;
                if to <= self.node {
                    self.check_assumption(assumed, origin);
                } else if data.arrivals == Arrivals::None {
                    (data.origin, data.arrivals) = (origin, Arrivals::Alike);
                } else if assumed != origin {
                    data.arrivals = Arrivals::Different;
                }
            }
        }
    }

    fn check_assumption(&mut self, assumed: Origin, actual: Origin) {
        if assumed.object() != actual.object() {
            self.escape(actual, Obstacle::Escapes);
            self.escape(assumed, Obstacle::Escapes);
            if let Some(object) = assumed.object() {
                // Its earlier accesses at unknown offsets now count as anybody's.
                let data = &mut self.scan.objects[object];
                (data.is_traced, data.exposed_from) = (false, OpIndex::FIRST);
            }
        }
    }
}
