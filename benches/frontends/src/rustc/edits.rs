//! Our edits to the back end's source. The code that they call is in `guests/rustc`.

use crate::tree::Edit::{self, After, Before, Replace, ReplaceAll};

const AOT: &str = "src/driver/aot.rs";
const BASE: &str = "src/base.rs";
const INTRINSICS: &str = "src/intrinsics/mod.rs";

/// What it takes to use the library.
#[rustfmt::skip]
pub(super) const ADOPTION: &[(&str, Edit)] = &[
    (BASE, Before("pub(crate) struct CodegenedFunction", "pub(crate) mod memopt;\n")),

    // Wrap each unit's module, and define its functions as a batch.
    (AOT, Replace("use crate::base::CodegenedFunction;", "use crate::base::{CodegenedFunction, memopt};")),
    (AOT, Replace("UnwindModule<ObjectModule>,\n    debug_context", "memopt::OptimizingModule<UnwindModule<ObjectModule>>,\n    debug_context")),
    (AOT, Before("let producer =", "let module = memopt::wrap(module, cgu_name);\n")),
    (AOT, Before("let mut cached_context =", DEFINE_BATCH)),
    (AOT, Replace("&mut aot_module.module,\n                aot_module.debug_context", "aot_module.module.inner_mut(),\naot_module.debug_context")),
    (AOT, After("prof,\n            aot_module.module", ".into_inner()")),
    // The library defines a dropped function as a few bytes that trap.
    ("src/unwind_module.rs", Replace("unimplemented!()", "self.module.define_function_bytes(_func_id, _alignment, _bytes, _relocs)")),

    // Carry facts with each function, and mark its volatile accesses.
    ("src/common.rs", Before("pub(crate) inline_asm: String,", "pub(crate) facts: crate::base::memopt::FunctionFacts,\n")),
    (BASE, After("pub(crate) struct CodegenedFunction {", "\nfacts: memopt::FunctionFacts,")),
    (BASE, Before("inline_asm_index: 0,", "facts: memopt::facts_of(tcx, instance, fn_abi),\n")),
    (BASE, Before("let inline_asm = fx.inline_asm;", "let facts = fx.facts;\n")),
    (BASE, After("CodegenedFunction { symbol_name,", " facts,")),
    (INTRINSICS, Before("let instance_args = instance.args;", "let old_insts = fx.bcx.func.dfg.num_insts();\n")),
    (INTRINSICS, After("source_info,\n        )?;", "\ncrate::base::memopt::mark_volatile(fx, intrinsic, old_insts);")),
];

const DEFINE_BATCH: &str = "
    memopt::define_functions(
        &mut aot_module.module,
        aot_module.debug_context.as_mut(),
        &mut aot_module.global_asm,
        &mut aot_module.codegened_functions,
    )
    .unwrap_or_else(|err| dcx.fatal(err));
";

/// What it takes to inline across units.
#[rustfmt::skip]
pub(super) const IMPORTS: &[(&str, Edit)] = &[
    (AOT, Replace("let mono_items =", "let mut mono_items =")),
    (AOT, Before("let mut type_dbg =", "let imports = memopt::complete_unit(tcx, &mut mono_items);\n")),
    (AOT, Before("crate::main_shim::", "memopt::import_bodies(tcx, cgu_name, &mut module.module, imports);\n")),
    // The unit's own functions have their linkage by then, and this does not lower it.
    (BASE, Replace("Linkage::Local", "Linkage::Import")),
];

/// The back end is one release of Cranelift behind the library.
#[rustfmt::skip]
pub(super) const UPGRADE: &[(&str, Edit)] = &[
    ("Cargo.toml", ReplaceAll("0.134.0", "0.135")),
    ("src/constant.rs", Replace("segment_section(segment_name, section_name, 0)", "custom_section(section_name)")),
    ("src/debuginfo/unwind.rs", Replace(r#"segment_section("", ".gcc_except_table", 0)"#, r#"custom_section(".gcc_except_table")"#)),
];

/// We link it ourselves, and run it on this machine only.
pub(super) const RIG: &[(&str, Edit)] = &[
    ("Cargo.toml", Replace(r#"["dylib"]"#, r#"["rlib"]"#)),
    ("Cargo.toml", Replace("all-native-arch", "host-arch")),
];
