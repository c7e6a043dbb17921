//! Reads a file's tests, and runs one.

use crate::expect::Expectations;
use crate::native;
use crate::options::Options;
use anyhow::{Context as _, Result, anyhow, bail};
use clif_memopt::{Definition, Optimizer};
use clif_memopt_check::{Target, Verdict};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{ExternalName, Function};
use cranelift_reader::{Comment, ParseOptions, parse_test};

/// One function under test.
pub(crate) struct Case {
    pub(crate) name: String,
    /// That function, then all that it reaches.
    functions: Vec<Function>,
    pub(crate) options: Options,
    pub(crate) expect: Expectations,
}

pub(crate) fn read(name: &str, text: &str) -> Result<Vec<Case>> {
    let trapping = cases(name, &text.replace(" notrap", ""))?.into_iter();
    let trapping = trapping.filter(|it| it.options.also_trapping);
    let trapping = trapping.map(|it| Case { name: format!("{} (trapping)", it.name), ..it });
    Ok(cases(name, text)?.into_iter().chain(trapping).collect())
}

/// The comments of the form `; word: rest`.
fn directives<'a>(comments: &[Comment<'a>]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let pairs = comments.iter().filter_map(|it| it.text.strip_prefix("; ")?.split_once(": "));
    pairs.filter(|(word, _)| word.chars().all(|it| it.is_ascii_lowercase()))
}

fn cases(file_name: &str, text: &str) -> Result<Vec<Case>> {
    let file = parse_test(text, ParseOptions::default())?;
    let all: Vec<&Function> = file.functions.iter().map(|it| &it.0).collect();
    let mut cases = Vec::new();
    for (func, details) in &file.functions {
        let (mut options, mut expect) = (Options::default(), Expectations::default());
        for (word, rest) in directives(&file.preamble_comments).chain(directives(&details.comments))
        {
            match word {
                "with" => rest.split_whitespace().try_for_each(|it| options.set(func, it)),
                _ => expect.add(func, word, rest),
            }
            .with_context(|| format!("{}: `; {word}: {rest}`", func.name))?;
        }
        if directives(&details.comments).next().is_some() {
            let name = format!("{file_name}/{}", &func.name.to_string()[1..]);
            cases.push(Case { name, functions: reached_from(func, &all), options, expect });
        }
    }
    Ok(cases)
}

/// The position of the function that an import names.
pub(crate) fn position<'a>(
    name: &ExternalName,
    functions: impl IntoIterator<Item = &'a Function>,
) -> Option<usize> {
    let name = name.display(None).to_string();
    functions.into_iter().position(|it| it.name.to_string() == name)
}

fn reached_from(root: &Function, all: &[&Function]) -> Vec<Function> {
    let (mut reached, mut next) = (vec![root], 0);
    while let Some(&func) = reached.get(next) {
        for import in func.dfg.ext_funcs.values() {
            if position(&import.name, reached.iter().copied()).is_none() {
                reached.extend(position(&import.name, all.iter().copied()).map(|it| all[it]));
            }
        }
        next += 1;
    }
    reached.into_iter().cloned().collect()
}

impl Case {
    pub(crate) fn run(&self) -> Result<()> {
        for &target in &self.options.targets {
            let (isa, mut output) = (self.options.isa(target)?, self.functions.clone());
            let mut batch: Vec<_> = output.iter_mut().map(Definition::new).collect();
            let stats = Optimizer::new(self.options.config()).run_batch(&mut batch, &*isa);
            let stats = stats.map_err(|it| anyhow!("{:?}", it.error))?;
            output[0].dfg.resolve_all_aliases();

            let fired: Vec<_> = stats[0].fired().map(|it| it.0.name()).collect();
            self.expect
                .check(&output[0], &stats[0])
                .and_then(|()| self.execute(target, &output))
                .map_err(|it| anyhow!("{target:?}: {it:#}\nfired: {fired:?}\n{}", output[0]))?;
        }
        Ok(())
    }

    fn execute(&self, target: Target, output: &[Function]) -> Result<()> {
        if target.is_host() {
            native::run(output, &self.expect.runs)?;
        }
        if self.options.no_checker {
            return Ok(());
        }
        let isa = self.options.isa(target)?;
        Context::for_function(output[0].clone())
            .compile(&*isa, &mut Default::default())
            .map_err(|it| it.inner)?;
        match &self.options.checker(isa).check(&self.functions)?[..] {
            [Verdict::Skipped(why), ..] => bail!("no input is defined: {why}"),
            verdicts => {
                for verdict in verdicts {
                    if let Verdict::Failed(counterexample) = verdict {
                        bail!("{counterexample}");
                    }
                }
            }
        }
        Ok(())
    }
}
