//! The `; run:` and `; print:` comments of a file.

use crate::guard;
use crate::input::{Comment, Program};
use crate::jit::Definitions;
use cranelift_codegen::ir::UserFuncName;
use cranelift_reader::{RunCommand, parse_run_command};
use std::collections::HashSet;

pub(crate) struct Line {
    pub number: usize,
    pub prints: bool,
    /// The index of the function to call and what to do, or why the line cannot be read.
    pub call: Result<(usize, RunCommand), String>,
}

pub(crate) fn read(program: &Program, names: &Definitions) -> Vec<Line> {
    let written: Vec<_> = program.comments.iter().filter_map(Written::new).collect();
    let tested: HashSet<_> = written.iter().filter_map(|it| it.comment.function).collect();
    let callee = |it: &Written| {
        let above = it.comment.function;
        let Some(name) = it.callee else { return above };
        let named = names.find(name, above.unwrap_or(0));
        if program.is_run_test {
            // Cranelift's runner always calls the function above, so its tests have names that
            // were left over from copying another function and its lines.
            return named.filter(|index| !tested.contains(index)).or(above).or(named);
        }
        // A line has no way to spell `u0:12`.
        let is_numbered =
            |&index: &usize| matches!(program.functions[index].func.name, UserFuncName::User(_));
        named.or(above.filter(is_numbered))
    };
    let line = |it: &Written| {
        let index = callee(it).ok_or_else(|| "the file has no such function".to_owned());
        let call = index.and_then(|index| Ok((index, it.parse(program, index)?)));
        Line { number: it.comment.line, prints: it.prints, call }
    };
    written.iter().map(line).collect()
}

/// A line as far as it can be read without knowing its function's signature.
struct Written<'a> {
    comment: &'a Comment,
    prints: bool,
    /// The comment without its semicolons.
    text: &'a str,
    /// The name after `%`.
    callee: Option<&'a str>,
}

impl<'a> Written<'a> {
    /// Prose that merely starts with one of the two words is not a line.
    fn new(comment: &'a Comment) -> Option<Self> {
        let text = comment.text.trim_start_matches(';').trim();
        let (keyword, call) = text.split_once(':').unwrap_or((text, ""));
        let prints = match keyword.trim_end() {
            "run" => false,
            "print" => true,
            _ => return None,
        };
        let callee = call.trim_start().strip_prefix('%').and_then(|call| call.split('(').next());
        Some(Self { comment, prints, text, callee: callee.map(str::trim_end) })
    }

    fn parse(&self, program: &Program, index: usize) -> Result<RunCommand, String> {
        let func = &program.functions[index].func;
        let cause = match guard::cranelift(|| parse_run_command(self.text, &func.signature)) {
            Ok(Ok(Some(command))) => return Ok(command),
            Ok(Ok(None)) => "expected `run:` or `print:`".into(),
            Ok(Err(error)) => error.message,
            Err(error) => error.to_string(),
        };
        Err(format!("cannot read this as a call to {}: {cause}", func.display_spec()))
    }
}
