//! What `verify_passes` checks after a step.

use super::steps::Step;
use crate::analysis::cfg::Cfg;
use crate::analysis::index::Node;
use crate::analysis::scan::{Op, Scan};
use crate::model::value::resolve;
use crate::unit::Unit;
use alloc::format;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verifier::VerifierErrors;
use cranelift_codegen::{CodegenError, CodegenResult, verify_function};

pub(super) fn verify(unit: &Unit, isa: &dyn TargetIsa, after: Step) -> CodegenResult<()> {
    let checked = verify_function(unit.func, isa).and_then(|()| match find_stale(unit) {
        Some(error) => Err(VerifierErrors(alloc::vec![error.into()])),
        None => Ok(()),
    });
    checked.map_err(|mut errors| {
        log::error!("invalid after {after:?}:\n{}", **unit.func);
        for error in &mut errors.0 {
            error.message = format!("{} (a fault in clif-memopt, after {after:?})", error.message);
        }
        CodegenError::Verifier(errors)
    })
}

/// Compares the graph, if the step has kept it, and the updated scan with new ones.
fn find_stale(unit: &Unit) -> Option<(AnyEntity, &'static str)> {
    let (func, mut cfg) = (&**unit.func, Cfg::default());
    cfg.compute(func);
    let differs = |&node: &Node| {
        unit.cfg.if_fresh().is_some_and(|kept| {
            cfg.len() != kept.len()
                || cfg.terminator(node) != kept.terminator(node)
                || !cfg.successors(node).eq(kept.successors(node))
        })
    };
    if let Some(node) = cfg.nodes().find(differs) {
        return Some((cfg.block(node).into(), "the kept graph differs"));
    }
    let (kept, mut new) = (unit.preview_scan(&cfg)?, Scan::default());
    new.compute(func, &cfg, &unit.around);
    // A division may have become safe, and a callee known.
    let is_listed = |op: &&Op| op.is_transfer || func.dfg.insts[op.inst].memflags().is_some();
    let mut pairs = kept.ops.keyed().filter(|it| is_listed(&it.1));
    for (at, op) in new.ops.keyed().filter(|it| is_listed(&it.1)) {
        let key = |op: &Op| (op.inst, op.node(), op.address, op.offset, op.value, op.region);
        let Some((position, own)) = pairs.next().filter(|it| key(it.1) == key(op)) else {
            return Some((op.inst.into(), "the kept scan lacks this access, or has another"));
        };
        let is_bolder = |slot| {
            let is_exposed = |scan: &Scan, at| scan.is_exposed(Scan::slot_object(slot), at);
            // A scan that loses track of a pointer round a loop dates the escape from the entry.
            let object = Scan::slot_object(slot);
            let is_backdated = !new.objects[object].is_traced && !kept.objects[object].is_private();
            new.slot_of(op) != Some(slot)
                || (is_exposed(&new, at) && !is_exposed(&kept, position) && !is_backdated)
        };
        if kept.slot_of(own).is_some_and(is_bolder) || (op.is_volatile && !own.is_volatile) {
            return Some((op.inst.into(), "the kept scan claims too much of this access"));
        }
    }
    if let Some((_, op)) = pairs.next() {
        return Some((op.inst.into(), "the kept scan has an access that is gone"));
    }

    let insts = cfg.nodes().flat_map(|it| func.layout.block_insts(cfg.block(it)));
    let mut values = insts.flat_map(|it| func.dfg.inst_values(it)).map(|it| resolve(&func.dfg, it));
    let value = values.find(|&it| kept.uses(it) < new.uses(it))?;
    Some((value.into(), "the kept scan counts too few uses"))
}
