//! Whether a value changes from one round of a loop to the next.

use super::cfg::Cfg;
use super::index::Node;
use super::loops::Loops;
use crate::limits;
use crate::model::constant::{definition, literal};
use crate::model::value::{operands, resolve};
use cranelift_codegen::ir::{Function, InstructionData, Opcode, Value, ValueDef};
use cranelift_entity::EntityRef;

/// The header of the loop for which a value was last looked at, and whether it changes there.
pub(super) type Changes = Option<(Node, bool)>;

/// Whether some way round the loop of `header` may leave `value` as it was.
pub(super) fn may_stay(func: &Function, cfg: &Cfg, header: Node, value: Value) -> bool {
    Standstill { func, cfg, header, steps: limits::POLL_STEPS }.search(value, None, true)
}

struct Standstill<'a> {
    func: &'a Function,
    cfg: &'a Cfg,
    header: Node,
    steps: u32,
}

impl Standstill<'_> {
    /// With `carried`, `value` goes into that header parameter's next value: as it is if `is_whole`, and
    /// otherwise through arithmetic or a load.
    fn search(&mut self, value: Value, carried: Option<Value>, is_whole: bool) -> bool {
        let (dfg, cfg) = (&self.func.dfg, self.cfg);
        let value = resolve(dfg, value);
        let Some(node) = cfg.node_defining(self.func, value).filter(|&it| it >= self.header) else {
            return true;
        };
        self.steps = self.steps.saturating_sub(1);
        match dfg.value_def(value) {
            _ if self.steps == 0 => true,
            _ if carried == Some(value) => is_whole,
            ValueDef::Result(inst, _) => match dfg.insts[inst] {
                InstructionData::Ternary { opcode: Opcode::Select, args: [_, x, y] } => {
                    self.search(x, carried, is_whole) || self.search(y, carried, is_whole)
                }
                _ => operands(dfg, inst).iter().all(|&it| self.search(it, carried, false)),
            },
            ValueDef::Param(_, index) => {
                let edges = cfg.predecessors(node);
                let (forward, back) = edges.split_at(edges.partition_point(|it| it.from() < node));
                let (edges, carried, is_whole) = match node == self.header {
                    true => (back, Some(value), true),
                    false => (forward, carried, is_whole),
                };
                let mut args = edges.iter().filter_map(|edge| edge.arg(dfg, index));
                args.any(|it| self.search(it, carried, is_whole))
            }
            ValueDef::Union(..) => true,
        }
    }
}

/// Looks for an input that changes on every round of the innermost loop around `node`.
pub(super) struct Progress<'a> {
    pub(super) known: &'a mut [Changes],
    pub(super) func: &'a Function,
    pub(super) cfg: &'a Cfg,
    pub(super) loops: &'a Loops,
    pub(super) node: Node,
    pub(super) steps: u32,
}

impl Progress<'_> {
    fn spend(&mut self) -> bool {
        self.steps = self.steps.saturating_sub(1);
        self.steps > 0
    }

    pub(super) fn changes(&mut self, value: Value) -> bool {
        let header = self.loops.innermost(self.node).unwrap_or(Node::ENTRY);
        if let Some((_, changes)) = self.known[value.index()].filter(|it| it.0 == header) {
            return changes;
        }
        let changes = self.search(value);
        // A search that was cut short has shown nothing.
        if changes || self.steps > 0 {
            self.known[value.index()] = Some((header, changes));
        }
        changes
    }

    fn search(&mut self, value: Value) -> bool {
        let (dfg, cfg) = (&self.func.dfg, self.cfg);
        let header = self.loops.innermost(self.node);
        match dfg.value_def(value) {
            _ if !self.spend() => false,
            ValueDef::Result(inst, _) => {
                let node = self.func.layout.inst_block(inst).and_then(|it| cfg.node(it));
                node >= header && operands(dfg, inst).iter().any(|&it| self.changes(it))
            }
            ValueDef::Param(block, index) => {
                let Some(node) = cfg.node(block) else { return false };
                let (param, mut edges) =
                    (dfg.resolve_aliases(value), cfg.predecessors(node).iter());
                if Some(node) == header {
                    let mut back = edges.filter(|edge| edge.from() >= node);
                    back.all(|edge| {
                        edge.arg(dfg, index).is_some_and(|it| self.steps_from(param, it))
                    })
                } else {
                    Some(node) > header
                        && !cfg.is_header(node)
                        && edges.all(|edge| edge.arg(dfg, index).is_some_and(|it| self.changes(it)))
                }
            }
            ValueDef::Union(..) => false,
        }
    }

    /// Whether `next` is `start` after at least one step, on every path.
    fn steps_from(&mut self, start: Value, next: Value) -> bool {
        let dfg = &self.func.dfg;
        if !self.spend() {
            return false;
        }
        if let ValueDef::Param(block, index) = dfg.value_def(next) {
            let Some(node) = self.cfg.node(block).filter(|&it| !self.cfg.is_header(it)) else {
                return false;
            };
            let mut args = self.cfg.predecessors(node).iter().map(|edge| edge.arg(dfg, index));
            return node > Node::ENTRY
                && args.all(|arg| arg.is_some_and(|it| self.steps_from(start, it)));
        }
        let is_step = |it| literal(dfg, it).is_some_and(|step| step != 0);
        let previous = match definition(dfg, next) {
            Some(&InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] }) if is_step(x) => {
                y
            }
            Some(&InstructionData::Binary {
                opcode: Opcode::Iadd | Opcode::Isub,
                args: [x, y],
            }) if is_step(y) => x,
            Some(&InstructionData::Load { arg, .. }) => arg,
            _ => return false,
        };
        dfg.resolve_aliases(previous) == start || self.steps_from(start, previous)
    }
}
