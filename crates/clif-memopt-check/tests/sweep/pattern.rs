//! Trees of instructions without types: each opcode, each pair, and what Cranelift's rules match.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Pattern {
    /// Leaves with the same name are the same value.
    Variable(String),
    Constant(String, Option<i64>),
    Instruction(Opcode, Option<IntCC>, Vec<Pattern>),
}

/// Whether an instruction takes only values and immediates, so that memory can feed it.
fn is_computation(opcode: Opcode) -> bool {
    use Format::*;
    let is_plain = matches!(
        opcode.format(),
        Unary | Binary | Ternary | BinaryImm8 | TernaryImm8 | Shuffle | IntCompare | FloatCompare
    );
    let is_special = matches!(opcode, Opcode::ExtractVector | Opcode::SetPinnedReg);
    (is_plain
        || matches!(opcode.format(), IntAddTrap | CondTrap | Brif)
        || opcode == Opcode::Bitcast)
        && !is_special
        && !opcode.can_load()
}

fn computations() -> impl Iterator<Item = Opcode> {
    Opcode::all().iter().copied().filter(|&opcode| is_computation(opcode))
}

fn arity(opcode: Opcode) -> usize {
    opcode.constraints().num_fixed_value_arguments()
}

fn applied(opcode: Opcode, operand: impl Fn(usize) -> Pattern) -> Pattern {
    Pattern::Instruction(opcode, None, (0..arity(opcode)).map(operand).collect())
}

fn variable(number: usize) -> Pattern {
    Pattern::Variable(format!("x{number}"))
}

/// Each opcode on distinct values, on equal ones, and with a constant in each place.
pub(crate) fn singles() -> Vec<Pattern> {
    let constant = || Pattern::Constant("k".into(), None);
    let mut patterns = Vec::new();
    for opcode in computations() {
        patterns.extend([applied(opcode, variable), applied(opcode, |_| variable(0))]);
        patterns.push(applied(opcode, |i| Pattern::Constant(format!("k{i}"), None)));
        patterns.extend(
            (0..arity(opcode))
                .map(|at| applied(opcode, |i| if i == at { constant() } else { variable(i) })),
        );
    }
    patterns
}

/// Each opcode as each operand of each other.
pub(crate) fn pairs() -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for inner in computations().filter(|it| it.constraints().num_fixed_results() > 0) {
        for (outer, at) in computations().flat_map(|it| (0..arity(it)).map(move |at| (it, at))) {
            let inner = || applied(inner, |i| variable(3 + i));
            patterns.push(applied(outer, |i| if i == at { inner() } else { variable(i) }));
        }
    }
    patterns
}

/// What the rewrite and lowering rules of the Cranelift in use match.
pub(crate) fn rules() -> Vec<Pattern> {
    let source = cranelift_source();
    let folders = ["opts", "isa/x64", "isa/aarch64"].map(|it| source.join("src").join(it));
    let entries = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "isle"));
    paths.sort();
    let mut patterns = Vec::new();
    for path in paths {
        for form in parse(&fs::read_to_string(path).unwrap()) {
            if let Form::List(items) = form
                && let [Form::Atom(head), matched @ .., _replacement] = &items[..]
                && head == "rule"
            {
                matched.iter().for_each(|form| harvest(form, &mut patterns));
            }
        }
    }
    let mut seen = HashSet::new();
    patterns.retain(|pattern| seen.insert(pattern.clone()));
    patterns
}

fn cranelift_source() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version", "1", "--filter-platform", "host-tuple"]);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|it| {
        it["name"] == "cranelift-codegen" && it["version"] == cranelift_codegen::VERSION
    });
    PathBuf::from(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("")
}

enum Form {
    Atom(String),
    List(Vec<Form>),
}

/// Reads ISLE's S-expressions, and drops the name from each `name @ pattern`.
fn parse(text: &str) -> Vec<Form> {
    let code: Vec<_> = text.lines().map(|line| line.split(';').next().unwrap()).collect();
    let code = code.join(" ").replace('(', " ( ").replace(')', " ) ").replace('@', " @ ");
    let (mut open, mut items) = (Vec::new(), Vec::new());
    for token in code.split_whitespace() {
        match token {
            "(" => open.push(std::mem::take(&mut items)),
            ")" => {
                let list = std::mem::replace(&mut items, open.pop().unwrap_or_default());
                items.push(Form::List(list));
            }
            "@" => drop(items.pop()),
            atom => items.push(Form::Atom(atom.into())),
        }
    }
    items
}

/// Adds the outermost trees of instructions within a form.
fn harvest(form: &Form, patterns: &mut Vec<Pattern>) {
    match (instruction(form), form) {
        (Some(pattern), _) => patterns.push(pattern),
        (None, Form::List(items)) => items.iter().for_each(|it| harvest(it, patterns)),
        (None, Form::Atom(_)) => {}
    }
}

fn instruction(form: &Form) -> Option<Pattern> {
    let Form::List(items) = form else { return None };
    let (Form::Atom(head), operands) = items.split_first()? else { return None };
    let condition = head.parse::<IntCC>().ok();
    let opcode = match condition {
        Some(_) => Opcode::Icmp,
        None => head.trim_end_matches("_maybe").parse().ok().filter(|&it| is_computation(it))?,
    };
    // The result's type comes first, then any condition code or flags.
    let has_code = condition.is_none()
        && matches!(opcode.format(), Format::IntCompare | Format::FloatCompare)
        || opcode == Opcode::Bitcast;
    let first = usize::from(opcode.constraints().num_fixed_results() > 0) + usize::from(has_code);
    let operands = operands.get(first..first + arity(opcode))?;
    Some(Pattern::Instruction(opcode, condition, operands.iter().map(operand).collect()))
}

fn operand(form: &Form) -> Pattern {
    let mut nested = Vec::new();
    harvest(form, &mut nested);
    let mut atoms = Vec::new();
    flatten(form, &mut atoms);
    let name = atoms.last().map_or(String::new(), |&it| it.into());
    if let Some(pattern) = nested.pop() {
        pattern
    } else if atoms.iter().any(|it| it.contains("const") || it.contains("imm")) {
        let value = match name.strip_prefix("0x") {
            Some(digits) => {
                u64::from_str_radix(&digits.replace('_', ""), 16).ok().map(|n| n as i64)
            }
            None => name.parse().ok(),
        };
        Pattern::Constant(name, value)
    } else {
        Pattern::Variable(name)
    }
}

fn flatten<'a>(form: &'a Form, atoms: &mut Vec<&'a str>) {
    match form {
        Form::Atom(atom) => atoms.push(atom),
        Form::List(items) => items.iter().for_each(|it| flatten(it, atoms)),
    }
}
