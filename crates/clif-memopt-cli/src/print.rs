//! Prints CLIF that Cranelift's reader takes back.

use cranelift_codegen::ir::Function;

pub(crate) fn function(func: &Function) -> String {
    let mut func = func.clone();
    func.dfg.resolve_all_aliases();
    func.to_string()
}
