//! pulldown-cmark: renders a document with lists, tables, links and emphasis as HTML.

use pulldown_cmark::{Options, Parser, html};
use workloads::{Dice, digest};

fn section(dice: &mut Dice) -> String {
    let [a, b, c, d] = [(); 4].map(|()| dice.word());
    match dice.roll(6) {
        0 => format!("## {a} {b}\n\n"),
        1 => format!("- {a} **{b}**\n  1. `{c}`\n  2. ~~{d}~~\n- [x] {b}\n\n"),
        2 => format!("| {a} | {b} |\n|---|--:|\n| {c} | *{d}* |\n| {d} | {a} |\n\n"),
        3 => format!("> {a} [{b}](/{c} \"{d}\") &amp; {a}\n> {c} <{d}>\n\n"),
        4 => format!("```{a}\n{b} < {c} && {d}\n```\n\n"),
        _ => format!("{a} {b}, _{c} **{d}** {a}_ {b}.\n{c} {d} {a} \\* {b} {c} {d}.\n\n"),
    }
}

fn main() {
    let mut dice = Dice::default();
    let document: String = (0..2000).map(|_| section(&mut dice)).collect();
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut page = String::new();
    let mut result = 0;
    for _ in 0..12 {
        page.clear();
        html::push_html(&mut page, Parser::new_ext(&document, options));
        result = digest(result, page.len() as u64);
    }
    println!("{}", page.bytes().map(u64::from).fold(result, digest));
}
