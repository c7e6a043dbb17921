//! Divides a module between Cranelift and LLVM's back end, in the same way for every pipeline.
//!
//! | File | Contents |
//! |---|---|
//! | `PIPELINE.clif` | the functions that can be translated, after that pipeline of LLVM's |
//! | `PIPELINE-tables.o` | the constants that the pipeline made, such as a `switch`'s results |
//! | `rest.o`, `rest.txt` | the variables and other functions, by LLVM; and why each |

use crate::llvm::Module;
use crate::toolchain::{extract, generate_code, run_passes};
use crate::translate::{Volatile, translate};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// What happens to the functions on their way to CLIF.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Pipeline {
    name: &'static str,
    passes: Option<&'static str>,
    /// Further options of `opt`.
    options: &'static [&'static str],
    volatile: Volatile,
}

const NO_VECTORS: &[&str] =
    &["-vectorize-loops=false", "-interleave-loops=false", "-vectorize-slp=false"];
const NO_INLINING: &[&str] = &["-force-remove-attribute=alwaysinline", "-force-attribute=noinline"];

impl Pipeline {
    pub(crate) const UNOPTIMIZED: Self =
        Self { name: "stock", passes: None, options: &[], volatile: Volatile::Unmarked };
    /// The same code, as a frontend that uses our library writes it.
    pub(crate) const MARKED: Self =
        Self { name: "marked", volatile: Volatile::Marked, ..Self::UNOPTIMIZED };
    pub(crate) const FOUR_PASSES: Self = Self::of("four-passes", "sroa,memcpyopt,mldst-motion,dse");
    pub(crate) const MEMORY_PASSES: Self = Self::of(
        "memory-passes",
        "sroa,early-cse<memssa>,memcpyopt,mldst-motion,gvn,loop-mssa(licm),dse",
    );
    pub(crate) const MID_END: Self =
        Self { options: NO_INLINING, ..Self::of("mid-end", "default<O2>") };
    pub(crate) const MID_END_INLINING: Self = Self::of("mid-end-inlining", "default<O2>");

    const fn of(name: &'static str, passes: &'static str) -> Self {
        Self { name, passes: Some(passes), ..Self::UNOPTIMIZED }
    }

    pub(crate) fn runs_passes(self) -> bool {
        self.passes.is_some()
    }

    pub(crate) fn clif(self, folder: &Path) -> PathBuf {
        folder.join(self.name).with_extension("clif")
    }

    /// The object files that the code from [`clif`](Self::clif) must be linked with.
    pub(crate) fn companions(self, folder: &Path) -> Vec<PathBuf> {
        let tables = self.runs_passes().then(|| self.tables(folder));
        tables.into_iter().chain([folder.join("rest.o")]).collect()
    }

    fn tables(self, folder: &Path) -> PathBuf {
        folder.join(format!("{}-tables.o", self.name))
    }

    fn run(self, functions: &Path, folder: &Path) -> Result<Module> {
        let Some(passes) = self.passes else { return Module::read(functions) };
        let (options, file) = ([NO_VECTORS, self.options].concat(), folder.join(self.name));
        let optimized = run_passes(passes, &options, functions, file.with_extension("bc"))?;
        let (module, renamed) = (Module::read(&optimized)?, file.with_extension("renamed.bc"));
        module.simplify_names();
        module.write(&renamed)?;
        compile_without(&names(&module, &Rest::new()), &renamed, self.tables(folder))?;
        // The passes leave hints of their own.
        module.forget_facts();
        Ok(module)
    }
}

/// The functions that stay with LLVM, and for each what it uses that cannot be translated.
pub(crate) type Rest = BTreeMap<String, String>;

/// Fills `folder`.
pub(crate) fn split(whole: &Path, pipelines: &[Pipeline], folder: &Path) -> Result<Rest> {
    let (module, bare) = (Module::read(whole)?, folder.join("bare.bc"));
    module.forget_facts();
    module.write(&bare)?;
    let mut rest = Rest::new();
    translate_all(&module, Volatile::Unmarked, &mut rest);

    // LLVM's passes must neither inline nor learn from a body that ours cannot see.
    let translatable = names(&module, &rest);
    ensure!(!translatable.is_empty(), "no function can be translated: {rest:?}");
    let functions = extract(&translatable, &[], &bare, folder.join("functions.bc"))?;
    let mut translations = Vec::new();
    for pipeline in pipelines {
        translations.push(translate_all(
            &pipeline.run(&functions, folder)?,
            pipeline.volatile,
            &mut rest,
        ));
    }
    for (pipeline, translated) in pipelines.iter().zip(translations) {
        let kept = translated.into_iter().filter(|(function, _)| !rest.contains_key(function));
        fs::write(pipeline.clif(folder), kept.map(|(_, clif)| clif).collect::<String>())?;
    }

    compile_without(&names(&module, &rest), whole, folder.join("rest.o"))?;
    let reasons = rest.iter().map(|(function, reason)| format!("{function}: {reason}\n"));
    fs::write(folder.join("rest.txt"), reasons.collect::<String>())?;
    Ok(rest)
}

/// Each function's name and CLIF text, except for those that it adds to `rest`.
fn translate_all(module: &Module, volatile: Volatile, rest: &mut Rest) -> Vec<(String, String)> {
    let mut translated = Vec::new();
    for (function, result) in translate(module, volatile) {
        match result {
            Ok(clif) => translated.push((function, format!("{clif}\n"))),
            Err(reason) => _ = rest.insert(function, reason.to_string()),
        }
    }
    translated
}

fn names(module: &Module, except: &Rest) -> Vec<String> {
    module.definitions().map(|it| it.name()).filter(|name| !except.contains_key(name)).collect()
}

fn compile_without(functions: &[String], module: &Path, object: PathBuf) -> Result<()> {
    let remainder = extract(functions, &["--delete"], module, object.with_extension("bc"))?;
    generate_code(&remainder, object).map(drop)
}
