//! Explanations name the true cause, and only remedies that work.

use crate::sandbox::{Outcome, Sandbox, many_functions};

/// Lends a slot to `callee`, in a loop or not, and reads it afterwards.
fn lender(name: &str, callee: &str, loops: bool) -> String {
    let again = if loops { "block1" } else { "block2" };
    format!(
        "function %{name}(i64) -> i64 {{
            ss0 = explicit_slot 8
            fn12 = %{callee}(i64) -> i64
        block0(v0: i64):
            v1 = stack_addr.i64 ss0
            jump block1
        block1:
            store v0, v1
            v2 = call fn12(v1)
            v3 = load.i64 v1
            brif v2, {again}, block2
        block2:
            return v3
        }}\n"
    )
}

fn callee(name: &str, body: &str) -> String {
    format!("function %{name}(i64) -> i64 {{\nblock0(v0: i64):\n {body}\n return v1\n}}\n")
}

fn explain(input: &str, options: &str) -> Outcome {
    Sandbox::with(input).memopt(&format!("opt in.clif --explain {options}")).exits(0)
}

#[test]
fn the_proposed_facts_can_be_pasted_and_do_what_is_claimed() {
    let input =
        [lender("a", "cold", false), lender("b", "cold", false), lender("c", "hot", true)].concat();
    let outcome = explain(&input, "")
        .says("describing %hot, %cold would free 3 slots")
        .says("| v2 = call %hot(v1)")
        .says("help: describe the parameter of %cold as borrowed");
    let is_fact = |line: &&str| line.starts_with("[functions") || line.starts_with("params");
    let facts: Vec<_> = outcome.stderr.lines().map(str::trim).filter(is_fact).collect();
    let sandbox = Sandbox::with(input).and("f.toml", facts.join("\n"));
    let after = sandbox.memopt("opt in.clif --explain --facts f.toml").exits(0);
    assert!(!after.says("[used-by-callee]").stderr.contains("[kept-by-callee]"));
}

#[test]
fn a_remedy_is_offered_only_where_it_works() {
    let outcome = explain(&lender("f", "strlen", false), "").says("help: use `--facts libc`");
    assert!(!outcome.stderr.contains("describ") && !outcome.stderr.contains("--inline"));

    let reads = lender("f", "g", false) + &callee("g", "v1 = load.i64 v0");
    explain(&reads, "--no-inline").says("`--inline` would free 1 slot");

    let stores_it = lender("f", "g", false) + &callee("g", "v1 = load.i64 v0\n store v0, v1");
    let outcome =
        explain(&stores_it, "--no-inline --explain-kind kept-by-callee").says("kept: 1 slot");
    assert!(!outcome.stderr.contains("help"), "{}", outcome.stderr);
}

#[test]
fn a_call_that_stays_says_why() {
    let chain: String = (2..3000).map(|it| format!("v{it} = load.i64 v{}\n", it - 1)).collect();
    let small = callee("g", "v1 = load.i64 v0");
    for (rest, options, reason) in [
        (small.clone(), "--no-inline", "inlining-off"),
        (callee("g", "v1 = udiv v0, v0\n v2 = load.i64 v1"), "", "may-show-frame"),
        (String::new(), "--inline", "no-body"),
        (small.repeat(2), "--inline", "replaceable"),
        (lender("g", "f", false), "--inline", "recursive"),
        (callee("g", &format!("v1 = load.i64 v0\n{chain}")), "--inline", "callee-too-large"),
        (small.clone(), "--inline --facts never.toml", "inlining-forbidden"),
        (small, "--inline --facts skip.toml", "callee-skipped"),
    ] {
        let sandbox = Sandbox::with(lender("f", "g", false) + &rest)
            .and("never.toml", "functions.g.inline = 'never'")
            .and("skip.toml", "functions.g.optimize = false");
        let line = format!("opt in.clif --explain-kind {reason} {options}");
        sandbox.memopt(&line).exits(0).says("kept: not inlined: ").says("v2 = call %");
    }
}

#[test]
fn a_slot_whose_address_is_ignored_is_not_called_too_large() {
    let input = lender("f", "g", false) + &callee("g", "v1 = iconst.i64 0");
    let outcome =
        explain(&input.replace("return v3", "return v2"), "--no-inline").says("[only-address]");
    assert!(!outcome.stderr.contains("too large"));
}

#[test]
fn what_was_not_searched_is_not_called_needed() {
    let input = callee(
        "f",
        "v2 = load.i64 v0\n jump block1\nblock1:\n v3 = load.i64 v0\n v1 = iadd v2, v3",
    );
    explain(&input, "--passes dse").says("[switched-off]");
    let outcome = explain(&input, "--level fast").says("[too-far]").says("use `--level full`");
    assert!(!outcome.stderr.contains("need"));
}

#[test]
fn success_is_never_called_kept() {
    assert!(clif_memopt::Rule::ALL.iter().all(|rule| !rule.summary().contains("kept")));
}

#[test]
fn a_large_file_gets_a_summary_and_filters_give_the_rest() {
    let input = many_functions(100) + &lender("simulate", "g", false);
    let lines = explain(&input, "").says("--explain-function").stderr.lines().count();
    assert!(lines < 100, "{lines}");
    let promotions = |options| explain(&input, options).stderr.matches("[promote-slot]").count();
    assert_eq!(promotions("--explain-kind applied"), 200);
    assert_eq!(promotions("--explain-kind kept"), 0);
    assert_eq!(promotions("--explain-function simulate1"), 2, "a whole name matches only itself");
    assert_eq!(promotions("--explain-function ulate9"), 22);

    let sandbox = Sandbox::with(input);
    sandbox.memopt("opt in.clif --explain-function absent").exits(1).says("`absent`");
    sandbox.memopt("opt in.clif --explain-kind kpet").exits(2).says("kept-by-callee");
}

#[test]
fn the_summary_shortens_names_but_the_facts_do_not() {
    let name = format!("start{}end", "_".repeat(100));
    let outcome = explain(&lender("f", &name, false), "").says(&format!("[functions.\"%{name}\"]"));
    let line = outcome.stderr.lines().find(|it| it.contains("describing %start")).unwrap();
    assert!(line.contains("_end would free 1 slot") && line.len() < 130, "{line}");
}
