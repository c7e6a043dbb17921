//! Idioms that rest on facts about single calls, clones and drops, and the lives of slots.

use super::areas::{Area, Base};
use super::body::Body;
use super::pointers;
use clif_memopt::Facts;
use clif_memopt::facts::FunctionFacts;
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I64;

/// The size of each kind of value.
const SIZES: [u32; 3] = [8, 20, 20];

pub(super) fn with_helpers(facts: Facts) -> Facts {
    (0..).zip(SIZES).fold(facts, |facts, (kind, bytes)| {
        let clone = FunctionFacts::default().clones(kind, bytes);
        let clone = if kind == 2 { clone } else { clone.always_returns() };
        let drop = FunctionFacts::default().drops(kind, bytes);
        facts.function(&*format!("clone{kind}"), clone).function(&*format!("drop{kind}"), drop)
    })
}

impl Body<'_, '_> {
    fn describe(&mut self, add: impl FnOnce(FunctionFacts) -> FunctionFacts) {
        let facts = &mut self.plan.defined[self.index].facts;
        *facts = Some(add(facts.take().unwrap_or_default()));
    }

    fn call_helper(&mut self, name: &str, kind: u32, cells: &[Area]) {
        let args: Vec<_> = cells.iter().map(|&it| self.pointer(it)).collect();
        self.call_named(&format!("{name}{kind}"), &args, &[]);
    }
}

/// Calls an import that only the call's own facts describe, if they do.
pub(super) fn described_at_site(body: &mut Body) {
    let callee = body.plan.known_by_site.clone();
    body.call(&callee, None);
    let signatures = body.builder.func.dfg.signatures.iter();
    let own: Vec<_> = signatures.filter(|it| *it.1 == callee.signature()).map(|it| it.0).collect();
    for signature in own {
        if body.dice.percent(85) {
            body.describe(|it| it.call_site(signature, callee.facts.clone().unwrap_or_default()));
        }
    }
}

/// Clones a value or two, and drops the clone or the original on one path or on several.
pub(super) fn clone_and_drop(body: &mut Body) {
    let mut doomed = Vec::new();
    for _ in 0..body.dice.pick(&[1, 1, 2]) {
        let kind = body.dice.below(3);
        let size = SIZES[kind as usize];
        let moves = body.dice.percent(35);
        let original = if moves || body.dice.percent(40) {
            body.new_slot(size)
        } else {
            body.span(size, true)
        };
        let (clone, object) = (body.new_slot(size), body.wide_selector(0x30));
        body.initialize(original);
        body.store_pointer(original.part(0, 8), object);
        body.call_helper("clone", kind, &[clone, original]);
        doomed.push((kind, if moves { original } else { clone }));
        if body.dice.percent(70) {
            body.inspect(clone);
        }
        if body.dice.percent(20) {
            body.work_on(clone);
        }
        body.rare_interruption();
    }
    if body.dice.percent(50) {
        doomed.reverse();
    }
    let drop_all = |body: &mut Body| {
        doomed.iter().for_each(|&(kind, cell)| body.call_helper("drop", kind, &[cell]));
    };
    let condition = body.wide_selector(1);
    match body.dice.below(8) {
        0 => body.if_else(condition, |body, _| drop_all(body)),
        1 => body.if_then(condition, drop_all),
        _ => drop_all(body),
    }
}

/// Gives slots lives, one after the other. Their addresses often escape.
pub(super) fn scoped_slots(body: &mut Body) {
    let size = body.dice.pick(&[16, 24, 64]);
    let mut area = body.new_slot(size);
    for _ in 0..body.dice.between(1, 3) {
        if body.dice.percent(75) {
            area = body.new_slot(size);
        }
        let Base::Slot(slot) = area.base else { unreachable!("it was just made") };
        let [begins, ends] = body.blocks();
        body.ins().jump(begins, &[]);
        body.arm(begins, ends, |body| {
            if body.dice.percent(85) {
                body.initialize(area);
            } else {
                body.assign(area.part(0, 8), I64);
                return body.inspect(area.part(0, 8));
            }
            if body.dice.percent(60) {
                body.with_area(area, pointers::escape);
            }
            body.work_on(area);
        });
        body.builder.switch_to_block(ends);
        body.describe(|it| it.slot_life(slot, begins, [ends]));
        body.rare_interruption();
    }
}
