//! The work budget, and the one gate through which every rewrite passes.

use crate::Map;
use crate::limits;
use crate::remark::{Obstacle, Remark, RemarkKind};
use crate::rule::Rule;
use crate::stats::Stats;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, Inst, SourceLoc};

pub(crate) struct Gate {
    pub(crate) stats: Stats,
    /// How many more rewrites may be made, if there is a limit.
    pub(crate) fuel: Option<u64>,
    /// How many have been made.
    pub(crate) rewrites: u64,
    steps: usize,
    /// The number that no instruction of the function may exceed.
    most_instructions: usize,
    /// The last obstacle that each entity met, if remarks are wanted.
    obstacles: Option<Map<AnyEntity, (Obstacle, Option<Inst>)>>,
}

impl Gate {
    pub(crate) fn new(func: &Function, fuel: Option<u64>, wants_remarks: bool) -> Self {
        let most_instructions = func.dfg.num_insts() + limits::GROWTH_PER_FUNCTION;
        let (stats, obstacles) = (Stats::default(), wants_remarks.then(Map::default));
        Self {
            stats,
            fuel,
            rewrites: 0,
            steps: limits::STEPS_PER_FUNCTION,
            most_instructions,
            obstacles,
        }
    }

    /// Adds the budget for some instructions of the input.
    pub(crate) fn grant(&mut self, instructions: usize) {
        self.steps =
            self.steps.saturating_add(instructions.saturating_mul(limits::STEPS_PER_INSTRUCTION));
        self.most_instructions += instructions * limits::GROWTH_PER_INSTRUCTION;
    }

    /// Charges for work. Once this fails, searches must stop.
    #[inline]
    pub(crate) fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_sub(steps);
        self.stats.over_budget |= self.steps == 0;
        self.steps > 0
    }

    /// Asks whether one complete rewrite may be made, and counts it if so.
    pub(crate) fn allow(
        &mut self,
        func: &Function,
        rule: Rule,
        subject: impl Into<AnyEntity>,
    ) -> bool {
        if self.fuel == Some(0) {
            return false;
        }
        if func.dfg.num_insts() > self.most_instructions && !rule.only_removes() {
            (self.steps, self.stats.over_budget) = (0, true);
            return false;
        }
        self.fuel = self.fuel.map(|it| it - 1);
        self.rewrites += 1;
        self.stats.fired[rule as usize] += 1;
        let subject = subject.into();
        log::trace!("{}: {rule} at {subject}", func.name);
        self.remark(func, subject, RemarkKind::Applied(rule));
        true
    }

    pub(crate) fn wants_remarks(&self) -> bool {
        self.obstacles.is_some()
    }

    pub(crate) fn remark(&mut self, func: &Function, subject: AnyEntity, kind: RemarkKind) {
        if self.wants_remarks() {
            let srcloc = match subject {
                AnyEntity::Inst(inst) => func.srcloc(inst),
                _ => SourceLoc::default(),
            };
            self.stats.remarks.push(Remark::new(subject, srcloc, kind));
        }
    }

    /// Notes why something was not rewritten, in case it is still there at the end.
    #[inline]
    pub(crate) fn blocked(
        &mut self,
        subject: impl Into<AnyEntity>,
        why: Obstacle,
        by: Option<Inst>,
    ) {
        if let Some(obstacles) = &mut self.obstacles {
            obstacles.insert(subject.into(), (why, by));
        }
    }

    pub(crate) fn obstacle(&self, subject: AnyEntity) -> Option<(Obstacle, Option<Inst>)> {
        self.obstacles.as_ref()?.get(&subject).copied()
    }
}
