//! Cranelift's own dumps call data `userextname3`, which is an index into a table that they do
//! not print. Its reader would take that for some other name, or for none.

use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData};
use std::borrow::Cow;

const PREFIX: &str = "userextname";

/// Gives each one a symbol of its own: `userextname3` in the first function is `%userextname3_0`.
pub(super) fn name_all(text: String) -> String {
    if !text.contains(PREFIX) {
        return text;
    }
    let mut functions = 0_usize;
    let lines = text.split_inclusive('\n').map(|line| {
        let code = line.trim_start();
        functions += usize::from(code.starts_with("function"));
        let declares = code.starts_with("gv") || code.starts_with("fn");
        match line.split_once(PREFIX) {
            Some((before, rest)) if declares && before.ends_with(char::is_whitespace) => {
                let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
                let (number, after) = rest.split_at(digits);
                format!("{before}%{PREFIX}{number}_{}{after}", functions.saturating_sub(1)).into()
            }
            _ => Cow::Borrowed(line),
        }
    });
    lines.collect()
}

/// Whether no index without a name is left, as one is if its declaration spans lines.
pub(super) fn all_named(func: &Function) -> bool {
    let data = func.global_values.values().filter_map(|value| match value {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    func.dfg.ext_funcs.values().map(|callee| &callee.name).chain(data).all(|name| match name {
        ExternalName::User(index) => func.params.user_named_funcs().is_valid(*index),
        _ => true,
    })
}
