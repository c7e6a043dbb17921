//! The report's markup. `html!` escapes all that it splices, so the input's text stays text.

use super::comparison::{CALL_COST, Comparison, LOOP_TRIPS, SlotFate};
use crate::input::Program;
use crate::stats::{Size, Totals, change};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::cmp::Reverse;

pub(crate) fn page(program: &Program, mut functions: Vec<Comparison>) -> String {
    functions.sort_by_key(|it| Reverse(it.gain()));
    let mut totals = Totals::default();
    for it in &functions {
        totals.add([it.before.size, it.after.size], &it.output.stats);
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
                (ranking(&functions))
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
fn ranking(functions: &[Comparison]) -> Markup {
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
        @for (rank, it) in functions.iter().enumerate() {
            details open[rank == 0] { (summary(it)) (body(it)) }
        }
    }
}

fn summary(it: &Comparison) -> Markup {
    let figures = it.before.size.figures().into_iter().zip(it.after.size.figures());
    html! {
        summary.row {
            code.name { (it.title()) }
            span.number { (it.gain()) }
            @for (before, after) in figures {
                span.number.(trend(before, after)) {
                    (before) @if before != after { " → " (after) }
                }
            }
        }
    }
}

fn body(it: &Comparison) -> Markup {
    html! {
        div.body {
            p.quiet { code { (it.title()) } ", from line " (it.input.line) "." }
            @if !it.slots.is_empty() { (slots(&it.slots)) }
            div.sides {
                h3 { "CLIF before" }
                h3 { "CLIF after" }
                (clif(&it.before.clif))
                (clif(&it.after.clif))
                h3 { "Machine code before" }
                h3 { "Machine code after" }
                pre tabindex="0" { (it.before.machine_code) }
                pre tabindex="0" { (it.after.machine_code) }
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
