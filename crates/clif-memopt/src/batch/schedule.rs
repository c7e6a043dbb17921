//! The order of a batch: callees first.

use super::Definition;
use super::index::Index;
use crate::facts::SymbolRef;
use crate::model::call::symbol_of;
use crate::model::data::data_at;
use crate::model::program::Program;
use alloc::vec;
use alloc::vec::Vec;

/// Each definition's level, and whether what is learnt about it is of use to another.
///
/// A depth-first walk ignores the calls that close a cycle. Those reach a function that has not
/// been optimized yet, and so assume the worst of it.
pub(super) fn schedule(
    batch: &[Definition],
    names: &Index,
    is_reached: &[bool],
    program: &Program,
) -> Vec<(u32, bool)> {
    let callees = |index: usize| {
        let func = &*batch[index].func;
        let imports = func.dfg.ext_funcs.values().filter_map(|it| symbol_of(func, &it.name));
        // A call through a constant table may become direct.
        let tables =
            func.global_values.keys().filter_map(|it| program.data.get(&data_at(func, it)?.0));
        let entries = tables.flat_map(|it| it.functions().map(SymbolRef::User));
        let named = imports.chain(entries).filter_map(|it| names.only(it));
        named.filter(|&it| batch[it].is_final && is_reached[it])
    };
    let mut schedule = vec![(0, false); batch.len()];
    let (mut is_seen, mut is_done) = (vec![false; batch.len()], vec![false; batch.len()]);
    let mut stack = Vec::new();
    for root in (0..batch.len()).filter(|&it| is_reached[it]) {
        if !core::mem::replace(&mut is_seen[root], true) {
            stack.push((root, callees(root).peekable()));
        }
        while let Some((caller, rest)) = stack.last_mut() {
            let Some(&callee) = rest.peek() else {
                is_done[*caller] = true;
                stack.pop();
                continue;
            };
            if !core::mem::replace(&mut is_seen[callee], true) {
                stack.push((callee, callees(callee).peekable()));
                continue;
            }
            if is_done[callee] {
                schedule[*caller].0 = schedule[*caller].0.max(schedule[callee].0 + 1);
                schedule[callee].1 = true;
            }
            rest.next();
        }
    }
    schedule
}
