//! Everything that we change in upstream's source.

use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::Path;

/// Text to find exactly once, and what to put there; `$0` stands for the text found.
type Edit = (&'static str, &'static str);

/// Receives the setting and hands the hook to the compiler.
const BUILDER: &[Edit] = &[
    ("struct Builder {", "$0 hook: Option<Arc<dyn crate::hook::Hook>>,"),
    ("let mut builder = Builder {", "$0 hook: None,"),
    (
        "\"wasmtime_debug_checks\" => {",
        "crate::hook::SETTING => self.hook = Some(crate::hook::create(value)?), $0",
    ),
    ("self.wmemcheck,", "$0 self.hook.clone(),"),
];

const COMPILER: &[Edit] = &[
    ("pub struct Compiler {", "$0 hook: Option<Arc<dyn crate::hook::Hook>>,"),
    ("    ) -> Compiler {", "hook: Option<Arc<dyn crate::hook::Hook>>, $0"),
    ("contexts: Default::default(),", "$0 hook,"),
    (
        "crate::clif_flags_to_wasmtime(self.isa.flags().iter())",
        "crate::hook::with_cache_key($0, self.hook.as_deref())",
    ),
    // Each function remembers its module, and those of the functions inlined into it.
    ("struct CompilerContext {", "$0 origin: Option<crate::hook::Origin>,"),
    ("func_translator: FuncTranslator::new(),", "$0 origin: None,"),
    (
        "let needs_gc_heap = func_env.needs_gc_heap();",
        "$0 compiler.cx.origin = self.hook.is_some().then(|| \
         crate::hook::Origin::new(translation, &mut func_env, &mut context.func));",
    ),
    (
        "cx.codegen_context.inline(Inliner(get_callee))?;",
        "let get_callee = &mut |key| get_callee(key).inspect(|body| { \
         let callee = body.code.downcast_ref::<Option<CompilerContext>>().unwrap(); \
         let callee = callee.as_ref().unwrap().origin.as_ref(); \
         if let Some(origin) = &mut cx.origin { origin.absorb(callee) } }); $0",
    ),
    (
        "compile_maybe_cached(context, isa, self.cx.incremental_cache_ctx.as_mut());",
        "crate::hook::around(self.compiler.hook.as_deref(), self.cx.origin.take(), \
         &self.compiler.tunables, context, isa, \
         |context| compile_maybe_cached(context, isa, self.cx.incremental_cache_ctx.as_mut()));",
    ),
];

/// Lets us decode alias regions with upstream's own encoder.
const ALIAS_REGION: &[Edit] = &[
    ("enum VmType {", "pub(crate) $0"),
    ("enum AliasRegionKey {", "pub(crate) $0"),
    ("const KIND_MASK:", "pub(crate) $0"),
];

/// Patches the copy of upstream's `src` in place. Line numbers stay as they are.
pub fn apply(source: &Path) -> Result<()> {
    let files =
        [("builder.rs", BUILDER), ("compiler.rs", COMPILER), ("alias_region.rs", ALIAS_REGION)];
    for (file, edits) in files {
        patch(&source.join(file), edits).with_context(|| format!("cannot patch {file}"))?;
    }
    Ok(())
}

fn patch(file: &Path, edits: &[Edit]) -> Result<()> {
    let text = edits.iter().try_fold(fs::read_to_string(file)?, edit)?;
    Ok(fs::write(file, text)?)
}

fn edit(text: String, &(old, new): &Edit) -> Result<String> {
    let count = text.matches(old).count();
    ensure!(count == 1, "expected `{old}` once, but found it {count} times");
    Ok(text.replace(old, &new.replace("$0", old)))
}
