//! The scaling benchmark's inputs: the templates in `shapes/`, expanded to any size.
//!
//! A template is CLIF in which each run of lines that start with `*` is repeated, once per step.
//!
//! | Placeholder | Becomes |
//! |---|---|
//! | `{i}`, `{8i}` | the step's number; eight times that |
//! | `{a}` to `{d}`, `{A}` to `{D}` | numbers for the step's own values; for its own blocks |
//! | any of these with `+`, as in `{a+}` | the same for the next step |
//!
//! Outside a run, `{a}` belongs to the first step and `{a+}` to the one after the last.

use anyhow::Result;
use std::path::Path;

/// The first number that steps use. Lower ones are for the template's fixed part.
const FIRST: usize = 10;

pub(crate) struct Shape {
    pub(crate) name: String,
    template: String,
}

/// Every shape, in the order of their names.
pub(crate) fn all() -> Result<Vec<Shape>> {
    let mut shapes = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("shapes").read_dir()? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".clif.in") {
            shapes.push(Shape {
                name: name.into(),
                template: std::fs::read_to_string(entry.path())?,
            });
        }
    }
    shapes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(shapes)
}

impl Shape {
    pub(crate) fn has_several_functions(&self) -> bool {
        self.template.contains("*function")
    }

    pub(crate) fn expand(&self, steps: usize) -> String {
        let lines: Vec<&str> = self.template.split_inclusive('\n').collect();
        let mut clif = String::new();
        for run in lines.chunk_by(|a, b| a.starts_with('*') == b.starts_with('*')) {
            let text: String = run.iter().map(|line| line.trim_start_matches('*')).collect();
            if run[0].starts_with('*') {
                (0..steps).for_each(|step| fill(&mut clif, &text, step, step + 1));
            } else {
                fill(&mut clif, &text, 0, steps);
            }
        }
        clif
    }
}

fn fill(clif: &mut String, text: &str, step: usize, next: usize) {
    let mut parts = text.split('{');
    clif.extend(parts.next());
    for part in parts {
        match part.split_once('}').and_then(|(name, rest)| Some((number(name, step, next)?, rest)))
        {
            Some((number, rest)) => clif.extend([&number.to_string(), rest]),
            None => clif.extend(["{", part]),
        }
    }
}

fn number(placeholder: &str, step: usize, next: usize) -> Option<usize> {
    let (name, step) =
        placeholder.strip_suffix('+').map_or((placeholder, step), |name| (name, next));
    match name.to_ascii_lowercase().as_bytes() {
        b"i" => Some(step),
        b"8i" => Some(8 * step),
        &[letter @ b'a'..=b'd'] => Some(FIRST + 4 * step + usize::from(letter - b'a')),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift_codegen::settings::{Flags, builder};

    #[test]
    fn runs_repeat_and_the_rest_sees_both_ends() {
        let shape =
            Shape { name: String::new(), template: "{ {a}\n*{i}:{a+} {8i}\n{a+} }\n".into() };
        assert_eq!(shape.expand(2), "{ 10\n0:14 0\n1:18 8\n18 }\n");
    }

    #[test]
    fn every_shape_is_valid_and_grows_with_its_steps() {
        for shape in all().unwrap() {
            let [small, large] = [10, 100].map(|steps| {
                let functions = cranelift_reader::parse_functions(&shape.expand(steps));
                let functions = functions.unwrap_or_else(|error| panic!("{}: {error}", shape.name));
                for function in &functions {
                    let verified =
                        cranelift_codegen::verify_function(function, &Flags::new(builder()));
                    verified.unwrap_or_else(|errors| panic!("{}: {errors}", shape.name));
                }
                functions.iter().map(|function| function.dfg.num_insts()).sum::<usize>()
            });
            assert!((7 * small..=10 * small).contains(&large), "{}: {small}, {large}", shape.name);
        }
    }
}
