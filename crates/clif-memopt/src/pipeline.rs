//! The order of the passes, and when each has anything to do.

use crate::analysis::scan::Census;
use crate::pass::Pass;
use crate::passes::{branches, dce, dse, expand, forward, frame, sroa};
use crate::unit::Unit;
use alloc::format;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CodegenResult, verify_function};

/// The passes that leave a function in the best form for inlining and summarizing. A pass is
/// skipped unless something that [`wakes`] it has happened since it last ran.
pub(crate) const SIMPLIFY: &[Pass] = {
    use Pass::*;
    &[
        Sroa, Branches, Dce, Sroa, Branches, Dce, Copies, Sroa, Calls, Forward, Branches, Dce,
        Sroa, Branches, Dce, Dse, Motion, Dce,
    ]
};

/// The passes that come last, since wide accesses and shared slots hide what is in them.
pub(crate) const LOWER: &[Pass] = &[Pass::Guard, Pass::Merge, Pass::Expand, Pass::Dce];

const fn set(passes: &[Pass]) -> u32 {
    match passes {
        [] => 0,
        [first, rest @ ..] => 1 << *first as u32 | set(rest),
    }
}

/// The passes for which a pass's rewrites may make new work.
fn wakes(pass: Pass) -> u32 {
    use Pass::*;
    match pass {
        Sroa => set(&[Branches, Dce]),
        Branches => set(&[Sroa, Dce]),
        Dce => set(&[Sroa]),
        Copies => set(&[Sroa, Dce]),
        Forward => set(&[Sroa, Branches, Dce]),
        Guard | Dse | Motion | Calls | Merge => set(&[Dce]),
        Expand | Frame => 0,
    }
}

/// Whether a function has anything of the kind that a pass works on. This is asked first of the
/// latest scan, which may be out of date, so it counts copies as the accesses that they can become.
fn has_work(pass: Pass, census: &Census, unit: &Unit) -> bool {
    let Census { loads, stores, transfers, calls, slot_addresses, .. } = *census;
    match pass {
        Pass::Sroa => slot_addresses > 0,
        Pass::Branches | Pass::Dce => {
            loads + stores + transfers + slot_addresses > 0 || unit.gate.rewrites > 0
        }
        Pass::Forward => loads + transfers > 0,
        Pass::Dse => stores + transfers > 0,
        Pass::Expand => transfers > 0,
        Pass::Frame => !unit.func.sized_stack_slots.is_empty(),
        _ if unit.is_fast() => false,
        Pass::Copies => transfers > 0 || (slot_addresses > 0 && loads > 0 && stores > 0),
        Pass::Calls => calls > 0,
        Pass::Guard => loads > 0 && stores > 0 && unit.cfg.has_cycles,
        Pass::Motion => loads + stores > 0 && unit.cfg.len() > 1,
        Pass::Merge => loads > 1 || stores + transfers > 1,
    }
}

/// The passes' own tables, which are kept from one function to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    sroa: sroa::Scratch,
    branches: branches::Scratch,
    dce: dce::Scratch,
    forward: forward::Scratch,
    dse: dse::Scratch,
    frame: frame::Scratch,
}

pub(crate) struct Pipeline<'a> {
    pub(crate) scratch: &'a mut Scratch,
    pub(crate) isa: &'a dyn TargetIsa,
    /// The passes that have run and not been woken since.
    pub(crate) resting: u32,
}

impl Pipeline<'_> {
    pub(crate) fn run(&mut self, unit: &mut Unit, passes: &[Pass]) -> CodegenResult<()> {
        for &pass in passes {
            let is_due = self.resting & set(&[pass]) == 0 && unit.config.runs(pass);
            if !is_due || !has_work(pass, &unit.scan.census, unit) {
                continue;
            }
            let (started, rewrites) = (unit.config.clock.map(|now| now()), unit.gate.rewrites);
            self.run_one(unit, pass);
            self.resting |= set(&[pass]);
            if let (Some(now), Some(started)) = (unit.config.clock, started) {
                unit.gate.stats.pass_times[pass as usize] += now().saturating_sub(started);
            }
            if unit.gate.rewrites != rewrites {
                self.resting &= !wakes(pass);
                self.verify(unit, pass.name())?;
            }
        }
        Ok(())
    }

    fn run_one(&mut self, unit: &mut Unit, pass: Pass) {
        if !matches!(pass, Pass::Branches | Pass::Dce) {
            unit.need_scan();
            if !has_work(pass, &unit.scan.census, unit) {
                return;
            }
        }
        let scratch = &mut *self.scratch;
        match pass {
            Pass::Sroa => sroa::run(unit, &mut scratch.sroa),
            Pass::Branches => branches::run(unit, &mut scratch.branches),
            Pass::Dce => dce::run(unit, &mut scratch.dce),
            Pass::Forward => forward::run(unit, &mut scratch.forward),
            Pass::Dse => dse::run(unit, &mut scratch.dse),
            Pass::Expand => expand::run(unit),
            Pass::Frame => frame::run(unit, &mut scratch.frame),
            Pass::Copies | Pass::Guard | Pass::Motion | Pass::Calls | Pass::Merge => {}
        }
    }

    pub(crate) fn verify(&self, unit: &Unit, after: &str) -> CodegenResult<()> {
        if !unit.config.verify_passes {
            return Ok(());
        }
        verify_function(unit.func, self.isa).map_err(|mut errors| {
            log::error!("invalid IR after `{after}`:\n{}", unit.func);
            for error in &mut errors.0 {
                error.message =
                    format!("{} (a fault in clif-memopt's pass `{after}`)", error.message);
            }
            CodegenError::Verifier(errors)
        })
    }
}
