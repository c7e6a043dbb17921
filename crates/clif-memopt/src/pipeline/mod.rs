//! Runs the steps in their order. A step that has run rests until another changes what it works on.

mod driver;
mod export;
mod order;
mod steps;
mod verify;

pub(crate) use driver::{Tables, Task, optimize};

use crate::passes::Changed;
use crate::unit::Unit;
use cranelift_codegen::CodegenResult;
use cranelift_codegen::isa::TargetIsa;
use order::{ORDER, Turn};
use steps::{Row, Scratch, Step, Switch};

/// What has happened since a step last ran.
#[derive(Clone, Copy)]
struct State {
    has_run: bool,
    /// How many changes had been made by then.
    seen: usize,
}

fn run(unit: &mut Unit, scratch: &mut Scratch, isa: &dyn TargetIsa) -> CodegenResult<()> {
    let mut states = [State { has_run: false, seen: 0 }; Step::COUNT];
    let mut changes = smallvec::SmallVec::<[Changed; ORDER.len()]>::new();
    for &turn in ORDER {
        let (Turn::Due(step) | Turn::IfWoken(step) | Turn::IfKept(step)) = turn;
        let (row, state) = (step.row(), states[step as usize]);
        let is_woken = || changes[state.seen..].iter().any(|it| it.overlaps(row.woken_by));
        let is_due = ((!state.has_run && !matches!(turn, Turn::IfWoken(_))) || is_woken())
            && (!matches!(turn, Turn::IfKept(_)) || export::may_keep_body(unit, scratch));
        if !is_due || !is_on(unit, row.switch) || !(row.has_work)(unit.census(), unit) {
            continue;
        }
        let (rewrites, insts) = (unit.gate.rewrites, unit.func.dfg.num_insts());
        let changed = run_step(unit, scratch, row);
        let has_rewritten = unit.gate.rewrites != rewrites;
        states[step as usize] = State { has_run: true, seen: changes.len() };
        if has_rewritten || changed.overlaps(Changed::ANYWAY) {
            if let Some(included) = row.includes {
                states[included as usize] = states[step as usize];
            }
            changes.push(changed);
        }
        if unit.config.verify_passes && (has_rewritten || unit.func.dfg.num_insts() != insts) {
            verify::verify(unit, isa, step)?;
        }
    }
    Ok(())
}

fn is_on(unit: &Unit, switch: Switch) -> bool {
    match switch {
        Switch::Always => true,
        Switch::Inlining => unit.config.inlines(),
        Switch::Cheap(pass) => unit.config.runs(pass),
        Switch::Full(pass) => unit.config.runs(pass) && !unit.is_fast(),
    }
}

fn run_step(unit: &mut Unit, scratch: &mut Scratch, row: &Row) -> Changed {
    let clock = unit.config.clock.filter(|_| unit.config.time_passes);
    let started = clock.map(|now| now());
    if row.needs_scan {
        unit.need_scan();
    }
    let has_work = !row.needs_scan || (row.has_work)(unit.census(), unit);
    let changed = if has_work { (row.run)(unit, scratch) } else { Changed::NOTHING };
    unit.commit();
    if let (Some(now), Some(started), Switch::Cheap(pass) | Switch::Full(pass)) =
        (clock, started, row.switch)
    {
        unit.gate.stats.pass_times[pass as usize] += now().saturating_sub(started);
    }
    changed
}
