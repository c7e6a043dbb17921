//! What a run did.

use crate::pass::Pass;
use crate::remark::Remark;
use crate::rule::Rule;
use alloc::vec::Vec;
use core::ops::AddAssign;
use core::time::Duration;

/// What the optimizer did to a function. Add several with `+=`.
#[derive(Clone, Debug)]
pub struct Stats {
    pub(crate) fired: [u32; Rule::ALL.len()],
    pub(crate) pass_times: [Duration; Pass::ALL.len()],
    pub(crate) time: Duration,
    pub(crate) over_budget: bool,
    pub(crate) dropped_functions: u32,
    pub(crate) remarks: Vec<Remark>,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            fired: [0; Rule::ALL.len()],
            pass_times: Default::default(),
            time: Duration::ZERO,
            over_budget: false,
            dropped_functions: 0,
            remarks: Vec::new(),
        }
    }
}

impl Stats {
    /// How often `rule` fired.
    pub fn count(&self, rule: Rule) -> u32 {
        self.fired[rule as usize]
    }

    /// The rules that fired, with their counts.
    pub fn fired(&self) -> impl Iterator<Item = (Rule, u32)> {
        let counts = Rule::ALL.iter().copied().zip(self.fired);
        counts.filter(|&(_, count)| count > 0)
    }

    /// The number of rewrites of all kinds, which is also the fuel that was used.
    pub fn rewrites(&self) -> u64 {
        self.fired.iter().copied().map(u64::from).sum()
    }

    /// Whether the work budget ran out, so that the function was optimized less.
    pub fn over_budget(&self) -> bool {
        self.over_budget
    }

    /// How many functions need not be compiled, because [nothing reaches](crate::Emit::IfReached) them.
    pub fn dropped_functions(&self) -> u32 {
        self.dropped_functions
    }

    /// The library's time, without the verifier's; zero without a [clock](crate::Config::clock).
    pub fn time(&self) -> Duration {
        self.time
    }

    /// The part of [`time`](Self::time) that one pass took, with the analyses that it asked for;
    /// zero unless [asked for](crate::Config::time_passes).
    pub fn pass_time(&self, pass: Pass) -> Duration {
        self.pass_times[pass as usize]
    }

    /// The rewrites in the order made, then what was left alone; empty unless
    /// [asked for](crate::Config::remarks).
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }
}

impl AddAssign<&Self> for Stats {
    fn add_assign(&mut self, other: &Self) {
        for (sum, count) in self.fired.iter_mut().zip(other.fired) {
            *sum = sum.saturating_add(count);
        }
        for (sum, time) in self.pass_times.iter_mut().zip(other.pass_times) {
            *sum += time;
        }
        self.time += other.time;
        self.over_budget |= other.over_budget;
        self.dropped_functions += other.dropped_functions;
        self.remarks.extend_from_slice(&other.remarks);
    }
}
