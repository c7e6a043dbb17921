//! Gives the inliner the small callees that lie in other codegen units.
//!
//! When rustc optimizes, it copies each `#[inline]` function into every unit that uses it. In the
//! dev profile it does not, and most calls cross from one unit to another.

use clif_memopt::facts::Inline;
use rustc_data_structures::fx::FxHashSet;
use rustc_hir::attrs::Linkage as RLinkage;
use rustc_middle::middle::codegen_fn_attrs::CodegenFnAttrFlags;
use rustc_middle::mono::{CollectionMode, InstantiationMode, MonoItem, MonoItemData, Visibility};
use rustc_session::config::OptLevel;
use rustc_span::Symbol;

use super::{OptimizingModule, attribute_facts, switch};
use crate::debuginfo::TypeDebugContext;
use crate::prelude::*;

/// In MIR statements.
const LARGEST_IMPORT: usize = 40;

/// Returns the functions whose bodies a unit should import, and adds to its `items` those that
/// the bodies need and no unit exports.
pub(crate) fn complete_unit<'tcx>(
    tcx: TyCtxt<'tcx>,
    items: &mut Vec<(MonoItem<'tcx>, MonoItemData)>,
) -> Vec<Instance<'tcx>> {
    let mut imports = Vec::new();
    if tcx.sess.opts.optimize != OptLevel::No || !switch::is_inlining() {
        return imports;
    }
    // Another unit may now call what only this one did.
    for (item, data) in items.iter_mut() {
        if data.linkage == RLinkage::Internal
            && !data.inlined
            && item.explicit_linkage(tcx).is_none()
        {
            (data.linkage, data.visibility) = (RLinkage::External, Visibility::Hidden);
        }
    }

    let mut users: Vec<MonoItem<'tcx>> = items.iter().map(|(item, _)| *item).collect();
    let mut seen: FxHashSet<MonoItem<'tcx>> = users.iter().copied().collect();
    while let Some(user) = users.pop() {
        for item in used_by(tcx, user).filter(|item| seen.insert(*item)) {
            let MonoItem::Fn(instance) = item else { continue };
            if item.instantiation_mode(tcx) == InstantiationMode::LocalCopy {
                let (linkage, visibility) = (RLinkage::Internal, Visibility::Default);
                let size_estimate = item.size_estimate(tcx);
                items.push((
                    item,
                    MonoItemData { inlined: true, linkage, visibility, size_estimate },
                ));
            } else if is_worth_importing(tcx, instance) {
                imports.push(instance);
            } else {
                continue;
            }
            users.push(item);
        }
    }
    imports
}

/// The items of this crate that a function refers to.
fn used_by<'tcx>(tcx: TyCtxt<'tcx>, user: MonoItem<'tcx>) -> impl Iterator<Item = MonoItem<'tcx>> {
    let used = match user {
        MonoItem::Fn(instance) => tcx.items_of_instance((instance, CollectionMode::UsedItems)).ok(),
        MonoItem::Static(_) | MonoItem::GlobalAsm(_) => None,
    };
    used.into_iter().flat_map(|(used, _)| used).map(|item| item.node)
}

fn is_worth_importing<'tcx>(tcx: TyCtxt<'tcx>, instance: Instance<'tcx>) -> bool {
    // A function with a `#[linkage]` may be replaced at link time, or be hidden from other units.
    let is_plain = |item: MonoItem<'tcx>| item.explicit_linkage(tcx).is_none();
    tcx.size_estimate(instance) <= LARGEST_IMPORT
        && attribute_facts(tcx, instance).inline != Inline::Never
        && !tcx
            .codegen_instance_attrs(instance.def)
            .flags
            .intersects(CodegenFnAttrFlags::NAKED | CodegenFnAttrFlags::COLD)
        && is_plain(MonoItem::Fn(instance))
        && used_by(tcx, MonoItem::Fn(instance)).all(is_plain)
}

/// Translates each function once more, for the library alone.
pub(crate) fn import_bodies<'tcx>(
    tcx: TyCtxt<'tcx>,
    cgu_name: Symbol,
    module: &mut OptimizingModule<impl Module>,
    imports: Vec<Instance<'tcx>>,
) {
    for instance in imports {
        let types = &mut TypeDebugContext::default();
        let body =
            crate::base::codegen_fn(tcx, cgu_name, None, types, Function::new(), module, instance);
        // Inline assembly becomes a function of its own, which this unit would have to define.
        if body.inline_asm.is_empty() {
            module.describe(body.func_id, body.facts);
            module.import_body(body.func_id, body.func);
        }
    }
}
