//! Which functions of a batch can be reached from those that must exist.

use super::index::Index;
use super::{Definition, Emit};
use crate::facts::SymbolRef;
use crate::model::call::symbol_of;
use crate::model::release::stack_limit_handler;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::ir::{FuncRef, Function, GlobalValueData, InstructionData};

/// How a function uses a symbol.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Call,
    Address,
}

/// The symbols that a function's machine code may refer to. Imports that no instruction uses are
/// left out, since inlining leaves them behind.
pub(crate) fn references(func: &Function) -> impl Iterator<Item = (SymbolRef<'_>, Use)> {
    let imported = |(import, how): (FuncRef, Use)| {
        let import = func.dfg.ext_funcs.get(import)?;
        Some((symbol_of(func, &import.name)?, if import.patchable { Use::Address } else { how }))
    };
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    let imports = insts.filter_map(|inst| match func.dfg.insts[inst] {
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            Some((func_ref, Use::Call))
        }
        InstructionData::FuncAddr { func_ref, .. } => Some((func_ref, Use::Address)),
        _ => None,
    });
    let handler = stack_limit_handler(func).map(|it| (it, Use::Address));
    let globals = func.global_values.values().filter_map(|it| match it {
        GlobalValueData::Symbol { name, .. } => Some((symbol_of(func, name)?, Use::Address)),
        _ => None,
    });
    imports.chain(handler).filter_map(imported).chain(globals)
}

pub(super) struct Reach {
    pub(super) is_reached: Vec<bool>,
    /// How many calls each definition has, unless it has other uses.
    pub(super) call_sites: Vec<Option<u32>>,
}

impl Reach {
    /// Follows the references of each reached definition for which `may_run` holds.
    pub(super) fn of(
        batch: &[Definition],
        names: &Index,
        may_run: impl Fn(&Definition) -> bool,
    ) -> Self {
        let is_reached = batch.iter().map(|it| it.emit == Emit::Always).collect();
        let call_sites = batch.iter().map(|it| (it.emit == Emit::IfReached).then_some(0)).collect();
        let mut reach = Self { is_reached, call_sites };
        let mut pending: Vec<usize> = (0..batch.len()).filter(|&it| reach.is_reached[it]).collect();
        while let Some(user) = pending.pop() {
            if !may_run(&batch[user]) {
                continue;
            }
            for (symbol, how) in references(batch[user].func) {
                let namesakes = names.all(symbol);
                for &used in namesakes {
                    let is_plain = how == Use::Call && namesakes.len() == 1;
                    let sites = &mut reach.call_sites[used];
                    *sites = sites.filter(|_| is_plain).map(|it| it + 1);
                    if !core::mem::replace(&mut reach.is_reached[used], true) {
                        pending.push(used);
                    }
                }
            }
        }
        reach
    }

    /// For a batch whose functions must all exist.
    pub(super) fn everything(batch: &[Definition]) -> Self {
        Self { is_reached: vec![true; batch.len()], call_sites: Vec::new() }
    }
}
