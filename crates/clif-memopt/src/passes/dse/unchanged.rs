//! Finds writes of what the memory already holds.

use crate::analysis::contents::{Contents, Within};
use crate::analysis::index::OpIndex;
use crate::analysis::scan::Kind;
use crate::limits;
use crate::model::bytes::{Bytes, Part};
use crate::model::constant::{definition, literal};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstructionData, Value};

/// The rule by which the write at `at` changes nothing, if it does.
pub(super) fn examine(unit: &mut Unit, at: OpIndex) -> Option<Rule> {
    if !unit.gate.spend(limits::OLD_CONTENTS_STEPS as usize / 2) {
        return None;
    }
    let rule = match unit.scan.ops[at].kind {
        Kind::Store => store(unit, at),
        Kind::Fill if !unit.is_fast() => fill(unit, at),
        _ => None,
    };
    rule.filter(|_| !unit.may_leave(at))
}

fn store(unit: &mut Unit, at: OpIndex) -> Option<Rule> {
    let (op, place) = (unit.scan.ops[at], unit.scan.places[at]);
    let value = op.value();
    if let Some(load) = unit.scan.load_of(value)
        && !unit.is_fast()
        && unit.scan.places[load].is_same_range(&place)
        && unit.scan.ops[load].holds_bytes(&unit.func.dfg)
        && unit
            .scan
            .all_between(unit.cfg, load, at, |it| it == at || !unit.scan.may_write(it, &place))
    {
        return Some(Rule::RemoveUnchangedStore);
    }
    let within = if unit.is_fast() { Within::Block } else { Within::StraightLine };
    let point = unit.scan.point(at);
    let mut search = unit.search(limits::OLD_CONTENTS_STEPS, false);
    let Contents::Known(parts, source) = search.contents(point, &place, within) else {
        return None;
    };
    let &[old] = &parts[..] else { return None };
    if old == Part::whole(op.size, Bytes::of(&unit.func.dfg, value)) {
        let is_fresh = unit.scan.ops[source].kind == Kind::Zero;
        return Some(if is_fresh {
            Rule::RemoveZeroingOfZeroed
        } else {
            Rule::RemoveUnchangedStore
        });
    }
    let Part { at: 0, len, bytes: Bytes::Of { value: old, from: 0 } } = old else { return None };
    (len == op.size && was_found_equal(unit, at, old, value)).then_some(Rule::RemoveStoreOfEqual)
}

/// Whether the branch into the store's block found two integers equal.
fn was_found_equal(unit: &Unit, at: OpIndex, old: Value, new: Value) -> bool {
    let dfg = &unit.func.dfg;
    let &[edge] = unit.cfg.predecessors(unit.scan.ops[at].node()) else { return false };
    let InstructionData::Brif { arg: test, .. } = dfg.insts[edge.branch] else { return false };
    let is_same = |x: Value, y: Value| {
        dfg.resolve_aliases(x) == dfg.resolve_aliases(y)
            || (literal(dfg, x).is_some() && literal(dfg, x) == literal(dfg, y))
    };
    let holds = if edge.index == 0 { IntCC::Equal } else { IntCC::NotEqual };
    match definition(dfg, test) {
        Some(&InstructionData::IntCompare { cond, args: [x, y], .. }) if cond == holds => {
            (is_same(x, old) && is_same(y, new)) || (is_same(y, old) && is_same(x, new))
        }
        _ => edge.index == 1 && is_same(test, old) && literal(dfg, new) == Some(0),
    }
}

fn fill(unit: &mut Unit, at: OpIndex) -> Option<Rule> {
    let (scan, dfg) = (&*unit.scan, &unit.func.dfg);
    let (place, bytes) = (&scan.places[at], Bytes::filled_with(dfg, scan.ops[at].value()));
    let writer = scan.last_writer(unit.cfg, at, place)?;
    match scan.ops[writer].kind {
        Kind::Zero if bytes == Bytes::ZERO && scan.renews(writer, place) => {
            Some(Rule::RemoveZeroingOfZeroed)
        }
        Kind::Fill
            if scan.places[writer].covers(place)
                && Bytes::filled_with(dfg, scan.ops[writer].value()) == bytes =>
        {
            Some(Rule::RemoveUnchangedStore)
        }
        _ => None,
    }
}
