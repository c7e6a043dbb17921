//! Makes Cranelift honour the mark of a volatile access, which it takes for a region.
//!
//! # Soundness
//!
//! A fence has no effect when it runs. A trap code changes nothing for a load that cannot fault.

use super::view::accesses;
use crate::model::access::Access;
use crate::model::release;
use crate::model::volatile::{find_mark, is_mark};
use crate::rewrite::editor::Editor;
use crate::rewrite::values::{after, before};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::OptLevel;

/// `is_left_alone` says that the other workarounds have not run.
pub(crate) fn protect_marked_accesses(func: &mut Editor, isa: &dyn TargetIsa, is_left_alone: bool) {
    if find_mark(&func.dfg).is_none() {
        return;
    }
    if is_left_alone && !release::HAS_VOLATILE_FLAG && isa.flags().opt_level() != OptLevel::None {
        fence_untagged(func);
    }
    let is_marked = |region| is_mark(&func.dfg, region);
    for (inst, access) in accesses(func, |it| it.flags.region().is_some_and(is_marked)) {
        if release::HAS_VOLATILE_FLAG {
            access.flags.with_region(None).with_volatile_flag().set_on(&mut func.dfg, inst);
            continue;
        }
        if release::DROPS_UNUSED_LOADS && !access.is_store {
            access.flags.trapping().set_on(&mut func.dfg, inst);
        }
        if isa.flags().opt_level() != OptLevel::None {
            fence_off(func, inst);
        }
    }
}

/// After a fence, Cranelift may pair an access without a region with one that has a region, and
/// overlook a store to that region between them.
fn fence_untagged(func: &mut Editor) {
    let is_tagged = |it: &Access| it.flags.region().is_some_and(|it| !is_mark(&func.dfg, it));
    if !accesses(func, |it| it.is_store && is_tagged(it)).is_empty() {
        for (inst, _) in accesses(func, |it| it.flags.region().is_none()) {
            before(func, inst).ins().sequence_point();
        }
    }
}

/// Keeps Cranelift from merging an access with another, and from concluding that two are apart.
fn fence_off(func: &mut Editor, inst: Inst) {
    let is_fence = |func: &Function, it: Option<Inst>| {
        it.is_some_and(|it| func.dfg.insts[it].opcode() == Opcode::SequencePoint)
    };
    if !is_fence(func, func.layout.prev_inst(inst)) {
        before(func, inst).ins().sequence_point();
    }
    if !is_fence(func, func.layout.next_inst(inst)) {
        after(func, inst).ins().sequence_point();
    }
}
