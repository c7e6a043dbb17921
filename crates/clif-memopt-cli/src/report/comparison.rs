//! What the report says about one function.

use crate::backend;
use crate::explain::{Explanation, Findings, title, weight};
use crate::input::Parsed;
use crate::session::Optimized;
use crate::stats::Size;
use clif_memopt::ReadableWriter;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Function, StackSlot};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::loop_analysis::LoopAnalysis;
use std::collections::HashMap;

/// Comments, each printed on its own line below the entity that it is about.
type Notes = HashMap<AnyEntity, Vec<String>>;

/// How many loads or stores a call counts as.
pub(super) const CALL_COST: i64 = 10;

/// One function's figures.
pub(crate) struct Comparison<'a> {
    index: usize,
    pub(super) input: &'a Parsed,
    pub(super) output: &'a Optimized,
    /// Without and with our passes.
    pub(super) sizes: [Size; 2],
    /// The estimated cost that our passes removed.
    pub(super) gain: i64,
}

/// What the page shows of a function that is opened.
pub(super) struct Details {
    pub before: Side,
    pub after: Side,
    pub slots: Vec<SlotFate>,
}

/// The function with or without our passes.
pub(super) struct Side {
    /// With remarks as comments.
    pub clif: String,
    /// Cranelift's listing, or why there is none.
    pub machine_code: String,
}

pub(super) struct SlotFate {
    pub slot: StackSlot,
    /// Its size in the input, unless we created it.
    pub before: Option<u32>,
    pub after: u32,
    pub remarks: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(findings: &Findings<'a>, index: usize) -> Self {
        let (input, output) = (&findings.program.functions[index], &findings.optimized[index]);
        let isa = &*findings.program.isa;
        let size = |func| Size::of(func, backend::compile(func, isa, false).ok().as_ref());
        let gain = cost(&input.func) - cost(&output.func);
        Self { index, input, output, sizes: [&input.func, &output.func].map(size), gain }
    }

    pub(super) fn details(&self, findings: &Findings) -> Details {
        let (program, Self { input, output, .. }) = (findings.program, self);
        // What we did goes beside the input, and what we kept beside the output.
        let (mut done, mut kept, mut all) = (Notes::new(), Notes::new(), Notes::new());
        for remark in findings.filter.of(output) {
            let it = &findings.explain(self.index, remark);
            let note = note(it);
            all.entry(remark.subject).or_default().push(note.clone());
            let notes = if it.kind == "applied" && it.subject.line.is_some() {
                &mut done
            } else {
                &mut kept
            };
            notes.entry(remark.subject).or_default().push(note);
        }
        Details {
            before: Side::new(&input.func, &*program.isa, &done),
            after: Side::new(&output.readable(), &*program.isa, &kept),
            slots: slot_fates(input, &output.func, all),
        }
    }

    pub(super) fn title(&self) -> String {
        title(&self.input.func.name)
    }
}

fn note(it: &Explanation) -> String {
    let blocker = it.blocker.as_ref().map(|place| format!(", at `{}`", place.shown));
    let remedy = it.remedy.as_ref().map(|remedy| format!(". Help: {remedy}"));
    format!("{}{}{}", it.message, blocker.unwrap_or_default(), remedy.unwrap_or_default())
}

impl Side {
    fn new(func: &Function, isa: &dyn TargetIsa, notes: &Notes) -> Self {
        let code = backend::compile(func, isa, true);
        Self {
            clif: ReadableWriter::print_with_notes(func, &|it| notes.get(&it).map_or(&[], |it| it)),
            machine_code: match code {
                Ok(code) => instructions(&code.compiled.vcode.unwrap_or_default()),
                Err(error) => format!("Cranelift cannot compile this function: {error:#}"),
            },
        }
    }
}

/// A listing without the directives for unwinders, which take no space in the code.
fn instructions(listing: &str) -> String {
    listing.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("unwind ")).collect()
}

/// A rough count of the memory accesses that one call makes.
fn cost(func: &Function) -> i64 {
    let cfg = ControlFlowGraph::with_function(func);
    let mut loops = LoopAnalysis::new();
    loops.compute(func, &cfg, &DominatorTree::with_function(func, &cfg));
    let cost_of = |block| {
        let size = Size::of_instructions(func, func.layout.block_insts(block));
        let trips = weight(loops.loop_level(block).level() as u32) as i64;
        ((size.loads + size.stores) as i64 + size.calls as i64 * CALL_COST) * trips
    };
    func.layout.blocks().map(cost_of).sum()
}

fn slot_fates(input: &Parsed, output: &Function, mut notes: Notes) -> Vec<SlotFate> {
    let (old, new) = (&input.func.sized_stack_slots, &output.sized_stack_slots);
    let slots = if old.len() > new.len() { old.keys() } else { new.keys() };
    let fates = slots.map(|slot| SlotFate {
        slot,
        before: input.line_of(slot.into()).map(|_| old[slot].size),
        after: new.get(slot).map_or(0, |data| data.size),
        remarks: notes.remove(&AnyEntity::StackSlot(slot)).unwrap_or_default(),
    });
    fates.filter(|fate| fate.before.is_some() || fate.after > 0).collect()
}

impl SlotFate {
    pub(super) fn verdict(&self) -> &'static str {
        match self.before {
            None => "new",
            Some(before) if before == self.after => "kept",
            Some(_) if self.after == 0 => "gone",
            Some(before) if before > self.after => "shrunk",
            Some(_) => "grown",
        }
    }
}
