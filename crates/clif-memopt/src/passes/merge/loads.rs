//! Replaces an integer that is put together from neighbouring loads by one load.

use super::origins::{Byte, trace};
use super::wide::Wide;
use crate::analysis::index::{Node, OpIndex};
use crate::analysis::scan::Kind;
use crate::model::constant::definition;
use crate::model::value::is_small_int;
use crate::rewrite::assemble::resize;
use crate::rewrite::values::{before, replace};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{Inst, InstBuilder, InstructionData, Opcode, Value};

pub(super) fn run(unit: &mut Unit, node: Node) {
    if !has_neighbouring_loads(unit, node) {
        return;
    }
    // Backwards, so that the largest expression is seen first.
    let mut next = unit.func.layout.last_inst(unit.cfg.block(node));
    while let Some(inst) = next {
        next = unit.func.layout.prev_inst(inst);
        if let InstructionData::Binary { opcode: Opcode::Bor | Opcode::Bxor | Opcode::Iadd, args } =
            unit.func.dfg.insts[inst]
            && args.iter().all(|&it| is_ingredient(unit, it))
            && unit.gate.spend(16)
        {
            combine(unit, inst);
        }
    }
}

fn has_neighbouring_loads(unit: &Unit, node: Node) -> bool {
    let scan = &*unit.scan;
    let mut narrow =
        scan.ops_in(node).filter(|&at| scan.ops[at].kind == Kind::Load && scan.ops[at].size <= 4);
    let Some(mut previous) = narrow.next().map(|at| [at; 2]) else { return false };
    narrow.any(|at| {
        let is_near = |it: &OpIndex| {
            scan.places[*it]
                .distance_to(&scan.places[at])
                .is_some_and(|it| (1..8).contains(&it.unsigned_abs()))
        };
        let is_near = previous.iter().any(is_near);
        previous = [previous[1], at];
        is_near
    })
}

/// A cheap test that spares most sums a trace.
fn is_ingredient(unit: &Unit, value: Value) -> bool {
    use Opcode::*;
    let opcode = definition(&unit.func.dfg, value).map(InstructionData::opcode);
    matches!(opcode, Some(Ishl | Uextend | Bor | Bxor | Iadd | Band | Uload8 | Uload16 | Uload32))
}

fn combine(unit: &mut Unit, root: Inst) -> Option<()> {
    let result = unit.func.dfg.first_result(root);
    let ty = Some(unit.func.dfg.value_type(result)).filter(|&it| is_small_int(it))?;
    super::stores::is_tree(unit, unit.func.dfg.inst_args(root)).then_some(())?;
    let word = trace(&unit.func.dfg, result);
    let low = word.iter().position(|&it| it != Byte::ZERO)?;
    let bytes = &word[low..=word.iter().rposition(|&it| it != Byte::ZERO)?];
    let wide = bytes.len().is_power_of_two().then(|| Wide::find(unit, bytes, &[]))??;
    (wide.loads().len() > 1 && unit.allow(Rule::CombineLoads, root)).then_some(())?;
    let value = wide.build(unit, root);
    let at = &mut before(unit.func, root);
    let mut value = resize(at, ty, value);
    if low > 0 {
        value = at.ins().ishl_imm_u(value, 8 * low as i64);
    }
    replace(unit.func, root, value);
    super::stores::retire_loads(unit, wide.loads());
    Some(())
}
