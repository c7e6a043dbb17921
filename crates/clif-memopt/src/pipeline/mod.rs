//! Runs the steps in their order. A step that has run rests until another wakes it.

mod driver;
mod export;
mod order;
mod steps;
mod verify;

pub(crate) use driver::{Tables, Task, optimize};

use crate::unit::{Unit, Wakes};
use cranelift_codegen::CodegenResult;
use cranelift_codegen::isa::TargetIsa;
use order::{ORDER, Turn};
use steps::{Scratch, Step, Switch};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    NotRun,
    Woken,
    Resting,
}

fn run(unit: &mut Unit, scratch: &mut Scratch, isa: &dyn TargetIsa) -> CodegenResult<()> {
    let mut states = [State::NotRun; Step::COUNT];
    for &turn in ORDER {
        let (Turn::Due(step) | Turn::IfWoken(step) | Turn::IfKept(step)) = turn;
        let is_due = match (turn, states[step as usize]) {
            (_, State::Resting) | (Turn::IfWoken(_), State::NotRun) => false,
            (Turn::IfKept(_), _) => scratch.notes.is_exported && export::may_keep_body(unit),
            _ => true,
        };
        if !is_due {
            continue;
        }
        let row = step.row();
        let is_on = match row.switch {
            Switch::Always => true,
            Switch::Inlining => unit.config.inlines(),
            Switch::Cheap(pass) => unit.config.runs(pass),
            Switch::Full(pass) => unit.config.runs(pass) && !unit.is_fast(),
        };
        if !is_on || !(row.has_work)(&unit.scan.census, unit) {
            continue;
        }
        let clock = unit.config.clock.filter(|_| unit.config.time_passes);
        let started = clock.map(|now| now());
        let (rewrites, insts) = (unit.gate.rewrites, unit.func.dfg.num_insts());
        if step.needs_scan() {
            unit.need_scan();
        }
        unit.wakes = Wakes::IfRewritten;
        if !step.needs_scan() || (row.has_work)(&unit.scan.census, unit) {
            (row.run)(unit, scratch);
        }
        states[step as usize] = State::Resting;
        if let (Some(now), Some(started), Switch::Cheap(pass) | Switch::Full(pass)) =
            (clock, started, row.switch)
        {
            unit.gate.stats.pass_times[pass as usize] += now().saturating_sub(started);
        }
        let has_rewritten = unit.gate.rewrites != rewrites;
        if has_rewritten || unit.wakes == Wakes::Anyway {
            let woken =
                row.wakes.iter().filter(|&&it| unit.wakes != Wakes::OnlyDce || it == Step::Dce);
            woken.for_each(|&it| states[it as usize] = State::Woken);
        }
        if unit.config.verify_passes && (has_rewritten || unit.func.dfg.num_insts() != insts) {
            verify::verify(unit, isa, step)?;
        }
    }
    Ok(())
}
