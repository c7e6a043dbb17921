//! Runs clif-memopt on each codegen unit, and tells it what CLIF cannot say.

mod switch;

pub(crate) use clif_memopt::facts::FunctionFacts;
use clif_memopt::facts::Inline;
use clif_memopt::{Definition, Facts, Optimizer};
use cranelift_codegen::ir::UserExternalName;
use rustc_hir::attrs::InlineAttr;
use rustc_span::{Symbol, sym};

use crate::base::CodegenedFunction;
use crate::prelude::*;

/// Optimizes a unit's functions in place, callees first.
pub(crate) fn optimize(
    module: &dyn Module,
    functions: &mut [CodegenedFunction],
) -> Result<(), String> {
    let Some(config) = switch::config() else { return Ok(()) };
    let described = functions.iter().filter(|it| it.facts != FunctionFacts::default());
    let facts =
        described.fold(Facts::default(), |facts, it| facts.function(it.func_id, it.facts.clone()));
    let mut optimizer = Optimizer::new(config.facts(facts).libcalls(true));

    let declarations = module.declarations();
    for (id, declaration) in declarations.get_functions() {
        optimizer.bind_name(UserExternalName::new(0, id.as_u32()), &declaration.linkage_name(id));
    }
    let definitions = functions.iter_mut().map(|it| {
        let mut definition = Definition::new(&mut it.func);
        definition.is_final = declarations.get_function_decl(it.func_id).linkage.is_final();
        definition
    });
    let result = optimizer.run_batch(&mut definitions.collect::<Vec<_>>(), module.isa());
    result.map(drop).map_err(|refused| {
        let id = functions[refused.index].func_id;
        let name = declarations.get_function_decl(id).linkage_name(id);
        format!("cannot optimize {name}: {}", refused.error)
    })
}

/// What a function's attributes say.
pub(crate) fn facts_of<'tcx>(tcx: TyCtxt<'tcx>, instance: Instance<'tcx>) -> FunctionFacts {
    let inline = match tcx.codegen_instance_attrs(instance.def).inline {
        InlineAttr::Never => Inline::Never,
        _ => Inline::Auto,
    };
    FunctionFacts::default().inline(inline)
}

/// Keeps the accesses of a volatile intrinsic, whose instructions are all but the first `old_insts`.
pub(crate) fn mark_volatile(fx: &mut FunctionCx<'_, '_, '_>, intrinsic: Symbol, old_insts: usize) {
    if intrinsic.as_str().contains("volatile") {
        fx.facts.optimize = false;
    }
}
