//! Bounds the variable offsets into slots by the tests that lead to them.
//!
//! ```text
//! v2 = icmp ult v1, 32
//! brif v2, block1, block2
//! block1: store v3, ss0 + v1 * 8      ; within the first 256 bytes
//! ```

use super::cfg::Cfg;
use super::counters::split_step;
use super::dominators::Dominators;
use super::index::{Node, OpIndex};
use super::scan::{Kind, Scan, UNKNOWN_SIZE};
use crate::Map;
use crate::limits;
use crate::model::constant::{comparison, definition, literal, mask};
use crate::model::value::{is_small_int, resolve};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, InstructionData, Opcode, Value, ValueDef};
use smallvec::SmallVec;

/// No slot is larger, and sums of such numbers cannot wrap.
const LARGEST: u64 = 1 << 30;

/// The least and the greatest that a value can be. Both are small enough to be positive.
type Range = (u64, u64);

/// `value cond other` holds in the nodes that `node` dominates, from the op at `from` on.
#[derive(Clone, Copy)]
struct Test {
    cond: IntCC,
    other: Value,
    node: Node,
    from: OpIndex,
}

type Tests = Map<Value, SmallVec<[Test; 2]>>;

impl Scan {
    /// Finds the offsets between which each access to a slot at a variable offset lies.
    pub(crate) fn bound_indexes(
        &mut self,
        func: &Function,
        (cfg, dominators): (&Cfg, &Dominators),
    ) {
        let mut tests = None;
        for (at, op) in self.ops.keyed() {
            let data = op
                .origin
                .object()
                .map(|it| &self.objects[it])
                .filter(|it| it.slot().is_some() && it.is_traced);
            let Some(data) =
                data.filter(|_| op.origin.offset().is_none() && op.size != UNKNOWN_SIZE)
            else {
                continue;
            };
            let tests = tests.get_or_insert_with(|| self.tests(func, cfg));
            let mut search = Search {
                func,
                cfg,
                dominators,
                scan: self,
                tests,
                node: op.node(),
                at,
                steps: limits::RANGE_STEPS,
            };
            let bounds = search.range(op.address()).and_then(|(least, most)| {
                let start = u32::try_from(least as i64 + i64::from(op.offset)).ok()?;
                let end =
                    u32::try_from(most as i64 + i64::from(op.offset) + i64::from(op.size)).ok()?;
                (end <= data.readable).then_some((start, end))
            });
            self.bounds.extend(bounds.map(|it| (at, it)));
        }
    }

    fn tests(&self, func: &Function, cfg: &Cfg) -> Tests {
        let (dfg, mut tests) = (&func.dfg, Tests::default());
        let mut note = |test: Value, holds: bool, node: Node, from: OpIndex| {
            let Some((cond, x, y)) = comparison(dfg, test) else { return };
            let cond = if holds { cond } else { cond.complement() };
            for (value, cond, other) in [(x, cond, y), (y, cond.swap_args(), x)] {
                // What bounds an extension from above bounds the narrow value too.
                let narrow = match definition(dfg, value) {
                    Some(&InstructionData::Unary { opcode: Opcode::Uextend, arg })
                        if cond == cond.unsigned() =>
                    {
                        Some(resolve(dfg, arg))
                    }
                    _ => None,
                };
                for value in
                    narrow.into_iter().chain([value]).filter(|&it| literal(dfg, it).is_none())
                {
                    let own = tests.entry(value).or_default();
                    own.extend((own.len() < limits::TESTS_PER_VALUE).then_some(Test {
                        cond,
                        other,
                        node,
                        from,
                    }));
                }
            }
        };
        for node in cfg.nodes() {
            if let [edge] = *cfg.predecessors(node)
                && let InstructionData::Brif { arg, .. } = dfg.insts[edge.branch]
            {
                note(arg, edge.index == 0, node, OpIndex::FIRST);
            }
        }
        for (at, op) in self.ops.keyed().filter(|it| it.1.kind == Kind::Trap) {
            if let InstructionData::CondTrap { opcode, arg, .. } = dfg.insts[op.inst] {
                note(arg, opcode == Opcode::Trapz, op.node(), at + 1);
            }
        }
        tests
    }
}

#[derive(Clone, Copy)]
struct Search<'a> {
    func: &'a Function,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    scan: &'a Scan,
    tests: &'a Tests,
    /// Where the value is used.
    node: Node,
    at: OpIndex,
    steps: u32,
}

impl Search<'_> {
    /// The range of an integer, or of a slot address's offset.
    fn range(&mut self, value: Value) -> Option<Range> {
        let (dfg, value) = (&self.func.dfg, resolve(&self.func.dfg, value));
        let ty = Some(dfg.value_type(value)).filter(|&it| is_small_int(it))?;
        self.steps = self.steps.checked_sub(1)?;
        let origin = self.scan.origin(value);
        let range = match literal(dfg, value) {
            Some(number) => Some((number, number)),
            None if !self.scan.is_slot_address(value) => {
                self.tested(value).or_else(|| self.computed(value))
            }
            None => match origin.offset() {
                Some(offset) => u64::try_from(offset)
                    .ok()
                    .filter(|_| {
                        self.scan.inputs_of(origin.object().expect("it has an offset")).is_empty()
                    })
                    .map(|it| (it, it)),
                None => self.sum(value),
            },
        };
        range.filter(|it| it.1 <= LARGEST.min(mask(ty) / 2))
    }

    fn sum(&mut self, value: Value) -> Option<Range> {
        let &InstructionData::Binary { opcode: Opcode::Iadd, args } =
            definition(&self.func.dfg, value)?
        else {
            return None;
        };
        // A slot's address counts as its offset only once.
        let is_address = |it| self.scan.is_slot_address(resolve(&self.func.dfg, it));
        (u8::from(is_address(args[0])) + u8::from(is_address(args[1]))
            == u8::from(is_address(value)))
        .then_some(())?;
        let (x, y) = (self.range(args[0])?, self.range(args[1])?);
        Some((x.0 + y.0, x.1 + y.1))
    }

    fn number(&mut self, value: Value) -> Option<Range> {
        (!self.scan.is_slot_address(resolve(&self.func.dfg, value))).then(|| self.range(value))?
    }

    fn computed(&mut self, value: Value) -> Option<Range> {
        let dfg = &self.func.dfg;
        match *definition(dfg, value)? {
            InstructionData::Unary {
                opcode: Opcode::Uextend | Opcode::Sextend | Opcode::Ireduce,
                arg,
            } => self.number(arg),
            InstructionData::Binary { opcode: Opcode::Iadd, .. } => self.sum(value),
            InstructionData::Binary { opcode: Opcode::Imul, args } => {
                let (x, y) = (self.number(args[0])?, self.number(args[1])?);
                Some((x.0 * y.0, x.1 * y.1))
            }
            InstructionData::Binary { opcode: Opcode::Ishl, args: [x, by] } => {
                let by = literal(dfg, by)
                    .filter(|&it| it < u64::from(dfg.value_type(value).bits().min(32)))?;
                self.number(x).map(|it| (it.0 << by, it.1 << by))
            }
            InstructionData::Binary { opcode: Opcode::Band, args: [_, bits] } => {
                Some((0, literal(dfg, bits)?))
            }
            _ => None,
        }
    }

    fn tested(&mut self, value: Value) -> Option<Range> {
        let (most, mut is_positive) = self.upper_bound(value)?;
        is_positive = is_positive || self.counts_up(value).is_some();
        is_positive.then_some((0, most))
    }

    /// The greatest that the tests allow, and whether they rule out negative numbers too.
    fn upper_bound(&mut self, value: Value) -> Option<(u64, bool)> {
        use IntCC::*;
        let (mut most, mut is_positive) = (None::<u64>, false);
        for test in self.tests.get(&value)? {
            if test.from > self.at
                || !self.dominators.dominates(test.node, self.node)
                || test.cond == NotEqual
            {
                continue;
            }
            let Some((_, other)) = self.number(test.other) else { continue };
            let limit = match test.cond {
                UnsignedLessThan | SignedLessThan => other.checked_sub(1),
                UnsignedLessThanOrEqual | SignedLessThanOrEqual | Equal => Some(other),
                _ => None,
            };
            most = most.into_iter().chain(limit).min();
            // The test may have been made on an extension of the value.
            let is_small = other <= mask(self.func.dfg.value_type(value)) / 2;
            is_positive |= is_small
                && matches!(
                    test.cond,
                    UnsignedLessThan
                        | UnsignedLessThanOrEqual
                        | Equal
                        | SignedGreaterThan
                        | SignedGreaterThanOrEqual
                );
        }
        Some((most?, is_positive))
    }

    /// Whether a header's parameter starts at a small number and only grows, without wrapping.
    fn counts_up(&mut self, value: Value) -> Option<()> {
        let dfg = &self.func.dfg;
        let ValueDef::Param(block, index) = dfg.value_def(value) else { return None };
        let header = self.cfg.node(block).filter(|&it| self.cfg.is_header(it))?;
        let largest = mask(dfg.value_type(value)) / 2;
        self.cfg.predecessors(header).iter().try_for_each(|edge| {
            self.steps = self.steps.checked_sub(1)?;
            let arg = edge.arg(dfg, index)?;
            let (start, step) = split_step(dfg, arg);
            let mut there =
                Search { node: edge.from(), at: self.scan.ops_in(edge.from()).end, ..*self };
            let most = match literal(dfg, arg) {
                Some(number) => number,
                None => there.upper_bound(value).filter(|_| start == value)?.0.checked_add(step)?,
            };
            self.steps = there.steps;
            (most <= largest).then_some(())
        })
    }
}
