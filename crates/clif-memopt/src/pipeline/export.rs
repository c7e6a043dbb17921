//! What later functions may know about one that has been optimized.

use super::steps::Scratch;
use crate::analysis::counters::all_loops_end;
use crate::analysis::scan::Kind;
use crate::analysis::summary::summarize;
use crate::facts::{FunctionFacts, Memory};
use crate::model::program::Defined;
use crate::passes::inline;
use crate::unit::Unit;
use alloc::boxed::Box;

pub(super) fn export(unit: &mut Unit, scratch: &mut Scratch) {
    let Scratch { notes, inline, .. } = scratch;
    notes.defined = notes.is_exported.then(|| describe(unit, inline).into());
}

pub(super) fn may_keep_body(unit: &Unit, scratch: &Scratch) -> bool {
    scratch.notes.is_exported && unit.config.inlines() && inline::may_be_kept(unit, &scratch.inline)
}

/// What the embedder says about the function's effects wins over a summary.
fn describe(unit: &mut Unit, inliner: &mut inline::Scratch) -> Defined {
    let says_nothing = |it: &FunctionFacts| {
        (&it.reads, &it.writes, it.role, it.returns_param)
            == (&Memory::Anything, &Memory::Anything, None, None)
            && it.params.values().all(|it| it.borrow.is_none())
    };
    let mut summary = None;
    if let Some(own) = unit.around.own.filter(|it| !says_nothing(it)) {
        // No fact can say what alignment the body counts on.
        unit.need_scan();
        let widest = unit.scan.ops.iter().map(|op| op.alignment).max().filter(|&it| it > 0);
        summary =
            widest.map(|assumed_alignment| FunctionFacts { assumed_alignment, ..own.clone() });
    } else if unit.config.makes_summaries() {
        unit.need_scan();
        // After an unknown call, the summary assumes the worst of waiting and of ending anyway.
        let has_loops =
            unit.cfg.has_cycles && unit.scan.ops.iter().all(|op| op.kind != Kind::Opaque);
        if has_loops {
            unit.need_places();
            unit.need_loops();
        }
        let may_loop_forever =
            has_loops && !all_loops_end(unit.func, (unit.cfg, unit.dominators, unit.loops));
        summary = summarize(unit.func, unit.cfg, unit.scan, unit.config.module_wide_regions);
        if let Some(summary) = &mut summary {
            summary.may_diverge |= may_loop_forever;
            summary.is_cold = unit.is_all_cold();
        }
    }
    let body = unit.config.inlines().then(|| inline::body(unit, inliner).map(Box::new)).flatten();
    let may_recurse = unit.config.inlines() && unit.may_recurse();
    Defined { signature: unit.func.signature.clone(), summary, body, may_recurse }
}
