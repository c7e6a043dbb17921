//! The report's markup. `html!` escapes all that it splices, so the input's text stays text.

use super::comparison::{CALL_COST, Comparison, Details, SlotFate};
use crate::explain::{Findings, LOOP_TRIPS};
use crate::stats::{Size, Totals, change};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::cmp::Reverse;

/// What the functions may take of the page, in bytes, and what any one listing may take of that.
/// With a filter, listings are whole.
const MOST_BYTES: usize = 8_000_000;
const LONGEST_LISTING: usize = 100_000;
/// What a function's row takes, apart from its name.
const ROW_BYTES: usize = 400;
const MOST_ROWS: usize = 3000;

pub(crate) fn page(findings: &Findings, mut functions: Vec<Comparison>) -> String {
    let program = findings.program;
    functions.sort_by_key(|it| Reverse(it.gain));
    let mut totals = Totals::default();
    for it in &functions {
        totals.add(it.sizes, &it.output.stats);
    }
    let file = &program.source.name;
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { "memopt report: " (file) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (file) }
                p.quiet {
                    "memopt " (env!("CARGO_PKG_VERSION")) " for " (program.isa.triple())
                    ". Functions: " (functions.len()) "."
                }
                (overview(&totals))
                h2 { "What was kept" }
                div.causes { (findings.summary) }
                (ranking(findings, &functions))
            }
        }
    };
    markup.into_string()
}

fn overview(totals: &Totals) -> Markup {
    html! {
        div.overview {
            section {
                h2 { "Totals" }
                table {
                    tr { th {} th.number { "before" } th.number { "after" } th.number { "change" } }
                    @for (label, before, after) in totals.rows() {
                        tr {
                            th { (label) }
                            td.number { (before) }
                            td.number { (after) }
                            td.number.(trend(before, after)) { (change(before, after)) }
                        }
                    }
                }
            }
            section {
                h2 { "Rewrites" }
                @if totals.work.rewrites() == 0 { p.quiet { "None." } }
                table {
                    @for (rule, count) in totals.work.fired() {
                        tr { td.number { (count) } td { code { (rule) } } td { (rule.summary()) } }
                    }
                }
            }
        }
    }
}

/// A browser does not lay out what is inside a closed `details`, which keeps a long page quick.
fn ranking(findings: &Findings, functions: &[Comparison]) -> Markup {
    let listed = &functions[..functions.len().min(MOST_ROWS)];
    let rows: usize = listed.iter().map(|it| ROW_BYTES + it.title().len()).sum();
    let mut room = MOST_BYTES.saturating_sub(rows);
    let longest = if findings.filter.is_given { usize::MAX } else { LONGEST_LISTING };
    let bodies = listed.iter().enumerate().map_while(|(rank, it)| {
        let body = body(it, &it.details(findings), longest);
        room = room.checked_sub(body.0.len()).or((rank == 0).then_some(0))?;
        Some(body)
    });
    let bodies: Vec<_> = bodies.collect();
    html! {
        h2 { "Functions, by gain" }
        p.quiet {
            "Gain is an estimate of the memory accesses saved: a load or store counts 1, a call "
            (CALL_COST) ", and each loop around it multiplies that by " (LOOP_TRIPS)
            ". Select a function to open it."
        }
        div.row.heading {
            span { "function" }
            span.number { "gain" }
            @for label in Size::LABELS { span.number { (label) } }
        }
        @for (rank, (it, body)) in listed.iter().zip(&bodies).enumerate() {
            details open[rank == 0] { summary.row { (row(it)) } (body) }
        }
        @if bodies.len() < functions.len() {
            p.quiet {
                "To keep the page small, the other " (functions.len() - bodies.len())
                " functions do not open, and at most " (MOST_ROWS) " are listed. "
                code { "--explain-function NAME" } " makes a page for any of them."
            }
        }
        @for it in &listed[bodies.len()..] { div.row { (row(it)) } }
    }
}

fn row(it: &Comparison) -> Markup {
    let [before, after] = it.sizes.map(|size| size.figures());
    html! {
        code.name { (it.title()) }
        span.number { (it.gain) }
        @for (before, after) in before.into_iter().zip(after) {
            span.number.(trend(before, after)) {
                (before) @if before != after { " → " (after) }
            }
        }
    }
}

fn body(
    it: &Comparison,
    Details { before, after, slots: fates }: &Details,
    longest: usize,
) -> Markup {
    let clipped = |text: &str| match text.len() > longest {
        true => {
            let lines = text[..text.floor_char_boundary(longest)].rsplit_once('\n');
            format!("{}\n... `--explain-function` shows the rest\n", lines.map_or("", |it| it.0))
        }
        false => text.into(),
    };
    html! {
        div.body {
            p.quiet { code { (it.title()) } ", from line " (it.input.line) "." }
            @if !fates.is_empty() { (slots(&fates[..fates.len().min(longest / ROW_BYTES)])) }
            div.sides {
                h3 { "CLIF before" }
                h3 { "CLIF after" }
                (clif(&clipped(&before.clif)))
                (clif(&clipped(&after.clif)))
                h3 { "Machine code before" }
                h3 { "Machine code after" }
                pre tabindex="0" { (clipped(&before.machine_code)) }
                pre tabindex="0" { (clipped(&after.machine_code)) }
            }
        }
    }
}

fn slots(slots: &[SlotFate]) -> Markup {
    html! {
        table.slots {
            tr {
                th { "slot" }
                th.number { "bytes before" }
                th.number { "bytes after" }
                th { "fate" }
                th { "remarks" }
            }
            @for fate in slots {
                tr {
                    td { code { (fate.slot) } }
                    td.number { @if let Some(bytes) = fate.before { (bytes) } }
                    td.number { (fate.after) }
                    td.(trend(fate.before.unwrap_or(0).into(), fate.after.into())) { (fate.verdict()) }
                    td { (fate.remarks.join("; ")) }
                }
            }
        }
    }
}

/// The printer puts nothing but our remarks on a comment line of its own.
fn clif(text: &str) -> Markup {
    html! {
        pre tabindex="0" {
            @for line in text.split_inclusive('\n') {
                @if let Some(remark) = line.trim().strip_prefix("; ") {
                    mark { (remark) }
                } @else {
                    (line)
                }
            }
        }
    }
}

fn trend(before: u64, after: u64) -> &'static str {
    match after.cmp(&before) {
        std::cmp::Ordering::Less => "less",
        std::cmp::Ordering::Equal => "same",
        std::cmp::Ordering::Greater => "more",
    }
}
