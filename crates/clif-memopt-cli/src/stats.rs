//! The figures of `--stats` and of the report.

use crate::backend::Code;
use clif_memopt::{Pass, Stats};
use cranelift_codegen::ir::{Function, Inst};
use std::fmt;
use std::ops::AddAssign;

/// How much there is of a function, or of several. Instructions are counted as written in CLIF.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub loads: u64,
    pub stores: u64,
    pub calls: u64,
    pub frame_bytes: u64,
    pub code_bytes: u64,
    /// How many functions add no frame or code, since Cranelift cannot compile them.
    pub uncompiled: u64,
}

impl Size {
    pub(crate) const LABELS: [&str; 5] = ["loads", "stores", "calls", "frame bytes", "code bytes"];

    /// Counts the loads, stores and calls among `insts`.
    pub(crate) fn of_instructions(func: &Function, insts: impl Iterator<Item = Inst>) -> Self {
        let mut size = Self::default();
        for inst in insts {
            let data = &func.dfg.insts[inst];
            let (opcode, has_address) = (data.opcode(), data.memflags().is_some());
            size.loads += u64::from(has_address && opcode.can_load());
            size.stores += u64::from(has_address && opcode.can_store());
            size.calls += u64::from(opcode.is_call());
        }
        size
    }

    pub(crate) fn of(func: &Function, code: Option<&Code>) -> Self {
        let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
        let size = Self::of_instructions(func, insts);
        let Some(buffer) = code.map(|code| &code.compiled.buffer) else {
            return Self { uncompiled: 1, ..size };
        };
        let frame_bytes = buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset);
        Self { frame_bytes: frame_bytes.into(), code_bytes: buffer.total_size().into(), ..size }
    }

    /// In the order of [`Self::LABELS`].
    pub(crate) fn figures(&self) -> [u64; 5] {
        [self.loads, self.stores, self.calls, self.frame_bytes, self.code_bytes]
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.loads += other.loads;
        self.stores += other.stores;
        self.calls += other.calls;
        self.frame_bytes += other.frame_bytes;
        self.code_bytes += other.code_bytes;
        self.uncompiled += other.uncompiled;
    }
}

/// The change from `before` to `after` as a percentage, or nothing if there is none to give.
pub(crate) fn change(before: u64, after: u64) -> String {
    if before == after || before == 0 {
        return String::new();
    }
    format!("{:+.1}%", (after as f64 / before as f64 - 1.0) * 100.0)
}

/// Sums over functions.
#[derive(Default)]
pub(crate) struct Totals {
    pub before: Size,
    pub after: Size,
    pub work: Stats,
    over_budget: u64,
}

impl Totals {
    pub(crate) fn add(&mut self, [before, after]: [Size; 2], work: &Stats) {
        self.before += before;
        self.after += after;
        self.work += work;
        self.over_budget += u64::from(work.over_budget());
    }

    /// Each figure's label, and its value before and after.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (&'static str, u64, u64)> {
        let figures = self.before.figures().into_iter().zip(self.after.figures());
        Size::LABELS.into_iter().zip(figures).map(|(label, (before, after))| (label, before, after))
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:12}{:>10}{:>10}{:>10}", "", "before", "after", "change")?;
        for (label, before, after) in self.rows() {
            let row = format!("{label:12}{before:10}{after:10}{:>10}", change(before, after));
            writeln!(f, "{}", row.trim_end())?;
        }
        if self.after.uncompiled > 0 {
            let count = self.after.uncompiled;
            writeln!(f, "functions that Cranelift cannot compile, and that add no bytes: {count}")?;
        }
        if self.over_budget > 0 {
            writeln!(f, "functions whose work budget ran out: {}", self.over_budget)?;
        }
        if self.work.dropped_functions() > 0 {
            writeln!(f, "functions dropped as unreachable: {}", self.work.dropped_functions())?;
        }
        writeln!(f, "\nrewrites: {}", self.work.rewrites())?;
        let width = self.work.fired().map(|(rule, _)| rule.name().len()).max().unwrap_or(0);
        for (rule, count) in self.work.fired() {
            writeln!(f, "{count:8}  {rule:width$}  {}", rule.summary())?;
        }
        // There are times only with `--time`.
        let times = Pass::ALL.iter().map(|&pass| (pass, self.work.pass_time(pass)));
        for (index, (pass, time)) in times.filter(|(_, time)| !time.is_zero()).enumerate() {
            let heading = if index == 0 { "\nseconds by pass:\n" } else { "" };
            writeln!(f, "{heading}{:10.6}  {pass}", time.as_secs_f64())?;
        }
        Ok(())
    }
}
