//! Turns a program's LLVM module into the inputs of every arm.
//!
//! | File | Contents |
//! |---|---|
//! | `O2.o` | the whole program, by LLVM alone |
//! | `FORM/PIPELINE.clif` | the functions that can be translated, after that pipeline of LLVM's |
//! | `FORM/rest.o`, `FORM/rest.txt` | the variables and other functions, by LLVM; and why each |

use crate::llvm::Module;
use crate::toolchain::{generate_code, produce, run_passes};
use crate::translate::translate;
use anyhow::Result;
use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

/// The form in which the front end wrote a program.
pub(crate) const PLAIN: &str = "plain";
/// The form after LLVM's inliner, and nothing else.
pub(crate) const INLINED: &str = "inlined";

/// Passes that LLVM runs before the translation.
#[derive(Clone, Copy)]
pub(crate) struct Pipeline {
    pub(crate) name: &'static str,
    passes: &'static str,
}

pub(crate) const UNOPTIMIZED: Pipeline = Pipeline { name: "stock", passes: "verify" };
pub(crate) const FOUR_PASSES: Pipeline =
    Pipeline { name: "four-passes", passes: "sroa,memcpyopt,mldst-motion,dse" };
pub(crate) const MEMORY_PASSES: Pipeline = Pipeline {
    name: "memory-passes",
    passes: "sroa,early-cse<memssa>,memcpyopt,mldst-motion,gvn,loop-mssa(licm),dse",
};

/// The functions that stay with LLVM, and for each what it uses that cannot be translated.
type Rest = BTreeMap<String, String>;

/// Fills `folder`, unless this build has done so already from the same module.
pub(crate) fn prepare(whole: &Path, folder: &Path) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    (fs::read(whole)?, std::env::current_exe()?.metadata()?.modified()?).hash(&mut hasher);
    let (stamp_file, stamp) = (folder.join("stamp"), hasher.finish().to_string());
    if fs::read_to_string(&stamp_file).is_ok_and(|old| old == stamp) {
        return Ok(());
    }
    fs::write(&stamp_file, "")?;

    let (module, plain) = (Module::read(whole)?, folder.join("plain.bc"));
    module.simplify_names();
    // Cranelift uses the host's extensions, so LLVM gets them too, short of AVX-512.
    module.retarget("x86-64-v3");
    module.write(&plain)?;
    generate_code(&run_passes("default<O2>", &plain, folder.join("O2.bc"))?, folder.join("O2.o"))?;
    let rest = split(&plain, &folder.join(PLAIN))?;

    // Otherwise inlining would hand code that Cranelift could compile to LLVM's back end.
    module.keep_apart(&rest);
    let inlined = folder.join("inlined.bc");
    module.write(&inlined)?;
    split(
        &run_passes("cgscc(inline),globaldce", &inlined, inlined.clone())?,
        &folder.join(INLINED),
    )?;
    Ok(fs::write(stamp_file, stamp)?)
}

/// Divides a module between Cranelift and LLVM's back end, in the same way for every pipeline.
fn split(whole: &Path, folder: &Path) -> Result<Rest> {
    fs::create_dir_all(folder)?;
    let functions =
        produce("llvm-extract-22", &["--rfunc=.*"], &[whole], folder.join("functions.bc"))?;
    let module = Module::read(&functions)?;
    module.forget_facts();
    module.write(&functions)?;

    let mut rest = Rest::new();
    let mut translations = Vec::new();
    for Pipeline { name, passes } in [UNOPTIMIZED, FOUR_PASSES, MEMORY_PASSES] {
        let optimized = run_passes(passes, &functions, folder.join(format!("{name}.bc")))?;
        let mut translated = Vec::new();
        for (function, result) in translate(&Module::read(&optimized)?) {
            match result {
                Ok(clif) => translated.push((function, clif)),
                Err(reason) => _ = rest.insert(function, reason.to_string()),
            }
        }
        translations.push((name, translated));
    }
    for (name, translated) in translations {
        let kept = translated.iter().filter(|(function, _)| !rest.contains_key(function));
        let text: String = kept.map(|(_, clif)| format!("{clif}\n")).collect();
        fs::write(folder.join(format!("{name}.clif")), text)?;
    }

    let translated =
        module.definitions().map(|it| it.name()).filter(|name| !rest.contains_key(name));
    compile_without(translated, whole, folder)?;
    let reasons = rest.iter().map(|(function, reason)| format!("{function}: {reason}\n"));
    fs::write(folder.join("rest.txt"), reasons.collect::<String>())?;
    Ok(rest)
}

fn compile_without(
    functions: impl Iterator<Item = String>,
    whole: &Path,
    folder: &Path,
) -> Result<()> {
    // The names would overflow a command line.
    let list = folder.join("translated.txt");
    fs::write(&list, functions.map(|name| format!("--func={name}\n")).collect::<String>())?;
    let options = ["--delete".to_owned(), format!("@{}", list.display())];
    let rest = produce("llvm-extract-22", &options, &[whole], folder.join("rest.bc"))?;
    generate_code(&rest, folder.join("rest.o")).map(drop)
}
