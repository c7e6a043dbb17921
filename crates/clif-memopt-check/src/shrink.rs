//! Makes a failing module smaller while it still fails.

use crate::counterexample::Case;
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{BlockArg, Function, Inst, InstBuilder, Opcode, Type, Value, types};
use cranelift_codegen::isa::TargetIsa;

/// How many instructions may be optimized, over all attempts. This bounds the time.
const EFFORT: usize = 2_000_000;

#[derive(Clone, Copy)]
pub(crate) enum Edit {
    /// Removes instructions, and makes their results zero.
    Delete,
    /// Replaces a result by the argument with this index.
    Bypass(usize),
    /// Replaces a branch by a jump to the successor with this index.
    Jump(usize),
}

struct Shrinker<'a, F> {
    case: Case,
    isa: &'a dyn TargetIsa,
    fails: F,
    effort: usize,
}

pub(crate) fn shrink(case: Case, isa: &dyn TargetIsa, fails: impl Fn(&Case) -> bool) -> Case {
    let mut shrinker = Shrinker { case, isa, fails, effort: EFFORT };
    let mut size = usize::MAX;
    while shrinker.size() < size {
        size = shrinker.size();
        shrinker.remove_functions();
        (0..shrinker.case.functions.len()).for_each(|index| shrinker.simplify(index));
    }
    shrinker.case
}

fn list(func: &Function) -> Vec<Inst> {
    crate::insts(func).collect()
}

impl<F: Fn(&Case) -> bool> Shrinker<'_, F> {
    fn size(&self) -> usize {
        self.case.functions.iter().map(|func| list(func).len()).sum()
    }

    fn attempt(&mut self, candidate: Case) -> bool {
        self.effort = self.effort.saturating_sub(self.size());
        let accepted = self.effort > 0 && (self.fails)(&candidate);
        if accepted {
            self.case = candidate;
        }
        accepted
    }

    /// Removes runs of functions, long ones first.
    fn remove_functions(&mut self) {
        for length in halvings(self.case.functions.len()) {
            for start in (0..self.case.functions.len()).step_by(length).rev() {
                let run = start..self.case.functions.len().min(start + length);
                let needs_entry = self.case.input.is_some();
                if self.effort == 0 || needs_entry && run.contains(&self.case.entry) {
                    continue;
                }
                let mut candidate = self.case.clone();
                candidate.functions.drain(run.clone());
                candidate.entry -= run.filter(|&index| index < self.case.entry).count();
                self.attempt(candidate);
            }
        }
    }

    fn simplify(&mut self, index: usize) {
        for inst in list(&self.case.functions[index]) {
            _ = (0..4).any(|successor| self.edit(index, Edit::Jump(successor), &[inst]));
        }
        for length in halvings(list(&self.case.functions[index]).len()) {
            for run in list(&self.case.functions[index]).chunks(length).rev() {
                self.edit(index, Edit::Delete, run);
            }
        }
        for inst in list(&self.case.functions[index]) {
            _ = (0..3).any(|argument| self.edit(index, Edit::Bypass(argument), &[inst]));
        }
    }

    fn edit(&mut self, index: usize, edit: Edit, insts: &[Inst]) -> bool {
        let current = &self.case.functions[index];
        if self.effort == 0 || !insts.iter().any(|&inst| edit.fits(current, inst)) {
            return false;
        }
        let mut func = current.clone();
        for &inst in insts.iter().rev().filter(|&&inst| edit.fits(current, inst)) {
            edit.apply(&mut func, inst);
        }
        let Some(func) = tidy(func, self.isa) else { return false };
        let mut candidate = self.case.clone();
        candidate.functions[index] = func;
        self.attempt(candidate)
    }
}

fn halvings(length: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(length.div_ceil(2).max(1)), |&n| (n > 1).then_some(n / 2))
}

impl Edit {
    pub(crate) fn fits(self, func: &Function, inst: Inst) -> bool {
        let (dfg, data) = (&func.dfg, &func.dfg.insts[inst]);
        let (opcode, results) = (data.opcode(), dfg.inst_results(inst));
        func.layout.inst_block(inst).is_some()
            && match self {
                Self::Delete => {
                    let is_constant = dfg.inst_args(inst).is_empty() && is_pure(opcode);
                    let has_zero = |&it: &Value| has_zero(dfg.value_type(it));
                    !opcode.is_terminator() && !is_constant && results.iter().all(has_zero)
                }
                Self::Bypass(index) => matches!((results, dfg.inst_args(inst).get(index)),
                    ([result], Some(&arg)) if dfg.value_type(*result) == dfg.value_type(arg)),
                Self::Jump(index) => {
                    let successors =
                        data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
                    let is_plain = |arg| matches!(arg, BlockArg::Value(_));
                    opcode != Opcode::Jump
                        && successors
                            .get(index)
                            .is_some_and(|to| to.args(&dfg.value_lists).all(is_plain))
                }
            }
    }

    pub(crate) fn apply(self, func: &mut Function, inst: Inst) {
        let results = func.dfg.inst_results(inst).to_vec();
        func.dfg.clear_results(inst);
        let mut cursor = FuncCursor::new(func).at_inst(inst);
        for result in results {
            let replacement = match self {
                Self::Bypass(index) => cursor.func.dfg.inst_args(inst)[index],
                _ => zero(cursor.func.dfg.value_type(result), &mut cursor),
            };
            cursor.func.dfg.change_to_alias(result, replacement);
        }
        if let Self::Jump(index) = self {
            let dfg = &cursor.func.dfg;
            let to =
                dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)[index];
            let (block, args): (_, Vec<_>) =
                (to.block(&dfg.value_lists), to.args(&dfg.value_lists).collect());
            cursor.ins().jump(block, &args);
        }
        func.layout.remove_inst(inst);
    }
}

fn has_zero(ty: Type) -> bool {
    ty.is_int() || matches!(ty, types::F32 | types::F64) || ty.is_vector() && ty.bytes() == 16
}

fn zero(ty: Type, cursor: &mut FuncCursor) -> Value {
    match ty {
        types::F32 => cursor.ins().f32const(0.0),
        types::F64 => cursor.ins().f64const(0.0),
        types::I128 => {
            let low = cursor.ins().iconst(types::I64, 0);
            cursor.ins().uextend(ty, low)
        }
        _ if ty.is_vector() => {
            let byte = zero(ty.lane_type(), cursor);
            cursor.ins().splat(ty, byte)
        }
        _ => cursor.ins().iconst(ty, 0),
    }
}

fn is_pure(opcode: Opcode) -> bool {
    let touches_memory = opcode.can_load() || opcode.can_store() || opcode.is_call();
    !(touches_memory || opcode.can_trap() || opcode.is_terminator() || opcode.other_side_effects())
}

/// Joins each block that only a plain jump leads to with the block before it.
fn join_blocks(func: &mut Function, cfg: &ControlFlowGraph) {
    for block in func.layout.blocks().collect::<Vec<_>>() {
        let [from] = &cfg.pred_iter(block).collect::<Vec<_>>()[..] else { continue };
        if func.dfg.insts[from.inst].opcode() == Opcode::Jump
            && func.dfg.num_block_params(block) == 0
        {
            while let Some(inst) = func.layout.first_inst(block) {
                func.layout.remove_inst(inst);
                func.layout.insert_inst(inst, from.inst);
            }
            func.layout.remove_inst(from.inst);
            func.layout.remove_block(block);
        }
    }
}

/// Removes what an edit has left unused.
fn tidy(func: Function, isa: &dyn TargetIsa) -> Option<Function> {
    let mut context = Context::for_function(func);
    context.flowgraph();
    context.eliminate_unreachable_code(isa).ok()?;
    context.remove_constant_phis(isa).ok()?;
    let mut func = context.func;
    join_blocks(&mut func, &context.cfg);
    func.dfg.resolve_all_aliases();
    let mut uses = vec![0u32; func.dfg.num_values()];
    let insts = list(&func);
    insts
        .iter()
        .flat_map(|&inst| func.dfg.inst_values(inst))
        .for_each(|it| uses[it.as_u32() as usize] += 1);
    for &inst in insts.iter().rev() {
        let is_unused =
            func.dfg.inst_results(inst).iter().all(|it| uses[it.as_u32() as usize] == 0);
        if is_unused && is_pure(func.dfg.insts[inst].opcode()) {
            func.dfg.inst_values(inst).for_each(|it| uses[it.as_u32() as usize] -= 1);
            func.layout.remove_inst(inst);
        }
    }
    cranelift_codegen::verify_function(&func, isa).ok().map(|()| func)
}
