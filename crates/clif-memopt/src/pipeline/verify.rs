//! What `verify_passes` checks after a step.

use super::steps::Step;
use crate::analysis::cfg::Cfg;
use crate::analysis::scan::{Kind, Scan};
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
        log::error!("invalid after {after:?}:\n{}", unit.func);
        for error in &mut errors.0 {
            error.message = format!("{} (a fault in clif-memopt, after {after:?})", error.message);
        }
        CodegenError::Verifier(errors)
    })
}

/// Compares the graph and the scan, if the step has kept them, with new ones.
fn find_stale(unit: &Unit) -> Option<(AnyEntity, &'static str)> {
    unit.has_cfg().then_some(())?;
    let (func, mut cfg) = (&*unit.func, Cfg::default());
    cfg.compute(func);
    let differs = |&node: &usize| {
        cfg.len() != unit.cfg.len()
            || cfg.terminator(node) != unit.cfg.terminator(node)
            || !cfg.successors(node).eq(unit.cfg.successors(node))
    };
    if let Some(node) = cfg.nodes().find(differs) {
        return Some((cfg.block(node).into(), "the kept graph differs"));
    }

    unit.has_scan().then_some(())?;
    let mut kept = unit.scan.ops.iter().filter(|op| op.kind != Kind::Gone);
    if let Some(op) = kept.clone().find(|op| func.layout.inst_block(op.inst).is_none()) {
        return Some((
            AnyEntity::Inst(op.inst),
            "the kept scan has an op of a removed instruction",
        ));
    }
    // The kept scan may know less, and so list more effects, but never fewer.
    let (mut scan, mut last) = (Scan::default(), None);
    scan.compute(func, &cfg, &unit.around);
    let mut effects = scan
        .ops
        .iter()
        .filter(|op| op.kind != Kind::Gone && last.replace(op.inst) != Some(op.inst));
    let missing =
        effects.find(|op| !kept.any(|it| (it.inst, it.node()) == (op.inst, op.node())))?;
    Some((missing.inst.into(), "the kept scan lacks this effect, or has it elsewhere"))
}
