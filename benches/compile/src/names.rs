//! Converts between the names of CLIF text, such as `%main`, and a module's numbers.

use anyhow::{Context, Result};
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValueData, UserExternalName, UserFuncName,
};
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module};

/// Gives textual names, unique to `prefix`, to a module's function and to what it refers to.
pub(crate) fn to_text(function: &mut Function, prefix: &str) {
    let spell = |name: &UserExternalName| format!("{prefix}_{}_{}", name.namespace, name.index);
    if let UserFuncName::User(name) = &function.name {
        function.name = UserFuncName::testcase(spell(name));
    }
    let Function { params, stencil, .. } = function;
    let symbols = stencil.global_values.values_mut().filter_map(|global| match global {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    for name in stencil.dfg.ext_funcs.values_mut().map(|callee| &mut callee.name).chain(symbols) {
        if let ExternalName::User(user) = *name {
            *name = ExternalName::testcase(spell(&params.user_named_funcs()[user]));
        }
    }
}

/// Declares functions with textual names, and all that they refer to, in `module`.
pub(crate) fn declare(
    functions: Vec<Function>,
    module: &mut dyn Module,
) -> Result<Vec<(FuncId, Function)>> {
    let mut definitions = Vec::new();
    for mut function in functions {
        let name = function.name.to_string();
        let id = module.declare_function(&name, Linkage::Local, &function.signature)?;
        function.name = UserFuncName::user(0, id.as_u32());
        definitions.push((id, function));
    }
    for (_, function) in &mut definitions {
        import(function, module)?;
    }
    Ok(definitions)
}

fn import(function: &mut Function, module: &mut dyn Module) -> Result<()> {
    for key in function.dfg.ext_funcs.keys() {
        let callee = &function.dfg.ext_funcs[key];
        let Some(name) = symbol(&callee.name, function) else { continue };
        // A variadic function is called with several signatures, of which the first is declared.
        let id = match module.get_name(&name) {
            Some(FuncOrDataId::Func(id)) => id,
            _ => {
                let signature = function.dfg.signatures.get(callee.signature);
                module.declare_function(
                    &name,
                    Linkage::Import,
                    signature.context("a gap among the `fn` numbers")?,
                )?
            }
        };
        let user = function.declare_imported_user_function(UserExternalName::new(0, id.as_u32()));
        function.dfg.ext_funcs[key].name = ExternalName::User(user);
    }
    for key in function.global_values.keys() {
        let GlobalValueData::Symbol { name, tls, .. } = &function.global_values[key] else {
            continue;
        };
        let Some(name) = symbol(name, function) else { continue };
        let id = module.declare_data(&name, Linkage::Import, true, *tls)?;
        let user = function.declare_imported_user_function(UserExternalName::new(1, id.as_u32()));
        if let GlobalValueData::Symbol { name, .. } = &mut function.global_values[key] {
            *name = ExternalName::User(user);
        }
    }
    Ok(())
}

/// The name as the text spells it, unless it is one of Cranelift's own.
fn symbol(name: &ExternalName, function: &Function) -> Option<String> {
    let is_declared = matches!(name, ExternalName::TestCase(_) | ExternalName::User(_));
    is_declared.then(|| name.display(Some(&function.params)).to_string())
}
