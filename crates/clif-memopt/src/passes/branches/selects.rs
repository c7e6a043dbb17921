//! Replaces a branch that only chooses among values by `select`s.
//!
//! ```text
//! brif v0, block1, block2
//! block1: jump block3(v1)         =>      jump block3(select(v0, v1, v2))
//! block2: jump block3(v2)
//! ```
//!
//! Promotion and the merging of stores leave such branches behind, and Cranelift keeps them.
//!
//! # Soundness
//!
//! The arms hold only pure instructions, which may run whichever way the branch would have gone.

use crate::analysis::cfg::Edge;
use crate::analysis::index::Node;
use crate::model::value::{is_small_int, resolve};
use crate::rewrite::edges::merge_into;
use crate::rewrite::values::{alias, before};
use crate::rule::Rule;
use crate::unit::Unit;
use cranelift_codegen::ir::{
    BlockArg, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use smallvec::SmallVec;

/// The most instructions, `select`s included, that run in place of the branch and one arm.
const MOST_WORK: u32 = 4;
/// The most instructions in an arm, counting those that are free.
const LONGEST_ARM: usize = 6;

/// One side of a branch.
struct Arm {
    /// The block that only this side runs, if there is one.
    block: Option<Node>,
    /// The edge by which it comes to the join.
    edge: Edge,
    join: Node,
}

impl Arm {
    fn of(unit: &Unit, head: Node, index: usize) -> Self {
        let (cfg, dfg) = (&*unit.cfg, &unit.func.dfg);
        let next = cfg.successor(head, index);
        let is_own = cfg.predecessors(next).len() == 1
            && dfg.insts[cfg.terminator(next)].opcode() == Opcode::Jump
            && dfg.num_block_params(cfg.block(next)) == 0;
        match is_own {
            true => {
                Self { block: Some(next), edge: cfg.edge(next, 0), join: cfg.successor(next, 0) }
            }
            false => Self { block: None, edge: cfg.edge(head, index), join: next },
        }
    }

    /// How many machine instructions it takes, if it may run regardless of the branch.
    fn work(&self, unit: &Unit) -> Option<u32> {
        let Some(node) = self.block else { return Some(0) };
        let (func, block) = (&*unit.func, unit.cfg.block(node));
        let insts = func.layout.block_insts(block).take_while(|&it| it != self.edge.branch);
        let mut costs = insts.enumerate().map(|(index, inst)| {
            (index < LONGEST_ARM).then(|| cost_of_speculating(func, inst)).flatten()
        });
        costs.try_fold(0, |sum, cost| Some(sum + cost?)).filter(|_| !func.layout.is_cold(block))
    }
}

fn cost_of_speculating(func: &Function, inst: Inst) -> Option<u32> {
    use Opcode::*;
    let opcode = func.dfg.insts[inst].opcode();
    let cost = match opcode {
        Iconst | Ireduce => 0,
        StackAddr | Iadd | Isub | Ineg | Band | Bor | Bxor | Bnot | Ishl | Ushr | Sshr
        | Uextend | Sextend => 1,
        Icmp | Select => 2,
        _ => return None,
    };
    is_small_int(func.dfg.ctrl_typevar(inst)).then_some(cost)
}

/// Converts the branch that ends `head`. The graph can still be asked about later branches.
pub(super) fn convert(unit: &mut Unit, head: Node) -> Option<()> {
    let branch = unit.cfg.terminator(head);
    let InstructionData::Brif { arg: test, .. } = unit.func.dfg.insts[branch] else { return None };
    let arms = [0, 1].map(|index| Arm::of(unit, head, index));
    (arms[0].join == arms[1].join && arms[0].join > head).then_some(())?;
    let dfg = &unit.func.dfg;
    let [yes, no] = [0, 1].map(|index| arms[index].edge.call(dfg).args(&dfg.value_lists));
    let pairs = yes.zip(no).map(|(yes, no)| {
        let (yes, no) = (resolve(dfg, yes.as_value()?), resolve(dfg, no.as_value()?));
        // Anything may stand in for bytes that were never written.
        let unless_unwritten = |it, other| if unit.placeholders.contains(it) { other } else { it };
        let yes = unless_unwritten(yes, no);
        Some((yes, unless_unwritten(no, yes)))
    });
    let pairs: SmallVec<[(Value, Value); 8]> = pairs.collect::<Option<_>>()?;
    let mut work = arms[0].work(unit)? + arms[1].work(unit)?;
    for &(yes, _) in pairs.iter().filter(|it| it.0 != it.1) {
        is_small_int(dfg.value_type(yes)).then_some(())?;
        work += 1;
    }
    (work <= MOST_WORK && unit.allow(Rule::SelectForBranch, branch)).then_some(())?;

    for block in arms.iter().filter_map(|it| it.block).map(|it| unit.cfg.block(it)) {
        let layout = &mut unit.func.layout;
        while let Some(inst) = layout.first_inst(block).filter(|&it| layout.next_inst(it).is_some())
        {
            layout.remove_inst(inst);
            layout.insert_inst(inst, branch);
        }
        layout.remove_block_and_insts(block);
    }
    let at = &mut before(unit.func, branch);
    let args =
        pairs.iter().map(|&(yes, no)| if yes == no { yes } else { at.ins().select(test, yes, no) });
    let args: SmallVec<[Value; 8]> = args.collect();
    let (func, join) = (&mut *unit.func, unit.cfg.block(arms[0].join));
    if unit.cfg.predecessors(arms[0].join).len() > 2 {
        let args: SmallVec<[BlockArg; 8]> = args.into_iter().map(BlockArg::from).collect();
        func.replace(branch).jump(join, &args);
        return Some(());
    }
    let params = func.dfg.detach_block_params(join);
    for (index, arg) in args.into_iter().enumerate() {
        alias(func, params.as_slice(&func.dfg.value_lists)[index], arg);
    }
    merge_into(func, branch, join);
    Some(())
}
